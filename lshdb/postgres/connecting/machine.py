"""What this machine offers to a private server: PostgreSQL's programs, and memory."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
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
# Where a container sees its own limit, in version 2 of control groups and in version 1.
_MEMORY_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
_SHARED_MEMORY = Path("/dev/shm")
_ENOUGH_SHARED_BYTES = 1 << 30


def installed_programs() -> dict[int, Path]:
    """The folder of each major version's programs."""
    chosen = os.environ.get("LSHDB_PG_BIN")
    if chosen:
        folders = [Path(chosen)]
    else:
        folders = [folder for pattern in _PLACES for folder in Path("/").glob(pattern)]
        if on_path := shutil.which("pg_ctl"):
            folders.append(Path(on_path).resolve().parent)
    versions = {}
    for folder in folders:
        if (folder / "postgres").is_file():
            answer = subprocess.run([folder / "postgres", "--version"], capture_output=True, text=True, check=False)
            major = re.search(r"\d+", answer.stdout)
            if major and int(major[0]) >= _OLDEST:
                versions[int(major[0])] = folder
    return versions


def newest_programs() -> Path:
    versions = installed_programs()
    if not versions:
        raise DatabaseError(
            f"PostgreSQL {_OLDEST} or later was not found on this machine. "
            f"{_INSTALL} to {either('lshdb.connect', '--db')}."
        )
    return versions[max(versions)]


def programs_for(data: Path) -> Path:
    """The programs of the major version that made this data folder."""
    major = (data / "PG_VERSION").read_text().strip()
    versions = installed_programs()
    if not major.isdigit() or int(major) not in versions:
        found = f"only {', '.join(map(str, sorted(versions)))} is" if versions else "it is not"
        raise DatabaseError(
            f"{data.parent} was made by PostgreSQL {major}, and {found} installed. Install PostgreSQL {major} "
            "to open it; docs/operations.md shows how to move it to a newer version."
        )
    return versions[int(major)]


def psql() -> str:
    return shutil.which("psql") or str(newest_programs() / "psql")


def megabytes_of_memory() -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for file in _MEMORY_LIMITS:
        with suppress(OSError, ValueError):  # it says "max" if there is no limit
            limits.append(int(file.read_text()))
    return min(limits) >> 20


def has_little_shared_memory() -> bool:
    """Docker gives 64 MB by default, which one parallel vacuum or join can exceed."""
    return _SHARED_MEMORY.is_dir() and shutil.disk_usage(_SHARED_MEMORY).total < _ENOUGH_SHARED_BYTES
