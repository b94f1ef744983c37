"""Training processes as their parent sees them. This module is light, so that they start early.

They are plain subprocesses, which never import the caller's script as multiprocessing would.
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
from collections.abc import Callable
from typing import IO, Any, Self, cast

import psutil

from mnistsearch.core.errors import MnistsearchError
from mnistsearch.workers.devices import Place, assign

#: The module whose functions a training process runs.
JOBS = "mnistsearch.workers.jobs"
#: Keras and XLA keep something of every model. A process is replaced when it has gained this many
#: bytes since its first trial.
GROWTH = 128 << 20
STARTS = 3

log = logging.getLogger(__name__)


class ProcessLost(MnistsearchError):
    """The training process died, or hit an error that is no fault of the input."""


class TrainingProcess:
    """Starts at once, and again whenever it is called after it has died.

    One thread calls it; any thread may `kill` or `close` it.
    """

    _child: "subprocess.Popen[bytes]"
    _ready: bool
    #: The least that it has held after a trial, in bytes.
    _floor: int

    def __init__(self, place: Place) -> None:
        self.place = place
        self._closed = False
        self._lock = threading.Lock()
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self._release()

    def wait_ready(self) -> None:
        """Wait until the back end has started. A missing device is a MnistsearchError."""
        for starts_left in reversed(range(STARTS)):
            if self._child.poll() is not None:
                self._restart()
            try:
                if not self._ready:
                    self._reply({})
                self._ready = True
                return
            except ProcessLost as error:
                if self._closed:
                    raise
                if not starts_left:
                    raise MnistsearchError(f"cannot start training: {error}") from None

    def call(self, function: str, *arguments: Any, **callbacks: Callable[..., Any]) -> Any:
        """Run a function of JOBS there. The callbacks run here, on the calling thread."""
        self.wait_ready()
        self._send((function, arguments, list(callbacks)))
        return self._reply(callbacks)

    def renew_if_grown(self) -> None:
        with contextlib.suppress(psutil.Error):
            resident = psutil.Process(self._child.pid).memory_info().rss
            self._floor = min(self._floor or resident, resident)
            if resident > self._floor + GROWTH:
                self.kill()

    def kill(self) -> None:
        with self._lock:
            self._child.kill()
            self._child.wait()

    def close(self) -> None:
        """Kill it for good."""
        self._closed = True
        self.kill()

    def _start(self) -> None:
        environment = {k: v for k, v in os.environ.items() if k != "MNISTSEARCH_STORAGE"}
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        environment.setdefault("OPENBLAS_NUM_THREADS", "1")
        self._ready, self._floor = False, 0
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "mnistsearch.workers.child", JOBS, self.place.device],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=environment,
        )
        self._input = cast(IO[bytes], self._child.stdin)
        self._output = cast(IO[bytes], self._child.stdout)
        if self.place.core is not None:
            with contextlib.suppress(OSError):
                os.sched_setaffinity(self._child.pid, {self.place.core})

    def _restart(self) -> None:
        with self._lock:
            if self._closed:
                raise ProcessLost("the training process was stopped")
            self._release()
            self._start()

    def _release(self) -> None:
        for file in self._input, self._output, self._errors:
            with contextlib.suppress(OSError):
                file.close()

    def _send(self, message: Any) -> None:
        with contextlib.suppress(OSError):  # the reply that follows finds the process dead
            pickle.dump(message, self._input, pickle.HIGHEST_PROTOCOL)
            self._input.flush()

    def _reply(self, callbacks: dict[str, Callable[..., Any]]) -> Any:
        try:
            while (message := self._receive())[0] == "ask":
                name, arguments = message[1]
                self._send(callbacks[name](*arguments))
        except BaseException:
            self.kill()
            raise
        kind, value = message
        if kind == "error":
            raise value
        if kind == "crash":
            self.kill()
            log.debug("%s", value[1])
            raise ProcessLost(value[0])
        return value

    def _receive(self) -> tuple[str, Any]:
        try:
            return pickle.load(self._output)
        except (EOFError, pickle.UnpicklingError):
            self.kill()
        status = self._child.returncode
        if status == -getattr(signal, "SIGKILL", 9):
            raise ProcessLost("the training process was killed, perhaps for its memory")
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        self._errors.seek(max(0, self._errors.seek(0, os.SEEK_END) - 300))
        words = self._errors.read().decode(errors="replace").strip().splitlines()[-1:]
        raise ProcessLost(": ".join([f"the training process died ({cause})", *words]))


class Pool:
    """A training process for each GPU or core. They load the back end while the caller goes on."""

    def __init__(self, device: str = "auto", workers: int | None = None) -> None:
        self._chosen, self._workers = device.strip().lower() != "auto", workers
        self._stack = contextlib.ExitStack()
        self._start(device)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def __str__(self) -> str:
        devices = ", ".join(dict.fromkeys(process.place.device for process in self.processes))
        count = len(self.processes)
        return f"{count} training process{'es' * (count > 1)} on {devices}"

    def check(self) -> None:
        """Make sure of the GPUs. Only where none was asked for does the CPU stand in."""
        try:
            for process in self.processes:
                if process.place.device != "cpu":
                    process.wait_ready()
        except MnistsearchError as error:
            if self._chosen:
                raise
            log.warning("Training on the CPU: %s", error)
            self._stack.close()
            self._start("cpu")

    def _start(self, device: str) -> None:
        places = assign(device, self._workers)
        self.processes = [self._stack.enter_context(TrainingProcess(place)) for place in places]
