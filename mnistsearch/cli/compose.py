"""The `init` service of docker-compose.yml: makes the database's password and hands it out."""

import os
import secrets
from pathlib import Path

import click

from mnistsearch.core.errors import MnistsearchError
from mnistsearch.store.location import DASHBOARD_FILE, FOLDER, URL_FILE
from mnistsearch.system.files import write_atomically

USER = DATABASE = "mnistsearch"


def initialise(vault: Path, project: Path, database_port: int, dashboard_port: int) -> None:
    """Keep a password in `vault`, for the services, and the store's URL in the project folder.

    The password is made once, since Postgres reads it only when it creates the database.
    """
    kept = vault / "password"
    if not kept.exists():
        _write_private(kept, secrets.token_hex(24))
    password = kept.read_text().strip()
    _write_private(vault / "pgpass", f"*:*:{DATABASE}:{USER}:{password}")

    folder, owner = project / FOLDER, project.stat()
    folder.mkdir(mode=0o700, exist_ok=True)
    os.chown(folder, owner.st_uid, owner.st_gid, follow_symlinks=False)
    url = f"postgresql://{USER}:{password}@127.0.0.1:{database_port}/{DATABASE}"
    _write_private(project / URL_FILE, url)
    _write_private(project / DASHBOARD_FILE, f"http://127.0.0.1:{dashboard_port}")


def _write_private(path: Path, line: str) -> None:
    """Replace the file in one step with one that only its folder's owner can read."""
    owner = path.parent.stat()
    write_atomically({path: f"{line}\n".encode()}, mode=0o600)
    path.chmod(0o600)
    os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_PORT = click.IntRange(1, 65535)


@click.command()
@click.option("--secrets", "vault", type=_FOLDER, required=True)
@click.option("--project", type=_FOLDER, required=True)
@click.option("--database-port", type=_PORT, required=True)
@click.option("--dashboard-port", type=_PORT, required=True)
def main(vault: Path, project: Path, database_port: int, dashboard_port: int) -> None:
    """Make the database's password, and tell the services and the project folder."""
    try:
        initialise(vault, project, database_port, dashboard_port)
    except (OSError, MnistsearchError) as error:
        raise click.ClickException(f"cannot hand out the database's password: {error}") from error
    click.echo("In the project folder, run: mnistsearch study create --budget 1000")
    click.echo(f"The dashboard will be at http://127.0.0.1:{dashboard_port}")


if __name__ == "__main__":
    main()
