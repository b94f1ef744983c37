"""What the tests of the views and of Compose share."""

import contextlib
import http.client
import os
import re
import shutil
import subprocess
import sys
import threading
from socketserver import ThreadingMixIn
from urllib.parse import urlsplit
from wsgiref.simple_server import WSGIServer, make_server

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from mnistsearch.core.trials import Candidate, Result
from mnistsearch.datasets import Dataset, Split
from mnistsearch.store.queue import record
from mnistsearch.views.dashboard.app import application
from mnistsearch.views.dashboard.guard import Access, guard
from searchspace import Architecture, Recipe

MARKUP = """<img src=x id=injected>"'&amp;{{7*7}}**</title><b id=injected>"""
CURVE = tuple(
    {"epoch": n, "loss": 1 / n, "accuracy": 0.9 - 0.5 / n, "val_accuracy": 0.95 - 0.5 / n}
    for n in range(1, 6)
)


def program(*names):
    """The first of these on the PATH. Without one the test is skipped, but in CI it fails."""
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")


@contextlib.contextmanager
def chromium():
    executable = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


def bars(class_names=("a", "b", "c"), shape=(12, 12, 1), count=60):
    """A data set in which each class has its own bright row."""
    rng = np.random.default_rng(0)

    def split():
        labels = np.arange(max(count, len(class_names)), dtype=np.int32) % len(class_names)
        images = rng.integers(60, size=(len(labels), *shape), dtype=np.uint8)
        images[np.arange(len(labels)), (2 + 3 * labels) % shape[0]] = 255
        return Split(images, labels)

    return Dataset("bars", tuple(class_names), split(), split(), split())


def add(study, architecture, accuracy, model=b"", seed=0, **candidate):
    """Store a complete trial with that accuracy, and return its number."""
    result = Result(
        Recipe(epochs=5), accuracy, 0.1, CURVE, train_seconds=12.34, peak_memory=8 * 10**8
    )
    parsed = Architecture.parse(architecture)
    return record(study, Candidate(parsed, Recipe(), seed, **candidate), result, model)


@contextlib.contextmanager
def serving(storage, **environment):
    """`mnistsearch dashboard` on a free port: the process, and its address."""
    command = [sys.executable, "-m", "mnistsearch", "dashboard", "--port=0"]
    environment = os.environ | {"MNISTSEARCH_STORAGE": storage} | environment
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            address = re.search(r"http://\S+", line)
            assert address, line
            yield process, address.group()
        finally:
            process.terminate()


@contextlib.contextmanager
def serving_here(store):
    """The address of a dashboard in this process, which spares starting one."""
    app = guard(application(store), Access.for_listener("127.0.0.1"))
    with make_server("127.0.0.1", 0, app, _Server) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


def fetch(url, method="GET", body=None, **headers):
    """The status and the text of an answer."""
    parts = urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(parts.netloc, timeout=120)) as connection:
        connection.request(method, f"{parts.path}?{parts.query}", body, headers=headers)
        answer = connection.getresponse()
        return answer.status, answer.read().decode()
