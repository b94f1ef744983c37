"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import click

from mnistsearch.cli.output import say
from mnistsearch.core.metrics import METRICS
from searchspace import COSTS, FAMILIES
from searchspace.boards import parse_bytes
from searchspace.recipe import TYPES

if TYPE_CHECKING:
    from mnistsearch.store import Study

F = TypeVar("F", bound=Callable[..., Any])


class Accuracy(click.ParamType):
    """0.99, 99 or 99%, as a fraction."""

    name = "accuracy"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text = str(value).strip()
        try:
            number = float(text.removesuffix("%"))
        except ValueError:
            number = -1
        if not 0 <= number <= 100:
            self.fail(f"{text!r} is not an accuracy. Write it like 0.99, 99 or 99%.", param, ctx)
        return round(number / 100, 12) if number > 1 or text.endswith("%") else number


ACCURACY = Accuracy()
#: By a cost's kind, how its limit is read and shown in help.
_KINDS: dict[str, tuple[Any, str]] = {
    "count": (int, "N"),
    "bytes": (parse_bytes, "SIZE"),
    "time": (float, "MS"),
}


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def output_format(*more: str) -> Callable[[F], F]:
    """`--format table|json`, passed as `form`."""
    forms = click.Choice(["table", "json", *more], case_sensitive=False)
    return click.option("--format", "form", type=forms, default="table", help="How to print.")


def open_study(name: str | None, storage: str | None) -> Study:
    """The named study, or the newest, saying which that is."""
    from mnistsearch.store import Store

    study = Store(storage, create=False).study(name)
    if name is None:
        say(f"Study {study.name} (the newest)")
    return study


def limit(name: str) -> Callable[[F], F]:
    """`--max-NAME` for one of the costs."""
    kind, metavar = _KINDS[COSTS[name].kind]
    text = f"The most {COSTS[name].unit} for one image" + ", such as 5kB" * (metavar == "SIZE")
    return click.option(f"--max-{name}", type=kind, metavar=metavar, help=f"{text}.")


name = click.argument("name", required=False)
storage = click.option(
    "--storage",
    metavar="URL",
    help="A Postgres or SQLite URL. [default: $MNISTSEARCH_STORAGE, else .mnistsearch/]",
)
min_accuracy = click.option(
    "--min-accuracy", type=ACCURACY, help="At least this accurate on validation: 0.99, 99 or 99%."
)
max_params = click.option(
    "--max-params", type=click.IntRange(min=1), metavar="N", help="At most this many parameters."
)
family = click.option(
    "--family", type=click.Choice(FAMILIES, case_sensitive=False), help="This family's front alone."
)
board = click.option(
    "--board", metavar="NAME", help="A board that models must fit. `mnistsearch boards` lists them."
)
metric = click.option(
    "--metric",
    type=click.Choice(list(METRICS), case_sensitive=False),
    help="What to train for and rank by. [default: balanced if the classes are uneven]",
)
group = click.option(
    "--group", metavar="PATTERN|COLUMN", help="Keep one video, patient or writer in one split."
)
images = together(
    click.option("--image-size", metavar="N|HxW", help="Resize the images."),
    click.option(
        "--grey", "--gray", is_flag=True, default=None, help="Convert the images to grey."
    ),
)
dataset = together(
    click.option("--dataset", metavar="NAME|PATH", help="The images. [default: mnist]"), images
)
limits = together(
    click.option("--trials", type=int, metavar="N", help="How many candidates to try."),
    click.option("--minutes", type=float, metavar="M", help="How long the search takes, in all."),
)
scoring = together(
    click.option(
        "--ensemble", is_flag=True, help="Also score the seeds together, at their full size."
    ),
    click.option("--test/--no-test", default=True, help="Read the test split. [default: on]"),
)
device = click.option(
    "--device",
    default="auto",
    metavar="auto|cpu|gpu|gpu:N",
    help="Where to train; gpu:0,2 names several. [default: all GPUs and the spare cores]",
)
processes = together(
    click.option(
        "--workers",
        type=click.IntRange(min=1),
        metavar="N",
        help="Training processes, GPUs first. [default: one a GPU and spare core]",
    ),
    device,
)
settings = together(
    click.option("--budget", type=int, metavar="N", help="The most parameters a model may have."),
    dataset,
    group,
    limits,
    click.option(
        "--from", "from_study", metavar="STUDY", help="Start from what this study has learnt."
    ),
    click.option("--seed", type=int, metavar="S", help="Seeds sampling and training. [default: 0]"),
    click.option("--name", help="The study's name. [default: DATASET-BUDGET]"),
    click.option(
        "--family",
        "families",
        type=click.Choice(FAMILIES, case_sensitive=False),
        multiple=True,
        callback=lambda _context, _option, value: value or None,
        help="A family to search; repeat it to compare several. [default: conv]",
    ),
    click.option("--min-params", type=int, metavar="N", help="The smallest size wanted."),
    board,
    *map(limit, COSTS),
    metric,
    click.option("--max-epochs", type=int, metavar="E", help="The most epochs of one trial."),
    click.option(
        "--sampler",
        metavar="evolution|tpe|nsga2|random",
        help="How to choose candidates. [default: evolution]",
    ),
    click.option(
        "--shapes/--no-shapes", default=None, help="Start from known good shapes. [default: on]"
    ),
    click.option(
        "--file", type=click.Path(path_type=Path), help="A study file; options override it."
    ),
)

_RECIPE: dict[str, tuple[Any, str]] = {
    "epochs": (int, "Passes over the training images."),
    "steps": (int, "The schedule's length in steps, in place of whole epochs."),
    "max_steps": (int, "Stop after this many steps, wherever the schedule is."),
    "batch": (int, "Images a step."),
    "optimizer": (str, "|".join(get_args(TYPES["optimizer"]))),
    "rate": (float, "The peak learning rate."),
    "decay": (float, "Weight decay."),
    "schedule": (str, "|".join(get_args(TYPES["schedule"]))),
    "patience": (int, "Idle epochs before the plateau schedule halves the rate."),
    "stop_after": (int, "Stop after this many idle epochs."),
    "init": (str, "|".join(get_args(TYPES["init"]))),
    "shift": (float, "The largest random shift, in pixels."),
    "turn": (float, "The largest random turn, in degrees."),
    "zoom": (float, "The largest random zoom, as a fraction."),
    "shear": (float, "The largest random shear, as a fraction."),
    "bend": (float, "The largest random bend, in pixels."),
    "flip": (str, "|".join(get_args(TYPES["flip"]))),
    "quarter_turns": (bool, "Whether to turn images by random multiples of 90 degrees."),
    "brightness": (float, "The largest random change of brightness, as a fraction."),
    "contrast": (float, "The same for contrast."),
    "colour": (float, "The same for saturation and tint."),
    "cutout": (float, "The side of a random grey patch, as a fraction of the image's."),
    "prune_to": (int, "Remove the least useful channels, down to this many parameters."),
    "plain": (float, "The share of images that are not augmented."),
    "focus": (float, "The share of each epoch that goes to the harder images."),
    "teacher": (str, "The architecture of a teacher to distil from."),
    "temperature": (float, "How much to soften the teacher's answers."),
    "distill": (float, "The teacher's share of the loss."),
}
recipe = together(
    *(
        click.option(f"--{key.replace('_', '-')}", type=kind, help=text)
        for key, (kind, text) in _RECIPE.items()
    )
)
