from typing import Literal

import click

from mnistsearch.cli import options, output


@click.command("report")
@options.name
@click.option(
    "--out",
    type=click.Path(),
    default="report.html",
    metavar="FILE.html",
    show_default=True,
    help="The page to write, or a folder for it.",
)
@click.option(
    "--trial",
    "trials",
    type=int,
    multiple=True,
    metavar="T",
    help="A model to examine, beside a few from the front; repeat it for several.",
)
@click.option(
    "--max-params",
    type=click.IntRange(1),
    multiple=True,
    metavar="N",
    help="Also examine the best model within this size; repeat it for several.",
)
@click.option(
    "--split",
    type=click.Choice(["test", "validation"], case_sensitive=False),
    default="test",
    show_default=True,
    help="The images to examine them on. Use validation while you are still choosing.",
)
@click.option("--force", is_flag=True, help="Overwrite a file that is not a report.")
@options.storage
def command(
    name: str | None,
    out: str,
    trials: tuple[int, ...],
    max_params: tuple[int, ...],
    split: Literal["test", "validation"],
    force: bool,
    storage: str | None,
) -> None:
    """Write a study's results as one self-contained HTML page."""
    from mnistsearch.api.report import report

    study = options.open_study(name, storage)
    page = report(study, out, trials=trials, max_params=max_params, split=split, force=force)
    click.echo(output.plain(page))
