from typing import Any

import click

from mnistsearch.cli import options, output
from mnistsearch.cli.classes import print_classes
from mnistsearch.cli.output import percent
from mnistsearch.core.metrics import METRICS


@click.command("crossvalidate")
@options.name
@click.option("--trial", type=int, metavar="T", help="This trial. [default: the front's best]")
@options.max_params
@click.option("--folds", default=5, show_default=True, metavar="K", help="How often to train it.")
@options.processes
@options.storage
@options.output_format()
def command(name: str | None, storage: str | None, form: str, **arguments: Any) -> None:
    """Measure one model by grouped cross-validation.

    Every training and validation image is scored by a model that saw none of its group. The test
    split is not read.
    """
    from mnistsearch.api.crossvalidation import crossvalidate

    found = crossvalidate(options.open_study(name, storage), say=output.say, **arguments)
    if form == "json":
        output.print_json(found)
        return
    low, high = found["interval"]
    scores = {"accuracy": found["accuracy"], "balanced": found["balanced_accuracy"]}
    output.print_fields(
        {
            "trial": f"{found['trial']}, with {found['params']:,} parameters",
            "images": f"{found['images']:,}, in {found['folds']} folds",
            **{
                METRICS[metric]: percent(score)
                + f" ({low:.2%} to {high:.2%} at 95%; the search had {found['val_score']:.2%})"
                * (metric == found["metric"])
                for metric, score in scores.items()
            },
        }
    )
    columns = {key: list(map(percent, found[key])) for key in ("recall", "precision")}
    print_classes(found["class_names"], found["recall"], columns)
