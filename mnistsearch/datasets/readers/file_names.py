"""Classes that are written in the names of image files, as in cat.12.jpg."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.files import File
from mnistsearch.datasets.found import are_few, as_text, some
from mnistsearch.datasets.readers.labels import respellings
from mnistsearch.datasets.readers.split_names import plain_split_of, split_of, without_split

#: Where a class may stand, the likeliest first: before a dot, before Teachable Machine's mark,
#: before the first number, after the last, as the first word, before the last number, or last.
WORDS = [
    re.compile(pattern)
    for pattern in (
        r"^([^.]+)\.",
        r"^(.+)-!-",
        r"^([^\W\d_]\D*?)[-_ .(]*\d",
        r"\d[-_ .)]+(\D*[^\W\d_])$",
        r"^([^-_ .]+)[-_ .]",
        r"^(.+)[-_ ]\d+$",
        r"[-_ .]([^-_ .]+)$",
    )
]
#: What cameras and programs call any picture.
ANY_PICTURE = re.compile(
    r"(?i)(img|images?|dsc[nf]?|pxl|dji|gopr|wp|win|vid|mvimg|frames?|photos?|pics?|pictures?"
    r"|scans?|screen ?shot|whatsapp image|download|untitled|capture|samples?|file|copy"
    r"|jpe?g|png|rf|aug|flip(ped)?|video|clip|seq)([-_ ].*\d.*)?"
)


def labels_from_names(
    files: Sequence[File], known: Collection[str], notes: list[str]
) -> dict[File, str]:
    """Each file's class, if nearly all have one: one of the `known`, if any are."""
    splits = splits_from_names(files)
    stems = {file: without_split(file.stem) if splits else file.stem for file in files}
    readings = [
        {file: as_text(match[1]) for file, stem in stems.items() if (match := word.search(stem))}
        for word in WORDS
    ]
    labels = _known(readings, known, len(files)) if known else _likeliest(readings, files)
    for file, label in islice(labels.items(), 1):
        notes.append(f"Took the classes from the files' names, such as {label!r} from {file.name}.")
    return labels


def splits_from_names(files: Sequence[File]) -> dict[File, str]:
    """Each file's split, if all have one in their names and there are several."""
    splits = {}
    for file in files:
        if not (split := split_of(file.stem)):
            return {}
        splits[file] = split
    return splits if len(set(splits.values())) > 1 else {}


def _known(readings: list[dict[File, str]], known: Collection[str], total: int) -> dict[File, str]:
    for reading in readings:
        spelt = respellings(reading.values(), known)
        labels = {file: spelt[word] for file, word in reading.items() if word in spelt}
        # In img_0.png to img_9.png, the numbers only happen to be those of classes.
        counting = _is_numeric(labels) and len(set(labels.values())) == len(labels)
        if counting and not all(file.name.startswith(reading[file]) for file in labels):
            continue
        if labels and are_few(total - len(labels), total):
            return labels
    return {}


def _likeliest(readings: list[dict[File, str]], files: Sequence[File]) -> dict[File, str]:
    likely = [own for own in map(_repeated, readings) if _are_classes(own, len(files))]
    labels, *others = sorted(likely, key=_is_numeric) or [{}]
    for other in others:
        if _disagree(labels, other):
            one, two = (some(sorted(set(reading.values()))) for reading in (labels, other))
            raise InputError(
                f"cannot tell whether the names of the images in {files[0].folder} give the "
                f"classes {one}, or {two}. Put each class in its own folder, or add a labels.csv."
            )
    return labels


def _repeated(reading: dict[File, str]) -> dict[File, str]:
    counts = Counter(reading.values())
    return {file: word for file, word in reading.items() if counts[word] >= 3}


def _are_classes(reading: dict[File, str], total: int) -> bool:
    words = set(reading.values())
    if len(words) < 2 or not are_few(total - len(reading), total):
        return False
    if _is_numeric(reading):  # and not dates, or the images' own numbers
        numbers = set(map(int, words))
        counting = min(numbers) < 2 and max(numbers) - min(numbers) < len(numbers)
        return counting and max(map(len, words)) < 4
    if any(ANY_PICTURE.fullmatch(word) or re.search(r"\d{4}", word) for word in words):
        return False
    return not all(map(plain_split_of, words))


def _is_numeric(reading: dict[File, str]) -> bool:
    return all(map(str.isdecimal, reading.values()))


def _disagree(labels: dict[File, str], other: dict[File, str]) -> bool:
    """Whether another reading cuts across this one, and is not just the images' numbers."""
    counts = [len(set(reading.values())) for reading in (labels, other)]
    if _is_numeric(other) and (not _is_numeric(labels) or counts[1] >= counts[0]):
        return False
    return len({(labels[file], other[file]) for file in labels.keys() & other.keys()}) > max(counts)
