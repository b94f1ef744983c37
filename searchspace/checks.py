"""Check a user's value against the type that declares it, and complain in one line."""

import functools
import reprlib
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
from msgspec import Meta, inspect

from searchspace.notation import way_out
from searchspace.shapes import SpaceError


@functools.cache
def between(kind: type, low: float, high: float) -> Any:
    """The type of an int or a float in a closed range."""
    return Annotated[kind, Meta(ge=low, le=high)]


def checked(key: str, value: Any, kind: Any) -> Any:
    """The value as a bool, a word of a `Literal` in any letter case, or a number `between`."""
    plain = value.item() if hasattr(value, "item") and hasattr(value, "__float__") else value
    if get_origin(kind) is Literal:
        plain = value.strip().lower() if isinstance(value, str) else value
    elif isinstance(plain, float) and plain.is_integer() and abs(plain) < 2**53:
        plain = int(plain)
    try:
        return msgspec.convert(plain, kind)
    except (msgspec.ValidationError, OverflowError):
        raise SpaceError(_complaint(key, value, kind)) from None


def shown(value: Any) -> str:
    """A short `repr`, even of a number or a nest that is too large to print."""
    try:
        return reprlib.repr(value)
    except ValueError:
        return "so large a number"


def _complaint(key: str, value: Any, kind: Any) -> str:
    if get_origin(kind) is Literal:
        word = value.lower() if isinstance(value, str) else shown(value)
        return f"there is no {key} {shown(value)}. {way_out(word, get_args(kind))}"
    if kind is bool:
        return f"{key} cannot be {shown(value)}. Write true or false, without quotes."
    bounds = _bounds(kind)
    form = "a whole number" if isinstance(bounds, inspect.IntType) else "a number"
    form += ", without quotes," * isinstance(value, str)
    low, high = (f"{n:,}" if isinstance(n, int) else f"{n:g}" for n in (bounds.ge, bounds.le))
    return f"{key} cannot be {shown(value)}. Give {form} from {low} to {high}."


@functools.cache
def _bounds(kind: Any) -> Any:
    return inspect.type_info(kind)
