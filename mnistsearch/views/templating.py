"""The templates in `templates/`, and how they write figures. Every value is escaped."""

import base64
import io
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from PIL import Image

from mnistsearch.core.metrics import accuracy_interval
from searchspace import Shape
from searchspace.notation import write_layer


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)


def _interval(accuracy: float, images: float) -> str:
    low, high = accuracy_interval(accuracy, images)
    return f"{100 * low:.2f}\N{EN DASH}{high:.2%}"


def _size(count: int | None) -> str:
    if not count:
        return "\N{EN DASH}"
    for unit, name in (1e9, "GB"), (1e6, "MB"), (1e3, "kB"):
        if count >= unit:
            return f"{count / unit:.{int(count < 100 * unit)}f} {name}"
    return f"{count} B"


def _duration(seconds: float) -> str:
    for unit, name in (3600, "h"), (60, "min"):
        if seconds >= 2 * unit:
            return f"{seconds / unit:.1f} {name}"
    return f"{seconds:.1f} s"


def _shape(shape: Shape) -> str:
    sides = shape[-1:] if shape.size == shape.channels else shape
    return "\N{MULTIPLICATION SIGN}".join(map(str, sides))


def png(image: np.ndarray) -> str:
    """A data URL. An image that is neither grey nor RGB shows the mean of its channels."""
    file = io.BytesIO()
    shown = image if image.shape[-1] == 3 else image.mean(axis=-1).astype(np.uint8)
    Image.fromarray(shown).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _figure(value: float | None) -> str:
    """Counts in full, and times to about three digits."""
    if value is None:
        return "\N{EN DASH}"
    return f"{value:,.0f}" if value >= 100 or value % 1 == 0 else f"{value:.3g}"


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=select_autoescape(["html"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "percent": lambda share: "\N{EN DASH}" if share is None else f"{share:.2%}",
    "number": _figure,
    "interval": _interval,
    "size": _size,
    "duration": _duration,
    "shape": _shape,
    "word": write_layer,
    "sentence": lambda text: text[:1].upper() + text[1:],
    "png": png,
}
