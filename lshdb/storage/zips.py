"""A zip file, seen as a folder. ``class.zip/student-1/essay.txt`` is a file in it, and ``class.zip/`` is its top.

Nothing is unpacked into the file system under a name that the zip gives. A zip inside another is copied to an
anonymous temporary file, since its directory lies at its end.
"""

from __future__ import annotations

import io
import os
import re
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple
from weakref import finalize

from lshdb import limits
from lshdb.errors import LshdbError
from lshdb.storage import stores
from lshdb.storage.stores import Facts

_END_OF_A_NAME = re.compile(r"\.zip(?=/)", re.IGNORECASE)
_IS_ENCRYPTED = 0x1
_NAME_IS_UTF_8 = 0x800
_BYTES_IN_MEMORY = 8 << 20
_KEPT_OPEN = 4  # Files are read in the order of their names, so only the latest zips are needed again.


class BadZipError(Exception):
    """Its message says why a zip cannot be read as a folder. The listing catches it, and makes that a bad record."""


class TooLargeError(BadZipError):
    pass


class Archive:
    """``version`` is that of the outermost zip, and ``depth`` is 1 for that one."""

    def __init__(self, stream: IO[bytes], version: int | str | None, depth: int) -> None:
        finalize(self, stream.close)
        self.version = version
        self.depth = depth
        with _as_bad_zip():
            self._zip = zipfile.ZipFile(stream)
        self.files: dict[str, zipfile.ZipInfo] = {}
        # For each folder: the names in it, and whether each is a folder.
        self._folders: dict[str, dict[str, bool]] = {"": {}}
        members = self._zip.infolist()
        self.size = sum(member.file_size for member in members)
        check_limits(self.size, len(members), depth)
        for member in members:
            if not stat.S_ISLNK(member.external_attr >> 16):
                self._note(member)

    def _note(self, member: zipfile.ZipInfo) -> None:
        name = _name_of(member)
        steps = [step for step in name.split("/") if step not in ("", ".", "..")]
        is_file = bool(steps) and not name.endswith("/")
        for depth, step in enumerate(steps):
            is_folder = depth + 1 < len(steps) or not is_file
            names = self._folders["/".join(steps[:depth])]
            if step in names and not (is_folder and names[step]):
                raise BadZipError(f'this zip holds "{"/".join(steps[: depth + 1])}" twice. Unpack it first')
            names[step] = is_folder
            if is_folder:
                self._folders.setdefault("/".join(steps[: depth + 1]), {})
        if is_file:
            _check_readable(member)
            self.files["/".join(steps)] = member

    def facts(self, name: str) -> Facts | None:
        if name in self.files:
            return Facts(False, self.files[name].file_size, self.version)
        return Facts(True, None, None) if name in self._folders else None

    def walk(self, path: str, name: str) -> Iterator[tuple[str, list[str], list[str]]]:
        """``path`` and ``name`` are one folder, as seen from outside and from inside."""
        names = self._folders[name]
        folders = [step for step, is_folder in names.items() if is_folder]
        yield path, folders, [step for step, is_folder in names.items() if not is_folder]
        for folder in folders:
            yield from self.walk(os.path.join(path, folder), os.path.join(name, folder))

    def open(self, name: str) -> io.RawIOBase:
        if name not in self.files:
            raise FileNotFoundError("it is no longer in its zip")
        with _as_failed_read():
            return _Member(self, self._zip.open(self.files[name]))


class Inside(NamedTuple):
    archive: Archive
    name: str  # of a file or a folder in it; empty for its top


def has_zip_name(path: str) -> bool:
    return path.lower().endswith(".zip")


def check_limits(size: int, files: int, depth: int) -> None:
    """These are known from the directory, before anything is unpacked. No file can unpack to more than it says."""
    if size > limits.ZIP_BYTES:
        raise TooLargeError(f"this zip unpacks to more than the limit of {limits.ZIP_BYTES >> 30} GiB. Unpack it first")
    if files > limits.ZIP_FILES:
        raise TooLargeError(f"this zip holds more than the limit of {limits.ZIP_FILES:,} files. Unpack it first")
    if depth > limits.ZIP_DEPTH:
        raise TooLargeError(f"this holds zips inside each other over {limits.ZIP_DEPTH} deep. Unpack it first")


def outermost(path: str) -> str:
    """The real file that holds what is at this path: a zip, or else the path itself."""
    return _outermost_zip(path, afresh=False)[0]


def locate(path: str, afresh: bool = False) -> Inside | None:
    """The innermost zip that a path leads into, if there is one."""
    outer, found = _outermost_zip(path, afresh)
    if found is None:
        return None
    archive = _opened(stores.absolute(outer), found, os.getpid())
    rest = path[len(outer) + 1 :]
    while inner := next((name for name in _zip_names(rest) if name in archive.files), None):
        archive = _unpacked(archive, inner)
        rest = rest[len(inner) + 1 :]
    return Inside(archive, rest.strip("/"))


def _zip_names(path: str) -> Iterator[str]:
    """The beginnings of a path that are named like a zip. A folder may have such a name too."""
    return (path[: found.end()] for found in _END_OF_A_NAME.finditer(path))


def _outermost_zip(path: str, afresh: bool) -> tuple[str, Facts | None]:
    for outer in _zip_names(path):
        found = stores.facts(outer, afresh)
        if found and found.size is not None:
            return outer, found
    return path, None


@lru_cache(_KEPT_OPEN)
def _opened(path: str, found: Facts, process: int) -> Archive:
    """A file that has changed is opened again. So is any in a forked process, which would share its position."""
    with _as_bad_zip():
        stream = io.BufferedReader(stores.open_raw(path))
    return Archive(stream, found.version, depth=1)


@lru_cache(_KEPT_OPEN)
def _unpacked(outer: Archive, name: str) -> Archive:
    copy = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
    with _as_bad_zip(), outer.open(name) as member:
        shutil.copyfileobj(member, copy)
    return Archive(copy, outer.version, outer.depth + 1)


def _name_of(member: zipfile.ZipInfo) -> str:
    """macOS writes names in UTF-8 without saying so, and some programs on Windows write backslashes."""
    name = member.filename
    if not member.flag_bits & _NAME_IS_UTF_8:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def _check_readable(member: zipfile.ZipInfo) -> None:
    if member.flag_bits & _IS_ENCRYPTED:
        raise BadZipError("this zip needs a password. Unpack it first")
    # Python unpacks the rarer methods with no bound on the memory that one read takes.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise BadZipError("this zip is packed by another method than deflate. Unpack it first")


@contextmanager
def _as_bad_zip() -> Iterator[None]:
    """A damaged zip causes errors of many types."""
    try:
        yield
    except (LshdbError, MemoryError):
        raise
    except Exception as error:
        reason = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise BadZipError(f"cannot be read as a zip ({reason}). Check that the file is whole") from error


@contextmanager
def _as_failed_read() -> Iterator[None]:
    """Damage to one file of a zip is like a bad spot on a disk."""
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise OSError(str(error)) from error


class _Member(io.RawIOBase):
    """It does not seek, since going back would unpack the file again from its beginning."""

    def __init__(self, archive: Archive, stream: IO[bytes]) -> None:
        self._archive = archive  # which closes the zip when nothing refers to it
        self._stream = stream

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._stream.tell()

    def readinto(self, buffer: Any) -> int:
        with _as_failed_read():
            data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
