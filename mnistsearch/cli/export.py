"""`mnistsearch export`."""

from pathlib import Path
from typing import Any

import click

from mnistsearch.cli import options, output
from mnistsearch.export.options import FILES


@click.command("export", short_help="Write a model of the front as Keras, TFLite or C.")
@options.name
@click.option("--trial", type=int, metavar="T", help="This trial's model.")
@options.max_params
@options.min_accuracy
@options.family
@click.option(
    "--as",
    "kind",
    type=click.Choice(list(FILES), case_sensitive=False),
    default="keras",
    show_default=True,
    help="Stock Keras, int8 TFLite, or plain C.",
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

    By default it is the most accurate, within --max-params if that is given. With --min-accuracy
    it is the smallest that still reaches that in the form written.
    """
    from mnistsearch.api.export import export_model

    figures = export_model(options.open_study(name, storage), kind, out, say=output.say, **choices)
    if form == "json":
        output.print_json(figures)
        return

    def accuracy(split: str) -> str:
        written, before = (output.percent(figures[f"{x}{split}_accuracy"]) for x in ("", "float_"))
        return f"{written} (float: {before})" if figures["dtype"] == "int8" else written

    def size(key: str) -> str | None:
        return f"{figures[key]:,} bytes" if figures.get(key) else None

    pruned = None
    if figures["pruned"]:
        pruned = (
            f"{figures['nonzero_weights']:,} of {figures['weights']:,} "
            f"(validation before pruning: {figures['unpruned_val_accuracy']:.2%})"
        )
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
            "RAM with stack": size("ram_bytes"),
            "written": ", ".join(str(out / file) for file in files),
        }
    )
