"""Files that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from xxhash import xxh3_64_hexdigest

from lshdb import storage
from lshdb.errors import LshdbError, UsageError
from lshdb.formats import split_extension

BY_NAME = "by name"


def check_output(file: str | os.PathLike[str], inputs: Iterable[str] = ()) -> None:
    """Fail now, before any work, if the file cannot be written or is one of ``inputs``. "-" is standard input."""
    name = storage.as_path(file)
    found = storage.facts(name)
    if (found and found.is_folder) or not os.path.basename(name):
        raise LshdbError(f"Cannot write {name}: it is a folder, and a file is needed here. Add a file's name to it.")
    is_device = found is not None and found.size is None
    if storage.is_url(name):
        storage.make_folder(os.path.dirname(name))
    else:
        folder = os.path.dirname(os.path.realpath(name))
        if not (os.access(name, os.W_OK) if is_device else os.path.isdir(folder) and os.access(folder, os.W_OK)):
            raise LshdbError(f"Cannot write {name}: its folder is missing or read-only. Choose another place for it.")
    if not is_device and identity(name) in map(identity, inputs):
        raise UsageError(f"Writing {name} would overwrite a file that this command also uses. Choose another file.")


def identity(path: str) -> object:
    """The same for every name of one file: links, and other letter case where the file system ignores it."""
    try:
        # A path may lead through a folder that is yet to be made, and out of it again.
        found = os.stat(0 if path == "-" else storage.real(path) if ".." in path else path)
    except (OSError, ValueError):
        return storage.real(path)
    return found.st_dev, found.st_ino


@contextmanager
def atomic_file(
    file: str | os.PathLike[str], compression: str | None = BY_NAME, sole_writer: bool = False
) -> Iterator[BinaryIO]:
    """It is written as a draft, which then takes its place. A device or a pipe is written directly.

    The draft of a ``sole_writer`` always has the same name, so the next run takes away what a killed one left.
    """
    name = storage.as_path(file)
    check_output(name)
    if compression == BY_NAME:
        compression = split_extension(name)[1]
    try:
        with _uploaded(name) if storage.is_url(name) else _local(name, sole_writer) as stream:
            if compression:
                from xopen import xopen

                with xopen(stream, "wb", format=compression, threads=0) as compressed:
                    # Past any buffer: Zstandard would otherwise end an empty file without a frame, which is invalid.
                    getattr(compressed, "raw", compressed).write(b"")
                    yield compressed
            else:
                yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise LshdbError(f"Cannot write {name}: {error.strerror or error}. Choose another place for it.") from error


def remove_draft(file: str) -> None:
    """That which a killed ``sole_writer`` has left."""
    if not storage.is_url(file):
        _draft_of(Path(os.path.realpath(file)), sole_writer=True).unlink(missing_ok=True)


@contextmanager
def _local(file: str, sole_writer: bool) -> Iterator[BinaryIO]:
    if os.path.exists(file) and not os.path.isfile(file):
        with open(file, "wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(file))
    draft = _draft_of(target, sole_writer)
    try:
        draft.unlink(missing_ok=True)
        with open(draft, "xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except BaseException:
        if draft.exists():
            draft.unlink()
        raise


def _draft_of(target: Path, sole_writer: bool) -> Path:
    mark = xxh3_64_hexdigest(os.fsencode(target.name)) if sole_writer else os.urandom(6).hex()
    return target.with_name(f".lshdb-{mark}.tmp")


@contextmanager
def _uploaded(url: str) -> Iterator[BinaryIO]:
    """The draft has no name, so a kill leaves none behind."""
    with TemporaryFile() as draft:
        yield draft
        storage.upload(draft, url)


def compression_for(format: str) -> str | None:
    """These formats compress themselves, and their readers open none that is compressed again."""
    return None if format in ("parquet", "npz", "xlsx") else BY_NAME
