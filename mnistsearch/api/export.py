"""Pick a model from a study's front, and write it in a checked form."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from mnistsearch import training
from mnistsearch.api.studies import get_study
from mnistsearch.core.errors import InputError, MnistsearchError
from mnistsearch.core.fronts import pareto
from mnistsearch.core.trials import Trial
from mnistsearch.export import folder
from mnistsearch.export.options import Options
from mnistsearch.store import Study

Say = Callable[[str], None]


def export_model(
    study: Study | str | None,
    form: str,
    out: str | PathLike[str],
    *,
    trial: int | None = None,
    max_params: int | None = None,
    min_accuracy: float | None = None,
    family: str | None = None,
    prefix: str = "model",
    prune: float = 0.0,
    floats: bool = False,
    fine_tune: bool = True,
    force: bool = False,
    storage: str | None = None,
    say: Say = lambda _: None,
) -> dict[str, Any]:
    """Write one model in the folder `out`, and return its figures.

    It is the given trial's, else the most accurate within `max_params`, or with `min_accuracy`
    the smallest that still reaches that on validation in the form written.
    """
    study = get_study(study, storage=storage)
    options = Options(form, prefix, prune, floats, fine_tune, study.metric)
    folder.check_free(Path(out), options.names, force)
    if trial is None:
        choices = _choices(study, options, max_params, min_accuracy, family, say)
    elif (max_params, min_accuracy, family) == (None, None, None):
        choices = _exportable([study.trial(trial)], options)
    else:
        raise InputError("--trial names the model. Drop --max-params, --min-accuracy and --family.")
    # A running study may drop a model from its front while another is being converted.
    models = [study.model(choice.number) for choice in choices]
    dataset, wanted = study.dataset(), min_accuracy or 0.0
    best = 0.0
    for choice, saved in zip(choices, models, strict=True):
        model = training.load(saved)  # starts the back end quietly, before `forms` imports it
        from mnistsearch.export.forms import Form

        say(f"Exporting trial {choice.number}, with {choice.params:,} parameters")
        made = Form(model, choice.candidate.architecture, dataset, options, wanted=wanted, say=say)
        if made.least_score >= wanted:
            files, figures = made.finish()
            figures = {"study": study.name, "trial": choice.number, **figures}
            return folder.write(Path(out), files, options.description, figures, force)
        say(f"Trial {choice.number} reaches only {made.least_score:.2%} in this form.")
        best = max(best, made.least_score)
    raise MnistsearchError(
        f"no model keeps {wanted:.2%} in this form: the best reaches {best:.2%}. "
        "Lower --min-accuracy, or search for longer."
    )


def _choices(
    study: Study,
    options: Options,
    max_params: int | None,
    min_accuracy: float | None,
    family: str | None,
    say: Say,
) -> list[Trial]:
    """The trials to try, in order."""
    fronts = study.fronts()
    trials = [each for name in fronts if family in (None, name) for each in fronts[name]]
    if not trials:
        kind = f"{family} " if family else ""
        raise InputError(
            f"study {study.name!r} has no complete {kind}trial within its limits. "
            "See `mnistsearch study show`."
        )
    smallest = min(each.params for each in trials)
    if max_params is not None and max_params < smallest:
        raise InputError(
            f"no model has at most {max_params:,} parameters: the smallest has {smallest:,}. "
            "Raise --max-params."
        )
    trials = [each for each in trials if max_params is None or each.params <= max_params]
    highest = max(map(_accuracy, trials))
    if min_accuracy is not None and min_accuracy > highest:
        within = f" within {max_params:,} parameters" if max_params else ""
        raise InputError(
            f"no model{within} reaches {min_accuracy:.2%}: the best has {highest:.2%}. "
            "Lower --min-accuracy."
        )
    trials = [each for each in trials if _accuracy(each) >= (min_accuracy or 0)]
    place = -1 if min_accuracy is None else 0
    first = pareto(trials)[place]
    front = pareto(_exportable([first, *trials], options))
    if first is not front[place]:
        say(f"Passing over trial {first.number}: {options.obstacle(first.candidate.architecture)}")
    return front[-1:] if min_accuracy is None else front


def _exportable(trials: list[Trial], options: Options) -> list[Trial]:
    obstacles = {each.number: options.obstacle(each.candidate.architecture) for each in trials}
    if all(obstacles.values()):
        number = trials[0].number
        raise InputError(f"cannot export trial {number}: {obstacles[number]}")
    return list({each.number: each for each in trials if not obstacles[each.number]}.values())


def _accuracy(trial: Trial) -> float:
    return trial.result.score if trial.result else 0.0
