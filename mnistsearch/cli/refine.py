from typing import Any

import click

from mnistsearch.cli import options, output, tables


@click.command("refine")
@options.name
@click.option("--trial", "trials", type=int, multiple=True, metavar="T", help="Refine this trial.")
@click.option(
    "--max-params",
    type=int,
    multiple=True,
    metavar="N",
    help="Refine the best within N parameters.",
)
@click.option("--all", "whole_front", is_flag=True, help="Refine every point of the front.")
@options.family
@click.option("--seeds", default=3, show_default=True, metavar="K", help="Runs for each point.")
@click.option(
    "--longer", default=4.0, show_default=True, metavar="X", help="Train X times a point's epochs."
)
@options.recipe
@options.scoring
@options.processes
@options.storage
@options.output_format()
def command(name: str | None, storage: str | None, form: str, **arguments: Any) -> None:
    """Train the front's best for longer, over several seeds.

    The runs are new trials. Validation picks among them, and only then is the test split read.
    --trial and --max-params can be repeated. Recipe options replace the point's own.
    """
    from mnistsearch.api.refine import refine
    from mnistsearch.cli.progress import Progress
    from mnistsearch.core.settings import RECIPE_KEYS
    from mnistsearch.store.commands import typed

    study = options.open_study(name, storage)
    recipe = {key: value for key in RECIPE_KEYS if (value := arguments.pop(key, None)) is not None}
    with Progress(introduce=False) as progress:
        records = refine(study, recipe=recipe, watch=progress, **arguments)
    tables.print_repeats("refined", "parent", records, form)
    for record in records:
        if (best := record["val_score"]) is not None:
            before = record["parent_val_score"]
            keep = record["trial"] if best > before else record["parent"]
            command = typed(study, "export", f"--trial {keep} --as keras --out model")
            output.say(f"Trial {record['parent']} had {before:.2%}. For the better one: {command}")
