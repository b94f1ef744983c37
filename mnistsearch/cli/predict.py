"""`mnistsearch predict`."""

from dataclasses import asdict

import click

from mnistsearch.cli import options, output


@click.command("predict", short_help="Classify image files with an exported model.")
@click.argument("model")
@click.argument("images", nargs=-1, required=True, metavar="IMAGE...")
@click.option(
    "--dataset", metavar="NAME|PATH", help="What trained a model that was not written by export."
)
@options.images
@options.output_format()
def command(
    model: str,
    images: tuple[str, ...],
    dataset: str | None,
    image_size: str | None,
    grey: bool | None,
    form: str,
) -> None:
    """Classify image files with a .keras or .tflite MODEL, preparing them as training did."""
    from mnistsearch.api.predict import predict
    from mnistsearch.datasets import load

    if (image_size or grey) and not dataset:
        raise click.UsageError("--image-size and --grey describe --dataset. Give that too.")
    trained_on = load(dataset, image_size=image_size, grey=bool(grey)) if dataset else None
    predictions = predict(model, images, dataset=trained_on, say=output.say)
    for each in predictions:
        if each.notes:
            output.say(f"{each.image}: {' '.join(each.notes)}")
    if form == "json":
        output.print_json([asdict(each) for each in predictions])
    else:
        rows = [(each.image, each.label, output.percent(each.probability)) for each in predictions]
        output.print_table(["image", "class", "probability"], rows)
