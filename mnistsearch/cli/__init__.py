"""The command line: one thin module per command, loaded when it is asked for."""

import atexit
import gc
import importlib
import os
import re
import signal
import sys
from typing import Any, NoReturn

import click

from mnistsearch.core.errors import InputError, MnistsearchError
from mnistsearch.training.runtime import own_process
from searchspace import SpaceError

COMMANDS = (
    "search",
    "front",
    "export",
    "predict",
    "evaluate",
    "refine",
    "crossvalidate",
    "report",
    "dashboard",
    "train",
    "dataset",
    "boards",
    "study",
    "worker",
)
#: A URL that holds a password, before its host or in its query; but not the form that errors show.
SECRET = re.compile(
    r"[\w+]+:/+(?!/?USER:PASSWORD@HOST/)(?:[^\s:]*:\S*@|\S*password=)\S*", re.IGNORECASE
)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return importlib.import_module(f"{__name__}.{cmd_name}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            if SECRET.search(message := error.format_message()):
                _leave(2, f"Error: {message}")
            raise
        except (InputError, SpaceError) as error:
            _leave(2, f"Error: {error}")
        except MnistsearchError as error:
            _leave(1, f"Error: {error}")
        except BrokenPipeError:
            raise  # click ends quietly when a reader such as `head` has seen enough
        except OSError as error:
            _leave(1, f"Error: {error}")
        except KeyboardInterrupt:
            _leave(130, "Interrupted.")


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mnistsearch")
def cli() -> None:
    """Find the most accurate image classifiers that fit a parameter budget.

    Start with: mnistsearch search --budget 1000
    """


def main() -> None:
    _hide_password()
    own_process()
    # Looking for garbage, among the imports and at exit, would be much of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cli(prog_name="mnistsearch")


def _leave(status: int, message: str) -> NoReturn:
    from mnistsearch.cli.output import say

    say(SECRET.sub("URL", message))
    raise click.exceptions.Exit(status)


def _hide_password() -> None:
    """Start again with `--storage` moved to the environment, which no process list shows."""
    words = sys.orig_argv
    for place, word in enumerate(words):
        joined = word.startswith("--storage=")
        if (
            (joined or words[place - 1] == "--storage")
            and SECRET.search(word)
            and os.name == "posix"
        ):
            os.environ["MNISTSEARCH_STORAGE"] = word.removeprefix("--storage=")
            before = words[1 : place if joined else place - 1]
            os.execv(sys.executable, [sys.executable, *before, *words[place + 1 :]])
