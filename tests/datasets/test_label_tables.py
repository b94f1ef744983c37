"""Labels, splits and groups from tables beside the images."""

import json

import pytest

from mnistsearch.core.errors import InputError
from mnistsearch.datasets import load

pytestmark = pytest.mark.usefixtures("no_likenesses")

FIRST, REST = range(24), range(24, 36)


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("labels.csv", "filename,label", "{n:03}.png,{c}"),
        ("labels.csv", "", "{n:03}.png,{c}"),
        ("labels.csv", "", "{c},{n:03}.png"),
        ("labels.csv", "Insects, May\n\nClass;File", "{c};images\\{n:03}.PNG"),
        ("labels.csv", ",id,kind", "{p}{n},{n},{c}"),
        ("train.csv", "id,width,insect", "{n:03},8,{c}"),
        ("index.tsv", "path\tsite\tdx", "/home/me/images/{n:03}.jpg\t{p}\t{c}"),
        ("list.txt", "", "./images/{n:03}.png {c}"),
        ("meta/all.csv", "url,target", '"https://example.org/a,b/{n:03}.png", {c} '),
        ("images/metadata.csv", "file_name,label", "{n:03}.png,{c}"),
        ("images/metadata.jsonl", "", '{{"file_name": "{n:03}.png", "label": "{c}"}}'),
    ],
)
def test_a_table_of_labels(tree, name, header, row):
    tree.write("images/{n:03}.png")
    tree.table(name, header, row)
    assert f"Took labels from {name}." in tree.check().notes


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_table_as_spreadsheets_save_it_may_be_the_source(tree, encoding):
    tree.labels = ["fourmi", "guêpe", "éphémère"] * 12
    tree.write("{n}.png")
    tree.table("other.csv", "file,label", "{n}.png,{p}")
    tree.table("mine.csv", "file;label", "{n}.png;{c}", encoding=encoding)
    tree.check(tree.root / "mine.csv")


@pytest.mark.parametrize(
    "form",
    [
        lambda pairs: dict(pairs),
        lambda pairs: {"labels": pairs},
        lambda pairs: [{"image": path, "choice": label, "id": 7} for path, label in pairs],
        lambda pairs: {label: [p for p, own in pairs if own == label] for _, label in pairs},
    ],
)
def test_json(tree, form):
    pairs = list(zip(tree.write("{n}.png"), tree.labels, strict=True))
    (tree.root / "labels.json").write_text(json.dumps(form(pairs)))
    tree.check()


@pytest.mark.parametrize("folders", [("part_1", "part_2"), ("monday", "tuesday")])
@pytest.mark.parametrize("header", ["image_id,dx,x,y", "image,kind,width,height"])
def test_a_table_overrules_the_folders(tree, folders, header):
    tree.write(folders[0] + "/s{n}.png", FIRST)
    tree.write(folders[1] + "/s{n}.png", REST)
    tree.table("metadata.csv", header, "s{n},{c},{p},{p}")
    tree.check()


@pytest.mark.parametrize(
    ("name", "header", "row", "numbers"),
    [
        ("labels.csv", "file,label", "{c}/{n}.png,{i}", range(36)),
        ("sites.csv", "file,site", "{n}.png,{p}", range(36)),
        ("mistakes.csv", "file,label", "{n}.png,ant", range(5)),
        ("classes.csv", "id,label", "{i},other {c}", range(3)),
        ("sample_submission.csv", "file,label", "{n}.png,ant", range(36)),
    ],
)
def test_other_tables_leave_class_folders_alone(tree, name, header, row, numbers):
    tree.write("{c}/{n}.png")
    tree.table(name, header, row, numbers)
    tree.check()


def test_a_tables_numbers_stand_for_the_class_folders(tree):
    tree.write("Final_Training/Images/{c}/{n}.png", FIRST)
    tree.write("Final_Test/Images/{n}.png", REST)
    tree.table("Final_Training/GT.csv", "Filename;Width;ClassId", "{n}.png;8;{i}", FIRST)
    tree.table("Final_Test/GT.csv", "Filename;Width;ClassId", "{n}.png;8;{i}", REST)
    tree.check(test=REST)


