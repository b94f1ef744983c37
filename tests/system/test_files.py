import os
import resource
import signal
import stat

import pytest

from mnistsearch import InputError, MnistsearchError
from mnistsearch.system.files import check_writable, write_atomically


@pytest.fixture
def full_disk():
    """No file may grow past 1,000 bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    def write(files):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            write_atomically(files)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    yield write
    signal.signal(signal.SIGXFSZ, handler)


def test_a_full_disk_replaces_none_of_the_files(tmp_path, full_disk):
    small, large = tmp_path / "small", tmp_path / "large"
    write_atomically({small: b"old", large: b"old"})
    with pytest.raises(MnistsearchError, match=r"cannot write .*large"):
        full_disk({small: b"new", large: bytes(5000)})
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old", b"old"]


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    file = tmp_path / "new" / "file"
    write_atomically({file: b"1"})
    file.chmod(0o640)
    write_atomically({file: b"2"})
    assert (file.read_bytes(), stat.S_IMODE(file.stat().st_mode)) == (b"2", 0o640)


def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_atomically({pipe: b"page"})
    assert (os.read(reader, 10), pipe.is_fifo()) == (b"page", True)
    os.close(reader)


@pytest.mark.parametrize(
    ("name", "message"), [(".", "folder"), ("taken", "--force"), ("taken/below", "not a folder")]
)
def test_a_place_that_will_not_do_is_refused_beforehand(tmp_path, name, message):
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match=message):
        check_writable(tmp_path / name, overwrite=False)
