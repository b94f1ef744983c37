"""What a study searches for: the keys of a study file, checked."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from mnistsearch.core.errors import InputError
from mnistsearch.core.metrics import METRICS
from mnistsearch.core.trials import Candidate
from searchspace import COSTS, FAMILIES, Architecture, Recipe, Space, SpaceError, Task, checks
from searchspace.boards import Board, parse_board, parse_bytes
from searchspace.channels import channels_of
from searchspace.checks import between, shown
from searchspace.choices import PRIORS, check_name, default_ranges, narrowed
from searchspace.notation import way_out
from searchspace.recipe import MAX_EPOCHS, WARPS
from searchspace.space import MAX_BUDGET

DEFAULT_MINUTES = 5.0
MAX_SEED = 2**31 - 1
MAX_SEEDS = 1000
#: The most runs of all a study's experiments together.
MAX_RUNS = 10_000
#: The most parameters of an experiment or a teacher.
MAX_PARAMS = 100_000_000
MAX_NAME = 100
#: The most parameters where a board stands in for a budget: about the most that minutes can train.
BOARD_BUDGET = 50_000
#: The keys that bound a cost, such as `max_ram`, with that cost's name.
LIMITS = {f"max_{name}": name for name in COSTS}
TYPES: dict[str, Any] = {
    **dict.fromkeys(["budget", "min_params"], between(int, 1, MAX_BUDGET)),
    **{
        key: between(float, 1e-6, 10**9) if COSTS[name].kind == "time" else between(int, 1, 10**15)
        for key, name in LIMITS.items()
    },
    **dict.fromkeys(["grey", "shapes"], bool),
    "max_epochs": between(int, 1, MAX_EPOCHS),
    "trials": between(int, 1, 1_000_000),
    "minutes": between(float, 0.001, 1_000_000),
    "seed": between(int, 0, MAX_SEED - MAX_SEEDS),
    "sampler": Literal["evolution", "tpe", "nsga2", "random"],
    "family": Literal[FAMILIES],
    "metric": Literal[tuple(METRICS)],
}
_PLAIN = str | int | float
#: Settings that only sampling reads.
SAMPLING = ("trials", "min_params", *LIMITS, "max_epochs", "space", "from_study")


@dataclass(frozen=True)
class Experiment:
    """A fixed architecture and recipe, trained once for each seed."""

    name: str
    architecture: Architecture
    recipe: Recipe = field(default_factory=Recipe)
    seeds: tuple[int, ...] = (0,)

    def candidates(self) -> list[Candidate]:
        return [
            Candidate(self.architecture, self.recipe, seed, "experiment", self.name)
            for seed in self.seeds
        ]


@dataclass(frozen=True)
class Settings:
    """Checked settings. Build them with `Settings.of`; docs/studies.md describes each."""

    budget: int | None = None
    name: str | None = None
    dataset: str = "mnist"
    image_size: int | str | None = None
    grey: bool = False
    trials: int | None = None
    minutes: float | None = None
    seed: int = 0
    families: tuple[str, ...] = FAMILIES[:1]
    min_params: int | None = None
    #: The most of each cost that has a limit, by the cost's name. `max_ram` reads one, too.
    limits: Mapping[str, float] = field(default_factory=dict)
    max_epochs: int | None = None
    shapes: bool = True
    sampler: str = "evolution"
    #: The choices that are narrowed, with the values left to them.
    space: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    #: Recipe keys that every trial uses. An experiment's own keys come first.
    recipe: Mapping[str, Any] = field(default_factory=dict)
    experiments: tuple[Experiment, ...] = ()
    #: The study whose findings this one starts from.
    from_study: str | None = None
    #: What trials are trained for and ranked by. Until a study has its images, None is their usual.
    metric: str | None = None
    #: The pattern or column that tells which images belong together.
    group: str | None = None
    board: Board | None = None

    @classmethod
    def of(cls, written: Mapping[str, Any] | None = None, /, **options: Any) -> "Settings":
        """The settings that a study file's table gives, with the options over them."""
        values = merged(written or {}, options)
        recipe, space = _recipe(values.pop("recipe", {})), _space(values.pop("space", {}))
        seed = checked("seed", values.pop("seed", 0))
        experiments = _experiments(values.pop("experiments", ()), recipe, seed)
        values = {key: checked(key, value) for key, value in values.items()}
        if "family" in space:
            families = checked("families", space.pop("family"))
            if set(values.setdefault("families", families)) != set(families):
                raise InputError("families and the space's family differ. Keep one of them.")
        if space:
            # Values are checked against the images' own ranges later; here, only their kind.
            if odd := [v for each in space.values() for v in each if not isinstance(v, _PLAIN)]:
                raise InputError(f"the space has no value {shown(odd[0])}. Give words or numbers.")
            values["space"] = space
        if "max_ms" in values and "board" not in values:
            raise InputError(
                "max_ms is a time on a board. Give --board; `mnistsearch boards` lists them."
            )
        if not experiments and values.keys() & {"board", "max_flash"}:
            flash = values.get("max_flash") or values["board"].flash  # a parameter takes a byte
            values.setdefault("budget", max(min(BOARD_BUDGET, flash), values.get("min_params", 0)))
        if "budget" not in values:
            if not experiments:
                raise InputError("a study needs a budget or experiments. Give --budget or --board.")
            for key in SAMPLING:
                if key in values:
                    raise InputError(f"{key} applies to sampled trials. Add a budget or remove it.")
        elif recipe.get("prune_to"):
            raise InputError("a search chooses how far to prune. Move prune_to to an experiment.")
        elif values.get("min_params", 0) > values["budget"]:
            raise InputError("min_params is above the budget. Lower it, or raise the budget.")
        elif "trials" not in values:
            values.setdefault("minutes", DEFAULT_MINUTES)
        return cls(**_with_limits(values), seed=seed, recipe=recipe, experiments=experiments)

    def __getattr__(self, name: str) -> float | None:
        if name not in LIMITS:
            raise AttributeError(name)
        return self.limits.get(LIMITS[name])

    def ranked_by(self, usual: str) -> "Settings":
        """These settings with a metric, and with recipes that all train for it."""
        written = {None: usual, True: "balanced", False: "accuracy"}[self.recipe.get("balanced")]
        balanced = (metric := self.metric or written) == "balanced"
        recipe = {key: value for key, value in self.recipe.items() if key != "balanced"}
        experiments = tuple(
            replace(each, recipe=replace(each.recipe, balanced=balanced))
            for each in self.experiments
        )
        recipe |= {"balanced": True} if balanced else {}
        return replace(self, metric=metric, recipe=recipe, experiments=experiments)

    def fixes(self, choice: str) -> bool:
        """Whether the study's recipe leaves a choice nothing to set."""
        keys = WARPS if choice in ("augment", "crop") else [choice]
        return any(self.recipe.get(key) is not None for key in keys)

    def search_space(self, task: Task) -> Space | None:
        """The space for these images, with every choice's values. None for experiments alone."""
        if self.budget is None:
            return None
        ranges = narrowed(default_ranges(task), self.space)
        space = Space(self.budget, self.families, self.min_params, self.limits, ranges, self.board)
        choices = space.choices(task)
        for name in self.space:
            if name not in choices:
                raise InputError(
                    f"no {' or '.join(self.families)} network has the choice {name}. "
                    "Remove it from [space], or add its family."
                )
            if self.fixes(name):
                raise InputError(f"[recipe] fixes what [space] gives for {name}. Keep one of them.")
        return replace(space, ranges=choices)

    def check(self, task: Task) -> None:
        """Refuse settings that do not fit these images."""
        if space := self.search_space(task):
            space.check(task)
        if self.recipe.get("teacher"):
            check_size(Architecture.parse(self.recipe["teacher"]), task)
        for experiment in self.experiments:
            try:
                check_size(experiment.architecture, task)
                check_pruning(experiment.architecture, experiment.recipe, task)
                if experiment.recipe.teacher:
                    check_size(Architecture.parse(experiment.recipe.teacher), task)
            except (InputError, SpaceError) as error:
                raise InputError(f"experiment {experiment.name!r}: {error}") from None

    def to_dict(self) -> dict[str, Any]:
        values = {key: getattr(self, key) for key in KEYS}
        values["board"] = self.board and asdict(self.board)
        values["space"] = {name: list(each) for name, each in self.space.items()}
        values["experiments"] = [
            asdict(each) | {"architecture": str(each.architecture)} for each in self.experiments
        ]
        return values

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Settings":
        values: dict[str, Any] = _with_limits(stored) | {
            "board": stored.get("board") and Board(**stored["board"]),
            "families": tuple(stored["families"]),
            "space": {name: tuple(each) for name, each in stored.get("space", {}).items()},
            "experiments": _experiments(stored["experiments"], {}, 0, most=None),
        }
        return cls(**values)


