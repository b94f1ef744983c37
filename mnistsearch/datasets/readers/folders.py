"""A tree of image files, labelled by their folders, by tables beside them, or by their names."""

from collections.abc import Collection, Sequence

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.files import File, Folder
from mnistsearch.datasets.found import Found, are_few, as_text, counted, skipped, some
from mnistsearch.datasets.limits import check_count
from mnistsearch.datasets.readers import groups, label_tables, rows
from mnistsearch.datasets.readers.copies import drop_copies
from mnistsearch.datasets.readers.file_names import labels_from_names
from mnistsearch.datasets.readers.label_tables import LabelTable, read_label_table
from mnistsearch.datasets.readers.labels import is_label_heading, respellings, spellings
from mnistsearch.datasets.readers.layout import Layout, Place, plain_places
from mnistsearch.datasets.readers.lookup import Lookup
from mnistsearch.datasets.readers.pictures import Entry, read_pictures
from mnistsearch.datasets.readers.split_names import SPLITS, split_of
from mnistsearch.datasets.sizes import Conversion


class NoLabels(InputError):
    """A tree has images, and nothing that labels them."""


def read_folders(top: Folder, conversion: Conversion, table: File | None = None) -> Found:
    """Where the user has named a `table`, it alone gives the labels."""
    notes: list[str] = []
    check_count(len(top.all_images()), top)
    drop_copies(top, notes)
    tables, doubts = _tables(top, table, conversion.group, notes)
    places = list(plain_places(top) if table else Layout(conversion.group, notes).places(top))
    labelling = _Labelling(tables, conversion, notes, by_names=not table)
    for split in sorted({place.split or "train" for place in places}, key="train".__ne__):
        labelling.add([place for place in places if (place.split or "train") == split], split)
    labels = labelling.labels or _as_one_class(top, conversion)
    _check_labels(top, places, labels, doubts, conversion)
    notes += _left_out(places, labels) if not table else []
    splits = _splits(places, tables, notes)
    grouped = _groups(list(labels), tables, conversion.group, notes)
    read = {each.file for each in tables}
    strays = [file.name for file in top.all_others() if file not in read]
    notes += skipped(strays + [name for folder in top.walk() for name in folder.hidden]) * (
        not table
    )
    entries = [
        Entry(file, label, splits.get(file, "train"), group)
        for (file, label), group in zip(labels.items(), grouped, strict=True)
    ]
    del labelling, labels, splits, tables, places
    return read_pictures(entries, conversion, table or top, notes)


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


class _Labelling:
    """Each split's labels, the training split's first, since the others follow its classes."""

    def __init__(
        self, tables: list[LabelTable], conversion: Conversion, notes: list[str], by_names: bool
    ) -> None:
        self.tables, self.conversion, self.notes = tables, conversion, notes
        self.by_names = by_names
        self.labels: dict[File, str] = {}
        self.known = set(conversion.classes)
        #: The class folder that each of a table's labels stands for.
        self.folder_of: dict[str, str] = {}

    def add(self, places: Sequence[Place], split: str) -> None:
        by_folder = {file: place.label for place in places for file in place.files if place.label}
        spelt = respellings(by_folder.values(), self.known)
        classes = len(set(by_folder.values())) > 1 or bool(spelt)
        files = [file for place in places for file in place.files]
        labels = self._from_tables(set(files), by_folder if classes else {})
        if not labels and not classes and self.by_names:
            files = [file for place in places if not place.skip for file in place.files]
            known = self.known if split != "train" or not self.conversion.training else ()
            labels = labels_from_names(files, known, self.notes) if files else {}
        # Keras's loader has people put unlabelled test images in a folder of any name.
        if not labels and (classes or split != "test" or not self.labels):
            labels = by_folder
        spelt = respellings(labels.values(), self.known)
        self.labels |= {file: spelt.get(label, label) for file, label in labels.items()}
        self.known.update(label for label in set(labels.values()) if label not in spelt)

    def _from_tables(self, files: set[File], by_folder: dict[File, str]) -> dict[File, str]:
        tables = [table for table in self.tables if not files.isdisjoint(table.images)]
        if by_folder and self._repeat_folders(tables, by_folder):
            return {}
        sure = [table for table in tables if table.sure]
        tables = [table for table in tables if set(table.labels) != {""}]
        if by_folder and tables and not sure:
            self.notes.append(
                f"Took the classes from the folders. To take them from {tables[0].file.relative}, "
                "call its column label."
            )
        tables = sure if sure or by_folder else tables
        pairs = [
            (file, label)
            for table in tables
            for file, label in zip(table.images, table.labels, strict=True)
            if file in files and label != ""
        ]
        if not pairs or 2 * len(pairs) < len(by_folder):
            return {}
        spelt = spellings((label for _, label in pairs if label), self.notes)
        labels: dict[File, str] = {}
        several = {
            file
            for file, label in pairs
            if not label or labels.setdefault(file, spelt[label]) != spelt[label]
        }
        self._report(tables, several, len({file for file, _ in pairs}), bool(by_folder))
        return {
            file: self.folder_of.get(label, label)
            for file, label in labels.items()
            if file not in several
        }

    def _repeat_folders(self, tables: list[LabelTable], by_folder: dict[File, str]) -> bool:
        """Whether some column of labels says just what the class folders say, in its own words."""
        pairs: dict[str, set[tuple[str, str]]] = {}
        for table in tables:
            columns: dict[str, Sequence[str | None]] = {"": table.labels}
            columns |= {key: own for key, own in table.columns.items() if is_label_heading(key)}
            for heading, cells in columns.items():
                pairs.setdefault(heading, set()).update(
                    (cell, by_folder[file])
                    for file, cell in zip(table.images, cells, strict=True)
                    if cell and file in by_folder
                )
        for own in pairs.values():
            if len(own) == len(dict(own)) == len({folder for _, folder in own}) > 1:
                spelt = spellings((cell for cell, _ in own), [])
                self.folder_of |= {spelt[cell]: folder for cell, folder in own}
                return True
        return False

    def _report(
        self, tables: list[LabelTable], several: set[File], total: int, overruled: bool
    ) -> None:
        names = some(table.file.relative for table in tables)
        self.notes.append(f"Took labels from {names}{', not from the folders' * overruled}.")
        if absent := [path for table in tables for path in table.absent]:
            self.notes.append(
                f"Skipped {counted(len(absent), 'row')} naming no one image: {some(absent)}."
            )
        if not several:
            return
        images = f"{counted(len(several), 'image')} with more than one label"
        examples = some(sorted(file.relative for file in several))
        if not are_few(len(several), total):
            raise InputError(
                f"{names} in {tables[0].file.folder} gives {images}: {examples}. A classifier "
                "needs one for each image: keep one table of classes, not one of tags or boxes."
            )
        self.notes.append(f"Skipped {images}: {examples}.")


def _as_one_class(top: Folder, conversion: Conversion) -> dict[File, str]:
    """A folder that is named for one of a model's classes."""
    name = respellings([as_text(top.name)], conversion.classes).get(as_text(top.name))
    return dict.fromkeys(top.all_images(), name) if name else {}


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
            reason = place.skip or "it is not a split of class folders"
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
