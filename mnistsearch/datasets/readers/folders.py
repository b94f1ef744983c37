"""A tree of image files, labelled by their folders, by tables beside them, or by their names."""

from collections.abc import Collection

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.files import File, Folder
from mnistsearch.datasets.found import Found, as_text, counted, skipped, some
from mnistsearch.datasets.limits import check_count
from mnistsearch.datasets.readers import groups, label_tables, rows
from mnistsearch.datasets.readers.copies import drop_copies
from mnistsearch.datasets.readers.label_tables import LabelTable, read_label_table
from mnistsearch.datasets.readers.labelling import Labelling
from mnistsearch.datasets.readers.labels import respellings
from mnistsearch.datasets.readers.layout import NO_CLASSES, Layout, Place, plain_places
from mnistsearch.datasets.readers.lookup import Lookup
from mnistsearch.datasets.readers.pictures import Entry, read_pictures
from mnistsearch.datasets.readers.split_names import SPLITS, split_of
from mnistsearch.datasets.sizes import Conversion


class NoLabels(InputError):
    """A tree has images, and nothing that labels them."""


def read_folders(top: Folder, conversion: Conversion, table: File | None = None) -> Found:
    """Where the user has named a `table`, it alone gives the labels."""
    notes: list[str] = []
    return read_pictures(_entries(top, conversion, table, notes), conversion, table or top, notes)


def _entries(
    top: Folder, conversion: Conversion, table: File | None, notes: list[str]
) -> list[Entry]:
    check_count(len(top.all_images()), top)
    drop_copies(top, notes)
    tables, doubts = _tables(top, table, conversion.group, notes)
    # A folder of images to score may be named for their class.
    name = respellings([as_text(top.name)], conversion.classes).get(as_text(top.name))
    layout = Layout(conversion.group, notes)
    places = list(plain_places(top) if table else layout.places(top, None, name))
    labelling = Labelling(tables, conversion, notes, by_names=not table)
    for split in SPLITS:
        labelling.add([place for place in places if (place.split or "train") == split], split)
    labels = labelling.labels
    _check_labels(top, places, labels, doubts, conversion)
    if not table:
        read = {each.file for each in tables}
        strays = [file.name for file in top.all_others() if file not in read]
        hidden = [name for folder in top.walk() for name in folder.hidden]
        notes += _left_out(places, labels) + skipped(strays + hidden)
    splits = labelling.splits | _splits(places, tables, notes)
    grouped = _groups(list(labels), tables, conversion.group, notes)
    return [
        Entry(file, label, splits.get(file, "train"), group)
        for (file, label), group in zip(labels.items(), grouped, strict=True)
    ]


def _tables(
    top: Folder, given: File | None, group: str | None, notes: list[str]
) -> tuple[list[LabelTable], list[InputError]]:
    """The tables that name images, and what is wrong with those that seem meant to."""
    files = [file for file in top.all_others() if file.ends(*label_tables.SUFFIXES)]
    if not files and not given:
        return [], []
    lookup, tables = Lookup(top.all_images()), []
    doubts: list[InputError] = []
    for file in [given] if given else files:
        of_one_image = len(files) > lookup.count / 2 and file.stem.casefold() in lookup.files
        if not given and (of_one_image or label_tables.OF_ANSWERS.search(file.name)):
            continue
        own: list[str] = []
        try:
            table = read_label_table(file, lookup, group, own)
        except rows.NotATable as error:  # which matters only if nothing else gives labels
            doubts += [error] * bool(given or not file.ends(".txt"))
            continue
        if table:
            tables.append(table)
            doubts += filter(None, [table.doubt])
            notes += own
    return tables, doubts


def _check_labels(
    top: Folder,
    places: list[Place],
    labels: dict[File, str],
    doubts: list[InputError],
    conversion: Conversion,
) -> None:
    unlabelled = [place for place in places if not any(map(labels.__contains__, place.files))]
    classes = set(labels.values())
    if len(classes) < (2 if conversion.training else 1) and doubts:
        raise doubts[0]
    for place in unlabelled:
        if place.doubt:
            raise place.doubt
    if len(classes) > 1 or (classes and not conversion.training):
        return
    if classes and (splits := [place.folder for place in unlabelled if place.split]):
        raise InputError(
            f"cannot tell whether {splits[0]} is a class like {classes.pop()}, or a split with no "
            "labels. If it is a class, give it another name; else put each class in its own folder."
        )
    hints = [
        hint
        for suffixes, hint in {
            (".xlsx", ".xls", ".ods"): " Save a spreadsheet of labels as CSV.",
            (".xml", ".coco.json", ".yaml"): " Labels for detecting objects are not read.",
        }.items()
        if any(file.ends(*suffixes) for file in top.all_others())
    ]
    held = f"a single class, {classes.pop()!r}" if classes else "images but no classes"
    raise NoLabels(
        f"{top} holds {held}. Lay images out as CLASS/IMAGE or train/CLASS/IMAGE, or add a "
        f"labels.csv with a column of file names and one called label.{''.join(hints)}"
    )


def _left_out(places: list[Place], labels: Collection[File]) -> list[str]:
    notes, loose = [], []
    labelled_splits = {p.split for p in places if any(map(labels.__contains__, p.files))}
    for place in places:
        left = [file.name for file in place.files if file not in labels]
        whole_split = place.split and place.split not in labelled_splits
        if len(left) == len(place.files) and (place.skip or whole_split):
            reason = place.skip or NO_CLASSES
            notes.append(f"Skipped the folder {'/'.join(place.folder.parts)}: {reason}.")
        else:
            loose += left
    if loose:
        notes.append(f"Skipped {counted(len(loose), 'image')} with no label: {some(loose)}.")
    return notes


def _splits(places: list[Place], tables: list[LabelTable], notes: list[str]) -> dict[File, str]:
    """Images' splits by a column, else by a folder that holds them out, else by a list's name."""
    by_folder = {f: p.split for p in places if p.split and p.split != "train" for f in p.files}
    by_column: dict[File, str] = {}
    listed: dict[str, set[File]] = {split: set() for split in SPLITS}
    for table in tables:
        pairs = zip(table.images, table.splits, strict=True)
        by_column |= {file: split for file, split in pairs if split}
        if split := split_of(table.file.name):
            listed[split].update(table.images)
    by_name = {file: split for split, files in listed.items() for file in files}
    if sum(map(len, listed.values())) > 1.5 * len(by_name):  # as the folds of a cross-validation do
        notes.append("Passed over the lists of splits, since most images are in more than one.")
        by_name = {}
    return by_name | by_folder | by_column


def _groups(
    files: list[File], tables: list[LabelTable], group: str | None, notes: list[str]
) -> list[str | None]:
    if group is None:
        return [None] * len(files)
    cells: dict[File, str] = {}
    for table in tables:
        if (column := groups.group_column(list(table.columns), group)) is not None:
            cells |= zip(table.images, list(table.columns.values())[column], strict=True)
    if cells:
        return groups.from_cells(map(cells.get, files))
    headings = [heading for table in tables for heading in table.columns]
    return groups.from_paths(group, [as_text(file.relative) for file in files], headings, notes)