KEYS = (*(f.name for f in fields(Settings) if f.name != "limits"), *LIMITS)
SYNONYMS = {"family": "families", "experiment": "experiments", "gray": "grey", "from": "from_study"}


def merged(written: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Both under their proper keys, the options over the others. No value is checked yet."""
    given = _table({k: v for k, v in options.items() if v is not None}, KEYS, "a study")
    values = _table(written, KEYS, "a study")
    for key, read in ("recipe", _recipe), ("space", _space):
        if key in given:
            given[key] = read(values.get(key, {})) | read(given[key])
    return values | given


def check_size(architecture: Architecture, task: Task) -> None:
    if (params := architecture.params(task)) > MAX_PARAMS:
        raise InputError(f"{architecture} has {params:,} parameters. Use {MAX_PARAMS:,} at most.")


def check_pruning(architecture: Architecture, recipe: Recipe, task: Task) -> None:
    least = channels_of(architecture).narrowest.params(task)
    if recipe.prune_to and recipe.prune_to < least:
        if not channels_of(architecture).widths:
            raise InputError(f"{architecture} has no channels to prune. Leave out prune_to.")
        raise InputError(
            f"{architecture} has {least:,} parameters with one channel a layer. Raise prune_to."
        )


def whole(key: str, value: Any, low: int, high: int) -> int:
    return _typed(key, value, between(int, low, high))


def checked(key: str, value: Any) -> Any:
    """One plain setting, in its proper type."""
    if key == "sampler" and isinstance(value, str):
        value = value.lower().replace("-", "").replace("nsgaii", "nsga2")
    if key in LIMITS and COSTS[LIMITS[key]].kind == "bytes" and isinstance(value, str):
        value = parse_bytes(value)
    if key in TYPES:
        return _typed(key, value, TYPES[key])
    match key, value:
        case "families", _:
            words = value if isinstance(value, list | tuple) and value else [value]
            return tuple(dict.fromkeys(checked("family", word) for word in words))
        case "name" | "from_study", str() if (
            value.strip() and len(value) <= MAX_NAME and _is_printable(value)
        ):
            return value.strip()
        case "name" | "from_study", _:
            raise InputError(f"a name must be text of 1 to {MAX_NAME} printable characters.")
        case "dataset", str() | Path():
            return str(value)
        case "dataset", _:
            raise InputError(f"dataset cannot be {shown(value)}. Give a name or a path, in quotes.")
        case "board", _:
            return parse_board(value)
        case "group", str() if value:
            return value
        case "group", _:
            raise InputError(
                f"group cannot be {shown(value)}. Give a pattern or a column, in quotes."
            )
        case "image_size", [height, width]:
            return "x".join(str(whole(key, side, 1, 10**6)) for side in (height, width))
        case "image_size", str():
            return value
        case "image_size", int():
            return whole(key, value, 1, 10**6)
    raise InputError(f'{key} cannot be {shown(value)}. Give it like 32 or "24x32".')


def _typed(key: str, value: Any, kind: Any) -> Any:
    try:
        return checks.checked(key, value, kind)
    except SpaceError as error:
        raise InputError(str(error)) from None


def _with_limits(values: Mapping[str, Any]) -> dict[str, Any]:
    """The keys such as `max_ram`, gathered into `limits`."""
    limits = {LIMITS[key]: most for key, most in values.items() if key in LIMITS and most}
    return {key: value for key, value in values.items() if key not in LIMITS} | {"limits": limits}


def _is_printable(text: str) -> bool:
    """Unlike `str.isprintable`, this allows the joiners that emoji and some scripts need."""
    return all(unicodedata.category(letter) not in ("Cc", "Cs", "Zl", "Zp") for letter in text)


def _table(table: Any, known: Iterable[str], owner: str) -> dict[str, Any]:
    """A table under its proper keys, whatever their letter case."""
    if not isinstance(table, Mapping):
        raise InputError(f"{owner} must be a table of keys and values, not {shown(table)}.")
    values = {}
    for written, value in table.items():
        key = str(written).strip().lower().replace("-", "_")
        key = SYNONYMS.get(key, key)
        if key not in known:
            advice = way_out(key, known)
            if key in KEYS and f"{key}s" not in known:
                advice = "It is the study's: move it above the first [table]."
            elif key in RECIPE_KEYS:
                advice = "Put it in a recipe table."
            elif key in PRIORS:
                advice = "Put it in the [space] table."
            raise InputError(f"{owner} has no key {shown(written)}. {advice}")
        if key in values:
            raise InputError(f"{owner} gives {key!r} twice. Keep one.")
        values[key] = value
    return values


RECIPE_KEYS = tuple(f.name for f in fields(Recipe))


def _recipe(table: Any) -> dict[str, Any]:
    values = _table(table, RECIPE_KEYS, "a recipe")
    recipe = Recipe.from_dict(values)
    return {key: getattr(recipe, key) for key in values}


def _space(table: Any) -> dict[str, tuple[Any, ...]]:
    """Lists of values by choice. TOML reads `2.kernel` as `kernel` in a table named 2."""
    if not isinstance(table, Mapping):
        raise InputError(f"space must be a table of choices and their values, not {shown(table)}.")
    space = {}
    for key, entry in table.items():
        nested = entry.items() if isinstance(entry, Mapping) else [(None, entry)]
        for kind, values in nested:
            name = (f"{key}.{kind}" if kind else str(key)).strip().lower().replace("-", "_")
            if name in KEYS:
                raise InputError(f"{name} is no choice. Move it above the first [table].")
            if name != "family":
                check_name(name)
            if name in space:
                raise InputError(f"the space gives {name!r} twice. Keep one.")
            listed = values if isinstance(values, list | tuple | set | range) else [values]
            if not listed:
                raise InputError(f"the space leaves {name} no value. List at least one.")
            space[name] = tuple(v.strip().lower() if isinstance(v, str) else v for v in listed)
    return space


def _experiments(
    tables: Any, shared: Mapping[str, Any], seed: int, most: int | None = MAX_RUNS
) -> tuple[Experiment, ...]:
    if not isinstance(tables, list | tuple):
        raise InputError("experiments are a list. Start each with [[experiment]].")
    experiments: dict[str, Experiment] = {}
    runs = 0
    for place, table in enumerate(tables, 1):
        try:
            each = table if isinstance(table, Experiment) else _experiment(table, shared, seed)
        except (InputError, SpaceError) as error:
            raise InputError(f"experiment {place}: {error}") from None
        if experiments.setdefault(each.name, each) is not each:
            raise InputError(f"two experiments are named {each.name!r}. Give each its own name.")
        if (runs := runs + len(each.seeds)) > (most or runs):
            raise InputError(f"the experiments make over {most:,} runs. Use fewer, or fewer seeds.")
    return tuple(experiments.values())


def _experiment(table: Any, shared: Mapping[str, Any], first_seed: int) -> Experiment:
    values = _table(table, [f.name for f in fields(Experiment)], "an experiment")
    if not isinstance(values.get("architecture"), str | Architecture):
        raise InputError('it has no architecture. Add one, as in architecture = "conv8 gap".')
    architecture = Architecture.parse(str(values["architecture"]))
    seeds = values.get("seeds", 1)
    if not isinstance(seeds, list | tuple):
        seeds = range(first_seed, first_seed + whole("seeds", seeds, 1, MAX_SEEDS))
    seeds = tuple(whole("a seed", seed, 0, MAX_SEED) for seed in seeds)
    if not 0 < len(set(seeds)) == len(seeds) <= MAX_SEEDS:
        raise InputError(f"seeds must be a count, or a list of 1 to {MAX_SEEDS} different numbers.")
    return Experiment(
        checked("name", values.get("name", str(architecture)[:MAX_NAME])),
        architecture,
        Recipe.from_dict({**shared, **_recipe(values.get("recipe", {}))}),
        seeds,
    )
