"""Runs the services of docker-compose.yml as local processes, in place of a container engine."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from graphlib import TopologicalSorter
from pathlib import Path

from postgres import BINARIES, OWNER
from views.support import program

ROOT = Path(__file__).parents[2]
#: Stands in for the images: our commands and Postgres's, and none of our own settings.
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith(("MNISTSEARCH_", "PG"))}
ENVIRONMENT["PATH"] = os.pathsep.join(map(str, [Path(sys.executable).parent, BINARIES, os.defpath]))


def configuration(*files, project=ROOT, **variables):
    """The files as `docker-compose config` validates and resolves them."""
    command = [
        program("docker-compose"),
        f"--project-directory={project}",
        "--env-file",
        os.devnull,
    ]
    command += [f"--file={ROOT / file}" for file in ("docker-compose.yml", *files)]
    environment = ENVIRONMENT | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        [*command, "config", "--format=json"], env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


class Services:
    """Volumes become folders under `folder`, and every service listens on its published port."""

    def __init__(self, config, folder):
        self.services, self.folder, self.processes = config["services"], folder, {}
        self.ports = {
            str(port["target"]): port["published"]
            for service in self.services.values()
            for port in service.get("ports", ())
        }
        for name in config["volumes"]:
            (folder / name).mkdir(mode=0o700)
            if OWNER:
                shutil.chown(folder / name, OWNER)

    def up(self):
        needs = {name: each.get("depends_on", {}) for name, each in self.services.items()}
        for name in TopologicalSorter(needs).static_order():
            for other, need in needs[name].items():
                if need["condition"] == "service_completed_successfully":
                    assert self.processes[other].wait(120) == 0, self.logs()
                else:
                    assert need["condition"] == "service_healthy"
                    self.await_health(other)
            if self.services[name].get("image", "").startswith("docker.io/library/postgres:"):
                self._set_up_postgres(name)
            self.processes[name] = self._start(name, self.services[name]["command"])

    def down(self):
        """Stop each service with its image's signal, and give their exit statuses."""
        statuses = {}
        while self.processes:
            name, process = self.processes.popitem()
            process.send_signal(signal.SIGINT if name == "postgres" else signal.SIGTERM)
            try:
                statuses[name] = process.wait(120)
            finally:
                process.kill()
        return statuses

    def await_health(self, name):
        kind, *command = self.services[name]["healthcheck"]["test"]
        assert kind == "CMD"
        self.wait_for(lambda: self._start(name, command, os.devnull).wait() == 0)

    def wait_for(self, condition):
        deadline = time.monotonic() + 300
        while not condition():
            crashed = [name for name, process in self.processes.items() if process.poll()]
            assert not crashed and time.monotonic() < deadline, self.logs()
            time.sleep(0.5)

    def logs(self):
        return "\n".join(f"{log.stem}:\n{log.read_text()}" for log in self.folder.glob("*.log"))

    def _set_up_postgres(self, name):
        """What the Postgres image does, from the same variables, when its volume is empty."""
        if any((self.folder / "database").iterdir()):
            return
        given = self.services[name]["environment"]
        initdb = ["initdb", "--no-sync", "--encoding=UTF8", f"--username={given['POSTGRES_USER']}"]
        initdb += [f"--pwfile={given['POSTGRES_PASSWORD_FILE']}"]
        initdb += shlex.split(given["POSTGRES_INITDB_ARGS"])
        create = f"echo CREATE DATABASE {given['POSTGRES_DB']} | postgres --single -F postgres"
        for command in initdb, ["sh", "-c", create]:
            assert self._start(name, command).wait() == 0, self.logs()
        with (self.folder / "database" / "postgresql.conf").open("a") as settings:
            settings.write("listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\n")

    def _start(self, name, command, log=None):
        service = self.services[name]
        places = {f"@{other}:": "@127.0.0.1:" for other in self.services} | self.ports
        places |= {each["target"]: str(self.folder / each["source"]) for each in service["volumes"]}
        pattern = re.compile(rf"(?<!\d)({'|'.join(map(re.escape, places))})\b")

        def local(text):
            return pattern.sub(lambda match: places[match.group()], text)

        variables = dict(service.get("environment", {}))
        if name == "postgres":
            variables |= {"PGDATA": "/var/lib/postgresql", "PGPORT": "5432"}
        with Path(log or self.folder / f"{name}.log").open("a") as output:
            return subprocess.Popen(
                [local(word) for word in command],
                env=ENVIRONMENT | {key: local(value) for key, value in variables.items()},
                cwd=self.folder,
                user=OWNER if name == "postgres" else None,
                stdout=output,
                stderr=output,
            )
