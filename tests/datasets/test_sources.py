"""Python's own values as a source, groups, and reading a source to score a model."""

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from mnistsearch.cli import cli
from mnistsearch.core.errors import InputError
from mnistsearch.datasets import load, loading
from mnistsearch.datasets.files import image_files
from mnistsearch.datasets.loading import read_labelled

pytestmark = pytest.mark.usefixtures("no_likenesses")


@pytest.mark.parametrize(
    "form",
    [
        lambda x, y: (x, y),
        lambda x, y: [list(x), y.tolist()],
        lambda x, y: (x.tolist(), y.astype(str).astype(object)),
        lambda x, y: ([Image.fromarray(one) for one in x], np.eye(3)[y]),
        lambda x, y: {"images": x, "data": x.reshape(36, -1), "target": y, "frame": None},
        lambda x, y: {str(label): x[y == label] for label in range(3)},
    ],
)
def test_values_give_the_data_set_that_files_do(files, noise, form):
    assert load(form(*noise)).digest == load(files.npz(x=noise[0], y=noise[1])).digest


@pytest.mark.parametrize(
    "form",
    [
        lambda train, test: (train, test),
        lambda train, test: {"train": train, "test": test},
        lambda train, test: {"training": train, "test": {"images": test[0], "labels": test[1]}},
        lambda *pairs: dict(
            zip(["X_train", "y_train", "X_test", "y_test"], sum(pairs, ()), strict=True)
        ),
    ],
)
def test_values_with_splits(noise, holds, form):
    x, y = noise
    dataset = load(form((x[6:], y[6:]), (x[:6], y[:6, None])))
    assert holds(dataset, x, y)
    assert {image.tobytes() for image in dataset.test.images} == {one.tobytes() for one in x[:6]}


def test_images_of_several_sizes_and_a_data_set_as_itself(noise):
    images = [*noise[0][:30], *noise[0][30:, :5]]
    dataset = load((images, noise[1]))
    assert dataset.task.shape == (8, 8, 1)
    assert load(dataset) is load(dataset, image_size=8, grey=True) is dataset
    with pytest.raises(InputError, match="loaded and split already"):
        load(dataset, image_size=4)


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (lambda x, y: x, "from this ndarray"),
        (lambda x, y: None, "from this NoneType"),
        (lambda x, y: (x, y[1:]), "for 36 images"),
        (lambda x, y: (x, [None, *y[1:]]), "neither words nor whole numbers"),
        (lambda x, y: (y, x), "not one of images"),
        (lambda x, y: ([], []), "holds no images"),
        (lambda x, y: {"a": x, "b": y}, "lacks the train images"),
    ],
)
def test_wrong_values_are_refused(noise, form, message):
    with pytest.raises(InputError, match=message):
        load(form(*noise))


@pytest.fixture
def grouped(monkeypatch, noise):
    """Each image's group, by its number, as the splitting is told."""
    numbers = {image.tobytes(): number for number, image in enumerate(noise[0])}
    monkeypatch.setattr(loading, "assemble", lambda found, *_: found)

    def read(source, group):
        pairs = (
            (numbers[image.tobytes()], own)
            for part in load(source, group=group).parts.values()
            for image, own in zip(part.images, part.groups, strict=True)
        )
        return [own for _, own in sorted(pairs)]

    return read


@pytest.mark.parametrize(
    ("path", "group", "expected"),
    [
        ("{{c}}/p{p}_{{n}}.png", r"p\d+", "p{p}"),
        ("{{c}}/p{p}_{{n}}.png", r"p(\d+)_(\d+)", "{p}"),
        ("{{c}}/p{p}_{{n}}.png", r"^[^_]+", "p{p}"),
        ("{{c}}/p{p}/{{n}}.png", r"/(.+)/", "p{p}"),
        ("{{c}}/p{p}/{{n}}.png", "folder", "{c}/p{p}"),
        ("{{c}}/{{n}}.png", "Patient ID", "{p}"),
    ],
)
def test_groups_of_files(tree, grouped, path, group, expected):
    for patient in range(6):
        tree.write(path.format(p=patient), range(6 * patient, 6 * patient + 6))
    if " " in group:
        tree.table("patients.csv", "file,patient_id", "{n}.png,{p}")
    groups = [expected.format(p=n // 6, c=label) for n, label in enumerate(tree.labels)]
    assert grouped(tree.root, group) == groups


@pytest.mark.parametrize(("path", "group"), [("{{c}}/{w}", "folder"), ("{w}/{{c}}", "^([^/]+)/")])
def test_a_group_tells_which_level_of_folders_is_the_classes(tree, grouped, path, group):
    for number, writer in enumerate("abc"):
        tree.write(path.format(w=writer) + "/{n}.png", range(12 * number, 12 * number + 12))
    with pytest.raises(InputError, match="cannot tell whether the classes"):
        load(tree.root)
    assert set(load(tree.root, group=group).parts["train"].labels) == set(tree.CLASSES)


def test_groups_of_rows_and_arrays(files, noise, grouped):
    x, y = noise
    writers = np.arange(36) // 6
    rows = [[w, y[n], *x[n].ravel(), f"w{w}_{n}.png"] for n, w in enumerate(writers)]
    table = files.csv([["writer1", "label", *(f"p{n}" for n in range(64)), "file"], *rows])
    halves = {"train": slice(24), "test": slice(24, None)}
    arrays = {"x": x, "y": y, "writer": writers}
    archive = files.npz(
        **{f"{k}_{s}": a[at] for k, a in arrays.items() for s, at in halves.items()}
    )
    for source, group in [(table, "writer1"), (archive, "writer"), (arrays, "writer")]:
        assert grouped(source, group) == writers.astype(str).tolist()
    with pytest.raises(InputError, match="Give one of writer_train, writer_test"):
        load(archive, group="patient")


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ("writer", "matches no image's path, such as ant/patient0.png. Give one of site, or a"),
        ("patient", "puts all the images in one group"),
        ("*.png", "neither a column nor a regular expression"),
    ],
)
def test_a_group_that_tells_nothing_is_refused(tree, group, message):
    tree.write("{c}/patient{n}.png")
    tree.table("sites.csv", "file,site", "patient{n}.png,{p}")
    result = CliRunner().invoke(cli, ["dataset", "show", str(tree.root), "--group", group])
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("path", "source", "split"),
    [
        ("ant/{n}.png", ".", "train"),
        ("ant/bee_{n}.png", "ant", "train"),
        ("test/Ant/{n}.png", ".", "test"),
        ("ant_{n}.png", ".", "train"),
    ],
)
def test_one_image_of_one_class_can_be_scored(tree, path, source, split):
    (name,) = tree.write(path, [0])
    read = read_labelled(tree.root / source, (4, 4, 3), {}, classes=tree.CLASSES)
    assert (read.images.shape, read.labels, read.splits) == ((1, 4, 4, 3), ["ant"], [split])
    assert read.names == [str(tree.root / name)] == list(map(str, image_files(tree.root)))


def test_rows_to_be_scored_are_named_by_their_lines(files, noise):
    path = files.csv([["label", *range(64)], *([7, *image.ravel()] for image in noise[0][:2])])
    read = read_labelled(path, (8, 8, 1), {})
    assert read.names == [f"{path}, line 2", f"{path}, line 3"]
    assert np.array_equal(read.images[..., 0], noise[0][:2])
