"""The HTML report of a stored study."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from mnistsearch import training
from mnistsearch.api.studies import get_study
from mnistsearch.core.errors import InputError
from mnistsearch.core.fronts import best_within
from mnistsearch.store import Study
from mnistsearch.system.files import check_writable, write_atomically
from mnistsearch.views.overview import Overview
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
    max_params: int | Iterable[int] = (),
    split: Literal["test", "validation"] = "test",
    force: bool = False,
    storage: str | None = None,
) -> Path:
    """Write one self-contained page about a study, by default the newest, and return its path.

    On that split it examines a few models of the front, those of `trials`, and the best within each
    of `max_params`. An earlier report at `out` is replaced; any other file needs `force`.
    """
    if split not in SPLITS:
        raise InputError(f"a report cannot read the split {split!r}. {way_out(split, SPLITS)}")
    out = _file(out)
    _check_target(out, force)
    study = get_study(study, storage=storage)
    sizes = list(max_params) if isinstance(max_params, Iterable) else [max_params]
    view, models = _fetch(study, list(trials), sizes)
    classifiers = [functools.partial(training.logits, training.load(data)) for data in models]
    text = page(view, classifiers, split)
    target = out.resolve() if out.is_file() else out  # a link to a report stays a link
    write_atomically({target: text.encode(errors="replace")})
    return out


def _fetch(study: Study, numbers: list[int], sizes: list[int]) -> tuple[Overview, list[bytes]]:
    """The study with the named trials among its picks, and each pick's model."""
    while True:
        view = Overview(study)
        if not view.leaders:
            raise InputError(
                f"study {study.name!r} has no complete trial yet within its limits. "
                f"See `{view.command('study show')}`."
            )
        for size in sizes:
            if not (best := best_within(view.leaders, size)):
                raise InputError(
                    f"no model has at most {size:,} parameters: the smallest has "
                    f"{view.leaders[0].params:,}. Raise --max-params."
                )
            view.pick(best, f"best within {size:,}")
        for number in numbers:
            view.pick(study.trial(number), "named")
        view.link = {trial.number: f"#trial-{trial.number}" for trial, _ in view.picks}.get
        try:
            return view, [study.model(trial.number) for trial, _ in view.picks]
        except InputError:
            # A running search may have just pushed a model off the front.
            if all(trial in view.leaders for trial in study.leaders()):
                raise


def _file(out: str | os.PathLike[str]) -> Path:
    """A folder gets `report.html`. A new name with no ending is taken for a folder."""
    path = Path(out)
    if (
        path.is_dir()
        or os.fspath(out).endswith(("/", os.sep))
        or not (path.suffix or path.exists())
    ):
        return path / "report.html"
    if path.suffix.lower() not in ("", ".html", ".htm"):
        advice = ", then print that to PDF from a browser" * (path.suffix.lower() == ".pdf")
        raise InputError(
            f"a report is an HTML page, not a {path.suffix} file. "
            f"Give --out {path.with_suffix('.html')}{advice}."
        )
    return path


def _check_target(out: Path, force: bool) -> None:
    check_writable(out, overwrite=True)
    if out.is_file() and not force:
        with out.open("rb") as file:
            head = file.read(1024)
        if head and SIGNATURE not in head:
            raise InputError(f"{out} exists and is not a report. Give another --out, or --force.")
