"""`mnistsearch evaluate`."""

import heapq
from typing import Any

import click

from mnistsearch.cli import options, output
from mnistsearch.cli.classes import MOST_CLASSES, print_classes
from mnistsearch.cli.output import count, percent
from mnistsearch.cli.predict import training_images, training_options


@click.command("evaluate", short_help="Score an exported model on labelled images.")
@click.argument("model")
@click.argument("dataset")
@click.option(
    "--split",
    type=click.Choice(["train", "validation", "test"]),
    help="Only this split, where DATASET has its own. [default: every image]",
)
@click.option("--others", is_flag=True, help="Say how much of other classes is turned away.")
@click.option(
    "--mistakes", default=10, show_default=True, metavar="N", help="How many of the worst to list."
)
@training_options("--trained-on")
@options.output_format()
def command(
    model: str,
    dataset: str,
    split: str | None,
    others: bool,
    mistakes: int,
    form: str,
    **training: Any,
) -> None:
    """Score a model on every labelled image of DATASET, matching classes by name.

    MODEL is a .keras, .tflite, .onnx or .c file, or a folder that export wrote.
    """
    from mnistsearch.api.evaluate import evaluate

    found = evaluate(
        model,
        dataset,
        split=split,
        others=others,
        mistakes=mistakes,
        trained_on=training_images("--trained-on", **training),
        say=output.say,
    )
    if form == "json":
        output.print_json(found)
        return
    output.print_fields(_headline(found))
    if found["images"]:
        columns = {"images": [count(sum(row)) for row in found["confusion"]]}
        columns |= {key: list(map(percent, found[key])) for key in ("recall", "precision")}
        print_classes(found["class_names"], found["recall"], columns)
        _print_confusion(found["class_names"], found["confusion"])
    if found["mistakes"]:
        click.echo()
        rows = [
            (
                *(each[key] for key in ("image", "label", "answer")),
                percent(each["probability"]),
                "unknown" * each["unknown"],
            )
            for each in found["mistakes"]
        ]
        output.print_table(["worst mistakes", "class", "answer", "probability", ""], rows)


def _headline(found: dict[str, Any]) -> dict[str, str]:
    fields = {"model": found["model"]}
    if found["images"]:
        low, high = found["interval"]
        fields |= {
            "images": count(found["images"]),
            "accuracy": f"{found['accuracy']:.2%} ({low:.2%} to {high:.2%} at 95%)",
            "balanced accuracy": percent(found["balanced_accuracy"]),
            "unknown": percent(found["unknown"]),
            "accuracy on the rest": percent(found["known_accuracy"]),
        }
    if others := found["other_images"]:
        fields["other classes"] = f"{found['others_unknown']:.2%} unknown, of {others:,}"
    return fields


def _print_confusion(names: list[str], table: list[list[int]]) -> None:
    if len(names) <= MOST_CLASSES:
        header = ["class \\ answer", *names]
        rows = [(name, *map(count, row)) for name, row in zip(names, table, strict=True)]
    else:
        header = ["class", "taken for", "images"]
        cells = (
            (n, y, x) for y, row in enumerate(table) for x, n in enumerate(row) if n and x != y
        )
        rows = [(names[y], names[x], count(n)) for n, y, x in heapq.nlargest(MOST_CLASSES, cells)]
    if rows:
        click.echo()
        output.print_table(header, rows)
