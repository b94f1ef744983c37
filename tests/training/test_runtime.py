"""Starting the back end, in a process of ours and in a user's."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from mnistsearch.system import resources
from mnistsearch.training import runtime

PROGRAM = """
import sys
from mnistsearch.training import runtime
{first}
runtime.configure()
print("jax" in sys.modules)
import jax
"""


@pytest.mark.parametrize(("first", "loaded"), [("runtime.own_process()", False), ("", True)])
def test_only_our_own_processes_leave_out_optional_packages(first, loaded, monkeypatch):
    pytest.importorskip("jax")
    monkeypatch.setenv("KERAS_BACKEND", "tensorflow")
    command = sys.executable, "-c", PROGRAM.format(first=first)
    assert subprocess.check_output(command, text=True).strip() == str(loaded)


def test_a_callers_environment_is_left_as_it_was():
    program = """
import os, mnistsearch
before = dict(os.environ)
mnistsearch.predict({model!r}, [])
mnistsearch.train("avgpool7 flatten", epochs=1, device="cpu")
ours = [name for name in os.environ if name.startswith(("CUDA", "JAX", "XLA", "OMP", "TF_NUM"))]
print([name for name in ours if os.environ[name] != before.get(name)])
""".format(model=str(Path(__file__).parents[2] / "studies/results/mnist-369.keras"))
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_tensorflows_private_interfaces_are_still_there():
    runtime.start()
    from mnistsearch.training import backend

    if not hasattr(backend, "private_interfaces"):
        pytest.skip("this back end needs none")
    xla, record = backend.private_interfaces()
    for name in "dynamic_slice", "dynamic_update_slice", "pad", "optimization_barrier":
        assert callable(getattr(xla, name))
    assert callable(record.stop_recording) and callable(record.record_operation)


def test_commands_start_without_the_modules_that_windows_lacks():
    program = """
import sys, psutil
sys.modules.update(resource=None, fcntl=None, pwd=None)
from mnistsearch.cli import COMMANDS, cli
import mnistsearch.system.child, mnistsearch.workers.jobs, mnistsearch.workers.supervisor
for name in COMMANDS:
    cli([name, "--help"], standalone_mode=False)
"""
    assert "--budget" in subprocess.check_output([sys.executable, "-c", program], text=True)


@pytest.fixture
def owned(monkeypatch):
    monkeypatch.setattr(runtime, "_owned", True)
    for name in "XLA_FLAGS", "TF_NUM_INTRAOP_THREADS", "CUDA_VISIBLE_DEVICES", "KERAS_BACKEND":
        monkeypatch.delenv(name, raising=False)


def test_each_device_has_its_own_flags_and_the_users_come_last(owned, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--mine")
    one, four, gpu = (
        runtime._variables(*each)["XLA_FLAGS"] for each in (("cpu", 1), ("cpu", 4), ("gpu:0", 1))
    )
    assert one.endswith("--xla_cpu_multi_thread_eigen=false --mine")
    assert "eigen" not in four and "xla_gpu" not in one + four
    assert all(flag.startswith("--xla_gpu") for flag in gpu.split()[:-1])
    assert "triton_gemm=false" in gpu


def test_a_process_of_ours_sees_its_gpu_alone(owned, monkeypatch):
    monkeypatch.setattr(resources, "installed_gpus", lambda: {"GPU-a": [], "GPU-b": ["MIG-x"]})
    seen = [runtime._variables(f"gpu:{n}", 1)["CUDA_VISIBLE_DEVICES"] for n in range(3)]
    assert seen == ["GPU-a", "MIG-x", "-1"]


@pytest.fixture
def toolkits(tmp_path):
    """A folder of packages, with the CUDA compilers of both extras."""
    for name in "cuda_nvcc", "cu13":
        (folder := tmp_path / "my packages/nvidia" / name / "bin").mkdir(parents=True)
        (folder / "ptxas").touch()
    return tmp_path / "my packages"


@pytest.mark.parametrize(("backend", "name"), [("tensorflow", "cuda_nvcc"), ("jax", "cu13")])
def test_the_extras_ptxas_comes_first(owned, toolkits, monkeypatch, backend, name):
    monkeypatch.setenv("KERAS_BACKEND", backend)
    monkeypatch.syspath_prepend(toolkits)
    variables, folder = runtime._variables("gpu:0", 1), toolkits / "nvidia" / name
    assert variables["PATH"] == f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
    assert f'--xla_gpu_cuda_data_dir="{folder.as_posix()}"' in variables["XLA_FLAGS"]


def on_gpu(first, **variables):
    """What `configure` says of a GPU that CUDA does not show, and then computes on the CPU."""
    program = f"""
import os, sys
from mnistsearch import MnistsearchError
from mnistsearch.training import runtime
{first}
try:
    runtime.configure("gpu:0")
except MnistsearchError as error:
    print(error)
from mnistsearch.training import backend
backend.read_environment()
print(sys.modules["keras"].backend.backend(), os.environ.get("XLA_FLAGS", "").split()[:1])
"""
    ours = "KERAS_", "TF_", "XLA_", "JAX_"
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    environment |= {"CUDA_VISIBLE_DEVICES": "-1", **variables}
    command = sys.executable, "-c", program
    return subprocess.check_output(command, text=True, env=environment).splitlines()


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="TensorFlow has no CUDA here"
)
@pytest.mark.parametrize(("first", "flags"), [("runtime.own_process()", "['--xla_cpu"), ("", "[]")])
def test_tensorflow_says_why_it_has_no_gpu(first, flags):
    error, after = on_gpu(first)
    assert error.startswith("tensorflow cannot use gpu:0: failed call to cuInit")
    assert error.endswith("install the gpu extra, or choose --device cpu.")
    assert after.startswith(f"tensorflow {flags}")


@pytest.mark.parametrize(
    "plugin",
    [
        "initialize = fail",
        "from jax.extend.backend import register_backend_factory as register\n"
        "def initialize(): register('card', fail, priority=500, fail_quietly=False)",
    ],
    ids=["loading", "starting"],
)
def test_jax_stands_in_for_a_missing_tensorflow_and_says_why_it_has_no_gpu(tmp_path, plugin):
    pytest.importorskip("jax")
    (tmp_path / "jax_plugins").mkdir()
    failure = "def fail(): raise RuntimeError('cuDNN is too old')"
    (tmp_path / "jax_plugins/card.py").write_text(f"{failure}\n{plugin}")
    first = f"runtime.own_process(); sys.path.append({str(tmp_path)!r})"
    error, after = on_gpu(f"{first}; sys.modules['tensorflow'] = None")
    assert error.startswith("jax cannot use gpu:0: ") and "cuDNN is too old" in error
    assert "jax-cuda extra" in error
    assert after.startswith("jax ")


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_the_back_ends_accept_a_gpus_flags(toolkits, backend):
    pytest.importorskip(backend)
    first = f"""
runtime.own_process()
sys.path.insert(0, {str(toolkits)!r})
runtime._gpu_fault = lambda *_: None
"""
    assert on_gpu(first, KERAS_BACKEND=backend) == [f"{backend} {[runtime.GPU_XLA_FLAGS]}"]
