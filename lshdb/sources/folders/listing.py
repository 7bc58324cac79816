"""Which files a path stands for, and whether they stay as they were while they are read."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from itertools import filterfalse
from pathlib import PurePath
from typing import Any, NamedTuple

from xxhash import xxh3_64

from lshdb import storage
from lshdb.errors import NotFoundError
from lshdb.formats import TABLE_FORMATS
from lshdb.sources import kinds
from lshdb.sources.folders import manifests
from lshdb.spelling import option
from lshdb.storage import zips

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
    problem: str | None = None  # why a zip cannot be read as a folder
    submission: str | None = None  # the real path of the one that it belongs to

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

    @property
    def is_in_a_zip(self) -> bool:
        return storage.outermost(self.location) != self.location

    def has_changed(self) -> bool:
        """Since it was listed."""
        now = File.at(self.location)
        return (now.size, now.version) != (self.size, self.version)

    def is_companion(self) -> bool:
        """Whether, by its name, it describes the tables beside it and is not one of them."""
        name = _below(self.folder, self.path) if self.folder else ""
        return bool(_BOOKKEEPING.search(name) or (_NOTE.search(name) and kinds.of_name(name) not in TABLE_FORMATS))

    def digest(self) -> str:
        """Of its bytes, as they are stored."""
        digest = xxh3_64()
        with self.open() as stream:
            while piece := stream.read(1 << 20):
                digest.update(piece)
        return digest.hexdigest()

    def open(self) -> io.BufferedReader:
        is_local = not (storage.is_url(self.location) or self.is_in_a_zip)
        return io.BufferedReader(_NotShrinking(self) if is_local else storage.open_raw(self.location), 1 << 16)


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


def is_folder(path: str, enters_zips: bool) -> bool:
    """Whether the path stands for the files that lie in it."""
    return storage.is_folder(path) or (enters_zips and zips.has_zip_name(path) and storage.is_file(path))


def expand(path: str, glob: Sequence[str], enters_zips: bool = True) -> list[File]:
    """A file; or in name order, the files of a folder or a zip that match any of the patterns."""
    if path == STANDARD_INPUT or not is_folder(path, enters_zips):
        return [File.at(path)]
    listing = _Listing(path, glob, enters_zips)
    found = listing.of_folder(path, takes_all=False) if storage.is_folder(path) else listing.of_zip(path, False)
    # A folder may also be one partition of a table whose log lies further up.
    for folder in sorted(listing.folders.union(*map(storage.parents, listing.folders))):
        manifests.refuse_if_logged(folder)
    if glob and not found:
        raise NotFoundError(f"No file in {path} matches {' or '.join(glob)}. Check {option('glob')}.")
    return found


def originals_first(files: list[File]) -> list[File]:
    """The first of several copies is the one that is kept. That should be neither a backup in a zip nor a link."""
    links = {file.location for file in files if os.path.islink(file.location)}
    targets = {storage.real(file.location) for file in files if file.location not in links} if links else set()
    second_names = {link for link in links if storage.real(link) in targets}
    return sorted(files, key=lambda file: file.location in second_names or file.is_in_a_zip)


class _Listing:
    """Of one named folder. With ``takes_all`` the patterns are not asked, since a zip has matched one as a whole."""

    def __init__(self, path: str, glob: Sequence[str], enters_zips: bool) -> None:
        self.folders: set[str] = set()  # those in which a file was found
        self._path = path
        self._patterns = [pattern.lower().removeprefix("**/") for pattern in glob]
        self._enters_zips = enters_zips
        # These count what the present outermost zip unpacks to, with the zips that have been met in it.
        self._unpacked_bytes = 0
        self._unpacked_files = 0

    def of_folder(self, path: str, takes_all: bool) -> list[File]:
        named_folder = storage.shown(self._path)
        found: list[File] = []
        for folder, names in _walk(path):
            prefix = os.path.join(folder, "")
            count_before = len(found)
            for name in names:
                file = prefix + name
                is_chosen = takes_all or self._matches(file)
                if self._enters_zips and zips.has_zip_name(name):
                    found += self.of_zip(file, takes_all=is_chosen)
                elif is_chosen:
                    # A pipe is left out. A link that leads nowhere is listed, so that it is reported and its
                    # document stays.
                    listed = File.at(file, named_folder)
                    found += [listed] if listed.size is not None else []
            if len(found) > count_before:
                self.folders.add(folder.rstrip("/") if storage.is_url(folder) else os.path.realpath(folder))
        return found

    def of_zip(self, path: str, takes_all: bool) -> list[File]:
        """One that cannot be read is listed itself, with its problem. The limits count the zips inside it too."""
        is_outermost = not self._unpacked_files  # Otherwise a zip around this one is being counted.
        try:
            top = zips.locate(f"{path}/")
            if top is None:
                raise zips.BadZipError("it is a link that leads nowhere, or a pipe. Mend it, or move it away")
            self._unpacked_bytes += top.archive.size
            self._unpacked_files += len(top.archive.files)
            zips.check_limits(self._unpacked_bytes, self._unpacked_files, top.archive.depth)
            return self.of_folder(f"{path}/", takes_all)
        except zips.BadZipError as error:
            if isinstance(error, zips.TooLargeError) and not is_outermost:
                raise
            return [File.at(path, storage.shown(self._path))._replace(problem=str(error))]
        finally:
            if is_outermost:
                self._unpacked_bytes = self._unpacked_files = 0

    def _matches(self, file: str) -> bool:
        return not self._patterns or any(map(PurePath(_below(self._path, file).lower()).match, self._patterns))


def is_hidden(name: str) -> bool:
    """This includes the lock file that an office program leaves beside an open document, and macOS's part of a zip."""
    return name.startswith((".", "~$")) or name == "__MACOSX"


def _below(folder: str, file: str) -> str:
    """The rest of the path of a file that was found in this folder."""
    return file.removeprefix(folder).lstrip("/")


def _walk(path: str) -> Iterator[tuple[str, list[str]]]:
    """Each folder, with the names of its files that may hold data."""
    for folder, folders, names in storage.walk(path):
        names = sorted(filterfalse(is_hidden, names))
        folders[:] = sorted(filterfalse(is_hidden, folders))
        if (splits := manifests.data_folders(folder, names)) is not None:
            folders[:], names = splits, []
        elif (shards := manifests.data_files(folder, names)) is not None:
            folders[:], names = [], shards
        yield folder, names
