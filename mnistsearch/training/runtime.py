"""Start the back end on one device. Importing this module does not import Keras."""

import contextlib
import gc
import os
import re
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path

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
#: Where a back end's log says why it has no GPU, the most telling first: the end of a traceback
#: from JAX's plugin, a warning or error of TensorFlow's, and JAX's own warning.
COMPLAINTS = (
    r"(?m)^[\w.]*Error: (.+)",
    r"(?m)^[WE]\d{4} [^]]*\] (.*(?i:cuda|gpu|driver|kernel version).*)",
    r"(An NVIDIA GPU may be present.*? not installed|CUDA backend failed.*)",
)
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
    variables, on_cpu = (_variables(each, threads) if first else {} for each in (device, "cpu"))
    with silenced() as printed, _environment(variables), _importing():
        try:
            from mnistsearch.training import backend
        except ModuleNotFoundError as error:
            raise MnistsearchError(
                f"{error.name} is not installed. Install mnistsearch on Python 3.14, for which "
                "TensorFlow has a build: `uv run mnistsearch` does that in a clone."
            ) from None

        fault = kind == "gpu" and _gpu_fault(0 if _owned else int(index), printed)
        if fault and first:  # the caller may go on with the CPU
            os.environ["XLA_FLAGS"] = on_cpu["XLA_FLAGS"]
        if first and not _owned:
            with contextlib.suppress(Exception) if fault else contextlib.nullcontext():
                backend.read_environment()
    if fault:
        name = sys.modules["keras"].backend.backend()
        raise MnistsearchError(
            f"{name} cannot use {device}: {fault}. Check nvidia-smi and install the "
            f"{'jax-cuda' if name == 'jax' else 'gpu'} extra, or choose --device cpu."
        )


def _gpu_fault(index: int, printed: Callable[[], str]) -> str | None:
    """Why the back end cannot compile for a GPU, in its own words; None if it can."""
    from mnistsearch.training import backend

    try:
        if backend.count_gpus() > index:
            backend.read_environment()
            return None
        log = printed()
        reason = next((found[-1] for each in COMPLAINTS if (found := re.findall(each, log))), "")
    except Exception as error:
        reason = str(error) or type(error).__name__
    return textwrap.shorten(reason, 300, placeholder=" [cut]").rstrip(".?") or "it is missing"


def on_device(device: str) -> contextlib.AbstractContextManager[object]:
    """Compute on a device that `configure` has accepted."""
    import keras

    return contextlib.nullcontext() if _owned else keras.device(device.replace("cpu", "cpu:0"))


def _variables(device: str, threads: int) -> dict[str, str]:
    only_jax = not find_spec("tensorflow") and find_spec("jax")
    defaults = {
        "KERAS_BACKEND": "jax" if only_jax else "tensorflow",
        # Only in its warnings does TensorFlow say why it passes over a GPU.
        "TF_CPP_MIN_LOG_LEVEL": "3" if device == "cpu" else "1",
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "TF_NUM_INTRAOP_THREADS": str(threads),
        "TF_NUM_INTEROP_THREADS": "1",
        "OMP_NUM_THREADS": str(threads),
    }
    variables = {name: os.environ.get(name, value) for name, value in defaults.items()}
    if device == "cpu":
        flags = [CPU_XLA_FLAGS]
        if variables["TF_NUM_INTRAOP_THREADS"] == "1":
            flags.append(ONE_THREAD_XLA_FLAGS)
        if _owned:
            variables |= {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": "-1"}
    else:
        flags = [GPU_XLA_FLAGS]
        # CUDA would number the fastest card first, where nvidia-smi follows the bus.
        variables["CUDA_DEVICE_ORDER"] = os.environ.get("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        if toolkit := _toolkit(variables["KERAS_BACKEND"]):
            flags.append(f'--xla_gpu_cuda_data_dir="{toolkit.as_posix()}"')
            variables["PATH"] = os.pathsep.join([str(toolkit / "bin"), *os.get_exec_path()])
        if _owned:
            from mnistsearch.system import resources  # psutil would slow `--help`

            variables["CUDA_VISIBLE_DEVICES"] = resources.gpu_name(int(device.removeprefix("gpu:")))
    variables["XLA_FLAGS"] = " ".join([*flags, os.environ.get("XLA_FLAGS", "")])
    return variables


def _toolkit(backend: str) -> Path | None:
    """The folder of the CUDA compiler that an extra installed. The system's may not suit."""
    names = ["cu13", "cuda_nvcc"] if backend == "jax" else ["cuda_nvcc"]
    folders = (Path(entry, "nvidia", name) for name in names for entry in sys.path)
    return next((each.absolute() for each in folders if (each / "bin/ptxas").is_file()), None)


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
def silenced() -> Iterator[Callable[[], str]]:
    """Hide what the back end writes to standard error, and yield a function that reads it."""
    import tempfile  # every command imports this module, `--help` too

    sys.stderr.flush()
    original = os.dup(2)
    try:
        with tempfile.TemporaryFile() as sink:

            def printed() -> str:
                sys.stderr.flush()
                sink.seek(0)
                return sink.read().decode(errors="replace")

            os.dup2(sink.fileno(), 2)
            yield printed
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
