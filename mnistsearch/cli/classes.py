"""A table with a line for each class."""

import heapq
from collections.abc import Mapping, Sequence

import click

from mnistsearch.cli import output

#: With more classes than this, only so many are listed.
MOST_CLASSES = 20


def print_classes(
    names: Sequence[str], recalls: Sequence[float | None], columns: Mapping[str, Sequence[str]]
) -> None:
    """Of many classes, it lists those of least recall."""
    listed = list(range(len(names)))
    if len(names) > MOST_CLASSES:
        output.say(f"These are the classes of least recall. --format json has all {len(names):,}.")
        known = [(recall, at) for at, recall in enumerate(recalls) if recall is not None]
        listed = [at for _, at in heapq.nsmallest(MOST_CLASSES, known)]
    click.echo()
    rows = [(names[at], *(cells[at] for cells in columns.values())) for at in listed]
    output.print_table(["class", *columns], rows)
