"""Files that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from xxhash import xxh3_64_hexdigest

from lshdb.errors import LshdbError, UsageError
from lshdb.formats import refuse_url, split_extension

BY_NAME = "by name"


def check_output(file: str | os.PathLike[str], inputs: Iterable[str] = ()) -> None:
    """Fail now, before any work, if the file cannot be written or is one of ``inputs``. "-" is standard input."""
    refuse_url(name := os.fspath(file))
    if os.path.isdir(name) or not os.path.basename(name):
        raise LshdbError(f"Cannot write {name}: it is a folder, and a file is needed here. Add a file's name to it.")
    special, folder = os.path.exists(name) and not os.path.isfile(name), os.path.dirname(os.path.realpath(name))
    if not (os.access(name, os.W_OK) if special else os.path.isdir(folder) and os.access(folder, os.W_OK)):
        raise LshdbError(f"Cannot write {name}: its folder is missing or read-only. Choose another place for it.")
    if not special and identity(name) in map(identity, inputs):
        raise UsageError(f"Writing {name} would overwrite a file that this command also uses. Choose another file.")


def identity(path: str) -> object:
    """The same for every name of one file: links, and other letter case where the file system ignores it."""
    try:
        found = os.stat(0 if path == "-" else path)
    except (OSError, ValueError):
        return os.path.realpath(path)
    return found.st_dev, found.st_ino


@contextmanager
def atomic_file(
    file: str | os.PathLike[str], compression: str | None = BY_NAME, sole_writer: bool = False
) -> Iterator[BinaryIO]:
    """A device or a pipe is written directly.

    The draft of a ``sole_writer`` always has the same name, so the next run takes away what a killed one left.
    """
    check_output(file)
    if compression == BY_NAME:
        compression = split_extension(file)[1]
    direct = os.path.exists(file) and not os.path.isfile(file)
    target = Path(file if direct else os.path.realpath(file))
    mark = xxh3_64_hexdigest(os.fsencode(target.name)) if sole_writer else os.urandom(6).hex()
    draft = target if direct else target.with_name(f".lshdb-{mark}.tmp")
    try:
        if not direct:
            draft.unlink(missing_ok=True)
        with open(draft, "wb" if direct else "xb") as stream:
            if not direct and target.exists():
                shutil.copymode(target, draft)
            if compression:
                from xopen import xopen

                with xopen(stream, "wb", format=compression, threads=0) as compressed:
                    # Past any buffer: Zstandard would otherwise end an empty file without a frame, which is invalid.
                    getattr(compressed, "raw", compressed).write(b"")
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


def compression_for(format: str) -> str | None:
    """Parquet and NumPy's files compress themselves, and their readers open none that is compressed again."""
    return None if format in ("parquet", "npz") else BY_NAME
