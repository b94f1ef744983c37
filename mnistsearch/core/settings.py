"""What a study searches for, and the TOML file that says so."""

import math
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from mnistsearch.core.errors import InputError
from mnistsearch.core.trials import Candidate
from searchspace import FAMILIES, Architecture, Recipe, Space, SpaceError, Task, way_out

DEFAULT_MINUTES = 5.0
SAMPLERS = ("tpe", "random")
MAX_SEED = 2**31 - 1
MAX_SEEDS = 1000
MAX_PARAMS = 100_000_000
MAX_NAME = 100
RANGES = {
    "budget": (1, MAX_PARAMS),
    "min_params": (1, MAX_PARAMS),
    "max_macs": (1, 10**15),
    "max_ram": (1, 10**15),
    "max_epochs": (1, 100_000),
    "trials": (1, 1_000_000),
}
#: Settings that only sampling reads.
SAMPLING = ("trials", "min_params", "max_macs", "max_ram", "max_epochs")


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
    max_macs: int | None = None
    max_ram: int | None = None
    max_epochs: int | None = None
    shapes: bool = True
    sampler: str = "tpe"
    #: Recipe keys that every trial uses. An experiment's own keys come first.
    recipe: Mapping[str, Any] = field(default_factory=dict)
    experiments: tuple[Experiment, ...] = ()

    @classmethod
    def of(cls, written: Mapping[str, Any] | None = None, /, **options: Any) -> "Settings":
        """The settings that a study file's table gives, with the options over them."""
        given = _table({k: v for k, v in options.items() if v is not None}, KEYS, "a study")
        values = _table(written or {}, KEYS, "a study")
        if "recipe" in given:
            given["recipe"] = _recipe(values.get("recipe", {})) | _recipe(given["recipe"])
        values |= given
        recipe = _recipe(values.pop("recipe", {}))
        seed = whole("seed", values.pop("seed", 0), 0, MAX_SEED - MAX_SEEDS)
        experiments = _experiments(values.pop("experiments", ()), recipe, seed)
        values = {key: checked(key, value) for key, value in values.items()}
        if "budget" not in values:
            if not experiments:
                raise InputError("a study needs a budget or experiments. Give --budget.")
            for key in SAMPLING:
                if key in values:
                    raise InputError(f"{key} applies to sampled trials. Add a budget or remove it.")
        elif values.get("min_params", 0) > values["budget"]:
            raise InputError("min_params is above the budget. Lower it, or raise the budget.")
        elif "trials" not in values:
            values.setdefault("minutes", DEFAULT_MINUTES)
        return cls(**values, seed=seed, recipe=recipe, experiments=experiments)

    @property
    def space(self) -> Space | None:
        """None for a study of experiments alone."""
        if self.budget is None:
            return None
        return Space(self.budget, self.families, self.min_params, self.max_macs, self.max_ram)

    def check(self, task: Task) -> None:
        """Refuse settings that do not fit these images."""
        if self.space:
            self.space.check(task)
        if self.recipe.get("teacher"):
            check_size(Architecture.parse(self.recipe["teacher"]), task)
        for experiment in self.experiments:
            try:
                check_size(experiment.architecture, task)
                if experiment.recipe.teacher:
                    check_size(Architecture.parse(experiment.recipe.teacher), task)
            except (InputError, SpaceError) as error:
                raise InputError(f"experiment {experiment.name!r}: {error}") from None

    def to_dict(self) -> dict[str, Any]:
        values = {f.name: getattr(self, f.name) for f in fields(self)}
        values["experiments"] = [
            asdict(each) | {"architecture": str(each.architecture)} for each in self.experiments
        ]
        return values

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Settings":
        experiments = _experiments(values["experiments"], {}, 0)
        return cls(**{**values, "families": tuple(values["families"]), "experiments": experiments})


KEYS = tuple(f.name for f in fields(Settings))
SYNONYMS = {"family": "families", "experiment": "experiments", "gray": "grey"}


def check_size(architecture: Architecture, task: Task) -> None:
    if (params := architecture.params(task)) > MAX_PARAMS:
        raise InputError(f"{architecture} has {params:,} parameters. Use {MAX_PARAMS:,} at most.")


