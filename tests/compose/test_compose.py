import json
import os
import stat
import subprocess
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import postgres
import psutil
import psycopg2
import pytest
from compose.services import ENVIRONMENT, ROOT, Services, configuration
from views.support import bars, fetch

from mnistsearch.cli.compose import initialise
from mnistsearch.store import Store


@pytest.mark.parametrize("files", [(), ("docker-compose.gpu.yml",)])
def test_services_are_unprivileged_private_and_restart(files):
    services = configuration(*files)["services"]
    assert services.pop("init")["network_mode"] == "none"
    assert set(services) == {"postgres", "dashboard", "worker"}
    for service in services.values():
        assert (service["user"], service["restart"]) == ("999", "unless-stopped")
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        assert all(volume["type"] == "volume" for volume in service["volumes"])
    assert "--uid 999" in (ROOT / "Dockerfile").read_text()


def test_the_override_gives_the_worker_the_gpus():
    worker = configuration("docker-compose.gpu.yml")["services"]["worker"]
    [device] = worker["deploy"]["resources"]["reservations"]["devices"]
    assert (device["capabilities"], device["count"]) == (["gpu"], -1)
    assert worker["build"]["args"] == {"EXTRAS": "[gpu]"}
    assert worker["command"] == ["mnistsearch", "worker"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert "gpu" in project["optional-dependencies"]


@pytest.mark.parametrize("file", [".gitignore", ".dockerignore"])
def test_the_password_stays_out_of_commits_and_images(file):
    assert ".mnistsearch/" in (ROOT / file).read_text().splitlines()


def test_init_keeps_its_password_and_gives_each_file_to_its_owner(tmp_path):
    vault, project = tmp_path / "vault", tmp_path / "project"
    vault.mkdir()
    (project / ".mnistsearch").mkdir(parents=True)
    (project / ".mnistsearch" / "studies.db").write_text("earlier results")
    if os.geteuid() == 0:
        os.chown(vault, 999, 999)
        os.chown(project, 1234, 1235)

    initialise(vault, project, 15432, 8080)
    password = (vault / "password").read_text().strip()
    initialise(vault, project, 25432, 9000)

    folder = project / ".mnistsearch"
    assert {file.name: file.read_text().strip() for file in folder.iterdir()} == {
        "url": f"postgresql://mnistsearch:{password}@127.0.0.1:25432/mnistsearch",
        "dashboard": "http://127.0.0.1:9000",
        "studies.db": "earlier results",
    }
    assert folder.stat().st_uid == project.stat().st_uid
    for file, home in (
        (folder / "url", project),
        (vault / "password", vault),
        (vault / "pgpass", vault),
    ):
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert (file.stat().st_uid, file.stat().st_gid) == (home.stat().st_uid, home.stat().st_gid)

    initialise(tmp_path, project, 15432, 8080)
    assert password not in (folder / "url").read_text()


@pytest.fixture
def stack():
    """The services, the project folder and the dashboard's address."""
    postgres.require()
    # Postgres's user cannot enter pytest's own folders when the tests run as root.
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), postgres.free_port()
        folder.chmod(0o755)
        (project := folder / "project").mkdir()
        config = configuration(
            project=project,
            MNISTSEARCH_DATABASE_PORT=postgres.free_port(),
            MNISTSEARCH_DASHBOARD_PORT=port,
        )
        services = Services(config, folder)
        try:
            yield services, project, f"http://127.0.0.1:{port}"
        finally:
            services.down()


def test_up_create_and_browse(stack):
    services, project, address = stack
    services.up()
    services.await_health("dashboard")
    assert json.loads(fetch(f"{address}/api/studies")[1]) == {"study_summaries": []}
    assert fetch(f"{address}/api/studies", Host="foreign.example")[0] == 403

    images = bars(count=150).train
    np.savez(project / "bars.npz", x=images.images, y=images.labels)
    settings = ["--budget=200", "--trials=1", "--max-epochs=2", "--dataset=bars.npz"]
    created = subprocess.run(
        ["mnistsearch", "study", "create", *settings],
        cwd=project,
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
    )
    assert created.returncode == 0, created.stderr
    assert address in created.stdout + created.stderr
    (project / "bars.npz").unlink()

    url = (project / ".mnistsearch" / "url").read_text().strip()
    with Store(url) as store:
        services.wait_for(store.study().front)

    def overview():
        return fetch(f"{address}/panels/1")[1]

    assert "convolutional front" in overview()

    password = (services.folder / "secrets" / "password").read_text().strip()
    with pytest.raises(psycopg2.OperationalError, match="password authentication failed"):
        psycopg2.connect(url.replace(password, "guess"))
    running = [
        psutil.Process(each.pid) for each in services.processes.values() if each.poll() is None
    ]
    assert len(running) == 3
    shown = [process.cmdline() for process in running], services.services, services.logs()
    assert password not in repr([shown, created])

    # The results and the password outlive the containers.
    assert set(services.down().values()) <= {0, 130}, services.logs()
    services.up()
    services.await_health("dashboard")
    assert "convolutional front" in overview()
