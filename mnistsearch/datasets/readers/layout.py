"""What the folders of a tree stand for: splits, classes, parts, or mere wrapping."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.files import File, Folder
from mnistsearch.datasets.found import as_text, some
from mnistsearch.datasets.readers.copies import holds_all, original_name
from mnistsearch.datasets.readers.groups import names_folder
from mnistsearch.datasets.readers.split_names import (
    check_rivals,
    plain_split_of,
    split_of,
    splits_of,
    subject_of,
    without_split,
)


def _names(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace(" ", "[-_ .]?"), re.IGNORECASE)


#: Folders whose names say nothing of what the images show.
GENERIC = _names("(all |raw |jpeg )?(images?|imgs?|data( set)?|files|export)")
PART = _names(r"(.*[-_ .])?(part|batch|chunk|shard|fold|vol(ume)?|images|imgs) \d+")
#: Parts too, where each holds the same class folders.
SITTING = _names(r"(day|session|run|take|set|site|cam(era)?|user|subject|patient|writer) \d+")
UNLABELLED = _names(
    "(un|no |not )(labell?ed|labels?|sorted|classified)|(.* )?(to )?pred(ict(ions?)?)?|inference"
)
MASKS = _names("(.* )?(masks?|labels?|annotations?|segmentations?|ground truth)")
#: Not classes if they hold no images, or few beside the others.
ASIDE = _names(
    "(.* )?(meta( data)?|labels?|annotations?|docs?|figures|plots|previews?|thumbnails|assets"
    "|logs?|models?|results?|outputs?|scripts?|notebooks?|src|code|venv|splits?|image sets)"
)
NOT_VALID = _names("(in|non|not) valid")
NO_CLASSES = "it is not a split of class folders"


@dataclass(frozen=True)
class Place:
    """Images to which their folders give the same split and class, if any."""

    folder: Folder
    files: list[File]
    split: str | None
    label: str | None = None
    #: Why they are left out, unless a table labels them.
    skip: str = ""
    #: What to say if nothing else labels them, where the folders can be read in two ways.
    doubt: InputError | None = None


@dataclass(frozen=True)
class Layout:
    #: What the user gave as --group, which may tell a level of folders from that of the classes.
    group: str | None
    notes: list[str]

    def places(
        self, folder: Folder, split: str | None = None, name: str | None = None
    ) -> Iterator[Place]:
        """`name` is the class of the folder's images, if it holds no folders of them."""
        inner = [child for _, child in sorted(folder.folders.items()) if child.has_images()]
        if folder.images:
            yield Place(folder, folder.images, split, None if inner else name)
        if by_class := _classes_with_splits(inner, split):
            yield from by_class
            return
        splits = _splits(inner, split)
        # Beside a split of class folders, a folder of its name with none is only a few samples.
        classed = {splits[f.name] for f in inner if f.name in splits and _is_nested(f)}
        for child in [f for f in inner if splits.get(f.name) in classed and not _is_nested(f)]:
            if subject_of(child.name):
                self.notes.append(f"Skipped the folder {child.name}: {NO_CLASSES}.")
                inner.remove(child)
                del splits[child.name]
        check_rivals(splits, folder)
        for child in (child for child in inner if child.name in splits):
            own = splits[child.name] if split in (None, "train") else split
            yield from self.places(child, own)
        rest = [child for child in inner if child.name not in splits]
        if "train" in splits.values():
            yield from (_beside_splits(folder, child, splits, split) for child in rest)
        elif rest:
            yield from self._others(folder, rest, split, name)

    def _others(
        self, parent: Folder, folders: list[Folder], split: str | None, name: str | None
    ) -> Iterator[Place]:
        """Folders that are not splits."""
        skips = _not_classes(folders)
        yield from (_whole(folder, split, skip=reason) for folder, reason in skips.items())
        folders = [folder for folder in folders if folder not in skips]
        parts = self._parts(folders)
        for part in parts:
            yield from self.places(part, split) if _is_nested(part) else [_flat_part(part, split)]
        folders = [folder for folder in folders if folder not in parts]
        empty = _empty_class(parent, split)
        if len(folders) == 1 and (_is_nested(only := folders[0]) or not empty):
            if _is_nested(only) and not split:
                self.notes.append(f"Looked inside the only folder, {only.name}.")
            generic = GENERIC.fullmatch(only.name) or (split and split_of(only.name) == split)
            yield from self.places(only, split, name if generic else as_text(only.name))
        elif doubt := self._two_levels(parent, folders) or empty:
            yield from (_whole(folder, split, doubt=doubt) for folder in folders)
        else:
            yield from (place for folder in folders for place in _class(parent, folder, split))

    def _parts(self, folders: list[Folder]) -> list[Folder]:
        sittings = all(SITTING.fullmatch(folder.name) for folder in folders)
        if _shared_classes(folders) and (sittings or self._are_groups(folders, 0)):
            return folders
        parts = [folder for folder in folders if PART.fullmatch(folder.name)]
        return parts if len(parts) > 1 or len(folders) == 1 else []

    def _are_groups(self, folders: list[Folder], below: int) -> bool:
        """Whether --group names these folders, or those so many levels below them."""
        path, depth = folders[0].all_images()[-1].relative, len(folders[0].parts) - 1 + below
        return self.group is not None and names_folder(self.group, path, depth)

    def _two_levels(self, parent: Folder, folders: list[Folder]) -> InputError | None:
        """The error where a few folders each hold the same ones, and either may be the classes."""
        shared = _shared_classes(folders)
        names = [folder.name for folder in folders]
        if not shared or self._are_groups(folders, 1):
            return None
        if _are_numbered(shared) and not _are_numbered(names):
            return None
        outer = "'^" + "[^/]+/" * len(parent.parts) + "([^/]+)/'"
        if len(shared) < len(names):
            self.notes.append(
                f"Took {some(names)} as the classes. If those are {some(shared)}, which each of "
                f"them holds, add --group {outer}."
            )
            return None
        return InputError(
            f"cannot tell whether the classes in {parent} are {some(names)}, or {some(shared)}, "
            "which each of those holds. Give one of those folders, or name the level that is not "
            f"the classes: --group folder for the inner one, or --group {outer} for the outer."
        )


