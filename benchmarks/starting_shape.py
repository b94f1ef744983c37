"""The best model of learning.py's search, against the starting shape trained for all its time.

    python benchmarks/starting_shape.py [SET ...] --data FOLDER

The shape is the first that a search tries, at the budget. Its recipe is the one that a search would
choose for a run of that length before it has any evidence. Both have seed 0 and five minutes.
"""

import time
from pathlib import Path

import click
from learning import BUDGETS, read

import mnistsearch
from mnistsearch import training
from mnistsearch.core.deadlines import Deadline
from mnistsearch.core.lengths import lasting
from mnistsearch.core.settings import Settings
from mnistsearch.core.trials import Counts, Result
from mnistsearch.datasets import Dataset
from mnistsearch.search.candidates import recipe_of, sized
from mnistsearch.search.context import Context
from mnistsearch.search.decisions import best_recipe
from mnistsearch.search.schedule import Schedule
from mnistsearch.training import runtime
from searchspace import Recipe
from searchspace.starts import starting_choices

SECONDS = 300


def trained(data: Dataset, budget: int) -> Result:
    deadline, images = Deadline(time.monotonic() + SECONDS), len(data.train)
    settings, counts = Settings.of(budget=budget), Counts.independent(images, len(data.validation))
    context = Context(settings, settings.search_space(data.task), data.task, counts)
    start = sized(starting_choices("conv", budget)[0], "conv", budget, Schedule(context))
    network = start.candidate.architecture
    speed = training.train(network, data, Recipe(steps=100, shift=1)).result.images_per_second
    epochs = speed * deadline.left / images
    recipe = recipe_of(best_recipe(context, "conv", budget, epochs), budget, context)
    # The deadline shortens the run to fit.
    recipe = lasting(recipe, 2 * epochs, images)
    return training.train(network, data, recipe, deadline=deadline).result


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(BUDGETS)))
@click.option("--data", type=Path, required=True, help="What development_sets.py wrote.")
def main(names: tuple[str, ...], data: Path) -> None:
    runtime.own_process()
    runtime.configure()
    for name in names or BUDGETS:
        dataset = mnistsearch.load_dataset(name if name == "mnist" else data / f"{name}.npz")
        shape = trained(dataset, BUDGETS[name])
        best = max(float(point["val_accuracy"]) for point in read("ours", name)[0])
        click.echo(f"| {name} | {shape.val_accuracy:.2%} | {best:.2%} | {shape.recipe} |")


if __name__ == "__main__":
    main()
