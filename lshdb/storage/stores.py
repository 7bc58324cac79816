"""Paths that may be local, or URLs such as ``s3://bucket/folder``. Those are reached through fsspec.

Each function takes either kind. A store's credentials and endpoint are set as fsspec and its drivers expect them, in
the environment or in their own files.
"""

import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from lshdb.errors import LshdbError, UsageError, needing_extra

# A scheme has two letters or more, unlike a drive. pathlib takes one of its slashes away.
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://?")
_LOCAL_SCHEMES = ("file", "local")
_PASSWORD = re.compile(r"^([^/]*//[^/:]*:)[^/]*@")  # Further on, a colon and an @ are part of a file's name.
# What the stores call the property of a file that changes with its content, the most telling first.
_VERSION_KEYS = (
    "ETag",
    "etag",
    "generation",
    "blob_id",
    "mtime",
    "Last-Modified",
    "last_modified",
    "modify",
    "created",
)
UNKNOWN_VERSION = "unknown"
_BYTES_IN_A_REQUEST = 8 << 20


class Facts(NamedTuple):
    is_folder: bool
    size: int | None  # None for anything but a plain file
    version: int | str | None  # It changes when the file is written.


def is_url(path: str) -> bool:
    return _SCHEME.match(path) is not None


def as_path(given: str | os.PathLike[str]) -> str:
    """Every path that a user gives passes through here."""
    path = os.fspath(given)
    scheme = _SCHEME.match(path)
    if not scheme:
        return path
    rest = path[scheme.end() :]
    return f"/{rest.lstrip('/')}" if scheme[1].lower() in _LOCAL_SCHEMES else f"{scheme[1]}://{rest}"


def absolute(path: str) -> str:
    """A path that means the same in another process, whose current folder may differ."""
    return path if path.startswith("/") or is_url(path) else f"{os.getcwd()}/{path}"


def real(path: str) -> str:
    """The one name of a place, which may be stored. That of a URL has no password, so it may not serve to open it."""
    if not is_url(path):
        return os.path.realpath(path)
    store, _ = _store_of(path)
    scheme = store.protocol if isinstance(store.protocol, str) else store.protocol[0]
    return shown(f"{scheme}://{os.path.normpath(path.partition('://')[2])}")


def shown(path: str) -> str:
    """Without the password that a URL may have."""
    return _PASSWORD.sub(r"\1***@", path) if is_url(path) else path


def parents(path: str) -> list[str]:
    """The folders above an absolute path, or above a URL as far as its bucket."""
    if not is_url(path):
        return list(map(str, Path(path).parents))
    steps = path.rstrip("/").split("/")
    return ["/".join(steps[:end]) for end in range(3, len(steps))]


def facts(path: str, afresh: bool = True) -> Facts | None:
    """None if nothing is there. Unless ``afresh``, a store may answer from its last listing, without a request."""
    if not is_url(path):
        try:
            found = os.stat(path)
        except (OSError, ValueError):
            return None
        if stat.S_ISREG(found.st_mode):
            return Facts(False, found.st_size, found.st_mtime_ns)
        return Facts(stat.S_ISDIR(found.st_mode), None, None)
    with _reaching(path) as (store, name), suppress(FileNotFoundError):
        if afresh:
            store.invalidate_cache(name)
        described = store.info(name)
        if described["type"] == "directory":
            return Facts(True, None, None)
        version = next((str(described[key]) for key in _VERSION_KEYS if described.get(key)), UNKNOWN_VERSION)
        return Facts(False, described["size"], version)
    return None


def walk(path: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """As ``os.walk`` from the top down: a folder that the caller takes out of the list is not entered."""

    def fail(error: OSError) -> None:
        raise LshdbError(f"{error.filename}: {error.strerror}. The whole folder must be readable.") from error

    if not is_url(path):
        yield from os.walk(path, onerror=fail)
        return
    with _reaching(path) as (store, name):
        store.invalidate_cache(name)
        # Some programs mark a folder with an empty object of the folder's own name.
        listed = [entry for entry in store.ls(name, detail=True) if entry["name"].strip("/") != name.strip("/")]
    is_a_folder = {os.path.basename(entry["name"].rstrip("/")): entry["type"] == "directory" for entry in listed}
    folders = [name for name in is_a_folder if is_a_folder[name]]
    yield path, folders, [name for name in is_a_folder if not is_a_folder[name]]
    for folder in folders:
        yield from walk(os.path.join(path, folder))


def open_raw(path: str) -> io.RawIOBase:
    return _RemoteFile(path) if is_url(path) else io.FileIO(path)


def remove(path: str) -> None:
    """If it is there."""
    if not is_url(path):
        Path(path).unlink(missing_ok=True)
    elif (found := facts(path)) and not found.is_folder:
        with _reaching(path) as (store, name):
            store.rm_file(name)


def make_folder(path: str) -> None:
    if not is_url(path):
        os.makedirs(path, exist_ok=True)
        return
    with _reaching(path) as (store, name):
        # Object stores have no folders, and making one would make its bucket. A misspelt bucket should be an error.
        bucket = [*parents(path), path][0]
        if store.root_marker:
            store.makedirs(name, exist_ok=True)
        elif facts(bucket, afresh=False) is None:
            raise LshdbError(f"Cannot write to {path}: there is no {bucket}. Check its name, or make it first.")


def upload(local_file: IO[bytes], url: str) -> None:
    """On an object store the file appears whole or not at all. The local one needs no name."""
    local_file.seek(0)
    with _reaching(url) as (store, name):
        store.put_file(f"/dev/fd/{local_file.fileno()}", name)


class _RemoteFile(io.RawIOBase):
    """A failure of the store is raised as lshdb's own error, so that no reader takes it for a damaged file."""

    def __init__(self, url: str) -> None:
        self._url = url
        with _reaching(url) as (store, name):
            self._file = store.open(name, "rb", block_size=_BYTES_IN_A_REQUEST)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        with _translating_errors(self._url):
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def _reaching(url: str) -> Iterator[tuple[Any, str]]:
    """It gives the URL's store, and the name within that store."""
    with _translating_errors(url):
        yield _store_of(url)


@contextmanager
def _translating_errors(url: str) -> Iterator[None]:
    """Each store's driver has error types of its own."""
    try:
        yield
    except (LshdbError, MemoryError):
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        raise LshdbError(f"Cannot reach {url} ({reason}). Check the URL, and the store's credentials.") from error


def _store_of(url: str) -> tuple[Any, str]:
    with needing_extra("remote"):
        from fsspec.core import url_to_fs
    try:
        store, name = url_to_fs(url)
    except (ImportError, ValueError) as error:
        reason = str(error).rstrip(".")
        raise UsageError(f"Cannot open {url} ({reason}). Check the URL, or install fsspec's driver for it.") from error
    return store, name
