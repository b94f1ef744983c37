"""For each family, a chooser's decisions as sketches: the one chosen, then ever smaller ones."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from searchspace import layers as spec
from searchspace.choices import Chooser, choose
from searchspace.fitting import Sketch
from searchspace.notation import read_layer
from searchspace.shapes import Shape, Task

#: Larger images are averaged down towards this side before the first convolution.
WORKING_SIDE = 48
#: A leading convolution's width, against the stem's.
LEAD_WIDTH = 0.5


@dataclass(frozen=True)
class _Block:
    type: str
    kernel: int
    padding: str
    step: str
    width: float = 1.0


@dataclass(frozen=True)
class _Convolutional:
    #: Whether a narrow convolution comes first, and the stem after it is separable.
    lead: bool
    stem: _Block
    blocks: tuple[_Block, ...]
    growth: float
    shared: int
    head: str
    hidden: int
    dropout: float
    activation: str
    norm: str


def conv(chooser: Chooser, task: Task) -> Iterator[Sketch]:
    stem = _Block(
        "standard", *(choose(chooser, f"stem_{n}") for n in ("kernel", "padding", "step"))
    )
    lead, blocks = choose(chooser, "stem_layers") > 1, []
    for index in range(1, choose(chooser, "depth") + 1):
        kind = choose(chooser, f"{index}.type")
        kernel = 1 if kind == "1x1" else choose(chooser, f"{index}.kernel")
        padding = "valid" if kind == "1x1" else choose(chooser, f"{index}.padding")
        width = 1.0 if kind == "depthwise" else choose(chooser, f"{index}.width")
        blocks.append(_Block(kind, kernel, padding, choose(chooser, f"{index}.step"), width))
    names = "growth", "shared", "head", "hidden", "dropout", "activation", "norm"
    plan = _Convolutional(lead, stem, tuple(blocks), *(choose(chooser, name) for name in names))
    yield _sketch(plan, task)
    yield _sketch(plan := replace(plan, hidden=0, norm="before"), task)
    yield _sketch(plan := replace(plan, head="gap"), task)
    lean = (replace(block, kernel=min(block.kernel, 3)) for block in plan.blocks)
    plan = replace(plan, lead=False, stem=replace(stem, kernel=3), blocks=tuple(lean))
    for depth in range(len(blocks), -1, -1):
        yield _sketch(replace(plan, blocks=plan.blocks[:depth]), task)
    yield _sketch(replace(plan, stem=_Block("standard", 3, "valid", "stride"), blocks=()), task)


def _sketch(plan: _Convolutional, task: Task) -> Sketch:
    sketch, shape = Sketch(plan.activation, plan.norm), task.shape

    def add(layer: spec.Layer, share: float | None = None, *, tied: bool = False) -> None:
        nonlocal shape
        sketch.add(layer, share, tied=tied)
        shape = layer.output(shape)

    if (shrink := _side(shape) // WORKING_SIDE) > 1:
        add(spec.AvgPool(shrink))
    blocks = plan.stem, *plan.blocks
    if plan.lead:
        narrow = replace(plan.stem, step="none", width=LEAD_WIDTH)
        blocks = narrow, replace(plan.stem, type="separable", kernel=3), *plan.blocks
    layers = []
    for index, block in enumerate(blocks):
        # A large image needs a stride as well as its pool, and a small one needs neither.
        step = "none" if index == plan.lead and _side(shape) < 12 else block.step
        window = _window(block, step == "stride" or (index == 0 and _side(shape) > 40), shape)
        shape = window.output(shape)
        pool = read_layer(step) if step.endswith("pool") and _side(shape) >= 4 else None
        shape = pool.output(shape) if pool else shape
        layers.append((window, pool))
    sharing = _sharing([window for window, _ in layers], plan.shared)
    for index, (block, (window, pool)) in enumerate(zip(blocks, layers, strict=True)):
        share = block.width * plan.growth ** (max(index - plan.lead, 0) / max(len(plan.blocks), 1))
        if isinstance(window, spec.Separable) and index in sharing:
            window = replace(window, shared=True)
        depthwise = isinstance(window, spec.Depthwise)
        sketch.add(window, None if depthwise else share, tied=index + 1 in sharing)
        if pool:
            sketch.add(pool)
    add(read_layer("gap" if _side(shape) < 2 else plan.head))
    if plan.hidden:
        add(spec.Dense(1), plan.hidden * plan.growth)
    if plan.dropout:
        add(spec.Dropout(plan.dropout))
    return sketch


def _window(block: _Block, strided: bool, shape: Shape) -> spec.Window:
    kinds = {"separable": spec.Separable(1), "depthwise": spec.Depthwise()}
    window = replace(kinds.get(block.type, spec.Conv(1)), kernel=block.kernel)
    if strided and _side(shape) >= 4:
        window = replace(window, stride=2)
    elif block.step == "dilate" and block.kernel > 1 and _side(shape) > 2 * block.kernel:
        window = replace(window, dilation=2)
    cramped = window.kernel > 1 and _side(shape) <= window.span
    return replace(window, same=block.padding == "same" or cramped)


def _sharing(windows: list[spec.Window], most: int) -> range:
    """The last layers, as many as can borrow the depthwise kernel of the one before."""
    first = len(windows)
    while (
        len(windows) - first < most
        and isinstance(windows[-1], spec.Separable)
        and windows[first - 2] == windows[-1]
        and first > 2
    ):
        first -= 1
    return range(first, len(windows))


def mlp(chooser: Chooser, task: Task) -> Iterator[Sketch]:
    pool, depth = choose(chooser, "mlp_pool"), choose(chooser, "mlp_depth")
    taper, dropout = choose(chooser, "mlp_taper"), choose(chooser, "dropout")
    activation, norm = choose(chooser, "activation"), choose(chooser, "norm")
    side = _side(task.shape)
    pools = range(min(pool, side), side + 1)
    # Coarser pixels first, down to a few a side; only then fewer layers.
    coarse = [size for size in pools if side // size >= 4] or pools[:1]
    plans = [(size, depth) for size in coarse] + [(size, 0) for size in pools]
    for size, layers in plans:
        sketch = _pooled(size, activation, norm if layers else "none")
        sketch.add(spec.Flatten())
        for index in range(layers):
            sketch.add(spec.Dense(1), taper**index)
            if dropout:
                sketch.add(spec.Dropout(dropout))
        yield sketch


def rnn(chooser: Chooser, task: Task) -> Iterator[Sketch]:
    cell = {"gru": spec.Gru, "lstm": spec.Lstm}[choose(chooser, "rnn_cell")]
    pixels, dropout = choose(chooser, "rnn_over") == "pixels", choose(chooser, "dropout")
    side = _side(task.shape)
    coarsest = max(side // 7, 1)
    pool = choose(chooser, "rnn_pool") * max(side // WORKING_SIDE, 1) * (1 + pixels)
    plans = [(cell(1, pixels), min(pool, coarsest)), (cell(1), coarsest), (spec.Gru(1), coarsest)]
    for layer, size in plans:
        sketch = _pooled(size, "relu", "before")
        sketch.add(layer, 1.0)
        if dropout:
            sketch.add(spec.Dropout(dropout))
        yield sketch


def vit(chooser: Chooser, task: Task) -> Iterator[Sketch]:
    grid, depth = choose(chooser, "vit_grid"), choose(chooser, "vit_depth")
    heads, expand = choose(chooser, "vit_heads"), choose(chooser, "vit_expand")
    activation, dropout = choose(chooser, "activation"), choose(chooser, "dropout")
    side = _side(task.shape)
    pool = max(side // WORKING_SIDE, 1)
    plans = [(pool, grid, layers, heads) for layers in range(depth, 0, -1)]
    for size, across, layers, split in (*plans, (max(side // 12, 1), 4, 1, 1)):
        sketch = _pooled(size, activation, "before")
        sketch.add(spec.Patches(1, -(-(max(task.shape[:2]) // size) // across)), 1.0)
        for layer in range(layers):
            sketch.add(spec.Encoder(1, split, dropout), expand, tied=layer > 0)
        sketch.add(spec.ClassToken())
        yield sketch


def _pooled(size: int, activation: str, norm: str) -> Sketch:
    return Sketch(activation, norm, [spec.AvgPool(size)] if size > 1 else [])


def _side(shape: Shape) -> int:
    return min(shape.height, shape.width)


#: Each family's sketches, and the narrowest layer that is worth having in it.
SKETCHES: dict[str, tuple[Callable[[Chooser, Task], Iterator[Sketch]], int]] = {
    "conv": (conv, 3),
    "mlp": (mlp, 8),
    "rnn": (rnn, 3),
    "vit": (vit, 4),
}
