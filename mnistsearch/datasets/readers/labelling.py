"""Choosing each image's label from among its folder, the tables beside it, and its name."""

from collections.abc import Sequence

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.files import File
from mnistsearch.datasets.found import are_few, counted, some
from mnistsearch.datasets.readers.file_names import labels_from_names, splits_from_names
from mnistsearch.datasets.readers.label_tables import LabelTable
from mnistsearch.datasets.readers.labels import is_label_heading, respellings, spellings
from mnistsearch.datasets.readers.layout import Place
from mnistsearch.datasets.sizes import Conversion


class Labelling:
    """Each split's labels, the training split's first, since the others follow its classes."""

    def __init__(
        self, tables: list[LabelTable], conversion: Conversion, notes: list[str], by_names: bool
    ) -> None:
        self.tables, self.conversion, self.notes = tables, conversion, notes
        self.by_names = by_names
        self.labels: dict[File, str] = {}
        #: The splits of images whose names give both their class and their split.
        self.splits: dict[File, str] = {}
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
            self.splits |= splits_from_names(list(labels))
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
        if by_folder and len(tables) == 1 and not sure:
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
