"""Filling in the templates of C files."""

from collections.abc import Iterable
from typing import Any

import jinja2
import numpy as np

NUMBERS_A_LINE = 16


def render(template: str, prefix: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(numbers=_numbers, literal=_literal, ctype=_ctype)
    source = environment.get_template(f"{template}.j2")
    return source.render(prefix=prefix, PREFIX=prefix.upper(), **values)


def _ctype(values: Iterable[int]) -> str:
    """The narrowest type for these numbers."""
    numbers = [0, *values]
    fits = (
        name
        for name in ("uint8", "int8", "int16", "int32")
        if np.iinfo(name).min <= min(numbers) and max(numbers) <= np.iinfo(name).max
    )
    return f"{next(fits)}_t"


def _numbers(values: Iterable[int]) -> str:
    words = [f"{value}," for value in values]
    starts = range(0, len(words), NUMBERS_A_LINE)
    return "\n".join("    " + " ".join(words[i : i + NUMBERS_A_LINE]) for i in starts)


def _literal(text: str) -> str:
    """A string literal, with anything that C could read as more than text in octal."""
    data = text.encode(errors="replace")
    safe = [chr(b) if bytes([b]).isalnum() or b in b" _-.+" else f"\\{b:03o}" for b in data]
    return f'"{"".join(safe)}"'
