"""The whole path with real training, on a slice of MNIST."""

import json
import subprocess
import sys

import numpy as np
import pytest

import mnistsearch
from mnistsearch.store.schema import checkpoints

#: It has no `if __name__ == "__main__"`, as a notebook has none.
SCRIPT = """
import mnistsearch
for name in "first", "second":
    mnistsearch.run_search(
        name=name, budget=400, dataset="slice.npz", trials=4, max_epochs=3, workers=1, device="cpu"
    )
"""


@pytest.fixture
def run(tmp_path, monkeypatch, postgres_url):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MNISTSEARCH_STORAGE", postgres_url)
    train = mnistsearch.load_dataset().train
    np.savez("slice.npz", x=train.images[:2000, ::2, ::2], y=train.labels[:2000])

    def run(*words, status=0):
        done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        assert "tensorflow" not in done.stderr.lower().removeprefix("error: tensorflow")
        return done

    return run


def test_a_script_repeats_a_search_and_train_repeats_a_pruned_trial(run, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    run("script.py")
    first, second = ([t.result.curve for t in s.trials()] for s in mnistsearch.list_studies())
    assert (len(first), first) == (4, second)

    study = mnistsearch.get_study("second")
    last = study.trial(3)
    assert last.candidate.unpruned and study.front()[-1].result.val_accuracy > 0.3
    with study.database.writing() as connection:
        connection.execute(checkpoints.delete())
    command = "-m", "mnistsearch", "train", "--trial", 3, "--out", "new/best.keras"
    again = json.loads(run(*command, "--device", "cpu", "--format", "json").stdout)
    assert (again["params"], again["val_loss"]) == (last.params, last.result.val_loss)
    assert min(again["images_per_second"], again["compile_seconds"]) > 0
    assert [file.name for file in (tmp_path / "new").iterdir()] == ["best.keras"]
    assert "--force" in run(*command, status=2).stderr


def test_distilled_experiments_are_scored_from_their_stored_models(run):
    recipe = {"epochs": 10, "teacher": "flatten dense8"}
    student = {"architecture": "flatten", "seeds": 2, "recipe": recipe}
    study = mnistsearch.run_search(dataset="slice.npz", experiments=[student], workers=1)
    [record] = mnistsearch.experiments(study, ensemble=True)
    assert len(record["runs"]) == 2
    assert min(record["val_mean"], record["test_mean"], record["ensemble"]["test_accuracy"]) > 0.6

    found = mnistsearch.crossvalidate(study, folds=2, workers=1)
    assert found["images"] == sum(map(sum, found["confusion"])) == 2000 - len(study.dataset().test)
    assert 0.6 < found["interval"][0] < found["accuracy"] < found["interval"][1]


def test_the_real_back_end_refuses_a_missing_gpu(run):
    assert "gpu:99" in run("-m", "mnistsearch", "worker", "--device", "gpu:99", status=1).stderr
