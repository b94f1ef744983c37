"""Start the back end on one device. Importing this module does not import Keras."""

import contextlib
import gc
import os
import resource
import sys
from collections.abc import Iterator

from mnistsearch.core.errors import InputError, MnistsearchError

#: Use the widest vectors there are, and do not unroll the loop over the batch, which would
#: leave a strided outer loop to be vectorised. That also compiles sooner.
XLA_FLAGS = (
    "--xla_cpu_prefer_vector_width=512 --xla_cpu_parallel_codegen_split_count=1 "
    "--xla_llvm_disable_expensive_passes=true --xla_backend_optimization_level=1 "
    "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling,xla_cpu_disable_slp_vectorizer"
)
#: Keras and TensorFlow import these wherever they are installed, for seconds and 200 MB.
UNUSED = {"jax", "matplotlib", "pandas", "scipy", "sklearn"}

_owned = False


def own_process() -> None:
    """Say that no caller's code runs in this process, so that the back end may start lean."""
    global _owned
    _owned = True


def configure(device: str = "cpu", threads: int = 1) -> None:
    """Give this process one GPU (`gpu:N`) or some CPU threads, before Keras is first imported.

    N counts the GPUs that the process could see. A missing one is an error.
    """
    kind, _, index = device.partition(":")
    if device != "cpu" and not (kind == "gpu" and index.isdigit()):
        raise InputError(f"there is no device {device!r}. Use cpu or gpu:N.")
    missing = MnistsearchError(
        f"{device} is missing, or the back end cannot use it. Check nvidia-smi and "
        "install mnistsearch[gpu], or choose --device cpu."
    )
    if "keras" not in sys.modules:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        if kind == "cpu":
            os.environ["JAX_PLATFORMS"], index = "cpu", "-1"
        elif visible is not None:
            index = dict(enumerate(visible.split(","))).get(int(index), "-1")
        os.environ["CUDA_VISIBLE_DEVICES"] = index
        os.environ["XLA_FLAGS"] = f"{XLA_FLAGS} {os.environ.get('XLA_FLAGS', '')}"
        for name, value in {
            "KERAS_BACKEND": "tensorflow",
            "TF_CPP_MIN_LOG_LEVEL": "3",
            "TF_FORCE_GPU_ALLOW_GROWTH": "true",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "TF_NUM_INTRAOP_THREADS": str(threads),
            "TF_NUM_INTEROP_THREADS": "1",
            "OMP_NUM_THREADS": str(threads),
        }.items():
            os.environ.setdefault(name, value)
    with silenced(), _importing():
        from mnistsearch.training import backend

        if kind == "gpu" and not backend.on_gpu():
            raise missing


def peak_memory() -> int:
    """The most bytes that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Drop what the back end writes to standard error before it reads its log level."""
    import tempfile  # every command imports this module, `--help` too

    sys.stderr.flush()
    original = os.dup(2)
    try:
        with tempfile.TemporaryFile() as sink:
            os.dup2(sink.fileno(), 2)
            yield
    finally:
        os.dup2(original, 2)
        os.close(original)


@contextlib.contextmanager
def _importing() -> Iterator[None]:
    """Importing the back end makes no garbage, and looking for some takes a quarter of the time."""
    collecting, lean = gc.isenabled(), _owned and os.environ.get("KERAS_BACKEND") != "jax"
    hidden = UNUSED - sys.modules.keys() if lean else set()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
        if _owned:
            gc.freeze()
        if collecting:
            gc.enable()


def start() -> None:
    """Import the back end quietly on one CPU thread, unless it is there already."""
    if "keras" not in sys.modules:
        configure()
