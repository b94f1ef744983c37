"""The program that a child process runs: it answers calls to one module's functions.

Pickled messages come in on standard input and leave on standard output. The process ends soon
after its parent does.
"""

import functools
import importlib
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from typing import Any

import psutil

from mnistsearch.core.errors import MnistsearchError
from mnistsearch.system.resources import release_memory


def main(module: str, parent: str, *arguments: str) -> None:
    # A terminal or a scheduler signals the whole group; the parent decides what follows.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def send(kind: str, value: Any) -> None:
        output.write(pickle.dumps((kind, value)))
        output.flush()

    def ask(callback: str, *arguments: Any) -> Any:
        send("ask", (callback, arguments))
        return pickle.load(sys.stdin.buffer)

    def answer(function: str, arguments: tuple[Any, ...], callbacks: list[str]) -> None:
        try:
            proxies = {name: functools.partial(ask, name) for name in callbacks}
            try:
                result = getattr(importlib.import_module(module), function)(*arguments, **proxies)
            finally:
                release_memory()  # before the answer, on which the parent measures this process
            send("done", result)
        except MnistsearchError as error:
            send("error", error)
        except Exception as error:
            summary = f"{type(error).__name__}: {error}".strip().splitlines()[0]
            send("crash", (summary, traceback.format_exc()))

    threading.Thread(target=_follow, args=[psutil.Process(int(parent))], daemon=True).start()
    send("pid", os.getpid())
    answer("prepare", arguments, [])
    while True:
        answer(*pickle.load(sys.stdin.buffer))


def _follow(parent: psutil.Process) -> None:
    """A thread that waited on standard input would block the loading of libraries on Windows."""
    try:
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    finally:
        os._exit(0)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)
