"""What `mnistsearch search` finds in a given time, over several seeds.

    python benchmarks/default_search.py [--seeds 3] [--small 600] [--keep FOLDER] [SEARCH OPTIONS]

The options go to `search`, after `--budget 1000 --minutes 5`. When all searches have ended, the
best model of each and its best within `--small` parameters are exported, which reads the test
split. Plain Keras then loads each file, in a process that has never imported this package, and
must find the size and validation accuracy that the front shows.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np

import mnistsearch

PLAIN_KERAS = """
import json, sys, keras, numpy as np
data = np.load(sys.argv[1])
x, y = data["x"].astype("float32") / 255, data["y"]
models = map(keras.saving.load_model, sys.argv[2:])
hits = lambda model: (model.predict(x, 500, verbose=0).argmax(1) == y).mean()
print(json.dumps([(model.count_params(), hits(model)) for model in models]))
"""


def run(*command: object) -> str:
    done = subprocess.run([sys.executable, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(done.stderr[-2000:])
    return done.stdout


def describe(study: mnistsearch.Study, seconds: float) -> str:
    results = [trial.result for trial in study.trials() if trial.result]
    training = sum(result.total_train_seconds for result in results)
    return (
        f"{len(results)} trials in {seconds:.0f} s, {training:.0f} process-seconds of them in "
        f"training steps; a training process held at most "
        f"{max(result.peak_memory for result in results) / 1e9:.2f} GB"
    )


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.argument("options", nargs=-1)
@click.option("--seeds", default=3)
@click.option("--small", default=600)
@click.option("--keep", type=Path, help="Keeps the store here.")
def main(options: tuple[str, ...], seeds: int, small: int, keep: Path | None) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = keep or Path(temporary)
        folder.mkdir(exist_ok=True)
        storage, studies = f"sqlite:///{folder / 'studies.db'}", []
        for seed in range(seeds):
            started = time.monotonic()
            usual = "--budget", 1000, "--minutes", 5, "--seed", seed, "--storage", storage
            run("-m", "mnistsearch", "search", *usual, *options)
            seconds = time.monotonic() - started
            studies.append(mnistsearch.get_study(storage=storage))
            click.echo(f"seed {seed}: {describe(studies[-1], seconds)}")

        files, shown = [], []
        for seed, study in enumerate(studies):
            for limit in None, small:
                point = mnistsearch.front(study, max_params=limit)[-1]
                out = Path(temporary, f"{seed}-{limit}")
                figures = mnistsearch.export_model(study, "keras", out, trial=point["trial"])
                files.append(out / "model.keras")
                shown.append([point["params"], point["val_accuracy"]])
                click.echo(
                    f"seed {seed}: {point['params']:5,} parameters, validation "
                    f"{point['val_accuracy']:.2%}, test {figures['test_accuracy']:.2%}: "
                    f"{point['architecture']}"
                )
        validation = studies[0].dataset().validation
        np.savez(Path(temporary, "data.npz"), x=validation.images, y=validation.labels)
        found = json.loads(run("-c", PLAIN_KERAS, Path(temporary, "data.npz"), *files))
        if found != shown:
            raise click.ClickException(f"the front shows {shown}, but plain Keras finds {found}")
        click.echo("Plain Keras finds the same sizes and validation accuracies.")


if __name__ == "__main__":
    main()
