"""What the dashboard, the report and a notebook all say of a study and of a trial."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from mnistsearch.core.fronts import pareto
from mnistsearch.core.lengths import total_epochs
from mnistsearch.core.metrics import METRICS, accuracy_interval
from mnistsearch.core.trials import Trial
from mnistsearch.export.options import Options
from mnistsearch.store import StoreError, Study
from mnistsearch.store.commands import typed
from mnistsearch.views import figures, picks
from mnistsearch.views.charts import Chart, Point
from mnistsearch.views.templating import render
from searchspace import FAMILIES
from searchspace.costs import costs_on

#: A board's limit is not drawn if it is more than this many times what any model needs.
ROOMY = 5


class Measure(NamedTuple):
    """Something that accuracy is traded against."""

    name: str
    title: str
    #: Follows a number.
    unit: str
    limit: float | None

    def of(self, trial: Trial) -> float | None:
        return trial.size(self.name)


class Front(NamedTuple):
    measure: Measure
    chart: Chart
    #: The trials that are too inaccurate to be drawn.
    left_out: int


@dataclass
class Overview:
    """A study at one moment."""

    study: Study
    #: Where a trial's number leads.
    link: Callable[[int], str | None] = lambda _: None
    #: Beside the front, so many of the latest complete trials are drawn.
    others: int = 150

    def __post_init__(self) -> None:
        study, summary = self.study, self.study.summary
        self.status = study.status()
        #: The trials on a front by any measure.
        self.leaders = sorted(study.leaders(), key=lambda trial: trial.params)
        self.fronts = _by_family(self.leaders, "params")
        self.balanced, self.metric = study.metric == "balanced", METRICS[study.metric]
        self.images = study.effective_count("validation")
        self.guessing = summary["commonest_accuracy"]
        if self.balanced:
            self.guessing = 1 / sum(map(bool, summary["class_counts"]["validation"]))
        #: The trials that a reader might ship, each with the reason. The best comes first.
        self.picks: list[tuple[Trial, str]] = []
        for trial, reason in picks.picks(self.fronts, self.images, self.guessing):
            self.pick(trial, reason)
        limits = study.space.bounds if study.space else {}
        self.measures = [Measure("params", "parameters", "parameters", limits.get("params"))]
        for name, cost in costs_on(study.board).items():
            self.measures.append(Measure(name, cost.title, cost.unit, limits.get(name)))

    def pick(self, trial: Trial, reason: str) -> None:
        """A trial keeps the first reason that it was picked for."""
        if all(trial.number != picked.number for picked, _ in self.picks):
            self.picks.append((trial, reason))

    @property
    def floor(self) -> float:
        """The least accuracy that is drawn."""
        return picks.least_useful(picks.score(self.picks[0][0]), self.guessing)

    def charts(self) -> list[Front]:
        """The front against each measure that its models have."""
        known = *self.study.completed(self.others), *self.leaders, *(t for t, _ in self.picks)
        trials = list({trial.number: trial for trial in known}.values())
        return [
            self._front(measure, trials)
            for measure in self.measures
            if any(map(measure.of, self.leaders))
        ]

    def curves(self, trial: Trial) -> list[Chart]:
        if not trial.result:
            return []
        epochs = self.epochs(trial) - trial.candidate.inherited_epochs
        images = self.study.summary["counts"]["validation"]
        return figures.curve_charts(trial.result.curve, images, epochs, self.balanced)

    def epochs(self, trial: Trial) -> float:
        return total_epochs(trial, self.study.summary["counts"]["train"])

    def lineage(self, trial: Trial) -> list[Trial]:
        """The trials that it goes on from, oldest first, and then itself."""
        line = [trial]
        with contextlib.suppress(StoreError):  # it ends at a damaged one
            while (parent := line[0].candidate.parent) is not None:
                line.insert(0, self.study.trial(parent))
        return line

    def export(self, trial: Trial) -> str:
        """The command that writes a trial's model: as C, if it has that form."""
        form = "keras" if Options("c").obstacle(trial.candidate.architecture) else "c"
        return self.command(
            "export", f"--trial {trial.number} --as {form} --out trial-{trial.number}"
        )

    def command(self, command: str, rest: str = "", option: str | None = None) -> str:
        return typed(self.study, command, rest, option)

    def _front(self, measure: Measure, trials: list[Trial]) -> Front:
        reasons = {trial.number: reason for trial, reason in self.picks}
        floor = self.floor

        def point(trial: Trial, leads: bool) -> Point:
            score = picks.score(trial)
            return Point(
                measure.of(trial) or 0,
                score,
                accuracy_interval(score, self.images) if leads else None,
                f"trial {trial.number}: {score:.2%} with {trial.params:,} parameters, "
                f"{trial.candidate.architecture}",
                self.link(trial.number),
                str(trial.number) * (trial.number in reasons),
            )

        sized = [trial for trial in trials if measure.of(trial)]
        drawn = {t.number: t for t in sized if picks.score(t) >= floor or t.number in reasons}
        drawn = drawn or {trial.number: trial for trial in sized}
        left_out, fronts = len(sized) - len(drawn), {}
        leaders = [trial for trial in self.leaders if trial.number in drawn]
        limit, largest = measure.limit, max(measure.of(trial) or 0 for trial in drawn.values())
        if limit and limit > ROOMY * largest and measure.name != "params":
            limit = None
        for family, front in _by_family(leaders, measure.name).items():
            fronts[family] = [point(drawn.pop(trial.number), True) for trial in front]
        rest = [point(trial, False) for trial in drawn.values()]
        titles = measure.title, f"validation {self.metric}"
        chart = figures.front_chart(fronts, rest, titles, self.images, self.guessing, limit)
        return Front(measure, chart, left_out)


def _by_family(trials: list[Trial], by: str) -> dict[str, list[Trial]]:
    fronts = {
        family: pareto(
            (each for each in trials if each.candidate.architecture.family == family), by
        )
        for family in FAMILIES
    }
    return {family: front for family, front in fronts.items() if front}


def for_notebook(study: Study) -> str:
    return render("notebook.html", view=Overview(study))
