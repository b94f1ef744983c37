from pathlib import Path
from typing import Any

import click

from mnistsearch.cli import options, output


@click.command("train")
@click.argument("architecture", nargs=-1)
@options.dataset
@options.group
@options.metric
@click.option("--trial", type=int, metavar="T", help="Repeat this trial, on its study's images.")
@click.option("--study", metavar="NAME", help="The trial's study. [default: the newest]")
@click.option("--seed", type=int, metavar="S", help="[default: 0, or the trial's]")
@options.recipe
@options.device
@click.option(
    "--out", type=click.Path(path_type=Path), metavar="FILE.keras", help="Save the model."
)
@click.option("--force", is_flag=True, help="Overwrite that file.")
@options.storage
@options.output_format()
def command(architecture: tuple[str, ...], form: str, **arguments: Any) -> None:
    """Train one network, with no study.

    For example: mnistsearch train conv8 maxpool sep10 sep10 sep10 sep12 gap
    """
    from mnistsearch.api.train import train
    from mnistsearch.cli.progress import logs
    from mnistsearch.core.trials import Epoch

    def on_epoch(epoch: Epoch, epochs: int) -> None:
        line = f"epoch {epoch['epoch']}/{epochs}: loss {epoch['loss']:.4f}"
        validation = epoch.get("val_accuracy")
        output.say(line if validation is None else f"{line}, validation {validation:.2%}")

    if arguments["trial"] is not None and not architecture:
        arguments["study"] = options.open_study(arguments["study"], arguments["storage"])
    arguments["grey"] = bool(arguments["grey"])
    with logs():
        trained = train(" ".join(architecture) or None, on_epoch=on_epoch, **arguments)
    result, params = trained.result, trained.model.count_params()
    if form == "json":
        figures = (
            "val_accuracy",
            "val_balanced_accuracy",
            "val_loss",
            "images_per_second",
            "compile_seconds",
            "train_seconds",
        )
        output.print_json(
            {"params": params, "recipe": result.recipe.to_dict()}
            | {name: getattr(result, name) for name in (*figures, "peak_memory", "curve")}
        )
        return
    output.print_fields(
        {
            "parameters": output.count(params),
            "validation": output.percent(result.val_accuracy),
            "balanced": output.percent(result.score) if result.recipe.balanced else None,
            "recipe": result.recipe,
            "training": f"{result.train_seconds:.1f} s, {result.images_per_second:,.0f} images/s",
            "compiling": f"{result.compile_seconds:.1f} s",
            "model": arguments["out"],
        }
    )
