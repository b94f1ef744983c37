import platform
from types import SimpleNamespace

import psutil
import pynvml
import pytest
from service.rig import experiment, invoke

import mnistsearch
from mnistsearch import InputError, MnistsearchError
from mnistsearch.system import resources
from mnistsearch.system.process import ChildProcess
from mnistsearch.workers import devices, processes


@pytest.fixture
def driver(monkeypatch):
    """Stands in for NVML. A card is its UUID, or that and its MIG slots; None is refused."""

    def given(value):
        if value is None:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return value

    def install(*cards):
        cards = [card if isinstance(card, tuple) else (card, None) for card in cards]
        for name, function in {
            "Init": lambda: None,
            "Shutdown": lambda: None,
            "DeviceGetCount": lambda: len(cards),
            "DeviceGetHandleByIndex": cards.__getitem__,
            "DeviceGetUUID": lambda card: given(card[0]),
            "DeviceGetMigMode": lambda card: [int(bool(given(card[1])))] * 2,
            "DeviceGetMaxMigDeviceCount": lambda card: len(card[1]),
            "DeviceGetMigDeviceHandleByIndex": lambda card, slot: (given(card[1][slot]), None),
        }.items():
            monkeypatch.setattr(pynvml, f"nvml{name}", function)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return install


@pytest.fixture
def machine(monkeypatch):
    def build(cores, gigabytes=128):
        monkeypatch.setattr(resources, "affinity", lambda: list(range(cores)))
        monkeypatch.setattr(resources, "usable_cores", lambda: cores)
        monkeypatch.setattr(resources, "usable_memory", lambda: int(gigabytes * 1e9))

    return build


@pytest.fixture
def two_gpus(rig, driver):
    driver("GPU-a", "GPU-b")


def names(*arguments):
    return [place.device for place in devices.assign(*arguments)]


def search(**options):
    return mnistsearch.run_search(dataset="tiny.npz", experiments=[experiment(2)], **options)


def test_gpus_that_are_asked_for_work_alone_and_may_be_shared(two_gpus, machine):
    machine(cores=16)
    assert names("gpu") == ["gpu:0", "gpu:1"]
    assert names("gpu", 4) == ["gpu:0", "gpu:1"] * 2
    assert names("GPU:1", 2) == ["gpu:1"] * 2
    assert names("cpu") == ["cpu"] * 16


@pytest.mark.parametrize(
    ("gpus", "cores", "gigabytes", "on_gpus", "pinned"),
    [
        (1, 16, 128, 1, range(2, 16)),
        (1, 4, 128, 1, [1, 2, 3]),
        (2, 8, 128, 2, range(2, 8)),
        (2, 1, 128, 2, []),
        (1, 16, 8, 1, [None] * 3),
        (2, 16, 1, 1, []),
        (0, 3, 128, 0, [0, 1, 2]),
    ],
)
def test_auto_uses_the_gpus_and_the_spare_cores(
    driver, machine, gpus, cores, gigabytes, on_gpus, pinned
):
    driver(*(f"GPU-{number}" for number in range(gpus)))
    machine(cores, gigabytes)
    assert devices.assign() == [
        *(devices.Place(f"gpu:{number}") for number in range(on_gpus)),
        *(devices.Place("cpu", core) for core in pinned),
    ]


def test_a_number_of_workers_fills_the_gpus_first(two_gpus, machine):
    machine(cores=2)
    assert names("auto", 1) == ["gpu:0"]
    assert names("auto", 4) == ["gpu:0", "gpu:1", "cpu", "cpu"]


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        (None, "GPU-a1 MIG-x MIG-y GPU-c1"),
        ("", ""),
        ("-1", ""),
        ("2, 0", "GPU-c1 GPU-a1"),
        ("0,7,2", "GPU-a1"),
        ("1", "MIG-x MIG-y"),
        ("GPU-b", "MIG-x MIG-y"),
        ("MIG-y,GPU-c1", "MIG-y GPU-c1"),
    ],
)
def test_visible_cards_and_mig_instances_go_by_uuid(driver, monkeypatch, visible, expected):
    driver("GPU-a1", ("GPU-b1", ["MIG-x", None, "MIG-y"]), ("GPU-c1", []))
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    count = resources.count_gpus()
    assert [resources.gpu_name(index) for index in range(count)] == expected.split()
    assert resources.gpu_name(count) in ("-1", "")


@pytest.mark.parametrize(
    ("cards", "expected"), [(["GPU-a"], ["0"]), ([None], ["0"]), (["GPU-a", None], ["GPU-a", "1"])]
)
def test_a_card_that_is_alone_or_has_no_uuid_goes_by_number(driver, cards, expected):
    driver(*cards)
    assert resources.visible_gpus() == expected


