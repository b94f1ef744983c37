import os

import click

from mnistsearch.cli import options, output


@click.command("dashboard")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8080,
    metavar="P",
    help="0 picks a free one. [default: 8080]",
)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    metavar="ADDRESS",
    help="Where to listen. Beyond loopback, set $MNISTSEARCH_DASHBOARD_PASSWORD.",
)
@click.option(
    "--allow-host",
    "allow_hosts",
    multiple=True,
    metavar="NAME",
    help="Another name that browsers reach it by; repeat it for several.",
)
@click.option(
    "--published-on-loopback",
    is_flag=True,
    help="It runs in a container whose port is published on loopback alone.",
)
@options.storage
def command(
    port: int,
    host: str,
    allow_hosts: tuple[str, ...],
    published_on_loopback: bool,
    storage: str | None,
) -> None:
    """Browse the studies in a read-only optuna-dashboard."""
    from mnistsearch.api.dashboard import dashboard
    from mnistsearch.views.dashboard.guard import PASSWORD_VARIABLE

    dashboard(
        storage,
        host=host,
        port=port,
        password=os.environ.get(PASSWORD_VARIABLE),
        allow_hosts=allow_hosts,
        published_on_loopback=published_on_loopback,
        on_ready=lambda address: output.say(f"The dashboard is at {address} (Ctrl-C stops it)"),
    )
