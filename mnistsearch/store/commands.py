"""Commands on a study, ready to paste."""

import contextlib
import shlex
from typing import TYPE_CHECKING

from mnistsearch.core.errors import MnistsearchError
from mnistsearch.store.location import Location

if TYPE_CHECKING:
    from mnistsearch.store.study import Study


def typed(study: "Study", command: str, rest: str = "", option: str | None = None) -> str:
    """It names the store, without its password, unless that is the one that commands find here.

    The study is its argument, or the value of `option`.
    """
    store = f"--storage {shlex.quote(str(study.store))}"
    with contextlib.suppress(MnistsearchError):
        if Location.find().url == study.store.location.url:
            store = ""
    name = shlex.quote(study.name)
    words = [store, rest, "--", name] if study.name.startswith("-") else [name, rest, store]
    if option:
        words = [f"{option}={name}", rest, store]
    return " ".join(filter(None, ["mnistsearch", command, *words]))
