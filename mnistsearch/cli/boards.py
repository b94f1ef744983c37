from dataclasses import asdict

import click

from mnistsearch.cli import options, output
from searchspace.boards import BOARDS, CORES, format_bytes


@click.command("boards")
@options.output_format()
def command(form: str) -> None:
    """List the boards that --board knows."""
    if form == "json":
        output.print_json([asdict(board) for board in BOARDS.values()])
        return
    rows = (
        (
            b.name,
            b.core,
            f"{b.mhz:g}",
            format_bytes(b.flash),
            format_bytes(b.ram),
            CORES[b.core].title,
        )
        for b in BOARDS.values()
    )
    output.print_table(["board", "core", "MHz", "flash", "RAM", "processor"], rows)
    output.say(
        "Describe your own as --board core=m4,mhz=80,flash=256kB,ram=64kB, "
        "or change one as --board esp8266,mhz=160."
    )
