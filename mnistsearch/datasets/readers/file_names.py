"""Classes that are written in the names of image files, as in cat.12.jpg."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.files import File
from mnistsearch.datasets.found import are_few, as_text, some
from mnistsearch.datasets.readers.labels import respellings
from mnistsearch.datasets.readers.split_names import plain_split_of

#: Where a word may stand: before a dot, before the first number, after the last, first, or last.
WORDS = [
    re.compile(pattern)
    for pattern in (
        r"^([^.]+)\.",
        r"^(.+)-!-",
        r"^([^\W\d_]\D*?)[-_ .(]*\d",
        r"\d[-_ .)]+(\D*[^\W\d_])$",
        r"^([^-_ .]+)[-_ .]",
        r"[-_ .]([^-_ .]+)$",
    )
]
#: What cameras and programs call any picture.
ANY_PICTURE = re.compile(
    r"(?i)(img|images?|dsc[nf]?|pxl|dji|gopr|wp|win|vid|mvimg|frames?|photos?|pics?|pictures?"
    r"|scans?|screen ?shot|whatsapp image|download|untitled|capture|samples?|file|copy"
    r"|jpe?g|png|rf|aug|flip(ped)?|mask|thumb)([-_ ].*\d.*)?"
)


def labels_from_names(
    files: Sequence[File], known: Collection[str], notes: list[str]
) -> dict[File, str]:
    """Each file's class, if nearly all have one: one of the `known`, if any are."""
    readings = [
        {file: as_text(match[1]) for file in files if (match := word.search(file.stem))}
        for word in WORDS
    ]
    if known:
        for reading in readings:
            spelt = respellings(reading.values(), known)
            labels = {file: spelt[word] for file, word in reading.items() if word in spelt}
            if labels and are_few(len(files) - len(labels), len(files)):
                return labels
        return {}
    likely = [reading for reading in readings if _are_classes(reading, len(files))]
    if not likely:
        return {}
    likely.sort(key=lambda reading: all(map(str.isdecimal, reading.values())))
    labels = likely[0]
    for other in likely[1:]:
        if _disagree(labels, other):
            raise InputError(
                f"cannot tell whether the names of the images in {files[0].folder} give the "
                f"classes {some(sorted({*labels.values()}))}, or {some(sorted({*other.values()}))}"
                ". Put each class in its own folder, or add a labels.csv."
            )
    file, label = next(iter(labels.items()))
    notes.append(f"Took the classes from the files' names, such as {label!r} from {file.name}.")
    return labels


def _are_classes(reading: dict[File, str], total: int) -> bool:
    counts = Counter(reading.values())
    rare = sum(count for count in counts.values() if count < 3)
    if not are_few(total - len(reading) + rare, total) or sum(n >= 3 for n in counts.values()) < 2:
        return False
    if all(map(str.isdecimal, counts)):  # and not dates, or the images' own numbers
        numbers = sorted(set(map(int, counts)))
        counting = numbers[0] in (0, 1) and numbers[-1] - numbers[0] == len(numbers) - 1
        return counting and 2 * len(numbers) ** 2 <= total and max(map(len, counts)) < 4
    if any(ANY_PICTURE.fullmatch(word) or re.search(r"\d{4}", word) for word in counts):
        return False
    return not all(map(plain_split_of, counts))


def _disagree(labels: dict[File, str], other: dict[File, str]) -> bool:
    """Whether another reading of the same kind cuts across this one, rather than merging it."""
    if all(map(str.isdecimal, other.values())) != all(map(str.isdecimal, labels.values())):
        return False
    pairs = {(labels[file], other[file]) for file in labels.keys() & other.keys()}
    return len(pairs) > max(len({pair[side] for pair in pairs}) for side in (0, 1))