def test_a_gpu_that_the_driver_does_not_list_can_still_be_asked_for(driver, monkeypatch):
    def refuse():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)

    driver("GPU-a")
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCount", refuse)
    assert (resources.count_gpus(), resources.gpu_name(1)) == (0, "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    assert resources.gpu_name(1) == "5"


def test_trials_record_their_gpu(rig, two_gpus):
    rig.set("gpus")
    assert {trial.device for trial in search(device="gpu:1").trials()} == {"gpu:1"}


def test_a_missing_gpu_is_an_error_before_anything_is_queued(rig, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    for device in "gpu:0", "gpu":
        with pytest.raises(MnistsearchError, match=r"(?i)gpu"):
            search(device=device)
    invoke("worker", "--device", "gpu:0", status=1)
    assert mnistsearch.list_studies() == []


def test_gpus_that_nobody_asked_for_give_way_to_the_cpu_with_a_warning(rig, driver, caplog):
    driver("GPU-a")
    assert {trial.device for trial in search(workers=1).trials()} == {"cpu"}
    assert caplog.text.count("Training on the CPU in place of gpu:0: gpu:0 is missing") == 1


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    """Training processes whose second GPU is broken."""
    (tmp_path / "faulty.py").write_text("""
from os import getenv
from mnistsearch.core.errors import MnistsearchError
kept = []
def prepare(device):
    if device == "gpu:1":
        raise MnistsearchError("the driver is too old")
def litter():
    blocks = [b"x" * size for size in [60_000] * 2000]
    kept.append(blocks[-1])
""")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(processes, "JOBS", "faulty")


def test_only_the_process_whose_gpu_fails_moves_to_the_cpu(jobs, driver, caplog):
    driver("GPU-a", "GPU-b")
    with processes.Pool("auto", 3) as pool:
        pool.check()
        assert [process.place.device for process in pool.processes] == ["gpu:0", "gpu:1", "cpu"]
        for process in pool.processes * 2:
            process.wait_ready()
            process.kill()
        assert [process.place.device for process in pool.processes] == ["gpu:0", "cpu", "cpu"]
    assert caplog.text.count("the driver is too old") == 1


@pytest.mark.parametrize(
    ("device", "megabytes", "alive"),
    [("cpu", 250, True), ("cpu", 300, False), ("gpu:0", 1900, True), ("gpu:0", 2100, False)],
)
def test_a_gpus_process_may_grow_by_its_share_of_the_memory(
    jobs, machine, monkeypatch, device, megabytes, alive
):
    machine(cores=2, gigabytes=16)
    with processes.TrainingProcess(devices.Place(device), gpu_processes=2) as process:
        process.wait_ready()
        held = SimpleNamespace(rss=10**9)
        monkeypatch.setattr(psutil.Process, "memory_info", lambda _: held)
        process.renew_if_grown()
        held.rss += megabytes * 10**6
        process.renew_if_grown()
        assert process.alive == alive


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs malloc_trim")
def test_a_child_gives_back_the_memory_that_a_call_has_freed(jobs):
    with ChildProcess("it", "faulty", "cpu") as child:
        child.wait_ready()
        before = psutil.Process(child.pid).memory_info().rss
        child.call("litter")
        assert psutil.Process(child.pid).memory_info().rss < before + 30e6


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ("", "glibc.malloc.hugetlb=1"),
        ("glibc.malloc.check=0", "glibc.malloc.check=0:glibc.malloc.hugetlb=1"),
        ("glibc.malloc.hugetlb=0", "glibc.malloc.hugetlb=0"),
    ],
)
def test_training_has_huge_pages_unless_the_user_has_chosen(jobs, monkeypatch, own, expected):
    monkeypatch.setenv("GLIBC_TUNABLES", own)
    with processes.TrainingProcess(devices.Place("cpu")) as process:
        assert process.call("getenv", "GLIBC_TUNABLES") == expected


def test_processes_that_fill_the_cores_are_pinned_one_to_each(rig, monkeypatch):
    search(device="cpu", workers=len(resources.affinity()))
    assert {len(call["cores"]) for call in rig.calls()} == {1}
    monkeypatch.setattr(resources, "affinity", lambda: [2, 3, 5])
    assert [place.core for place in devices.assign("cpu", 3)] == [2, 3, 5]
    assert [place.core for place in devices.assign("cpu", 2)] == [None, None]


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "200000 100000"}, 2),
        ({"cpu.max": "10000 100000"}, 1),
        ({"job/cpu.max": "300000 100000", "job/step/cpu.max": "max 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
        ({"cpu/pod/cpu.cfs_quota_us": "500000", "cpu/pod/cpu.cfs_period_us": "100000"}, 5),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(resources, "affinity", lambda: list(range(8)))
    monkeypatch.delenv("SLURM_CPUS_PER_TASK", raising=False)
    write_control_groups(tmp_path, files)
    assert resources.usable_cores(tmp_path) == cores
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    assert resources.usable_cores(tmp_path) == min(cores, 3)


def write_control_groups(root, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    own = "5:memory:/pod/box\n4:cpu,cpuacct:/pod/box\n0::/job/step"
    for name, text in (files | {"proc/self/cgroup": own}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")


@pytest.mark.parametrize("file", ["job/memory.max", "memory/pod/memory.limit_in_bytes"])
def test_a_parent_groups_limit_bounds_the_memory(tmp_path, file):
    write_control_groups(tmp_path, {file: "4096", "job/step/memory.max": "max"})
    assert resources.usable_memory(tmp_path) == 4096


@pytest.mark.parametrize(("gigabytes", "count"), [(0.5, 1), (5, 3), (64, 8)])
def test_there_are_no_more_processes_than_memory_holds(monkeypatch, gigabytes, count):
    monkeypatch.setattr(resources, "usable_cores", lambda: 8)
    monkeypatch.setattr(resources, "usable_memory", lambda: int(gigabytes * 1e9))
    assert len(names("cpu")) == count
    assert len(names("cpu", 5)) == 5


@pytest.mark.parametrize(("device", "workers"), [("tpu", 1), ("gpu:x", 1), ("cpu", 10**6)])
def test_impossible_requests_are_refused(device, workers):
    with pytest.raises(InputError):
        devices.assign(device, workers)
