"""Which of a study's models to export."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from mnistsearch.core.errors import InputError
from mnistsearch.core.fronts import pareto
from mnistsearch.core.metrics import METRICS
from mnistsearch.core.trials import Trial
from mnistsearch.export.options import Options
from mnistsearch.store import Study
from mnistsearch.store.commands import typed
from searchspace import Task
from searchspace.boards import Board
from searchspace.costs import measure, worded


@dataclass(frozen=True)
class Limits:
    task: Task
    #: The most of "params" and of each cost that was asked for, by name.
    given: Mapping[str, float]
    #: Time and flash are estimated for it.
    board: Board | None
    #: Whether the board's memory is a limit too.
    on_board: bool

    @cached_property
    def bounds(self) -> dict[str, float]:
        board = self.board if self.on_board else None
        memory = {"flash": board.flash, "ram": board.ram} if board else {}
        return memory | {n: min(most, memory.get(n, most)) for n, most in self.given.items()}

    def exceeded(self, trial: Trial) -> dict[str, float]:
        """The trial's figure for each limit that it is over."""
        network = trial.candidate.architecture
        figures = {name: measure(name, network, self.task, self.board) for name in self.bounds}
        return {name: figure for name, figure in figures.items() if figure > self.bounds[name]}

    def check(self, trials: Sequence[Trial]) -> None:
        """Refuse limits that none of the trials meets, with the figures of the nearest."""
        over = {trial.number: self.exceeded(trial) for trial in trials}
        if not all(over.values()):
            return
        number = min(over, key=lambda n: math.prod(v / self.bounds[k] for k, v in over[n].items()))
        if math.inf in over[number].values():
            raise InputError(
                f"trial {number} has no C form, so its time and memory on a board are not known. "
                "Drop --board, --max-ms, --max-flash and --max-ram, or choose another family."
            )
        names = list(over[number])
        if any(each.keys().isdisjoint(names) for each in over.values()):  # only all together bite
            names = list(self.bounds)
        limits = " and ".join(worded(name, self.bounds[name]) for name in names)
        needs = " and ".join(worded(name, figure) for name, figure in over[number].items())
        advice = " and ".join(
            dict.fromkeys(
                f"raise --max-{name}"
                if self.bounds[name] == self.given.get(name)
                else "choose a larger --board"
                for name in over[number]
            )
        )
        problem = f"no model fits in {limits}: the nearest, trial {number},"
        if len(trials) == 1:
            problem = f"trial {number} does not fit in {limits}: it"
        raise InputError(f"{problem} has {needs}. {advice.capitalize()}.")


def named(study: Study, number: int, options: Options, limits: Limits) -> list[Trial]:
    trials = _exportable([study.trial(number)], options)
    limits.check(trials)
    return trials


def candidates(
    study: Study,
    options: Options,
    limits: Limits,
    min_accuracy: float | None,
    family: str | None,
    say: Callable[[str], None],
) -> list[Trial]:
    """The trials to try, in order: the best, or from the smallest that is accurate enough."""
    trials = [t for t in study.leaders() if family in (None, t.candidate.architecture.family)]
    if not trials:
        kind = f"{family} " if family else ""
        raise InputError(
            f"study {study.name!r} has no complete {kind}trial within its limits. "
            f"See `{typed(study, 'study show')}`."
        )
    place = -1 if min_accuracy is None else 0
    exportable = _exportable([pareto(trials)[-1], *trials], options)
    limits.check(exportable)
    fitting = pareto(trial for trial in exportable if not limits.exceeded(trial))
    if _score(fitting[-1]) < (min_accuracy or 0):
        within = " within those limits" * bool(limits.bounds)
        kind = " in this form" * (len(exportable) < len(trials))
        raise InputError(
            f"no model{within}{kind} reaches {min_accuracy:.2%} {METRICS[study.metric]}: "
            f"the best has {_score(fitting[-1]):.2%}. Lower --min-accuracy."
        )

    def wanted(trial: Trial) -> bool:
        return _score(trial) >= (min_accuracy or 0) and not limits.exceeded(trial)

    first, front = pareto(filter(wanted, trials))[place], list(filter(wanted, fitting))
    if obstacle := options.obstacle(first.candidate.architecture):
        say(f"Passing over trial {first.number}: {obstacle}")
    return front[-1:] if min_accuracy is None else front


def _exportable(trials: list[Trial], options: Options) -> list[Trial]:
    obstacles = {each.number: options.obstacle(each.candidate.architecture) for each in trials}
    if all(obstacles.values()):
        number = trials[0].number
        raise InputError(f"cannot export trial {number}: {obstacles[number]}")
    return list({each.number: each for each in trials if not obstacles[each.number]}.values())


def _score(trial: Trial) -> float:
    return trial.result.score if trial.result else 0.0
