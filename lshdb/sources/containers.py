"""Guards around the libraries that read binary formats."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from zipfile import ZipFile

from lshdb import limits
from lshdb.errors import LshdbError
from lshdb.sources.text import Input


@contextmanager
def damaged(source: Input, what: str) -> Iterator[None]:
    """These libraries raise errors of every type on a damaged file."""
    try:
        yield
    except LshdbError:
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0][:200].rstrip(".") or type(error).__name__
        raise source.origin.error(
            None, f"cannot be read as {what} ({reason}). Save it again, or leave it out"
        ) from error


def check_unpacked_size(source: Input, held_in_memory: Callable[[str], bool]) -> None:
    """From the zip directory, before anything is unpacked. Streamed parts may be 16 times as large."""
    parts = [
        part
        for part in ZipFile(source.stream).infolist()
        if not re.search("/media/|^Pictures/", part.filename) or part.compress_size * 20 < part.file_size
    ]
    held = sum(part.file_size for part in parts if held_in_memory(part.filename))
    if max(held, sum(part.file_size for part in parts) // 16) > limits.CONTAINER_BYTES:
        raise source.origin.error(
            None, f"unpacks to more than the limit of {limits.CONTAINER_BYTES >> 20} MiB. Split it into parts"
        )
