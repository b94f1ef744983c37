"""Pick a model from a study's front, and write it in a checked form."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from mnistsearch import training
from mnistsearch.api import choosing
from mnistsearch.api.studies import get_study
from mnistsearch.core.errors import InputError, MnistsearchError
from mnistsearch.core.settings import checked
from mnistsearch.export import folder
from mnistsearch.export.options import Options
from mnistsearch.store import Study
from searchspace.boards import Board, parse_board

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
    board: Board | str | Mapping[str, Any] | None = None,
    max_ms: float | None = None,
    max_flash: int | str | None = None,
    max_ram: int | str | None = None,
    prefix: str = "model",
    prune: float = 0.0,
    floats: bool = False,
    fine_tune: bool = True,
    force: bool = False,
    storage: str | None = None,
    say: Say = lambda _: None,
) -> dict[str, Any]:
    """Write one model in the folder `out`, and return its figures.

    `form` is "keras", "tflite", "onnx", "c" or "arduino". The model is the given trial's, else the
    most accurate within the limits, or with `min_accuracy` the smallest that still reaches that on
    validation in the form written. Accuracy is balanced if the study's metric is. The board is the
    study's own unless another is given.
    """
    study = get_study(study, storage=storage)
    options = Options(form, prefix, prune, floats, fine_tune, study.metric)
    limits = _limits(
        study, options, board, params=max_params, ms=max_ms, flash=max_flash, ram=max_ram
    )
    folder.check_free(Path(out), options.names, force)
    if trial is None:
        choices = choosing.candidates(study, options, limits, min_accuracy, family, say)
    elif (max_params, min_accuracy, family) == (None, None, None):
        choices = choosing.named(study, trial, options, limits)
    else:
        raise InputError("--trial names the model. Drop --max-params, --min-accuracy and --family.")
    if limits.bounds.keys() - {"params"} and not options.in_c:
        say("The limits hold for this model's C form. Another runtime needs more time and memory.")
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
            files, figures = made.finish(limits.board)
            figures = {"study": study.name, "trial": choice.number, **figures}
            return folder.write(Path(out), files, options.description, figures, force)
        say(f"Trial {choice.number} reaches only {made.least_score:.2%} in this form.")
        best = max(best, made.least_score)
    raise MnistsearchError(
        f"no model keeps {wanted:.2%} in this form: the best reaches {best:.2%}. "
        "Lower --min-accuracy, or search for longer."
    )


def _limits(study: Study, options: Options, board: Any, **asked: Any) -> choosing.Limits:
    given = {
        name: most if name == "params" else checked(f"max_{name}", most)
        for name, most in asked.items()
        if most is not None
    }
    chosen = study.board if board is None else parse_board(board)
    if "ms" in given and not chosen:
        raise InputError(
            "--max-ms is a time on a board. Give --board; `mnistsearch boards` lists them."
        )
    return choosing.Limits(study.task, given, chosen, on_board=board is not None or options.in_c)
