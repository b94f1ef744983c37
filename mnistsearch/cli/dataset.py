"""`mnistsearch dataset show`."""

import click

from mnistsearch.cli import options, output

#: The table is cut to the commonest and the rarest classes when there are more.
MOST_ROWS = 100


@click.group("dataset")
def command() -> None:
    """Check images before searching on them."""


@command.command()
@click.argument("source", metavar="[NAME|PATH]", required=False)
@options.dataset
@options.group
@options.output_format()
def show(
    source: str | None,
    dataset: str | None,
    image_size: str | None,
    grey: bool | None,
    group: str | None,
    form: str,
) -> None:
    """Read a data set as a search would, and say what was found.

    NAME is mnist (the default), fashion-mnist, kmnist, emnist-letters, emnist-digits,
    emnist-balanced or cifar-10. PATH is a folder or an archive of images, labelled by class
    folders, a table or their names; or NumPy, CSV, Parquet or IDX files.
    """
    from mnistsearch.datasets import describe, load

    given = {name for name in (source, dataset) if name is not None} or {"mnist"}
    if len(given) > 1:
        raise click.UsageError("give the data set once: as the argument, or with --dataset.")
    summary = load(given.pop(), image_size=image_size, grey=bool(grey), group=group).summary()
    if form == "json":
        output.print_json(summary)
        return
    click.echo(output.plain("\n".join([*describe(summary), f"Hash: {summary['digest']}", ""])))
    counts = summary["class_counts"]
    rows = list(zip(summary["class_names"], *counts.values(), strict=True))
    if len(rows) > MOST_ROWS:
        click.echo("The ten commonest and the ten rarest classes (--format json has all):")
        rows.sort(key=lambda row: -row[1])
        del rows[10:-10]
    output.print_table(["class", *counts], [[name, *map(output.count, n)] for name, *n in rows])
