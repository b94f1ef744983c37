import pytest

from searchspace import SpaceError
from searchspace.boards import BOARDS, Board, parse_board, parse_bytes


@pytest.mark.parametrize("text", [5120, "5120", "5,120", "5kB", "5KiB", " 5 kb ", "5k", "5120 B"])
def test_a_kb_is_1024_bytes(text):
    assert parse_bytes(text) == 5120


@pytest.mark.parametrize(
    "text", ["", "kB", 0, -1, "1.5", "1,5kB", "5 kbit", "nan", True, None, "9" * 5000]
)
def test_what_is_not_a_size_is_refused(text):
    with pytest.raises(SpaceError, match="not a size"):
        parse_bytes(text)


def test_boards_are_named_or_described_and_round_trip():
    own = Board("custom", "m4", 80, 256 * 1024, 64 * 1024)
    assert parse_board("core=m4,mhz=80,flash=256kB,ram=64kB") == own
    assert parse_board("Core = Cortex-M4F, MHz=80, flash=262,144, ram=64k") == own
    assert parse_board({"core": "m4", "mhz": 80, "flash": "0.25MB", "ram": 65536}) == own
    assert parse_board(" Pico ") == BOARDS["pico"]
    faster = parse_board("esp8266,mhz=160")
    assert (faster.mhz, faster.ram) == (160, BOARDS["esp8266"].ram)
    for board in *BOARDS.values(), own, faster, Board("mine", "m0", 0.032768, 5001, 999):
        assert parse_board(str(board)) == board


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("picco", "'pico'"),
        ("core=m4,mhz=80", "lacks its flash, ram"),
        ("pico,core=z80", "no core"),
        ("pico,mhz=fast", "clock"),
        ("pico,mhz=nan", "clock"),
        ("pico,mhz=0", "clock"),
        ("pico,rom=1", "no 'rom'"),
        ("pico,ram=1,ram=2", "twice"),
        ("name=*/,core=m4,mhz=80,flash=1,ram=1", "named"),
        (7, "cannot be 7"),
    ],
)
def test_a_bad_board_is_refused_with_its_cause(value, cause):
    with pytest.raises(SpaceError, match=cause):
        parse_board(value)
