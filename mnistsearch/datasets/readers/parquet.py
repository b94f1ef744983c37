"""Hugging Face's Parquet and Arrow files: a column of encoded images, and one of labels."""

import io
import json
from collections.abc import Iterator, Sequence
from typing import IO, Any

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.files import File
from mnistsearch.datasets.found import Found, counted, some
from mnistsearch.datasets.limits import check_archive, check_count
from mnistsearch.datasets.readers import groups
from mnistsearch.datasets.readers.archives import Archives
from mnistsearch.datasets.readers.labels import label_column
from mnistsearch.datasets.readers.pictures import Entry, read_pictures
from mnistsearch.datasets.readers.split_names import split_in
from mnistsearch.datasets.sizes import Conversion

SUFFIXES = (".parquet", ".arrow")


def read_parquet(
    files: Sequence[File], conversion: Conversion, source: object, archives: Archives
) -> Found:
    import pyarrow as pa  # slow to import

    notes: list[str] = []
    entries: list[Entry] = []
    names: dict[str, str] = {}
    headings: list[str] = []
    unlabelled = 0
    if len({file.folder.parts for file in files if not split_in(file.folder.parts)}) > 1:
        folders = sorted({str(file.folder) for file in files})
        raise InputError(f"{source} holds several data sets: {some(folders)}. Give one of them.")
    for file in files:
        split = split_in([*file.folder.parts, file.name]) or "train"
        inside, before = file.as_folder(), len(entries) + unlabelled
        try:
            with file.open() as stream:
                for batch in _batches(file, stream):
                    headings = batch.schema.names
                    for image, label, group in _rows(batch, file, conversion.group, names):
                        if label is None or (label == -1 and names) or image is None:
                            unlabelled += 1
                            continue
                        data, path = _encoded(image, file)
                        archives.count(len(data), source)
                        name = path or f"row {len(entries) + unlabelled - before + 1}"
                        picture = File(inside, name, archives.keep(io.BytesIO(data)))
                        entries.append(Entry(picture, str(label).strip(), split, group))
                    check_count(len(entries), source)
        except (pa.ArrowException, OSError) as error:
            cause = " ".join(str(error).split())
            raise InputError(f"{file} is corrupt ({cause}). Get a new copy.") from error
    if not entries:
        raise InputError(f"{source} holds no labelled images. Give the files of its train split.")
    notes += [f"Skipped {counted(unlabelled, 'image')} with no label."] * bool(unlabelled)
    if conversion.group and groups.group_column(headings, conversion.group) is None:
        paths = [entry.picture.name for entry in entries if isinstance(entry.picture, File)]
        grouped = groups.from_paths(conversion.group, paths, headings, notes)
        entries = [e._replace(group=group) for e, group in zip(entries, grouped, strict=True)]
    found = read_pictures(entries, conversion, source, notes)
    found.names = names
    return found


def _batches(file: File, stream: IO[bytes]) -> Iterator[Any]:
    from pyarrow import ipc, parquet

    if file.ends(".arrow"):
        yield from ipc.open_stream(stream)
        return
    table = parquet.ParquetFile(stream)
    check_count(table.metadata.num_rows, file)
    blocks = map(table.metadata.row_group, range(table.metadata.num_row_groups))
    check_archive(sum(block.total_byte_size for block in blocks), file)
    for batch in table.iter_batches(256):
        yield batch.replace_schema_metadata(table.schema_arrow.metadata)


def _rows(
    batch: Any, file: File, group: str | None, names: dict[str, str]
) -> Iterator[tuple[Any, Any, str | None]]:
    """Each row's image, label and group. The names of the classes go into `names`."""
    headings = batch.schema.names
    described = json.loads((batch.schema.metadata or {}).get(b"huggingface", b"{}"))
    features = described.get("info", {}).get("features", {})
    classes = [at for at, name in enumerate(headings) if "names" in features.get(name, ())]
    label = label_column(headings, file)
    label = next(iter(classes), None) if label is None else label
    images = [at for at, kind in enumerate(batch.schema.types) if "binary" in str(kind)]
    if label is None or not images or batch.schema.types[label].num_fields:
        raise InputError(
            f"{file} has the columns {some(headings, 8)}. "
            "Give it one of encoded images, and one called label with a class for each."
        )
    for position, name in enumerate(features.get(headings[label], {}).get("names", ())):
        names[str(position)] = str(name)
    column = groups.group_column(headings, group)
    cells = [None] * len(batch) if column is None else batch[column].cast("string").to_pylist()
    return zip(
        batch[images[0]].to_pylist(),
        batch[label].to_pylist(),
        groups.from_cells(cells),
        strict=True,
    )


def _encoded(image: Any, file: File) -> tuple[bytes, str | None]:
    data, path = (
        (image.get("bytes"), image.get("path")) if isinstance(image, dict) else (image, None)
    )
    if not isinstance(data, bytes):
        raise InputError(f"{file} only names its images, such as {path}. Give their folder.")
    return data, path
