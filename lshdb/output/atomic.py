"""Files that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from lshdb.errors import LshdbError
from lshdb.formats import split_extension


def check_writable(file: str) -> None:
    folder = os.path.dirname(os.path.realpath(file))
    special = os.path.exists(file) and not os.path.isfile(file)
    if os.path.isdir(file) or not (
        os.access(file, os.W_OK) if special else os.path.isdir(folder) and os.access(folder, os.W_OK)
    ):
        reason = "it is a folder" if os.path.isdir(file) else "its folder is missing or read-only"
        raise LshdbError(f"Cannot write {file}: {reason}. Choose another place for it.")


@contextmanager
def atomic_file(file: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Compressed if its name says so. A device or a pipe is written directly."""
    direct = os.path.exists(file) and not os.path.isfile(file)
    target = Path(file if direct else os.path.realpath(file))
    draft = target if direct else target.with_name(f".lshdb-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "wb" if direct else "xb") as stream:
            if not direct and target.exists():
                shutil.copymode(target, draft)
            if compression := split_extension(file)[1]:
                from xopen import xopen

                with xopen(stream, "wb", format=compression, threads=0) as compressed:
                    yield compressed
            else:
                yield stream
            if not direct:
                stream.flush()
                os.fsync(stream.fileno())
        if not direct:
            draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise LshdbError(f"Cannot write {file}: {error.strerror or error}. Choose another place for it.") from error
    finally:
        if not direct and draft.exists():
            draft.unlink()
