"""The program that a training process runs: it answers calls to a module's functions.

Pickled messages come in on standard input and leave on standard output. The process ends the
moment that its input closes, so it cannot outlive its parent.
"""

import functools
import importlib
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from typing import Any

from mnistsearch.core.errors import MnistsearchError


def main(module: str, device: str) -> None:
    # A terminal or a scheduler signals the whole group; the parent decides what follows.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                inbox.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    def send(kind: str, value: Any) -> None:
        output.write(pickle.dumps((kind, value)))
        output.flush()

    def ask(callback: str, *arguments: Any) -> Any:
        send("ask", (callback, arguments))
        return inbox.get()

    def answer(function: str, arguments: tuple[Any, ...], callbacks: list[str]) -> None:
        try:
            proxies = {name: functools.partial(ask, name) for name in callbacks}
            send("done", getattr(importlib.import_module(module), function)(*arguments, **proxies))
        except MnistsearchError as error:
            send("error", error)
        except Exception as error:
            summary = f"{type(error).__name__}: {error}".strip().splitlines()[0]
            send("crash", (summary, traceback.format_exc()))

    threading.Thread(target=listen, daemon=True).start()
    answer("prepare", (device,), [])
    while True:
        answer(*inbox.get())


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    finally:
        os._exit(1)
