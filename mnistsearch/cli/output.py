"""Results go to standard output; progress and remarks go to standard error."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_FIGURE = re.compile(r"-|[-+]?[\d.,]+%?( ± [\d.]+)?")


def plain(text: object) -> str:
    """Text that cannot steer the terminal."""
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", str(text))


def say(message: str) -> None:
    click.echo(plain(message), err=True)


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.2%}"


def count(number: float | None) -> str:
    return "-" if number is None else f"{number:,}"


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Aligned lines, never wrapped or cut, so that each cell can be copied. Figures sit right."""
    lines = [[plain(cell) for cell in row] for row in (header, *rows)]
    for place, column in enumerate(zip(*lines, strict=True)):
        pad = str.rjust if all(_FIGURE.fullmatch(cell) for cell in column[1:]) else str.ljust
        width = max(map(len, column))
        for line in lines:
            line[place] = pad(line[place], width)
    return ["  ".join(line).rstrip() for line in lines]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print_lines(table(header, rows))


def print_lines(lines: Sequence[str]) -> None:
    first, *rest = lines
    click.echo("\n".join([click.style(first, bold=True), *rest]))


def print_fields(fields: Mapping[str, object]) -> None:
    """One labelled line for each value that is not None."""
    shown = {label: value for label, value in fields.items() if value is not None}
    width = max(map(len, shown))
    for label, value in shown.items():
        click.echo(plain(f"{label:<{width}}  {value}"))
