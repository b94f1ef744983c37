"""A new study's settings: from options, a TOML file, and the study that it starts from."""

import tomllib
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnistsearch.core.errors import InputError
from mnistsearch.core.settings import LIMITS, Settings, checked, merged
from searchspace import SpaceError

if TYPE_CHECKING:
    from mnistsearch.store import Study

MAX_FILE_BYTES = 1 << 20
IMAGES = ("dataset", "image_size", "grey", "group")
#: What a study keeps of the one that it starts from, unless it is given anew.
INHERITED = (*IMAGES, *LIMITS, "board", "budget", "min_params", "families", "space", "recipe")


@dataclass(frozen=True)
class Request:
    """A study that is asked for."""

    settings: Settings
    earlier: "Study | None" = None
    #: It names no images, and so has the earlier study's.
    same_images: bool = False
    #: Arrays or a loaded data set, where those were given in place of a name or a path.
    in_memory: Any = None


def read_request(
    file: str | Path | None = None, *, storage: str | None = None, **options: Any
) -> Request:
    """The settings of a study file, if one is given, with the options over them."""
    in_memory = None
    if not isinstance(options.get("dataset"), str | PathLike | None):
        in_memory = options["dataset"]
        options["dataset"] = getattr(in_memory, "name", "arrays")
    try:
        request = _request({} if file is None else _read(Path(file)), options, storage)
    except (InputError, SpaceError) as error:
        if file is None:
            raise
        raise InputError(f"{file}: {error}") from None
    return replace(request, in_memory=in_memory)


def _request(written: dict[str, Any], options: dict[str, Any], storage: str | None) -> Request:
    values = merged(written, options)
    if "from_study" not in values:
        return Request(Settings.of(values))
    from mnistsearch.store import Store, Study

    if not isinstance(earlier := values["from_study"], Study):
        earlier = Store(storage, create=False).study(checked("from_study", earlier))
    if earlier.space is None:
        raise InputError(f"study {earlier.name!r} searched nothing. Give --from one with a budget.")
    kept = {key: value for key, value in earlier.settings.to_dict().items() if key in INHERITED}
    kept["recipe"] = {key: value for key, value in kept["recipe"].items() if key != "balanced"}
    if same_images := values.keys().isdisjoint(IMAGES):
        kept["metric"] = earlier.settings.metric
    if "budget" in values:
        del kept["min_params"]
    if "family" in values.get("space", {}):
        del kept["families"]
    kept = {key: value for key, value in kept.items() if value}
    settings = Settings.of(kept | values | {"from_study": earlier.name})
    return Request(settings, earlier, same_images)


def _read(file: Path) -> dict[str, Any]:
    from mnistsearch.datasets.readers.named import NAMES  # with NumPy, so only for a file

    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise InputError("this is over 1 MB, too large for a study file.")
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the study file: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"this is not valid TOML: {error}.") from None
    except RecursionError:
        raise InputError("its lists or tables are nested too deeply. Flatten them.") from None
    except ValueError:
        raise InputError("a number in it has thousands of digits. Shorten it.") from None
    for key, source in values.items():
        is_path = key.strip().lower() == "dataset" and isinstance(source, str)
        if is_path and source not in NAMES and (file.parent / source).exists():
            values[key] = str((file.parent / source).absolute())
    return values
