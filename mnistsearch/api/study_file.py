"""Read a study's settings from a TOML file."""

import tomllib
from pathlib import Path
from typing import Any

from mnistsearch.core.errors import InputError
from mnistsearch.core.settings import Settings
from searchspace import SpaceError

MAX_FILE_BYTES = 1 << 20


def read_settings(file: str | Path | None = None, **options: Any) -> Settings:
    """The settings of a study file, if one is given, with the options over them."""
    if file is None:
        return Settings.of(**options)
    try:
        return Settings.of(_read(Path(file)), **options)
    except (InputError, SpaceError) as error:
        raise InputError(f"{file}: {error}") from None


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
