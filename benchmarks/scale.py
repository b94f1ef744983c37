"""Many workers and many trials on a real Postgres, with training replaced by a short sleep.

Shows that no trial is lost or doubled, and what sampling and storage cost as the history grows.
Needs the `test` extra and Postgres's programs.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

import mnistsearch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from postgres import Postgres
from service.rig import Rig, wait_for


def cpu_seconds(roots: list[psutil.Process]) -> float:
    """The time used by these processes and by their children, living or ended."""
    total = 0.0
    for process in (each for root in roots for each in (root, *root.children())):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=32)
    parser.add_argument("--trials", type=int, default=5000)
    parser.add_argument("--sampler", default="evolution")
    options = parser.parse_args()

    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as server,
        contextlib.closing(Rig(Path(folder))) as rig,
    ):
        url, variables = server.url(), {"SLEEPY": folder, "HEARTBEAT": "2"}
        command = "worker", "--workers", 1, "--device", "cpu"
        workers = [
            rig.start(*command, url=url, environment=variables) for _ in range(options.workers)
        ]
        wait_for(lambda: all("Serving" in worker.log.read_text() for worker in workers), 600)
        postmaster = int((server.folder / "data/postmaster.pid").read_text().split()[0])
        measured = [psutil.Process(pid) for pid in (postmaster, *(w.pid for w in workers))]
        study = mnistsearch.create_study(
            budget=1000, trials=options.trials, sampler=options.sampler, storage=url
        )

        print("trials  CPU seconds a trial, workers and Postgres together")
        started, done, spent = time.monotonic(), 0, cpu_seconds(measured)
        for tenth in range(1, 11):
            while (now := study.status().sampled) < options.trials * tenth // 10:
                if study.status().fault or any(worker.poll() for worker in workers):
                    sys.exit("\n".join(worker.log.read_text()[-300:] for worker in workers))
                time.sleep(0.5)
            if now > done:
                total = cpu_seconds(measured)
                print(f"{now:6}  {(total - spent) / (now - done):.3f}", flush=True)
                done, spent = now, total
        seconds = time.monotonic() - started
        rig.close()

        trials = study.history()
        states = Counter(trial.state for trial in trials)
        distinct = len({(t.candidate.architecture, t.candidate.recipe) for t in trials})
        trained = len(rig.calls())
        print(f"{options.workers} workers, {seconds:.0f} s: {dict(states)}")
        print(f"{distinct} different runs, {trained} trainings")
        for words in ["front"], ["study", "show"]:
            started = time.monotonic()
            subprocess.run(
                [sys.executable, "-m", "mnistsearch", *words],
                env=os.environ | {"MNISTSEARCH_STORAGE": url},
                check=True,
                capture_output=True,
            )
            print(f"{' '.join(words)}: {time.monotonic() - started:.2f} s")
        # Optuna's samplers may choose a candidate twice, with another seed.
        unique = distinct if options.sampler in ("evolution", "random") else trained
        if not states["complete"] == len(trials) == unique == trained == options.trials:
            sys.exit("Trials were lost or doubled.")


if __name__ == "__main__":
    main()
