from typing import Any

import click

from mnistsearch.cli import options


@click.command("worker")
@options.processes
@click.option("--until-idle", is_flag=True, help="Exit when no study has work, instead of waiting.")
@options.storage
def command(**arguments: Any) -> None:
    """Train the trials of every running study in turn.

    Ctrl-C or SIGTERM hands the trials under way back to the queue.
    """
    from mnistsearch.api.search import work
    from mnistsearch.cli.progress import logs

    with logs(form="%(asctime)s %(message)s"):
        work(**arguments)
