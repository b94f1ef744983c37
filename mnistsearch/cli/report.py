from pathlib import Path
from typing import Literal

import click

from mnistsearch.cli import options, output


@click.command("report")
@options.name
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="report.html",
    metavar="FILE.html",
    show_default=True,
    help="The page to write.",
)
@click.option(
    "--trial",
    "trials",
    type=int,
    multiple=True,
    metavar="T",
    help="A model to examine; repeat it for several. [default: a few from the front]",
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
    out: Path,
    trials: tuple[int, ...],
    split: Literal["test", "validation"],
    force: bool,
    storage: str | None,
) -> None:
    """Write a study's results as one self-contained HTML page."""
    from mnistsearch.api.report import report

    study = options.open_study(name, storage)
    click.echo(output.plain(report(study, out, trials=trials, split=split, force=force)))
