"""One word for each layer, such as `sep10:k5:same`, in both directions."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import MISSING, Field, fields
from typing import Any

from searchspace.layers import LAYERS, Layer
from searchspace.shapes import SpaceError

#: Options that carry a number are abbreviated; flags are spelled as their field is.
SHORT = {
    "kernel": "k",
    "stride": "s",
    "dilation": "d",
    "patch": "p",
    "heads": "h",
    "dropout": "drop",
}
PART = re.compile(r"([a-z]+)([0-9]{0,9}(?:\.[0-9]+)?)")


def way_out(word: str, known: Iterable[str]) -> str:
    """The sentence that ends a complaint about an unknown word."""
    known = list(known)
    swapped = [each for each in known if sorted(each) == sorted(word)]
    nearest = swapped or difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Use one of: {', '.join(known)}."


def write_layer(layer: Layer) -> str:
    head, options = layer.word, []
    for field in fields(layer):
        value = getattr(layer, field.name)
        if value == field.default:
            continue
        number = "" if field.type is bool else f"{value:.9f}".rstrip("0").rstrip(".")
        if field.name == layer.suffix:
            head += number
        else:
            options.append(SHORT.get(field.name, field.name) + number)
    return ":".join([head, *options])


def read_layer(text: str) -> Layer:
    parts = [PART.fullmatch(part) for part in text.split(":")]
    if not all(parts):
        raise SpaceError(f"cannot read the layer {text!r}. Write it like conv8 or sep10:k5:same.")
    (word, number), *options = [part.groups() for part in parts if part]
    if word not in LAYERS:
        raise SpaceError(f"there is no layer {word!r}. {way_out(word, LAYERS)}")
    kind = LAYERS[word]
    known = {SHORT.get(field.name, field.name): field for field in fields(kind)}
    values = {}
    if kind.suffix:
        field = known.pop(kind.suffix)
        if number or field.default is MISSING:
            values[field.name] = _value(field, number, text)
    elif number:
        raise SpaceError(f"{word} takes no number. Write {word!r} in place of {text!r}.")
    for name, number in options:
        if name not in known:
            advice = way_out(name, known) if known else "Remove it."
            raise SpaceError(f"{word} has no option {name!r}. {advice}")
        if known[name].name in values:
            raise SpaceError(f"{text!r} gives {name!r} twice. Keep one.")
        values[known[name].name] = _value(known[name], number, text)
    return kind(**values)


def _value(field: Field[Any], number: str, text: str) -> bool | int | float:
    if field.type is bool:
        if number:
            raise SpaceError(f"{field.name} takes no number in {text!r}. Remove the number.")
        return True
    if field.type is float and number:
        return round(float(number), 9)
    if not number.isdigit():
        wanted = "a fraction" if field.type is float else "a whole number"
        raise SpaceError(f"{text!r} lacks its {field.name}. Give it as {wanted}.")
    return int(number)
