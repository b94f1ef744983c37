"""The HTML report of a stored study."""

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from mnistsearch import training
from mnistsearch.api.studies import get_study
from mnistsearch.core.errors import InputError
from mnistsearch.core.fronts import best_within
from mnistsearch.core.trials import Trial
from mnistsearch.store import Study
from mnistsearch.system.files import check_writable, write_atomically
from mnistsearch.views.report.page import page
from searchspace import way_out

SPLITS = ("test", "validation")
#: Near the top of every report. A file without it is not ours to overwrite.
SIGNATURE = b'<meta name="generator" content="mnistsearch">'


def report(
    study: Study | str | None = None,
    out: str | os.PathLike[str] = "report.html",
    *,
    trials: Iterable[int] = (),
    split: Literal["test", "validation"] = "test",
    force: bool = False,
    storage: str | None = None,
) -> Path:
    """Write one self-contained page about a study, by default the newest.

    It examines the models of `trials`, or a few from the front, on that split. An earlier report
    at `out` is replaced; any other file needs `force`.
    """
    out = Path(out)
    if split not in SPLITS:
        raise InputError(f"a report cannot read the split {split!r}. {way_out(split, SPLITS)}")
    _check_target(out, force)
    study = get_study(study, storage=storage)
    fronts, chosen = _fetch(study, list(dict.fromkeys(trials)))
    models = [
        (trial, functools.partial(training.logits, training.load(data))) for trial, data in chosen
    ]
    text = page(study, fronts, models, split)
    target = out.resolve() if out.is_file() else out  # a link to a report stays a link
    write_atomically({target: text.encode(errors="replace")})
    return out


def highlights(fronts: Mapping[str, Sequence[Trial]]) -> list[Trial]:
    """The best of each family; for a lone family, also the best at half and a quarter its size."""
    if len(fronts) > 1:
        return [front[-1] for front in fronts.values()]
    [front] = fronts.values()
    best = (best_within(front, front[-1].params / share) for share in (1, 2, 4))
    return list({trial.number: trial for trial in best if trial}.values())


def _fetch(
    study: Study, numbers: list[int]
) -> tuple[dict[str, list[Trial]], list[tuple[Trial, bytes]]]:
    """The fronts, and the chosen trials with their models."""
    while True:
        if not (fronts := study.fronts()):
            raise InputError(
                f"study {study.name!r} has no complete trial yet within its limits. "
                "See `mnistsearch study show`."
            )
        chosen = [study.trial(number) for number in numbers] or highlights(fronts)
        try:
            return fronts, [(trial, study.model(trial.number)) for trial in chosen]
        except InputError:
            # A running search may have just pushed a model off the front.
            if numbers or study.fronts() == fronts:
                raise


def _check_target(out: Path, force: bool) -> None:
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out a file, such as {out / 'report.html'}.")
    check_writable(out, overwrite=True)
    if out.is_file() and not force:
        with out.open("rb") as file:
            head = file.read(1024)
        if head and SIGNATURE not in head:
            raise InputError(f"{out} exists and is not a report. Give another --out, or --force.")
