import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mnistsearch.cli import options, output

if TYPE_CHECKING:
    from mnistsearch.store.location import Location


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
    from mnistsearch.store.location import Location
    from mnistsearch.views.dashboard.guard import PASSWORD_VARIABLE

    note = _notes(Location.find(storage)) / f"{os.getpid()}.json"

    def announce(address: str) -> None:
        with contextlib.suppress(OSError):  # a container may have no home to write in
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(json.dumps([address, _started(os.getpid())]))
        output.say(f"The dashboard is at {address} (Ctrl-C stops it)")

    try:
        dashboard(
            storage,
            host=host,
            port=port,
            password=os.environ.get(PASSWORD_VARIABLE),
            allow_hosts=allow_hosts,
            published_on_loopback=published_on_loopback,
            on_ready=announce,
        )
    finally:
        with contextlib.suppress(OSError):
            note.unlink()
            note.parent.rmdir()


def running_address(location: Location) -> str | None:
    """Where a dashboard of this user's, or Compose's, serves that store."""
    from mnistsearch.store.location import DASHBOARD_FILE

    for note in _notes(location).glob("*.json"):
        with contextlib.suppress(OSError, ValueError):
            address, started = json.loads(note.read_text())
            if started == _started(int(note.stem)):  # a killed dashboard leaves its note
                return address
    if location.compose and DASHBOARD_FILE.exists():
        return DASHBOARD_FILE.read_text(encoding="utf-8").strip()
    return None


def _notes(location: Location) -> Path:
    """The folder in which a store's dashboards note their addresses. The store is not written."""
    store = location.file.resolve() if location.file else location
    key = hashlib.sha256(os.fsencode(str(store))).hexdigest()[:16]
    return Path(click.get_app_dir("mnistsearch"), "dashboards", key)


def _started(pid: int) -> float | None:
    import psutil

    try:
        return psutil.Process(pid).create_time()
    except psutil.Error:
        return None
