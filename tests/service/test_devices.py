import pytest
from service.rig import experiment, invoke

import mnistsearch
from mnistsearch import InputError, MnistsearchError
from mnistsearch.system import resources
from mnistsearch.workers import devices


@pytest.fixture
def two_gpus(rig, monkeypatch):
    monkeypatch.setattr(resources, "installed_gpus", lambda: 2)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def names(*arguments):
    return [place.device for place in devices.assign(*arguments)]


def search(**options):
    return mnistsearch.run_search(dataset="tiny.npz", experiments=[experiment(2)], **options)


def test_each_process_gets_a_gpu_and_several_may_share_one(two_gpus):
    assert names() == ["gpu:0", "gpu:1"]
    assert names("auto", 4) == ["gpu:0", "gpu:1"] * 2
    assert names("GPU:1", 2) == ["gpu:1"] * 2
    assert set(names("cpu")) == {"cpu"}


@pytest.mark.parametrize(
    ("visible", "count"), [("", 0), ("-1", 0), ("1", 1), ("1,0", 2), ("0,7,1", 1), ("GPU-2", 1)]
)
def test_only_visible_gpus_count(two_gpus, monkeypatch, visible, count):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert resources.count_gpus() == count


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


def test_gpus_that_nobody_asked_for_give_way_to_the_cpu_with_a_warning(two_gpus, caplog):
    assert {trial.device for trial in search().trials()} == {"cpu"}
    assert "Training on the CPU" in caplog.text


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
