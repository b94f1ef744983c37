"""Serve the dashboard."""

import logging
import socket
import warnings
from collections.abc import Callable, Iterable

import waitress

from mnistsearch.core.errors import MnistsearchError
from mnistsearch.store import Store
from mnistsearch.views.dashboard.app import application
from mnistsearch.views.dashboard.guard import Access, guard
from mnistsearch.views.dashboard.trying import MAX_BYTES


def dashboard(
    storage: str | None = None,
    *,
    host: str = "127.0.0.1",
    port: int = 8080,
    password: str | None = None,
    allow_hosts: Iterable[str] = (),
    published_on_loopback: bool = False,
    on_ready: Callable[[str], object] = print,
) -> None:
    """Serve the store's studies, read-only, until interrupted. `on_ready` is given the address."""
    access = Access.for_listener(host, password, allow_hosts, published_on_loopback)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise MnistsearchError(
            f"cannot listen on {host}, port {port}: {cause}. Give another --port or --host."
        ) from None
    with listener, Store(storage) as store:
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        # Every page load would warn of each choice that few trials have made.
        warnings.filterwarnings("ignore", "Some regimes for parameter")
        app = guard(application(store), access)
        server = waitress.create_server(app, sockets=[listener], max_request_body_size=MAX_BYTES)
        name = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)
        on_ready(f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}")
        server.run()
    # Waitress returns only when it has swallowed an interrupt.
    raise KeyboardInterrupt