def whole(key: str, value: Any, low: int, high: int) -> int:
    if not (_is_number(value) and low <= value <= high and value == math.floor(value)):
        form = "a whole number" + ", without quotes," * isinstance(value, str)
        raise InputError(f"{key} cannot be {value!r}. Give {form} from {low} to {high:,}.")
    return int(value)


def checked(key: str, value: Any) -> Any:
    """One plain setting, in its proper type."""
    if key in RANGES:
        return whole(key, value, *RANGES[key])
    match key, value:
        case "minutes", _:
            if not (_is_number(value) and 0 < value <= 10**6):
                form = "a number" + ", without quotes," * isinstance(value, str)
                raise InputError(f"minutes cannot be {value!r}. Give {form} above 0.")
            return float(value)
        case "grey" | "shapes", bool():
            return value
        case "grey" | "shapes", _:
            raise InputError(f"{key} cannot be {value!r}. Write true or false, without quotes.")
        case "sampler", _:
            return _word(key, value, SAMPLERS)
        case "families", _:
            words = value if isinstance(value, list | tuple) and value else [value]
            return tuple(dict.fromkeys(_word("family", word, FAMILIES) for word in words))
        case "name", str() if value.strip() and len(value) <= MAX_NAME and _is_printable(value):
            return value.strip()
        case "name", _:
            raise InputError(f"a name must be text of 1 to {MAX_NAME} printable characters.")
        case "dataset", str() | Path():
            return str(value)
        case "dataset", _:
            raise InputError(f"dataset cannot be {value!r}. Give a name or a path, in quotes.")
        case "image_size", [height, width]:
            return f"{height}x{width}"
        case "image_size", int() | str():
            return value
    raise InputError(f'{key} cannot be {value!r}. Give it like 32 or "24x32".')


def _is_number(value: Any) -> bool:
    return hasattr(value, "__float__") and not isinstance(value, bool)


def _is_printable(text: str) -> bool:
    """Unlike `str.isprintable`, this allows the joiners that emoji and some scripts need."""
    return all(unicodedata.category(letter) not in ("Cc", "Cs", "Zl", "Zp") for letter in text)


def _word(key: str, value: Any, known: tuple[str, ...]) -> str:
    word = str(value).strip().lower()
    if word not in known:
        raise InputError(f"there is no {key} {value!r}. {way_out(word, known)}")
    return word


def _table(table: Any, known: Iterable[str], owner: str) -> dict[str, Any]:
    """A table under its proper keys, whatever their letter case."""
    if not isinstance(table, Mapping):
        raise InputError(f"{owner} must be a table of keys and values, not {table!r}.")
    values = {}
    for written, value in table.items():
        key = written.strip().lower().replace("-", "_")
        key = SYNONYMS.get(key, key)
        if key not in known:
            advice = way_out(key, known)
            if key in KEYS and f"{key}s" not in known:
                advice = "It is the study's: move it above the first [table]."
            elif key in RECIPE_KEYS:
                advice = "Put it in a recipe table."
            raise InputError(f"{owner} has no key {written!r}. {advice}")
        if key in values:
            raise InputError(f"{owner} gives {key!r} twice. Keep one.")
        values[key] = value
    return values


RECIPE_KEYS = tuple(f.name for f in fields(Recipe))


def _recipe(table: Any) -> dict[str, Any]:
    values = _table(table, RECIPE_KEYS, "a recipe")
    recipe = Recipe.from_dict(values)
    return {key: getattr(recipe, key) for key in values}


def _experiments(tables: Any, shared: Mapping[str, Any], seed: int) -> tuple[Experiment, ...]:
    if not isinstance(tables, list | tuple):
        raise InputError("experiments are a list. Start each with [[experiment]].")
    experiments: dict[str, Experiment] = {}
    for place, table in enumerate(tables, 1):
        try:
            each = table if isinstance(table, Experiment) else _experiment(table, shared, seed)
        except (InputError, SpaceError) as error:
            raise InputError(f"experiment {place}: {error}") from None
        if experiments.setdefault(each.name, each) is not each:
            raise InputError(f"two experiments are named {each.name!r}. Give each its own name.")
    return tuple(experiments.values())


def _experiment(table: Any, shared: Mapping[str, Any], first_seed: int) -> Experiment:
    values = _table(table, [f.name for f in fields(Experiment)], "an experiment")
    if "architecture" not in values:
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
