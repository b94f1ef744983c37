"""Optuna's samplers, narrowed spaces and users' own candidates, through real workers."""

import optuna
import pytest
from service.rig import create, invoke, invoke_json

import mnistsearch
from mnistsearch import MnistsearchError, Store
from searchspace import choices
from searchspace.space import Given

TINY = "--budget", 2000, "--dataset", "tiny.npz"


def search(**options):
    return mnistsearch.run_search(
        dataset="tiny.npz", workers=1, device="cpu", **{"budget": 2000} | options
    )


def loaded(study):
    return optuna.load_study(study_name=study.name, storage=study.store.optuna_storage())


class Stubborn(optuna.samplers.RandomSampler):
    """Always takes two choices that the default policy seldom makes, and notes what it is shown."""

    def __init__(self):
        super().__init__(seed=0)
        self.seen, self.told = [], []

    def before_trial(self, study, trial):
        self.seen.append(sum(each.values is not None for each in study.trials))

    def sample_independent(self, study, trial, name, distribution):
        fixed = {
            "head": "gmp",
            "stem_kernel": 5,
            "size": 1.0,
            "depth": 1,
            "stem_step": "none",
            "1.step": "none",
        }
        return fixed.get(name) or super().sample_independent(study, trial, name, distribution)

    def after_trial(self, study, trial, state, values):
        self.told.append((trial.number, values))


def test_a_callers_sampler_makes_the_choices_and_learns_the_results(rig, url):
    study = search(sampler=(sampler := Stubborn()), trials=6, storage=url)
    trials = study.trials()
    for trial in trials:
        assert " gmp" in (text := str(trial.candidate.architecture)) and ":k5" in text.split()[0]
    assert {trial.user_attrs["sampler"] for trial in loaded(study).trials} == {"Stubborn"}
    assert sampler.seen == list(range(4))  # a long run and a pruning step follow
    assert sampler.told == [(t.number, [t.params, t.result.val_accuracy]) for t in trials]


def test_a_callers_broken_sampler_fails_the_call_and_spares_the_study(rig):
    class Broken(Stubborn):
        def before_trial(self, study, trial):
            raise ZeroDivisionError

    with pytest.raises(MnistsearchError, match="ZeroDivisionError"):
        search(sampler=Broken(), trials=2)
    assert mnistsearch.get_study().status().state == "running"


@pytest.mark.parametrize(
    ("name", "kind", "method"),
    [("tpe", "TPESampler", "sample_independent"), ("NSGA-II", "NSGAIISampler", "sample_relative")],
)
def test_a_named_sampler_is_optunas_and_a_seed_repeats_it(rig, monkeypatch, name, kind, method):
    real, calls = getattr(getattr(optuna.samplers, kind), method), []

    def noted(*arguments):
        calls.append(real(*arguments))
        return calls[-1]

    monkeypatch.setattr(getattr(optuna.samplers, kind), method, noted)
    experiments = [{"architecture": "flatten dense99"}]
    first, second = (
        search(sampler=name, trials=24, family=["conv", "mlp"], experiments=experiments)
        for _ in "12"
    )
    assert any(calls)
    assert [t.candidate for t in first.trials()] == [t.candidate for t in second.trials()]
    assert max(trial.params for trial in first.trials()[1:]) <= 2000


@pytest.mark.parametrize("sampler", ["evolution", "tpe", "random"])
def test_trials_keep_to_a_narrowed_space_and_record_what_was_trained(rig, sampler):
    (rig.folder / "s.toml").write_text(
        '[space]\nhead = ["GMP", "grid2"]\nactivation = "relu"\n2.kernel = [5]\ndecay = [0.03]'
    )
    invoke("search", *TINY, "--file", "s.toml", "--trials", 14, "--sampler", sampler)
    study = Store().study()
    for trial, theirs in zip(study.trials(), loaded(study).trials, strict=True):
        architecture = trial.candidate.architecture
        assert theirs.params == trial.choices
        assert theirs.distributions["head"].choices == ("gmp", "grid2")
        assert trial.choices["head"] in str(architecture).split()
        assert (architecture.activation, trial.candidate.recipe.decay) == ("relu", 0.03)
        assert trial.choices.get("2.kernel", 5) == 5
        if not trial.candidate.unpruned:
            assert study.space.sample(Given(trial.choices), study.task).architecture == architecture
    assert invoke_json("study", "show")["space"]["head"] == ["gmp", "grid2"]
    lines = [line.split() for line in invoke("study", "show").stdout.splitlines()]
    assert ["head", "gmp,", "grid2"] in lines and ["kernel", "3,", "5"] in lines


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('haed = ["gap"]', "no choice 'haed'. Did you mean 'head'?"),
        ('head = ["gapp"]', "no value 'gapp'. Did you mean 'gap'?"),
        ("kernel = [7]", "Use any of: 3, 5."),
        ('kernel = ["3"]', "without quotes"),
        ("kernel = [[3]]", "words or numbers"),
        ("head = []", "at least one"),
        ("9.kernel = [3]", "numbered 1 to 7"),
        ('rnn_cell = ["gru"]', "add its family"),
        ("trials = 3", "above the first [table]"),
        ("decay = [0.01]\n[recipe]\ndecay = 0.5", "Keep one"),
        ('depth = [7]\nstep = ["maxpool"]', "Allow more values"),
        ('family = "mlp"\nmlp_pool = [1]\nmlp_depth = [0]', "the smallest for 3 classes has 435"),
    ],
)
def test_a_wrong_space_is_refused_before_anything_is_stored(rig, table, message):
    (rig.folder / "s.toml").write_text(f"[space]\n{table}")
    words = "study", "create", "--budget", 300, "--dataset", "tiny.npz", "--file", "s.toml"
    assert message in invoke(*words, status=2).stderr
    assert not (rig.folder / ".mnistsearch").exists()


def test_a_study_keeps_its_space_when_a_later_release_has_another(rig, monkeypatch):
    study = search(trials=10)
    monkeypatch.setitem(choices.PRIORS, "activation", {"gelu": 99, "relu": 1})
    study = mnistsearch.resume_search(study.name, trials=10, workers=1)
    assert {t.distributions["activation"].choices for t in loaded(study).trials} == {
        ("hswish", "relu")
    }
    assert study.status().trials["complete"] == 20


def test_a_users_own_candidate_is_trained_even_when_the_time_is_spent(rig):
    study = create(Store(), budget=500, minutes=1, recipe={"batch": 16})
    with study.writing() as transaction:
        transaction.progress.seconds = 100
    queued = invoke_json("study", "enqueue", "--architecture", "conv5 gmp", "--epochs", 7)
    invoke("search", "--resume")
    [trial] = study.trials()
    assert (trial.number, trial.state) == (queued["trial"], "complete")
    assert (str(trial.candidate.architecture), trial.candidate.origin) == ("conv5 gmp", "enqueued")
    assert (trial.result.recipe.epochs, trial.result.recipe.batch) == (7, 16)
    assert study.front() == [trial]


@pytest.mark.parametrize(
    ("architecture", "message"),
    [
        ("conv99 gap", "allows 500"),
        ("gru2", "no figure for its bytes of RAM"),
        ("conv4:k99 gap", "does not fit"),
    ],
)
def test_a_candidate_outside_the_limits_is_not_queued(rig, architecture, message):
    study = create(Store(), budget=500, max_ram=5000)
    assert message in invoke("study", "enqueue", "--architecture", architecture, status=2).stderr
    assert study.trials() == []
