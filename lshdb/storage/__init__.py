"""Where files lie: on this machine, in a store that a URL names, or inside a zip file.

``stores`` has the first two. The functions for reading that are defined here also look inside zips.
"""

import io
from collections.abc import Iterator
from contextlib import suppress

from lshdb.errors import LshdbError
from lshdb.storage import stores, zips
from lshdb.storage.stores import (
    UNKNOWN_VERSION,
    Facts,
    absolute,
    as_path,
    is_url,
    make_folder,
    parents,
    real,
    remove,
    shown,
    upload,
)
from lshdb.storage.zips import outermost

__all__ = [
    "UNKNOWN_VERSION",
    "Facts",
    "absolute",
    "as_path",
    "facts",
    "is_file",
    "is_folder",
    "is_url",
    "make_folder",
    "names_in",
    "open_raw",
    "outermost",
    "parents",
    "read_bytes",
    "real",
    "remove",
    "shown",
    "upload",
    "walk",
]


def facts(path: str, afresh: bool = True) -> Facts | None:
    """None if nothing is there. Unless ``afresh``, a store may answer from its last listing, without a request."""
    try:
        inside = zips.locate(path, afresh)
    except zips.BadZipError:
        return None
    return inside.archive.facts(inside.name) if inside else stores.facts(path, afresh)


def is_folder(path: str) -> bool:
    found = facts(path)
    return found is not None and found.is_folder


def is_file(path: str) -> bool:
    found = facts(path)
    return found is not None and found.size is not None


def walk(path: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """As ``os.walk`` from the top down: a folder that the caller takes out of the list is not entered."""
    inside = zips.locate(path)
    return inside.archive.walk(path, inside.name) if inside else stores.walk(path)


def names_in(folder: str, afresh: bool = False) -> list[str]:
    """None at all if it is no folder, or may not be listed."""
    with suppress(LshdbError):
        found = facts(folder, afresh)
        if found and found.is_folder:
            _, folders, files = next(walk(folder))
            return folders + files
    return []


def open_raw(path: str) -> io.RawIOBase:
    """For reading. A file in a zip can be read only from its beginning."""
    inside = zips.locate(path)
    return inside.archive.open(inside.name) if inside else stores.open_raw(path)


def read_bytes(path: str, most: int = -1) -> bytes:
    with io.BufferedReader(open_raw(path)) as stream:
        return stream.read(most)
