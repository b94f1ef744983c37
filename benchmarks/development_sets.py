"""Write the development sets as .npz files, from copies of the public data.

    python benchmarks/development_sets.py OUT --cifar FOLDER --gtsrb FOLDER --fashion FOLDER

CIFAR-10 is a folder of JPEG files with train/ and test/; GTSRB is the folder that holds
Final_Training and Final_Test; Fashion-MNIST is its four IDX files. GTSRB has thirty video frames of
each sign, so its validation split is made of whole videos. `signs` stands for a user's small set:
the last frame of each training video, at 64 pixels.
"""

import csv
from pathlib import Path

import click
import numpy as np
from PIL import Image

import mnistsearch


def pixels(files: list[Path], side: int) -> np.ndarray:
    return np.stack([Image.open(file).resize((side, side), Image.BILINEAR) for file in files])


def write_as_loaded(source: Path, out: Path) -> None:
    data = mnistsearch.load_dataset(source)
    splits = {"train": data.train, "val": data.validation, "test": data.test}
    images = {f"x_{name}": split.images for name, split in splits.items()}
    np.savez(out, **images, **{f"y_{name}": split.labels for name, split in splits.items()})


def write_gtsrb(source: Path, out: Path) -> None:
    files = sorted(source.glob("Final_Training/Images/*/*.ppm"))
    labels = np.array([int(file.parent.name) for file in files])
    videos = np.array([int(file.stem.split("_")[0]) for file in files])
    images, held = pixels(files, 32), videos % 6 == 5
    with (source / "Final_Test/GT-final_test.csv").open() as table:
        rows = list(csv.DictReader(table, delimiter=";"))
    np.savez(
        out / "gtsrb.npz",
        x_train=images[~held],
        y_train=labels[~held],
        x_val=images[held],
        y_val=labels[held],
        x_test=pixels([source / "Final_Test/Images" / row["Filename"] for row in rows], 32),
        y_test=[int(row["ClassId"]) for row in rows],
    )
    last = [index for index, file in enumerate(files) if file.stem.endswith("_00029")]
    np.savez(out / "signs.npz", x=pixels([files[index] for index in last], 64), y=labels[last])
    write_as_loaded(out / "signs.npz", out / "signs.npz")  # so that every release has these splits


@click.command(help=__doc__)
@click.argument("out", type=Path)
@click.option("--cifar", type=Path, required=True)
@click.option("--gtsrb", type=Path, required=True)
@click.option("--fashion", type=Path, required=True)
def main(out: Path, cifar: Path, gtsrb: Path, fashion: Path) -> None:
    out.mkdir(exist_ok=True)
    write_as_loaded(cifar, out / "cifar.npz")
    write_as_loaded(fashion, out / "fashion.npz")
    write_gtsrb(gtsrb, out)


if __name__ == "__main__":
    main()
