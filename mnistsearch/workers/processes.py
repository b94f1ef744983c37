"""This machine's training processes. This module is light, so that they start early."""

import contextlib
import logging
import os
import threading
from collections.abc import Callable
from typing import Any, Self

import psutil

from mnistsearch.core.errors import MnistsearchError
from mnistsearch.system import resources
from mnistsearch.system.process import ChildProcess, ProcessLost
from mnistsearch.workers.devices import GPU_GROWTH, Place, assign

#: The module whose functions a training process runs.
JOBS = "mnistsearch.workers.jobs"
#: Keras and XLA keep something of every model. A CPU's process is replaced when it has gained this
#: many bytes since its first trial.
GROWTH = 256 << 20
STARTS = 3

log = logging.getLogger(__name__)


class TrainingProcess:
    """Starts at once, and again whenever it is called after it has died.

    One thread calls it; any thread may `kill` or `close` it. `gpu_processes` is how many
    share the memory that GPUs' processes may gain. With `or_cpu`, it moves to the CPU for good if
    its GPU cannot be used.
    """

    _child: ChildProcess
    #: The least that it has held after a trial, in bytes.
    _least_memory: int
    #: The bytes that it may gain on that.
    _growth: int

    def __init__(self, place: Place, *, gpu_processes: int = 1, or_cpu: bool = False) -> None:
        self.place, self._gpu_processes, self._or_cpu = place, gpu_processes, or_cpu
        self._closed = False
        self._lock = threading.Lock()
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self._child.close()

    @property
    def alive(self) -> bool:
        return self._child.alive

    def wait_ready(self) -> None:
        """Wait until the back end has started, which settles `place`.

        A missing device is a MnistsearchError, unless the CPU may stand in.
        """
        try:
            self._wait_started()
        except MnistsearchError as error:
            if self._closed or not self._or_cpu or self.place.device == "cpu":
                raise
            log.warning("Training on the CPU in place of %s: %s", self.place.device, error)
            self.place = Place("cpu")
            self._wait_started()

    def call(self, function: str, *arguments: Any, **callbacks: Callable[..., Any]) -> Any:
        """Run a function of JOBS there. The callbacks run here, on the calling thread."""
        self.wait_ready()
        return self._child.call(function, *arguments, **callbacks)

    def renew_if_grown(self, *, needed: bool = False) -> None:
        """It may grow by half as much again while what it has compiled is still `needed`."""
        with contextlib.suppress(psutil.Error):
            resident = psutil.Process(self._child.pid).memory_info().rss
            self._least_memory = min(self._least_memory or resident, resident)
            if resident > self._least_memory + self._growth * (1.5 if needed else 1):
                self.kill()

    def kill(self) -> None:
        with self._lock:
            self._child.kill()

    def close(self) -> None:
        """Kill it for good."""
        self._closed = True
        self.kill()

    def _wait_started(self) -> None:
        for starts_left in reversed(range(STARTS)):
            if not self.alive:
                self._restart()
            try:
                return self._child.wait_ready()
            except ProcessLost as error:
                if self._closed:
                    raise
                if not starts_left:
                    raise MnistsearchError(f"cannot start training: {error}") from None

    def _start(self) -> None:
        self._least_memory, self._growth = 0, GROWTH
        if self.place.device != "cpu":
            share = int(GPU_GROWTH * resources.usable_memory() / self._gpu_processes)
            self._growth = max(GROWTH, share)
        self._child = ChildProcess(
            "the training process", JOBS, self.place.device, environment=resources.huge_pages()
        )
        if self.place.core is not None:
            with contextlib.suppress(OSError):
                os.sched_setaffinity(self._child.pid, {self.place.core})

    def _restart(self) -> None:
        with self._lock:
            if self._closed:
                raise ProcessLost("the training process was stopped")
            self._child.close()
            self._start()


class Pool:
    """A training process for each GPU and core. They load the back end while the caller goes on."""

    def __init__(self, device: str = "auto", workers: int | None = None) -> None:
        self._chosen = device.strip().lower() != "auto"
        self._stack = contextlib.ExitStack()
        places = assign(device, workers)
        gpus = sum(place.device != "cpu" for place in places)
        self.processes = [
            self._stack.enter_context(
                TrainingProcess(place, gpu_processes=gpus, or_cpu=not self._chosen)
            )
            for place in places
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def __str__(self) -> str:
        devices = ", ".join(dict.fromkeys(process.place.device for process in self.processes))
        count = len(self.processes)
        return f"{count} training process{'es' * (count > 1)} on {devices}"

    def check(self) -> None:
        """Make sure of the GPUs that were asked for. Those that `auto` found hold nobody up."""
        for process in self.processes:
            if self._chosen and process.place.device != "cpu":
                process.wait_ready()