def test_a_list_for_validation_beside_class_folders(tree):
    tree.write("train/{c}/images/t{n}.png", FIRST)
    tree.table("train/ant/ant_boxes.txt", "", "t{n}.png\t{p}\t0\t7\t7", FIRST[::3])
    tree.write("val/images/v{n}.png", REST)
    tree.table("val/val_annotations.txt", "", "v{n}.png\t{c}\t0\t{p}\t7\t7", REST)
    tree.extra("test/images/x{n}.png")
    tree.check(validation=REST)


def test_a_column_for_each_class(tree):
    for split, numbers in [("train", FIRST), ("valid", REST)]:
        rows = ["filename, Unlabeled, ant, bee, moth", "x0.png, 1, 0, 0, 0"]
        for number, path in zip(numbers, tree.write(split + "/{n}.png", numbers), strict=True):
            ticks = (str(int(tree.labels[number] == kind)) for kind in tree.CLASSES)
            rows.append(", ".join([path.split("/")[1], "0", *ticks]))
        tree.extra(split + "/x{n}.png", 1)
        (tree.root / split / "_classes.csv").write_text("\n".join(rows))
    assert "Skipped 2 images with no label: x0.png, x0.png." in tree.check(validation=REST).notes


@pytest.mark.parametrize("folders", [("training", "testing"), (".", ".")])
def test_edge_impulse(tree, folders):
    listed = {folder: [] for folder in folders}
    for folder, split, numbers in zip(folders, ("training", "testing"), (FIRST, REST), strict=True):
        tree.write(folder + "/{n}.png", numbers)
        listed[folder] += [
            {
                "path": f"{n}.png",
                "name": str(n),
                "category": split,
                "label": {"type": "label", "label": tree.labels[n]},
                "metadata": {"site": n // 3},
            }
            for n in numbers
        ]
    for folder, files in listed.items():
        (tree.root / folder / "info.labels").write_text(json.dumps({"version": 1, "files": files}))
    tree.check(test=REST)
    assert len(load(tree.root, group="site").test) == 12


@pytest.mark.parametrize("labelled", [True, False])
def test_a_list_for_each_split(tree, labelled):
    tree.write("images/{n}.png" if labelled else "images/{c}/{n}.png")
    for name, numbers in [("train.txt", FIRST), ("test.txt", REST)]:
        tree.table(name, "", "{n}.png {c}" if labelled else "{c}/{n}", numbers)
    tree.check(test=REST)


def test_the_same_names_in_each_split_are_told_apart(tree):
    tree.write("train/{n}.png")
    tree.extra("test/{n}.png", 36)
    tree.table("labels.csv", "id,label", "{n},{c}")
    tree.table("test.csv", "id", "{n}")
    tree.check()


def test_rows_without_images_and_images_without_rows_are_counted(tree):
    tree.write("a{n}.png")
    tree.extra("b{n}.png", 2)
    tree.table("labels.csv", "file,label\ngone.png,ant\nb0.png,", "a{n}.png,{c}")
    notes = tree.check().notes
    assert "Skipped 1 row naming no one image: gone.png." in notes
    assert "Skipped 2 images with no label: b0.png, b1.png." in notes


@pytest.mark.parametrize(
    ("name", "header", "row", "message"),
    [
        ("data.csv", "file,kind,site", "{n}.png,{c},{p}", "which column .*: kind, site"),
        ("boxes.csv", "file,class", "{n}.png,{c}\n{n}.png,leaf", "36 images with more than one"),
        ("_classes.csv", "file,ant,bee", "{n}.png,1,1", "36 images with more than one"),
        ("data.csv", "file,label,split\n0.png,ant,test", "{n}.png,{c},x", "'x' is not a split"),
        ("labels.json", "{", "", "not valid JSON"),
        ("labels.xlsx", "", "", "Save a spreadsheet of labels as CSV"),
        ("_annotations.coco.json", "{}", "", "detecting objects"),
    ],
)
def test_tables_that_give_no_one_class_are_refused(tree, name, header, row, message):
    tree.write("{n}.png")
    tree.table(name, header, row)
    with pytest.raises(InputError, match=message):
        load(tree.root)
