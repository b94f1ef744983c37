"""What to export, checked before any model is loaded."""

import re
from dataclasses import dataclass

from mnistsearch.core.errors import InputError
from mnistsearch.export import onnx_form
from searchspace import Architecture, way_out
from searchspace.layers import Hidden

_CAMERA = ("_camera.c", "_camera.h", "_unknown.h")
_C = (".c", ".h", "_test.h", *_CAMERA)
#: How the names of each form's files end. They begin with the prefix.
FILES = {
    "keras": (".keras", "_unknown.py"),
    "tflite": (".tflite", "_data.h", *_CAMERA),
    "onnx": (".onnx", "_unknown.py"),
    "c": _C,
    "arduino": _C,
}
#: What an Arduino library has beside its sources, which lie in `src`.
LIBRARY = ("library.properties", "examples/Classify/Classify.ino", "examples/Camera/Camera.ino")


@dataclass(frozen=True)
class Options:
    form: str = "keras"
    #: Starts the name of each file, and of each symbol in C.
    prefix: str = "model"
    #: The fraction of the kernels' weights to set to zero.
    prune: float = 0.0
    #: Write TFLite in floats.
    floats: bool = False
    #: Recover by fine-tuning what quantising costs.
    fine_tune: bool = True
    #: The accuracy that is to be kept: "accuracy" or "balanced".
    metric: str = "accuracy"

    def __post_init__(self) -> None:
        if self.form not in FILES:
            raise InputError(f"there is no form {self.form!r}. {way_out(self.form, FILES)}")
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", self.prefix):
            raise InputError(
                f"the prefix {self.prefix!r} is not a name in C. Give a letter, "
                "then up to 39 letters, digits or underscores."
            )
        if not 0 <= self.prune < 1:
            raise InputError(f"cannot prune {self.prune:g}. Give a fraction below 1, such as 0.5.")
        if self.floats and self.form != "tflite":
            raise InputError("--float applies to TFLite alone. Drop it, or give --as tflite.")
        if self.form == "onnx":
            onnx_form.check_installed()

    @property
    def balanced(self) -> bool:
        return self.metric == "balanced"

    @property
    def in_c(self) -> bool:
        return self.form in ("c", "arduino")

    @property
    def quantises(self) -> bool:
        return self.in_c or (self.form == "tflite" and not self.floats)

    @property
    def description(self) -> str:
        """The name of the file that holds the checked figures."""
        return f"{self.prefix}.json"

    @property
    def names(self) -> list[str]:
        names = [self.prefix + end for end in FILES[self.form]]
        if self.form == "arduino":
            names = [*LIBRARY, *(f"src/{name}" for name in names)]
        return [*names, self.description]

    def obstacle(self, architecture: Architecture) -> str | None:
        """Why the architecture cannot take this form, and the way out."""
        runtime = "the C form" if self.in_c else "int8 TFLite for microcontrollers"
        activates = any(
            isinstance(each, Hidden) and not each.linear for each in architecture.layers
        )
        lacks = {"rnn": "recurrent layers", "vit": "attention"}.get(architecture.family)
        if not lacks and architecture.activation == "gelu" and activates:
            lacks = "GELU"
        if not (lacks and self.quantises):
            return None
        return f"{runtime} has no {lacks}. Export it --as keras, --as onnx, or --as tflite --float."
