"""`mnistsearch export`."""

from pathlib import Path
from typing import Any

import click

from mnistsearch.cli import options, output
from mnistsearch.cli.classes import print_classes
from mnistsearch.export.options import FILES


@click.command("export", short_help="Write a model as Keras, TFLite, ONNX, C or for Arduino.")
@options.name
@click.option("--trial", type=int, metavar="T", help="This trial's model.")
@options.max_params
@options.min_accuracy
@options.family
@options.board
@options.limit("ms")
@options.limit("flash")
@options.limit("ram")
@click.option(
    "--as",
    "kind",
    type=click.Choice(list(FILES), case_sensitive=False),
    default="keras",
    show_default=True,
    help="Stock Keras, int8 TFLite, ONNX, plain C, or that C as an Arduino library.",
)
@click.option(
    "--out", type=click.Path(path_type=Path), required=True, metavar="DIR", help="Where to write."
)
@click.option("--prefix", default="model", show_default=True, help="Names files and C symbols.")
@click.option(
    "--prune",
    default=0.0,
    metavar="FRACTION",
    help="Zero this share of the weights. Makes nothing smaller: see refine --prune-to.",
)
@click.option("--float", "floats", is_flag=True, help="Write TFLite in floats, for any network.")
@click.option(
    "--fine-tune/--no-fine-tune",
    default=True,
    help="Fine-tune where quantising costs over 0.2 points. [default: on]",
)
@click.option("--force", is_flag=True, help="Replace files that exist.")
@options.storage
@options.output_format()
def command(
    name: str | None, kind: str, out: Path, storage: str | None, form: str, **choices: Any
) -> None:
    """Write a model of the front, and check it by running it.

    By default it is the most accurate, within any limits. With --min-accuracy it is the smallest
    that still reaches that in the form written. The board is the study's own, unless you give one.
    """
    from mnistsearch.api.export import export_model
    from mnistsearch.export.confidence import summary

    figures = export_model(options.open_study(name, storage), kind, out, say=output.say, **choices)
    if form == "json":
        output.print_json(figures)
        return

    def accuracy(split: str) -> str:
        def both(name: str) -> str:
            plain, balanced = (figures[f"{name}{x}_accuracy"] for x in ("", "_balanced"))
            return f"{plain:.2%}, balanced {balanced:.2%}"

        before = f" (float: {both(f'float_{split}')})" if figures["dtype"] == "int8" else ""
        return both(split) + before

    def size(key: str) -> str | None:
        return f"{figures[key]:,} bytes" if figures.get(key) else None

    pruned = None
    if figures["pruned"]:
        pruned = (
            f"{figures['nonzero_weights']:,} of {figures['weights']:,} "
            f"(validation before pruning: {figures['unpruned_val_accuracy']:.2%})"
        )
    limited = figures["board"] or choices["max_flash"] or choices["max_ram"]
    shows_estimates = figures["ram_bytes"] and (limited or "compiled_images" in figures)
    camera = figures.get("camera")
    files = [*figures["files"], f"{choices['prefix']}.json"]
    output.print_fields(
        {
            "trial": figures["trial"],
            "architecture": figures["architecture"],
            "parameters": output.count(figures["params"]),
            "non-zero weights": pruned,
            "validation": accuracy("val"),
            "test": accuracy("test"),
            "file": size("file_bytes"),
            "arena": size("arena_bytes"),
            "operators": ", ".join(figures.get("ops", ())) or None,
            **(_estimates(figures) if shows_estimates else {}),
            "camera": camera and _camera(camera),
            "unknown test": summary(figures["confidence"]),
            "written": f"in {out}: {', '.join(files)}",
        }
    )
    columns = {
        f"{title} {kind}": list(map(output.percent, figures[f"{split}_{kind}"]))
        for split, title in (("val", "validation"), ("test", "test"))
        for kind in ("recall", "precision")
    }
    print_classes(figures["class_names"], figures["val_recall"], columns)


def _estimates(figures: dict[str, Any]) -> dict[str, str | None]:
    """They are always those of the C form."""
    of = "" if "compiled_images" in figures else " in C"
    board, ms = figures["board"], figures["ms"]
    return {
        f"time{of}": board and f"about {ms:,.12g} ms on {board}, without flash wait states",
        f"flash{of}": f"up to {figures['flash_bytes']:,} bytes at -O2",
        f"RAM{of}": f"{figures['ram_bytes']:,} bytes with the stack, and without the frame",
    }


def _camera(camera: dict[str, int]) -> str:
    reads = "once" if camera["passes"] == 1 else f"up to {camera['passes']} times"
    return f"{camera['ram_bytes']:,} more bytes of RAM if used; it reads a frame's rows {reads}"
