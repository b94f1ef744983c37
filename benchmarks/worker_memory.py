"""A worker's memory over many real trials: its supervisor and one training process together.

The training process grows and is replaced, so the figure to compare is each stretch's peak.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from dataclasses import replace

import psutil

import mnistsearch
from mnistsearch.core.settings import Settings
from mnistsearch.datasets import Split

STRETCHES = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--images", type=int, default=50_000, help="training images an epoch")
    options = parser.parse_args()

    mnist = mnistsearch.load_dataset()
    train = Split(mnist.train.images[: options.images], mnist.train.labels[: options.images])
    peaks, trainers = [0] * STRETCHES, set()
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/store.db"
        settings = Settings.of(budget=1000, trials=options.trials, max_epochs=1)
        study = mnistsearch.Store(url).create(settings, replace(mnist, train=train))
        command = "worker", "--workers", "1", "--device", "cpu", "--until-idle", "--storage", url
        worker = psutil.Popen(
            [sys.executable, "-m", "mnistsearch", *command], stderr=subprocess.DEVNULL
        )
        while worker.poll() is None:
            stretch = min(study.status().sampled * STRETCHES // options.trials, STRETCHES - 1)
            with contextlib.suppress(psutil.NoSuchProcess):
                children = worker.children()
                trainers |= {child.pid for child in children}
                resident = sum(process.memory_info().rss for process in (worker, *children))
                peaks[stretch] = max(peaks[stretch], resident)
            time.sleep(0.1)
        status = study.status()
    if status.sampled != options.trials:
        sys.exit(f"The worker ended early, with exit status {worker.returncode}: {status}")

    print(f"{status.sampled} trials in {len(trainers)} training processes")
    for stretch, peak in enumerate(peaks, 1):
        print(f"up to trial {options.trials * stretch // STRETCHES}: peak {peak / 1e6:,.0f} MB")
    print(f"last stretch against the first: {peaks[-1] / peaks[0]:.3f}")


if __name__ == "__main__":
    main()
