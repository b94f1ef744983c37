import gzip

import numpy as np
import pytest

from mnistsearch.core.errors import InputError
from mnistsearch.datasets import load

pytestmark = pytest.mark.usefixtures("no_likenesses")

HEADER = ["label", *(f"pixel{number}" for number in range(64))]


def rows_of(images, labels):
    return [[label, *image.ravel().tolist()] for image, label in zip(images, labels, strict=True)]


def label_last(rows):
    return [[*row[1:], row[0]] for row in rows]


@pytest.mark.parametrize("header", [[], [HEADER]])
@pytest.mark.parametrize("order", [list, label_last])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " "),
        lambda text: text.replace(",", ", "),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r").rstrip(),
        lambda text: "\n\n" + text.replace("\n", "\n,,,\n\n"),
        lambda text: "My digits, 2024\n\n" + text.replace("\n", ",\n"),
        lambda text: "sep=;\n" + text.upper().replace(",", ";"),
        lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1],
    ],
)
def test_as_people_save_it(files, noise, holds, header, order, save):
    clean = files.csv(order(header + rows_of(*noise))).read_text()
    assert holds(load(files.text(save(clean))), *noise)


@pytest.mark.parametrize(
    "arrange",
    [
        lambda rows: [range(65), *rows],
        lambda rows: label_last([["label", *range(64)], *rows]),
        lambda rows: [["", *HEADER], *([number, *row] for number, row in enumerate(rows))],
        lambda rows: [["kind", *HEADER[1:]], *rows],
        lambda rows: [[*HEADER, "Remark"], [*rows[0], "smudged"], *rows[1:]],
        lambda rows: [HEADER, ["", *["0-255"] * 64], *rows[:9], HEADER, *rows[9:], ["# end"]],
        lambda rows: zip(*sorted(zip(HEADER, *rows, strict=True)), strict=True),  # pixel1, pixel10
        lambda rows: [[f"{cell:.18e}" for cell in row] for row in rows],
    ],
)
def test_headers_and_columns(files, noise, holds, arrange):
    assert holds(load(files.csv(arrange(rows_of(*noise)))), *noise)


def test_decimal_commas(files, noise, holds):
    text = files.csv(rows_of(noise[0] / 255, noise[1]), separator=";").read_text()
    assert holds(load(files.text(text.replace(".", ","))), *noise)


def test_a_first_image_that_counts_up_is_not_a_header(files, noise, holds):
    images, names = noise[0], np.array(["a", "b", "c"])[noise[1]]
    images[0] = np.arange(64).reshape(8, 8)
    assert holds(load(files.csv(rows_of(images, names))), images, names)


def test_spellings_of_a_word_are_one_class_but_letters_keep_their_case(files, noise):
    labels = ["café", "A", "a"] * 10 + ["CAFÉ", " café ", "cafe\u0301", "A", "a", "a"]
    assert load(files.csv(rows_of(noise[0], labels))).class_names == ("A", "a", "café")


def test_a_rare_class_is_found_between_blank_corners(files, digits, holds):
    images, labels = digits[0], (np.arange(120) < 4).astype(int)
    for order in (list, label_last):
        assert holds(load(files.csv(order(rows_of(images, labels)))), images, labels)


def test_images_that_are_not_square(files, noise, holds):
    images, labels = noise[0][:, :4, :6], noise[1]
    rows = rows_of(images, labels)
    with pytest.raises(InputError, match="24 pixels a row"):
        load(files.csv([HEADER[:25], *rows]))
    assert holds(load(files.csv(rows), image_size="4x6"), images, labels)
    header = ["label", *(f"{row}x{column}" for row in range(1, 5) for column in range(1, 7))]
    assert holds(load(files.csv([header, *rows])), images, labels)


def test_a_guessed_shape_is_said_and_can_be_corrected(files, digits, holds):
    images, labels = digits[0][:, 6:22, 12:16], digits[1]
    path = files.csv([HEADER, *rows_of(images, labels)])
    assert load(path).notes[0].startswith("Read each row as a square image of 8x8x1.")
    assert holds(load(path, image_size="16x4"), images, labels)


def test_a_folder_of_splits(files, noise, holds):
    rows = rows_of(*noise)
    files.csv([HEADER, *rows[5:]], "mnist_train.csv")
    files.csv([HEADER, *rows[:5]], "mnist_test.csv")
    assert len(load(files.root).test) == 5
    assert holds(load(files.root), *noise)
    files.csv([row[1:] for row in [HEADER, *rows[:5]]], "mnist_test.csv")
    assert "Skipped mnist_test.csv: it has no labels." in load(files.root).notes


def test_gzipped_emnist(files, noise, holds):
    text = files.csv(rows_of(noise[0].swapaxes(1, 2), noise[1] + 10)).read_bytes()
    path = files.root / "emnist-balanced-train.csv.gz"
    path.write_bytes(gzip.compress(text))
    assert holds(load(path), noise[0], np.array(list("ABC"))[noise[1]])