def plain_places(top: Folder) -> Iterator[Place]:
    """Folders read as nothing but splits, where a table is known to give the classes."""
    for folder in top.walk():
        if folder.images:
            yield Place(folder, folder.images, _plain_split_in(folder.parts))


def _plain_split_in(names: Sequence[str]) -> str | None:
    return next(filter(None, map(plain_split_of, names)), None)


def _are_numbered(names: list[str]) -> bool:
    """Such as clip1, clip2 and clip3, or 001 and 002; but bare digits may well be classes."""
    stems = {re.sub(r"\d+", "", name) for name in names}
    return len(stems) == 1 and min(map(len, names)) > 1


def _class(parent: Folder, folder: Folder, split: str | None) -> Iterator[Place]:
    """A class's images at any depth. Its splits may be folders inside it."""
    copied = "copy" in folder.name.lower() and original_name(folder.name) in parent.folders
    label = as_text(original_name(folder.name) if copied else folder.name)
    for each in folder.walk():
        if each.images:
            yield Place(
                each, each.images, split or _plain_split_in(each.parts[len(folder.parts) :]), label
            )


def _flat_part(part: Folder, split: str | None) -> Place:
    problem = (
        f"cannot tell whether {part} is a class or a part of the data set. Put its images in "
        "class folders, add a labels.csv, or if it is a class, give it another name."
    )
    return _whole(part, split, doubt=InputError(problem))


def _whole(
    folder: Folder, split: str | None, skip: str = "", doubt: InputError | None = None
) -> Place:
    return Place(folder, folder.all_images(), split, None, skip, doubt)


def _inner_names(folder: Folder) -> set[str]:
    return {name.casefold() for name, child in folder.folders.items() if child.has_images()}


def _is_nested(folder: Folder) -> bool:
    """Whether it holds folders of images, rather than images."""
    return 2 * len(folder.images) < len(folder.all_images())


def _splits(folders: list[Folder], within: str | None) -> dict[str, str]:
    """The folders that are splits. A class may be called train, valid or test tube too."""
    named = splits_of(folder.name for folder in folders)
    if any(NOT_VALID.fullmatch(folder.name) for folder in folders):
        return {}
    others = [f.name for f in folders if f.name not in named and not _is_aside(f.name)]
    nested = {f.name: f for f in folders if _is_nested(f) or len(_inner_names(f)) > 1}
    trains = {name for name, split in named.items() if split == "train"}
    if trains & nested.keys():
        plain = len(named) > 1 or not others or any(map(plain_split_of, trains))
        return named if plain else {}
    if within:
        return {name: named[name] for name in named.keys() & nested.keys() if plain_split_of(name)}
    if trains and len(others) < min(2, len(set(named.values()))):
        return named
    classes = {name.casefold() for name in others}
    return {
        name: split
        for name, split in named.items()
        if name not in trains
        and (plain_split_of(name) or (name in nested and _inner_names(nested[name]) & classes))
    }


