"""Which files a path stands for, and whether they stay as they were while they are read."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from lshdb import storage
from lshdb.errors import NotFoundError
from lshdb.formats import TABLE_FORMATS
from lshdb.sources import kinds, manifests
from lshdb.spelling import option

STANDARD_INPUT = "-"
_OPEN_FILES = ("/dev/stdin", "/dev/fd/", "/proc/self/")
_MISSING = storage.Facts(is_folder=False, size=0, version=None)
# What data sets carry beside their shards: Hadoop's markers, notes, checksums, Hugging Face's descriptions.
_BOOKKEEPING = re.compile(
    r"(^|/)(_(temporary|symlink_format_manifest|logs)/.*|dataset_(infos?|dict)\.json|state\.json)$"
)
_NOTE = re.compile(
    r"(^|/)(_[^/.]+|(readme|license|licence|notice|changelog|citation)([._-][\w.-]+)?|(md5|sha\d+)sums(\.txt)?"
    r"|[^/]+\.(crc|md5|sha\d+))$",
    re.IGNORECASE,
)


class File(NamedTuple):
    path: str  # as the user would write it
    folder: str | None  # the named folder in which it was found
    size: int | None  # when it was listed; None for a pipe
    version: int | str | None  # None for a pipe, and for a link that leads nowhere
    location: str  # its absolute path, or its URL

    @classmethod
    def at(cls, path: str, folder: str | None = None) -> "File":
        """For a file of a folder, a store may answer from the folder's listing."""
        if path == STANDARD_INPUT:
            return cls(path, folder, None, None, path)
        found = storage.facts(path, afresh=folder is None) or _MISSING
        return cls(storage.shown(path), folder, found.size, found.version, storage.absolute(path))

    @property
    def is_only_here(self) -> bool:
        """Whether it is a pipe, or one of this process's open files, which the same name does not reach in another."""
        return self.size is None or self.location.startswith(_OPEN_FILES)

    def has_changed(self) -> bool:
        """Since it was listed."""
        now = File.at(self.location)
        return (now.size, now.version) != (self.size, self.version)

    def is_companion(self) -> bool:
        """Whether, by its name, it describes the tables beside it and is not one of them."""
        name = _below(self.folder, self.path) if self.folder else ""
        return bool(_BOOKKEEPING.search(name) or (_NOTE.search(name) and kinds.of_name(name) not in TABLE_FORMATS))

    def open(self) -> io.BufferedReader:
        raw = storage.RemoteFile(self.location) if storage.is_url(self.location) else _NotShrinking(self)
        return io.BufferedReader(raw, 1 << 16)


class _NotShrinking(io.FileIO):
    """Fails at an end that comes too soon, before a reader takes half a line for the last record."""

    def __init__(self, file: File) -> None:
        super().__init__(file.location)
        self._size = file.size

    def readinto(self, buffer: Any) -> int | None:
        count = super().readinto(buffer)
        if count == 0 and self._size and os.fstat(self.fileno()).st_size < self._size:
            raise OSError("it shrank while it was read")
        return count


def expand(path: str, glob: Sequence[str]) -> list[File]:
    """A file; or in name order, a folder's files that match any of the patterns."""
    if path == STANDARD_INPUT or not storage.is_folder(path):
        return [File.at(path)]

    patterns = [pattern.lower().removeprefix("**/") for pattern in glob]
    named_folder = storage.shown(path)
    found = []
    folders = set()
    for folder, names in _walk(path):
        prefix = os.path.join(folder, "")
        files = [prefix + name for name in names]
        if patterns:
            files = [file for file in files if any(map(PurePath(_below(path, file).lower()).match, patterns))]
        # A pipe is left out. A link that leads nowhere is listed, so that it is reported and its document stays.
        listed = [file for file in (File.at(file, named_folder) for file in files) if file.size is not None]
        found += listed
        if listed:
            folders.add(folder.rstrip("/") if storage.is_url(folder) else os.path.realpath(folder))
    # A folder may also be one partition of a table whose log lies further up.
    for folder in sorted(folders.union(*map(storage.parents, folders))):
        manifests.refuse_if_logged(folder)
    if glob and not found:
        raise NotFoundError(f"No file in {path} matches {' or '.join(glob)}. Check {option('glob')}.")
    return found


def _below(folder: str, file: str) -> str:
    """The rest of the path of a file that was found in this folder."""
    return file.removeprefix(folder).lstrip("/")


def _walk(path: str) -> Iterator[tuple[str, list[str]]]:
    """Each folder, with the names of its files that may hold data."""
    for folder, folders, names in storage.walk(path):
        # Hidden files, and the lock files that office programs leave beside an open document.
        names = sorted(name for name in names if not name.startswith((".", "~$")))
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if (splits := manifests.data_folders(folder, names)) is not None:
            folders[:], names = splits, []
        elif (shards := manifests.data_files(folder, names)) is not None:
            folders[:], names = [], shards
        yield folder, names
