"""A child process as its parent sees it: functions that run there, and may crash or hang.

It is a plain subprocess, which never imports the caller's script as multiprocessing would.
"""

import contextlib
import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any, Self, cast

import psutil

from mnistsearch.core.errors import MnistsearchError

#: A process has hung if it owes an answer, and used less than `IDLE_CPU` seconds of processor
#: time in this many seconds.
HUNG_SECONDS = 30.0
IDLE_CPU = 0.05
#: How many looks those seconds are counted in. Time in which the parent slept does not count.
LOOKS = 15

log = logging.getLogger(__name__)


class ProcessLost(MnistsearchError):
    """A child process died, hung, or hit an error that is no fault of the input."""


class ChildProcess:
    """Runs `module.prepare(*arguments)` at once, and then the module's functions on request.

    One thread calls it; any thread may `kill` it. `name` is its name in errors.
    """

    def __init__(
        self, name: str, module: str, *arguments: str, environment: Mapping[str, str] | None = None
    ) -> None:
        variables = {k: v for k, v in os.environ.items() if k != "MNISTSEARCH_STORAGE"}
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        variables.setdefault("OPENBLAS_NUM_THREADS", "1")
        self._name, self._ready = name, False
        self._killed_for: str | None = None
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        program = sys.executable, "-P", "-m", "mnistsearch.system.child"
        self._popen = subprocess.Popen(
            [*program, module, str(os.getpid()), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=variables | dict(environment or {}),
        )
        #: On Windows this is first that of a launcher, until the interpreter reports its own.
        self.pid = self._popen.pid
        self._input = cast(IO[bytes], self._popen.stdin)
        self._output = cast(IO[bytes], self._popen.stdout)
        self._owes_answer, self._ended = False, threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def alive(self) -> bool:
        return self._popen.poll() is None

    def wait_ready(self) -> None:
        """Wait until `prepare` has returned. If it fails, the process ends."""
        if not self._ready:
            try:
                self._reply({})
            except MnistsearchError:
                self.kill()
                raise
            self._ready = True

    def call(self, function: str, *arguments: Any, **callbacks: Callable[..., Any]) -> Any:
        """Run a function there. The callbacks run here, on the calling thread."""
        self.wait_ready()
        self._send((function, arguments, list(callbacks)))
        return self._reply(callbacks)

    def logged(self) -> str:
        """What it has printed so far."""
        self._errors.seek(0)
        return self._errors.read().decode(errors="replace")

    def kill(self, reason: str | None = None) -> None:
        self._killed_for = self._killed_for or reason
        self._popen.kill()
        self._popen.wait()
        self._ended.set()

    def close(self) -> None:
        self.kill()
        for file in self._input, self._output, self._errors:
            with contextlib.suppress(OSError):
                file.close()

    def _watch(self) -> None:
        used: deque[float] = deque(maxlen=LOOKS + 1)
        with contextlib.suppress(psutil.Error):
            while not self._ended.wait(HUNG_SECONDS / LOOKS):
                if not self._owes_answer:
                    used.clear()
                used.append(sum(psutil.Process(self.pid).cpu_times()[:2]))
                if len(used) > LOOKS and used[-1] - used[0] < IDLE_CPU:
                    self.kill(f"hung for {HUNG_SECONDS:g} seconds")

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[None]:
        self._owes_answer = True
        try:
            yield
        finally:
            self._owes_answer = False

    def _send(self, message: Any) -> None:
        # If the process is dead, the reply that follows finds that out.
        with self._waiting(), contextlib.suppress(OSError):
            pickle.dump(message, self._input, pickle.HIGHEST_PROTOCOL)
            self._input.flush()

    def _reply(self, callbacks: Mapping[str, Callable[..., Any]]) -> Any:
        try:
            while True:
                kind, value = self._receive()
                if kind == "pid":
                    self.pid = value
                elif kind == "ask":
                    self._send(callbacks[value[0]](*value[1]))
                else:
                    break
        except BaseException:
            self.kill()
            raise
        if kind == "error":
            raise value
        if kind == "crash":
            self.kill()
            log.debug("%s", value[1])
            raise ProcessLost(value[0])
        return value

    def _receive(self) -> tuple[str, Any]:
        try:
            with self._waiting():
                return pickle.load(self._output)
        except (EOFError, pickle.UnpicklingError):
            self.kill()
        status = self._popen.returncode
        if self._killed_for:
            raise ProcessLost(f"{self._name} {self._killed_for}")
        if status == -getattr(signal, "SIGKILL", 9):
            raise ProcessLost(f"{self._name} was killed, perhaps for its memory")
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        words = self.logged()[-300:].strip().splitlines()[-1:]
        raise ProcessLost(": ".join([f"{self._name} died ({cause})", *words]))
