"""Finds the system's PostgreSQL programs."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from lshdb.errors import DatabaseError
from lshdb.spelling import either

# Debian, Red Hat and Homebrew keep the server's programs off the PATH.
_PLACES = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
)
_OLDEST = 14
_INSTALL = (
    "Install it (apt install postgresql, brew install postgresql@17, or conda install postgresql), "
    "name its bin folder in LSHDB_PG_BIN, or give a server's URL"
)


def installed() -> dict[int, Path]:
    """The folder of each major version's programs."""
    if chosen := os.environ.get("LSHDB_PG_BIN"):
        folders = [Path(chosen)]
    else:
        folders = [folder for pattern in _PLACES for folder in Path("/").glob(pattern)]
        if on_path := shutil.which("pg_ctl"):
            folders.append(Path(on_path).resolve().parent)
    versions = {}
    for folder in folders:
        if (folder / "postgres").is_file():
            answer = subprocess.run([folder / "postgres", "--version"], capture_output=True, text=True, check=False)
            if (number := re.search(r"\d+", answer.stdout)) and int(number[0]) >= _OLDEST:
                versions[int(number[0])] = folder
    return versions


def newest() -> Path:
    versions = installed()
    if not versions:
        raise DatabaseError(
            f"PostgreSQL {_OLDEST} or later was not found on this machine. "
            f"{_INSTALL} to {either('lshdb.connect', '--db')}."
        )
    return versions[max(versions)]


def for_data(data: Path) -> Path:
    """The programs of the major version that made this data folder."""
    major, versions = (data / "PG_VERSION").read_text().strip(), installed()
    if not major.isdigit() or int(major) not in versions:
        found = f"only {', '.join(map(str, sorted(versions)))} is" if versions else "it is not"
        raise DatabaseError(
            f"{data.parent} was made by PostgreSQL {major}, and {found} installed. Install PostgreSQL {major} "
            "to open it; docs/operations.md shows how to move it to a newer version."
        )
    return versions[int(major)]


def psql() -> str:
    return shutil.which("psql") or str(newest() / "psql")
