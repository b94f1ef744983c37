"""An architecture is a value: frozen, hashable, checked when built, and one line long."""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

from searchspace.layers import (
    Centre,
    Classifier,
    Form,
    Grey,
    Hidden,
    Layer,
    MaxPool,
    Patches,
    Recurrent,
    Separable,
    Window,
)
from searchspace.notation import read_layer, way_out, write_layer
from searchspace.shapes import Shape, SpaceError, Task

FAMILIES = ("conv", "mlp", "rnn", "vit")
ACTIVATIONS = ("relu", "hswish", "gelu", "tanh")
#: Batch normalisation before the activation folds into the weights and costs nothing.
#: After the activation it stays in the model, at four numbers a channel.
NORMS = ("before", "after", "none")
MAX_LAYERS = 64

_MAKERS = {"vector": "gap, gmp, grid2, flatten or token", "tokens": "patches"}


class Step(NamedTuple):
    """A layer in its place in a network."""

    layer: Layer
    input: Shape
    output: Shape
    params: int
    macs: int


@dataclass(frozen=True)
class Architecture:
    """Layers in order. A dense layer with one logit a class is implied after the last."""

    layers: tuple[Layer, ...]
    activation: str = "relu"
    norm: str = "before"

    def __post_init__(self) -> None:
        for name, value, known in ("act", self.activation, ACTIVATIONS), ("norm", self.norm, NORMS):
            if value not in known:
                raise SpaceError(f"there is no {name}={value!r}. {way_out(value, known)}")
        if len(self.layers) > MAX_LAYERS:
            raise SpaceError(f"{len(self.layers)} layers are too many. Use {MAX_LAYERS} at most.")
        if any(isinstance(layer, Centre) for layer in self.layers[1:]):
            raise SpaceError("centre works on pixels. Put it first.")
        for place, layer in enumerate(self.layers):
            if isinstance(layer, Grey) and any(isinstance(e, Hidden) for e in self.layers[:place]):
                raise SpaceError("grey works on pixels. Put it before the layers with weights.")
        form: Form = "image"
        for layer in self.layers:
            if layer.takes not in (None, form):
                advice = (
                    "Move it earlier."
                    if form == "vector" or layer.takes == "image"
                    else f"Put {_MAKERS[str(layer.takes)]} before it."
                )
                raise SpaceError(f"{write_layer(layer)} takes {layer.takes}, not {form}. {advice}")
            form = layer.gives or form
        if form != "vector":
            raise SpaceError(f"the architecture has no head. End it with {_MAKERS['vector']}.")

    @classmethod
    def parse(cls, text: str) -> "Architecture":
        """Read the notation, such as `conv8 maxpool sep10 gap act=hswish`."""
        names = {"act": "activation", "norm": "norm"}
        layers, settings = [], {}
        for word in text.lower().replace(",", " ").split():
            name, equals, value = word.partition("=")
            if not equals:
                layers.append(read_layer(word))
            elif name in names:
                settings[names[name]] = value
            else:
                raise SpaceError(f"an architecture has no setting {name!r}. {way_out(name, names)}")
        return cls(tuple(layers), **settings)

    def __str__(self) -> str:
        words = [write_layer(layer) for layer in self.layers]
        if self.activation != "relu":
            words.append(f"act={self.activation}")
        if self.norm != "before":
            words.append(f"norm={self.norm}")
        return " ".join(words)

    @functools.cached_property
    def family(self) -> str:
        for kind, family in (Patches, "vit"), (Recurrent, "rnn"), (Window, "conv"):
            if any(isinstance(layer, kind) for layer in self.layers):
                return family
        return "mlp"

    def walk(self, task: Task) -> list[Step]:
        """Every layer with its shapes and its cost, the classifier included."""
        steps: list[Step] = []
        shape = task.shape
        for layer in (*self.layers, Classifier(task.classes, linear=True)):
            output = layer.output(shape)
            if min(output) < 1:
                raise SpaceError(
                    f"{write_layer(layer)} does not fit its {shape} input. "
                    "Remove a layer, or pad the convolutions with :same."
                )
            if isinstance(layer, Separable) and layer.shared:
                _check_sharing(layer, shape, steps)
            kept = 4 * output.channels * (self.norm_of(layer) == "after")
            steps.append(Step(layer, shape, output, layer.params(shape) + kept, layer.macs(shape)))
            shape = output
        return steps

    def params(self, task: Task) -> int:
        """Every number that the delivered model stores: its `count_params()`."""
        return sum(step.params for step in self.walk(task))

    def macs(self, task: Task) -> int:
        """Multiply-adds for one image."""
        return sum(step.macs for step in self.walk(task))

    def norm_of(self, layer: Layer) -> str:
        hidden = isinstance(layer, Hidden) and not isinstance(layer, Classifier)
        return self.norm if hidden else "none"

    def blocks(self, task: Task) -> list[tuple[Step, Step | None]]:
        """The walk, with each convolution paired with a max-pool that it takes in.

        Such a pool runs before the activation, on a quarter of the numbers. A normalisation
        after the activation keeps the two apart.
        """
        blocks: list[tuple[Step, Step | None]] = []
        for step in self.walk(task):
            last, pool = blocks[-1] if blocks else (step, step)
            joins = isinstance(step.layer, MaxPool) and isinstance(last.layer, Window)
            if joins and pool is None and self.norm != "after":
                blocks[-1] = last, step
            else:
                blocks.append((step, None))
        return blocks


def _check_sharing(layer: Separable, shape: Shape, before: list[Step]) -> None:
    owners = [step for step in before if isinstance(step.layer, Separable)]
    if owners and owners[-1].input.channels == shape.channels:
        like = replace(layer, shared=False, linear=False, width=1)
        if replace(owners[-1].layer, shared=False, linear=False, width=1) == like:  # type: ignore[call-arg]
            return
    raise SpaceError(
        f"{write_layer(layer)} has no kernel to share. Put before it a sep layer "
        f"with the same options and {shape.channels} input channels."
    )
