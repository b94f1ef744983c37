"""Keep a second Ctrl-C from cutting short the cleaning up after the first."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator

#: Seconds after an interruption in which others are ignored. A later one gives up the cleaning.
CLEANING_SECONDS = 10.0


@contextlib.contextmanager
def interrupted_once() -> Iterator[None]:
    """Only the first of several signals in a row raises KeyboardInterrupt."""
    last = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal last
        if time.monotonic() - last > CLEANING_SECONDS:
            last = time.monotonic()
            raise KeyboardInterrupt

    with contextlib.ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                if signal.getsignal(number) is signal.default_int_handler:
                    handlers.callback(signal.signal, number, signal.signal(number, interrupt))
        yield
