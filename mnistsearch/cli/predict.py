"""`mnistsearch predict`."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from mnistsearch.cli import options, output
from mnistsearch.core.errors import InputError

if TYPE_CHECKING:
    from mnistsearch.datasets import Dataset

#: Beyond this many images with the same notes, the notes are said once.
NAMED = 3


def training_options(option: str) -> Callable[[Any], Any]:
    """The options that `training_images` takes."""
    text = "What trained a model that was not written by export."
    return options.together(
        click.option(option, "source", metavar="NAME|PATH", help=text), options.images
    )


def training_images(
    option: str, source: str | None, image_size: str | None, grey: bool | None
) -> Dataset | None:
    from mnistsearch.datasets import load

    if (image_size or grey) and not source:
        raise click.UsageError(f"--image-size and --grey describe {option}. Give that too.")
    return load(source, image_size=image_size, grey=bool(grey)) if source else None


@click.command("predict", short_help="Classify image files with an exported model.")
@click.argument("model")
@click.argument("images", nargs=-1, required=True, metavar="IMAGE...")
@training_options("--dataset")
@options.output_format()
def command(model: str, images: tuple[str, ...], form: str, **training: Any) -> None:
    """Classify image files, or folders of them, preparing them as training did.

    MODEL is a .keras, .tflite, .onnx or .c file, or a folder that export wrote.
    """
    from mnistsearch.api.predict import predict

    dataset = training_images("--dataset", **training)
    predictions = predict(model, images, dataset=dataset, say=output.say)
    if not predictions:
        raise InputError("none of the images could be read. Replace them.")
    noted = defaultdict(list)
    for each in predictions:
        if each.notes:
            noted[" ".join(each.notes)].append(each.image)
    for notes, names in noted.items():
        for name in names if len(names) <= NAMED else [f"{names[0]} and {len(names) - 1:,} more"]:
            output.say(f"{name}: {notes}")
    if form == "json":
        output.print_json([asdict(each) for each in predictions])
    else:
        rows = [
            (each.image, each.label, output.percent(each.probability), "unknown" * each.unknown)
            for each in predictions
        ]
        output.print_table(["image", "class", "probability", ""], rows)
