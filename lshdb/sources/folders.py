"""Which files a path stands for, and whether they stay as they were while they are read."""

import io
import os
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from lshdb.errors import LshdbError, NotFoundError
from lshdb.formats import TABLE_FORMATS
from lshdb.sources import kinds, manifests
from lshdb.spelling import option

STANDARD_INPUT = "-"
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
    path: str
    folder: str | None  # the named folder in which it was found
    size: int | None  # when it was listed; None for a pipe
    modified: int | None

    @classmethod
    def at(cls, path: str, folder: str | None = None) -> "File":
        if path != STANDARD_INPUT and not os.path.exists(path):
            return cls(path, folder, 0, None)
        if path != STANDARD_INPUT and stat.S_ISREG((found := os.stat(path)).st_mode):
            return cls(path, folder, found.st_size, found.st_mtime_ns)
        return cls(path, folder, None, None)

    def is_companion(self) -> bool:
        """Whether, by its name, it describes the tables beside it and is not one of them."""
        name = os.path.relpath(self.path, self.folder) if self.folder else ""
        return bool(_BOOKKEEPING.search(name) or (_NOTE.search(name) and kinds.of_name(name) not in TABLE_FORMATS))

    def open(self) -> io.BufferedReader:
        return io.BufferedReader(_NotShrinking(self), 1 << 16)


class _NotShrinking(io.FileIO):
    """Fails at an end that comes too soon, before a reader takes half a line for the last record."""

    def __init__(self, file: File) -> None:
        super().__init__(file.path)
        self._size = file.size

    def readinto(self, buffer: Any) -> int | None:
        count = super().readinto(buffer)
        if count == 0 and self._size and os.fstat(self.fileno()).st_size < self._size:
            raise OSError("it shrank while it was read")
        return count


def expand(path: str, glob: Sequence[str]) -> list[File]:
    """A file; or in name order, a folder's files that match any of the patterns."""
    if path == STANDARD_INPUT or not os.path.isdir(path):
        return [File.at(path)]

    patterns, found = [pattern.lower().removeprefix("**/") for pattern in glob], []
    for file in _walk(path):
        chosen = not patterns or any(map(PurePath(os.path.relpath(file, path).lower()).match, patterns))
        # A link that leads nowhere is listed, so that it is reported and its document is not removed.
        if chosen and (os.path.isfile(file) or not os.path.exists(file)):
            found.append(File.at(file, path))
    # A folder may also be one partition of a table whose log lies further up.
    folders = {Path(os.path.realpath(folder)) for folder in {os.path.dirname(file.path) for file in found}}
    for folder in sorted(folders.union(*(folder.parents for folder in folders))):
        manifests.refuse_if_logged(str(folder))
    if glob and not found:
        raise NotFoundError(f"No file in {path} matches {' or '.join(glob)}. Check {option('glob')}.")
    return found


def _walk(path: str) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise LshdbError(f"{error.filename}: {error.strerror}. The whole folder must be readable.") from error

    for folder, folders, names in os.walk(path, onerror=fail):
        # Hidden files, and the lock files that office programs leave beside an open document.
        names = sorted(name for name in names if not name.startswith((".", "~$")))
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if (splits := manifests.data_folders(folder, names)) is not None:
            folders[:], names = splits, []
        elif (shards := manifests.data_files(folder, names)) is not None:
            folders[:], names = [], shards
        yield from (os.path.join(folder, name) for name in names)
