"""Downloads, from a server on this machine. No test knows a real address."""

import hashlib
import shutil
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from mnistsearch.core.errors import InputError, MnistsearchError
from mnistsearch.datasets import load
from mnistsearch.datasets.readers import named


@pytest.fixture
def serve(files, monkeypatch):
    """Point a name at the files in served/. Returns the list of paths asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    (files.root / "served").mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=files.root / "served"))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setenv("MNISTSEARCH_CACHE", str(files.root / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    local = {"url": f"http://127.0.0.1:{server.server_port}/", "installed": None}
    remotes = {name: replace(remote, **local) for name, remote in named.REMOTES.items()}
    monkeypatch.setattr(named, "REMOTES", remotes)

    def point(name, **changes):
        sums = {
            file: "md5:" + hashlib.md5((files.root / "served" / file).read_bytes()).hexdigest()
            for file in remotes[name].files
        }
        remotes[name] = replace(remotes[name], files=sums, **changes)
        return asked

    def stop():
        server.shutdown()
        server.server_close()

    point.stop = stop
    yield point
    stop()


@pytest.fixture
def served(files, noise, serve):
    images, labels = noise
    files.idx(images[6:], labels[6:], name="served")
    return files.idx(images[:6], labels[:6], "t10k", name="served")


def test_downloads_once(serve, served, noise, holds):
    asked = serve("kmnist")
    for name in ("kmnist", "KMNIST"):
        assert holds(load(name), noise[0], np.array(["o", "ki", "su"])[noise[1]])
        assert len(asked) == 4


def test_a_wrong_checksum_keeps_nothing(serve, served, files):
    serve("kmnist")
    (served / "train-images-idx3-ubyte.gz").write_bytes(b"another file")
    with pytest.raises(MnistsearchError, match="checksum is wrong"):
        load("kmnist")
    assert not list((files.root / "cache" / "kmnist").iterdir())


def test_with_no_network_the_message_says_what_to_put_where(serve, served, files):
    serve("fashion-mnist")
    serve.stop()
    with pytest.raises(MnistsearchError) as caught:
        load("fashion-mnist")
    cache = files.root / "cache" / "fashion-mnist"
    assert str(cache) in str(caught.value)
    for path in served.iterdir():
        assert path.name in str(caught.value)
        path.rename(cache / path.name)
    assert load("fashion-mnist").class_names == ("T-shirt/top", "Trouser", "Pullover")


def test_a_system_package_spares_the_download(serve, served):
    asked = serve("fashion-mnist", installed=served)
    assert len(load("fashion-mnist").test) == 6
    assert not asked


def test_emnist_sets_share_one_archive(serve, files, noise, holds):
    images, labels = noise[0].swapaxes(1, 2), noise[1] + 1
    for name in ("letters", "digits"):
        files.idx(images[6:], labels[6:], f"emnist-{name}-train")
        folder = files.idx(images[:6], labels[:6], f"emnist-{name}-test")
    with zipfile.ZipFile(files.root / "served" / "gzip.zip", "w") as archive:
        for path in folder.iterdir():
            archive.write(path, f"gzip/{path.name}")
    serve("emnist-digits")
    asked = serve("emnist-letters")
    assert holds(load("emnist-letters"), noise[0], np.array(list("abc"))[noise[1]])
    assert holds(load("emnist-digits"), noise[0], labels)
    assert asked == ["/gzip.zip"]


def test_cifar_comes_from_its_binary_batches(serve, files, holds):
    images = np.random.default_rng(0).integers(0, 256, (36, 32, 32, 3), np.uint8)
    labels = np.arange(36, dtype=np.uint8) % 3
    rows = np.column_stack([labels, images.transpose(0, 3, 1, 2).reshape(36, -1)])
    folder = files.root / "unpacked" / "cifar-10-batches-bin"
    folder.mkdir(parents=True)
    batches = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
    for name, batch in zip(batches, np.split(rows, 6), strict=True):
        batch.tofile(folder / f"{name}.bin")
    shutil.make_archive(files.root / "served" / "cifar-10-binary", "gztar", folder.parent)
    asked = serve("cifar-10")
    for source in ("cifar-10", "CIFAR10", folder.parent):
        dataset = load(source)
        assert holds(dataset, images, np.array(["airplane", "automobile", "bird"])[labels])
        assert {i.tobytes() for i in dataset.test.images} == {i.tobytes() for i in images[30:]}
    assert asked == ["/cifar-10-binary.tar.gz"]
    (folder / "test_batch.bin").rename(folder / "test_batch")
    with pytest.raises(InputError, match="test_batch is pickled"):
        load(folder)
