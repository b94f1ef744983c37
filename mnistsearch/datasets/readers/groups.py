"""`--group`: each image's video, patient or writer, from a column or from its path."""

import re
from collections.abc import Iterable, Sequence

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.found import counted, some
from mnistsearch.datasets.readers.labels import NO_VALUE, heading_key

#: Stands for the folder that holds the image, where no table has a column of this name.
FOLDER = "folder"
EXAMPLE = r"such as 'patient\d+' or '^([^_]+)_'"


def group_column(header: Sequence[str], group: str | None) -> int | None:
    """The column that `--group` names, in any letter case and with any spacing."""
    if group is None or not re.fullmatch(r"[\w .#-]+", group):
        return header.index(group) if group in header else None
    keys = list(map(heading_key, header))
    return keys.index(heading_key(group)) if heading_key(group) in keys else None


def from_cells(cells: Iterable[str | None]) -> list[str | None]:
    """An image whose cell is empty is on its own."""
    return [None if cell is None or NO_VALUE.fullmatch(cell) else cell for cell in cells]


def from_paths(
    group: str, paths: Sequence[str], columns: Iterable[str], notes: list[str]
) -> list[str | None]:
    """A pattern's first capture in each path, or else its whole match."""
    if group == FOLDER:
        return [path.rpartition("/")[0] for path in paths]
    pattern = _compiled(group)
    readings = [paths, [path.rpartition("/")[2] for path in paths]]
    # People who anchor a pattern, and write no folder in it, mean the start of the file's name.
    for texts in readings[::-1] if re.match(r"\(*\^", group) and "/" not in group else readings:
        groups = [_captured(pattern.search(text)) for text in texts]
        if any(groups):
            path, example = next(pair for pair in zip(paths, groups, strict=True) if pair[1])
            notes.append(f"Took groups from the images' paths, such as {example!r} from {path}.")
            return groups
    raise no_such_group(group, columns, f", and matches no image's path, such as {paths[0]}")


def names_folder(group: str, path: str, depth: int) -> bool:
    """Whether an image's group is told by the folder at this depth of its path."""
    *folders, _ = path.split("/")
    if group == FOLDER:
        return depth == len(folders) - 1
    match = _compiled(group).search(path)
    last = max(0, match.end(min(1, match.re.groups)) - 1) if match else len(path)
    return path.count("/", 0, last) == depth


def _compiled(group: str) -> re.Pattern[str]:
    try:
        return re.compile(group)
    except re.error as error:
        raise InputError(
            f"--group {group!r} is neither a column nor a regular expression ({error}). "
            f"Give a pattern {EXAMPLE}."
        ) from None


def _captured(match: re.Match[str] | None) -> str | None:
    return next(filter(None, [*match.groups(), match[0]]), None) if match else None


def no_such_group(group: str, columns: Iterable[str], also: str = "") -> InputError:
    names = some(dict.fromkeys(filter(None, columns)), 8)
    ways = [f"one of {names}"] * bool(names) + [f"a pattern {EXAMPLE}"] * bool(also)
    advice = f"Give {', or '.join(ways)}." if ways else "Add one, or leave --group out."
    return InputError(f"--group {group!r} names no column or array{also}. {advice}")


def check_groups(group: str, groups: Sequence[str | None], notes: list[str]) -> None:
    distinct, alone = set(groups) - {None}, groups.count(None)
    if len(distinct) + alone < 2 or not distinct:
        raise InputError(
            f"--group {group!r} puts all the images in one group, or in none. Give a column, or a "
            f"pattern {EXAMPLE}, whose value differs from group to group."
        )
    if alone:
        notes.append(f"Found no group for {counted(alone, 'image')}: each is on its own.")
