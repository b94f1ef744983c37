from typing import Any

import click

from mnistsearch.cli import options, output, tables
from searchspace import COSTS


@click.command("front")
@options.name
@options.min_accuracy
@options.max_params
@options.family
@click.option("--overall", is_flag=True, help="Only the points that no other family beats.")
@click.option(
    "--by",
    type=click.Choice(["params", *COSTS], case_sensitive=False),
    default="params",
    help="What size means. [default: params]",
)
@options.storage
@options.output_format("csv")
def command(name: str | None, storage: str | None, form: str, **filters: Any) -> None:
    """Print the front of size against accuracy, smallest first."""
    from mnistsearch.api.studies import front
    from mnistsearch.store.commands import typed

    study = options.open_study(name, storage)
    points = front(study, **filters)
    tables.print_front(study, points, form)
    if points:
        return
    if whole := front(study):
        best = max(point["val_score"] for point in whole)
        output.say(
            f"No point matches. The front starts at {whole[0]['params']:,} parameters "
            f"and reaches {best:.2%}."
        )
    else:
        show = typed(study, "study show")
        output.say(f"No trial within the limits has completed. See `{show}`.")