@pytest.mark.parametrize("line", [1, 7, 36])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda row: row[:-1], "the row has 64 cells, where 65"),
        (lambda row: row[:2], "the row has 2 cells"),
        (lambda row: [*row, 0], "the row has 66 cells"),
        (lambda row: [*row[:9], "n/a", *row[10:]], "the pixel 'n/a' is not a number"),
        (lambda row: [*row[:-1], "inf"], "the pixel 'inf' is not a number"),
        (lambda row: [*row[:9], "", *row[10:]], "a pixel is missing"),
        (lambda row: ["", *row[1:]], "the label is missing"),
        (lambda row: ["NaN", *row[1:]], "'NaN' stands for a missing label"),
        (lambda row: ["#DIV/0!", *row[1:]], "'#DIV/0!' stands for a missing label"),
    ],
)
def test_a_wrong_row_is_named(files, noise, line, spoil, message):
    rows = rows_of(*noise)
    rows[line - 1] = spoil(rows[line - 1])
    with pytest.raises(InputError, match=rf"images\.csv, line {line}: {message}"):
        load(files.csv(rows))


@pytest.mark.parametrize(
    ("written", "names"),
    [
        (["0E+00", "1E+01"], ("0", "10")),
        (["1e3", "2e3"], ("1e3", "2e3")),
        (["K", "Na"], ("K", "Na")),
    ],
)
def test_labels_are_numbers_only_where_they_must_be(files, noise, written, names):
    labels = [written[index % 2] for index in range(len(noise[0]))]
    assert load(files.csv([HEADER, *rows_of(noise[0], labels)])).class_names == names


def test_unusable_tables_are_refused(files, noise, digits):
    images, labels = noise
    for rows, message in [
        ([], "no rows of pixels"),
        ([HEADER], "no rows of pixels"),
        ([HEADER[1:], *rows_of(images, labels)], "64 headings, and 65 cells"),
        (images.reshape(36, 64), "no label"),
        (rows_of(images % 3, labels), "cannot tell whether the first or the last"),
        (rows_of(images, labels * 0), "a single class"),
        (rows_of(digits[0], digits[1] * 0), "a single class"),
    ]:
        with pytest.raises(InputError, match=message):
            load(files.csv(rows))
    (files.root / "wide.csv").write_bytes(b"label,pixel0\n\x81\0\0")
    with pytest.raises(InputError, match="Save it as CSV UTF-8"):
        load(files.root / "wide.csv")


@pytest.mark.parametrize("cell", [" ".join, lambda pixels: f'"[{", ".join(pixels)}]"'])
def test_pixels_in_one_cell_and_splits_in_a_column(tree, files, cell):
    usages = ["Training"] * 24 + ["PublicTest"] * 6 + ["PrivateTest"] * 6
    cells = [cell(list(map(str, image.ravel()))) for image in tree.images]
    path = files.csv(
        [["emotion", "pixels", "Usage"], *zip(tree.labels, cells, usages, strict=True)]
    )
    tree.check(path, validation=range(24, 30), test=range(30, 36))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_text_as_spreadsheets_encode_it(files, noise, holds, encoding):
    labels = np.array(["café", "thé", "œuf"])[noise[1]]
    path = files.csv([HEADER, *rows_of(noise[0], labels)], separator="\t")
    path.write_text(path.read_text("utf-8"), encoding)
    assert holds(load(path), noise[0], labels)


@pytest.mark.parametrize("decimals", [0, 2])
@pytest.mark.parametrize("marks", [",.", ".,", "\xa0,"])
def test_numbers_as_spreadsheets_show_them(files, noise, holds, marks, decimals):
    shown = str.maketrans(",.-", marks + ("\u2212" if decimals else "-"))
    rows = rows_of(noise[0].astype(int) * 8 - 40, noise[1])
    rows = [[row[0], *(f"{v:,.{decimals}f}".translate(shown) for v in row[1:])] for row in rows]
    assert holds(load(files.csv([HEADER, *rows], separator=";")), *noise)


def test_a_row_of_totals_is_not_a_class(files, noise, holds):
    totals = ["Summe", *noise[0].sum(axis=0).ravel()]
    assert holds(load(files.csv([HEADER, *rows_of(*noise), totals])), *noise)


@pytest.mark.parametrize("hole", ["nan", "", "-inf"])
def test_measurements_may_have_holes(files, noise, holds, hole):
    noise[0][0, 0, 1] = 0
    rows = rows_of(noise[0] / 4 - 80, noise[1])
    rows[0][2] = hole
    assert holds(load(files.csv([HEADER, *rows])), *noise)


def test_a_table_for_each_class(tree):
    for place, label in enumerate(tree.CLASSES):
        np.savetxt(tree.root / f"{label}.csv", tree.images[place::3].reshape(12, 64), "%d", ",")
    tree.check()
