"""Architectures that reach the corners of the int8 forms, and strict compiler flags."""

import random

from searchspace import Architecture, SpaceError, Task

WARNINGS = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
STRICT = ["gcc", "-std=c99", *WARNINGS, "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
CORNERS = [
    ("flatten", (3, 2, 1)),
    ("gmp", (5, 4, 3)),
    ("maxpool avgpool grid2 dense5 act=tanh", (16, 23, 3)),
    ("centre conv3:same maxpool maxpool gap norm=after act=hswish", (9, 12, 1)),
    ("centre flatten dense300 dropout0.3 dense7:linear dense6 norm=after", (12, 12, 3)),
    ("conv4 sep4:same sep4:same:shared sep6:same:shared maxpool flatten act=hswish", (9, 9, 1)),
    ("conv3:k1 dw:k5:same:d3 conv9:k2:same:s3 grid3 act=hswish", (17, 11, 2)),
    ("conv2:k1 conv40:k1 sep3:k7:same gmp", (12, 33, 1)),
    ("grey conv8 maxpool sep8 gap", (32, 32, 3)),
    ("avgpool grey conv6 sep8 gmp", (32, 32, 3)),
    ("grey flatten dense8", (12, 10, 3)),
    ("grey avgpool conv4:same gap act=hswish", (13, 16, 3)),
    ("centre grey maxpool sep5:same grid2 norm=after", (16, 13, 3)),
    ("maxpool grey flatten", (9, 9, 2)),
    ("grey gap", (5, 4, 3)),
    ("grey conv3 gap", (8, 8, 1)),
    ("conv3:k1:s3 conv4:k5:same:d2 maxpool dw:k1:s2 gmp act=hswish", (23, 20, 5)),
    ("conv3:same avgpool3 sep4:k5:same sep5:same:s2 flatten", (4, 7, 1)),
    ("conv2:k2 gap", (140, 4, 2)),
]


def random_architecture(seed):
    rng = random.Random(seed)
    while True:
        words = ["centre"] * (rng.random() < 0.2)
        for _ in range(rng.randint(1, 4)):
            kind = rng.choice(["conv", "sep", "sep", "dw"])
            word = f"{kind}{'' if kind == 'dw' else rng.randint(2, 9)}:k{rng.choice([1, 2, 3, 5])}"
            word += rng.choice(["", ":same"]) + rng.choice(["", "", ":s2", ":d2"])
            words.append(word + ":linear" * (rng.random() < 0.1))
            words.append(rng.choice(["", "", "", "maxpool", "avgpool", "maxpool3", "dropout0.1"]))
        words.append(rng.choice(["gap", "gmp", "flatten", "grid2"]) + rng.choice(["", " dense6"]))
        words.append(f"act={rng.choice(['relu', 'hswish', 'tanh'])}")
        words.append(f"norm={rng.choice(['before', 'before', 'after'])}")
        shape = rng.randint(8, 24), rng.randint(8, 24), rng.choice([1, 3])
        try:
            Architecture.parse(" ".join(words)).walk(Task(shape, 2))
        except SpaceError:
            continue
        return " ".join(" ".join(words).split()), shape
