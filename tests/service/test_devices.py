import os

import pytest
from service.rig import experiment, invoke

import mnistsearch
from mnistsearch import InputError, MnistsearchError
from mnistsearch.workers import devices


@pytest.fixture
def two_gpus(rig, monkeypatch):
    program = rig.folder / "nvidia-smi"
    program.write_text("#!/bin/sh\necho 'GPU 0: A (UUID: GPU-1)'\necho 'GPU 1: A (UUID: GPU-2)'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{rig.folder}{os.pathsep}{os.environ['PATH']}")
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
    assert devices.count_gpus() == count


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
    search(device="cpu", workers=len(devices.affinity()))
    assert {len(call["cores"]) for call in rig.calls()} == {1}
    monkeypatch.setattr(devices, "affinity", lambda: [2, 3, 5])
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
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(devices, "affinity", lambda: list(range(8)))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": "0::/job/step"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert devices.usable_cores(tmp_path) == cores


@pytest.mark.parametrize(("device", "workers"), [("tpu", 1), ("gpu:x", 1), ("cpu", 10**6)])
def test_impossible_requests_are_refused(device, workers):
    with pytest.raises(InputError):
        devices.assign(device, workers)
