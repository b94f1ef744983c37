"""The templates in `templates/`, and how they write figures. Every value is escaped."""

import base64
import io
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from PIL import Image

from mnistsearch.core.metrics import accuracy_interval
from searchspace import COSTS, Shape
from searchspace.notation import write_layer


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)


def _interval(accuracy: float, images: int) -> str:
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


def _png(image: np.ndarray) -> str:
    """A data URL. An image that is not RGB shows its first channel."""
    file = io.BytesIO()
    Image.fromarray(image if image.shape[-1] == 3 else image[..., 0]).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _heat(shares: np.ndarray) -> np.ndarray:
    """A confusion matrix's colours: right answers blue, and wrong ones orange, even when rare."""
    right = np.eye(len(shares), dtype=bool)[..., None]
    strength = np.where(right, shares[..., None], shares[..., None] ** 0.4)
    return (255 - strength * (255 - np.where(right, (140, 196, 230), (240, 120, 30)))).astype("u1")


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=select_autoescape(["html", "svg"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals["costs"] = COSTS
_templates.filters |= {
    "percent": "{:.2%}".format,
    "number": lambda value: "\N{EN DASH}" if value is None else f"{value:,.0f}",
    "interval": _interval,
    "size": _size,
    "duration": _duration,
    "shape": _shape,
    "word": write_layer,
    "png": _png,
    "heat": _heat,
}
