"""Zip and tar archives, and Hugging Face's Parquet and Arrow files."""

import io
import json
import shutil
import tarfile
import zipfile

import numpy as np
import pytest

from mnistsearch.core.errors import InputError
from mnistsearch.datasets import limits, load

pytestmark = pytest.mark.usefixtures("no_likenesses")

FIRST, REST = range(24), range(24, 36)


def pack(folder, form="zip", name=None):
    """Replace a folder by an archive of what it holds."""
    path = shutil.make_archive(folder.with_name(name or folder.name), form, folder)
    shutil.rmtree(folder)
    return path


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_reads_as_its_folder_does(tree, form):
    tree.write("insects/train/{c}/{n}.png", FIRST)
    tree.write("insects/test/{c}/{n}.png", REST)
    tree.extra("__MACOSX/insects/train/{c}/._{n}.png")
    digest = load(tree.root).digest
    assert tree.check(pack(tree.root, form), test=REST).digest == digest


def test_an_archive_for_each_class(tree):
    tree.write("{c}/{n}.png")
    for name in tree.CLASSES:
        pack(tree.root / name, name=f"{name}-samples")
    tree.check()


def test_archives_in_an_archive_with_a_table(tree):
    tree.write("train/train/{n}.png")
    tree.extra("test/test/{n}.png")
    tree.table("train_labels.csv", "id,label", "{n},{c}")
    pack(tree.root / "train")
    pack(tree.root / "test", "gztar")
    tree.check(pack(tree.root))


def test_an_archive_beside_what_it_unpacked_to_is_not_read_again(tree):
    tree.write("{c}/{n}.png")
    shutil.move(shutil.make_archive(tree.root, "zip", tree.root), tree.root / "download.zip")
    assert tree.check().notes[0] == "Skipped 1 stray file: download.zip."


@pytest.mark.parametrize("form", ["csv", "npz", "idx"])
def test_other_formats_in_an_archive(files, noise, holds, form):
    x, y = noise
    if form == "csv":
        files.csv(np.column_stack([y, x.reshape(36, -1)]))
    else:
        files.npz(x=x, y=y) if form == "npz" else files.idx(x, y)
    assert holds(load(pack(files.root)), *noise)


def test_names_in_an_archive_are_only_names(tree, tmp_path):
    paths = tree.write("{c}/{n}.png")
    with zipfile.ZipFile(tmp_path / "odd.zip", "w") as archive:
        for path in paths:
            archive.writestr("../" + path.replace("/", "\\"), (tree.root / path).read_bytes())
    before = sorted(tmp_path.parent.glob("*")), sorted(tmp_path.glob("*"))
    tree.check(tmp_path / "odd.zip")
    assert (sorted(tmp_path.parent.glob("*")), sorted(tmp_path.glob("*"))) == before


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_a_cut_or_vast_archive_is_refused(tree, monkeypatch, form):
    tree.write("{c}/{n}.png")
    path = tree.root.with_name(pack(tree.root, form).rpartition("/")[2])
    with monkeypatch.context() as patch, pytest.raises(InputError, match="unpacks to more than"):
        patch.setattr(limits, "MAX_STORED_BYTES", 1000)
        load(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=f"{path.name} is corrupt"):
        load(path)


def test_a_tar_archives_limit_is_checked_from_a_header(tmp_path):
    member = tarfile.TarInfo("a/1.png")
    member.size = 5_000_000_000
    (tmp_path / "vast.tar").write_bytes(member.tobuf())
    with pytest.raises(InputError, match="more than 4 GB"):
        load(tmp_path / "vast.tar")


@pytest.mark.parametrize("name", ["data/{}-00000-of-00001.parquet", "{}/data-00000-of-00001.arrow"])
def test_hugging_face(tree, tmp_path, name):
    import pyarrow as pa
    from pyarrow import parquet

    paths = tree.write("{n}.png")
    images = [{"bytes": (tree.root / path).read_bytes(), "path": None} for path in paths]
    features = {"image": {"_type": "Image"}, "insect": {"names": tree.CLASSES}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    for split, numbers in [("train", FIRST), ("validation", REST), ("test", range(3))]:
        columns = {
            "image": [images[n] for n in numbers],
            "insect": [-1 if split == "test" else n % 3 for n in numbers],
            "site": [n // 3 for n in numbers],
        }
        table, data = pa.table(columns, metadata=metadata), io.BytesIO()
        if name.endswith("parquet"):
            parquet.write_table(table, data)
        else:
            with pa.ipc.new_stream(data, table.schema) as writer:
                writer.write_table(table)
        path = tmp_path / "hub" / name.format(split)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.getvalue())
    assert "Skipped 3 images with no label." in tree.check(tmp_path / "hub", validation=REST).notes
    assert len(load(tmp_path / "hub", group="site").validation) == 12
    path.write_bytes(data.getvalue()[:-300])
    with pytest.raises(InputError, match=f"{path.name} is corrupt"):
        load(tmp_path / "hub")