def _is_aside(name: str) -> bool:
    return any(kind.fullmatch(name) for kind in (GENERIC, UNLABELLED, MASKS, ASIDE))


def _classes_with_splits(folders: list[Folder], within: str | None) -> list[Place]:
    """Folders such as cats_train, cats_test, dogs_train and dogs_test."""
    subjects = {subject_of(folder.name) for folder in folders}
    splits = [split_of(folder.name) for folder in folders]
    if len(subjects) < 2 or "" in subjects or None in splits or any(map(_is_nested, folders)):
        return []
    if not within and splits.count("train") < 2:
        return []
    return [
        Place(folder, folder.all_images(), split, as_text(without_split(folder.name)))
        for folder, split in zip(folders, splits, strict=True)
    ]


def _beside_splits(
    parent: Folder, folder: Folder, splits: dict[str, str], split: str | None
) -> Place:
    if len(set(splits.values())) > 1 or _is_aside(folder.name):
        return _whole(folder, split, skip=NO_CLASSES)
    train = parent.folders[next(iter(splits))]
    problem = (
        f"cannot tell which split {folder} is. Call it val or test, or move it away."
        if _inner_names(folder) & _inner_names(train)
        else f"cannot tell whether {train} is a class like {folder.name}, or the training split. "
        "Give that folder itself, or move its images up out of its folders."
    )
    return _whole(folder, split, doubt=InputError(problem))


def _not_classes(folders: list[Folder]) -> dict[Folder, str]:
    """The folders that only lie beside the classes, each with what gives it away."""
    if len(folders) < 2:
        return {}
    counts = {folder: len(folder.all_images()) for folder in folders}
    largest = max(folders, key=counts.__getitem__)
    names = {folder.name.casefold() for folder in folders}
    generic = [folder for folder in folders if GENERIC.fullmatch(folder.name)]
    wholes = [f for f in folders if len({*splits_of(_inner_names(f)).values()}) > 1]
    wholes = wholes or [folder for folder in generic if len(_inner_names(folder)) > 1]
    skips = {}
    for folder in folders:
        inner = _inner_names(folder)
        if UNLABELLED.fullmatch(folder.name):
            skips[folder] = "its name says that it has no labels"
        elif (generic and MASKS.fullmatch(folder.name)) or (
            ASIDE.fullmatch(folder.name) and 5 * counts[folder] < counts[largest]
        ):
            skips[folder] = "its name is not that of a class"
        elif (
            len(inner & names) > max(1, len(inner) / 2) and len(names - inner) < len(names) / 2 + 1
        ):
            skips[folder] = "it holds the classes beside it over again"
        elif len(wholes) == 1 and folder not in wholes and not _is_nested(folder):
            skips[folder] = f"the data set is in {wholes[0].name}"
    if holds_all(largest, [folder for folder in folders if folder is not largest]):
        skips[largest] = "it holds copies of the classes' images"
    return {} if len(skips) == len(folders) else skips


def _shared_classes(folders: Sequence[Folder]) -> list[str]:
    """The folders that each of these holds, if they could be classes."""
    inner = list(map(_inner_names, folders))
    if len(inner) < 2 or not all(map(_is_nested, folders)):
        return []
    shared = [
        name
        for name in sorted(set.intersection(*inner))
        if not (
            split_of(name) or _is_aside(name) or PART.fullmatch(name) or SITTING.fullmatch(name)
        )
    ]
    return shared if len(shared) > max(1, len(set.union(*inner)) / 2) else []


def _empty_class(parent: Folder, split: str | None) -> InputError | None:
    for name, folder in sorted(parent.folders.items()):
        expected = split in (None, "train") and not (_is_aside(name) or plain_split_of(name))
        if expected and not folder.has_images():
            return InputError(
                f"the class folder {folder} holds no images. "
                "Add PNG, JPEG or BMP files, or remove it."
            )
    return None
