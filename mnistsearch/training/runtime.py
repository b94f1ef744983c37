"""Start the back end on one device. Importing this module does not import Keras."""

import contextlib
import gc
import os
import sys
from collections.abc import Iterator, Mapping

from mnistsearch.core.errors import InputError, MnistsearchError

#: Use the widest vectors there are, and do not unroll the loop over the batch, which would
#: leave a strided outer loop to be vectorised. That also compiles sooner.
CPU_XLA_FLAGS = (
    "--xla_cpu_prefer_vector_width=512 --xla_cpu_parallel_codegen_split_count=1 "
    "--xla_llvm_disable_expensive_passes=true --xla_backend_optimization_level=1 "
    "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling,xla_cpu_disable_slp_vectorizer"
)
#: Otherwise a lone thread still hands each matrix product to a pool, and waits for it.
ONE_THREAD_XLA_FLAGS = "--xla_cpu_multi_thread_eigen=false"
#: Triton's matrix products take a third of the time that compiling does.
GPU_XLA_FLAGS = "--xla_gpu_enable_triton_gemm=false"
#: Keras and TensorFlow import these wherever they are installed, for seconds and 200 MB.
UNUSED = {"jax", "matplotlib", "pandas", "scipy", "sklearn"}

_owned = False


def own_process() -> None:
    """Say that no caller's code runs in this process, so that the back end may start lean."""
    global _owned
    _owned = True


def configure(device: str = "cpu", threads: int = 1) -> None:
    """Start the back end for one GPU (`gpu:N`) or some CPU threads. A missing GPU is an error.

    N counts the GPUs that the process could see. A process of our own then sees no others. A
    caller's process keeps its GPUs and its environment, and picks among them with `on_device`.
    """
    kind, _, index = device.partition(":")
    if device != "cpu" and not (kind == "gpu" and index.isdigit()):
        raise InputError(f"there is no device {device!r}. Use cpu or gpu:N.")
    first = "keras" not in sys.modules
    with silenced(), _importing(), _environment(_variables(device, threads) if first else {}):
        try:
            from mnistsearch.training import backend
        except ModuleNotFoundError as error:
            raise MnistsearchError(
                f"{error.name} is not installed. Install mnistsearch on Python 3.14, for which "
                "TensorFlow has a build: `uv run mnistsearch` does that in a clone."
            ) from None

        if first and not _owned:
            backend.read_environment()
        if kind == "gpu" and backend.count_gpus() <= (0 if _owned else int(index)):
            raise MnistsearchError(
                f"{device} is missing, or the back end cannot use it. Check nvidia-smi and "
                "install the gpu extra, or choose --device cpu."
            )


def on_device(device: str) -> contextlib.AbstractContextManager[object]:
    """Compute on a device that `configure` has accepted."""
    import keras

    return contextlib.nullcontext() if _owned else keras.device(device.replace("cpu", "cpu:0"))


def _variables(device: str, threads: int) -> dict[str, str]:
    defaults = {
        "KERAS_BACKEND": "tensorflow",
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "TF_NUM_INTRAOP_THREADS": str(threads),
        "TF_NUM_INTEROP_THREADS": "1",
        "OMP_NUM_THREADS": str(threads),
    }
    variables = {name: os.environ.get(name, value) for name, value in defaults.items()}
    flags = [CPU_XLA_FLAGS if device == "cpu" else GPU_XLA_FLAGS]
    if device == "cpu" and variables["TF_NUM_INTRAOP_THREADS"] == "1":
        flags.append(ONE_THREAD_XLA_FLAGS)
    variables["XLA_FLAGS"] = " ".join([*flags, os.environ.get("XLA_FLAGS", "")])
    if _owned and device == "cpu":
        variables |= {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": "-1"}
    elif _owned:
        index = device.removeprefix("gpu:")
        if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
            index = dict(enumerate(visible.split(","))).get(int(index), "-1")
        variables["CUDA_VISIBLE_DEVICES"] = index
    return variables


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set variables: for good in a process of our own, and for the moment in a caller's."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in () if _owned else before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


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


class _WithoutUnused:
    """An import finder for which the `UNUSED` packages are not installed."""

    def find_spec(self, name: str, *_: object) -> None:
        if name in UNUSED:
            raise ModuleNotFoundError(name=name)


@contextlib.contextmanager
def _importing() -> Iterator[None]:
    """Importing the back end makes no garbage, and looking for some takes a quarter of the time."""
    with contextlib.ExitStack() as afterwards:
        if gc.isenabled():
            gc.disable()
            afterwards.callback(gc.enable)
        if _owned:
            afterwards.callback(gc.freeze)
        if _owned and os.environ.get("KERAS_BACKEND") != "jax":
            sys.meta_path.insert(0, finder := _WithoutUnused())
            afterwards.callback(sys.meta_path.remove, finder)
        yield


def start() -> None:
    """Import the back end quietly on one CPU thread, unless it is there already."""
    if "keras" not in sys.modules:
        configure()
