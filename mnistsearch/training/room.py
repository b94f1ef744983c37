"""How many members a cohort has."""

import contextlib

from mnistsearch.system.resources import gpu_name
from mnistsearch.training import backend
from mnistsearch.training.batches import RUN_VALUES
from searchspace import Architecture, Step, Task
from searchspace.layers import Conv, Encoder, Recurrent

#: A cohort is padded to one of these, since each size is compiled apart.
SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256)
#: About how many copies a step holds: of a run's pixels, of each activation and of each weight.
PIXEL_COPIES, ACTIVATION_COPIES, WEIGHT_COPIES = 5, 4, 24
#: The share of the card's free memory that a cohort may take.
SHARE = 0.6
USUAL_MEMORY = 4 << 30


def padded(count: int) -> int:
    """The power of two that holds this many members."""
    return 1 << (count - 1).bit_length()


def cohort_room(frame: Architecture, task: Task, batch: int) -> int:
    """How many members fit the GPU's free memory, as one of `SIZES`. A CPU gains nothing: 1."""
    if not backend.on_gpu():
        return 1
    pixels = max(RUN_VALUES, batch * task.shape.size)
    activations = batch * sum(_values_kept(step) for step in frame.walk(task))
    floats = (
        PIXEL_COPIES * pixels + ACTIVATION_COPIES * activations + WEIGHT_COPIES * frame.params(task)
    )
    # Pixels are found by 32-bit indices.
    most = min(SHARE * free_memory() / (4 * floats), 2**31 / pixels)
    return max(size for size in SIZES if size <= max(most, 1))


def free_memory() -> int:
    """The bytes of the GPU that nothing uses; a guess where the driver will not say."""
    import pynvml

    index, held = backend.gpu_memory()
    with contextlib.suppress(pynvml.NVMLError), contextlib.ExitStack() as afterwards:
        pynvml.nvmlInit()
        afterwards.callback(pynvml.nvmlShutdown)
        if (name := gpu_name(index)).isdigit():
            card = pynvml.nvmlDeviceGetHandleByIndex(int(name))
        else:
            card = pynvml.nvmlDeviceGetHandleByUUID(name)
        return held + pynvml.nvmlDeviceGetMemoryInfo(card).free
    return USUAL_MEMORY


def _values_kept(step: Step) -> int:
    """What a layer keeps of one image for its gradient."""
    layer, positions = step.layer, step.output.height * step.output.width
    if isinstance(layer, Conv):
        return step.output.size + positions * layer.kernel**2 * step.input.channels
    if isinstance(layer, Recurrent):
        return layer.sequence(step.input)[0] * (layer.gates + 2) * layer.width
    if isinstance(layer, Encoder):
        return 4 * step.output.size + positions * (layer.width + layer.heads * positions)
    return step.input.size + step.output.size
