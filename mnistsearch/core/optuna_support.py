"""What the store and the policy both need of Optuna. Importing this module imports it."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from searchspace.choices import Ranges, values_of

_SIZE = FloatDistribution(0.0, 1.0)


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Keep Optuna from announcing each study that it creates."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(verbosity, optuna.logging.WARNING))
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def distributions(names: Iterable[str], ranges: Ranges) -> dict[str, BaseDistribution]:
    """A space's choices as Optuna's distributions."""
    return {name: _SIZE if name == "size" else _among(*values_of(name, ranges)) for name in names}


@functools.lru_cache(maxsize=1024, typed=True)
def _among(*values: Any) -> CategoricalDistribution:
    return CategoricalDistribution(values)
