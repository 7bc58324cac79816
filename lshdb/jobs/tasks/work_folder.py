"""The folder in which a job's tasks leave their results, for later tasks and for a later run.

Each job has a folder of its own, inside the one that the user names or inside the temporary folder. Its name follows
from the job's sources and output, so the same command finds it again. A *plan* in it says for which exact input and
settings the results were made. If those have changed, the results are thrown away.

A file is written as a draft and then renamed, so one that is there is whole. A task that runs twice writes the same
bytes twice. The results are pickles, so only a folder that no other user can write to is ever used.
"""

from __future__ import annotations

import errno
import fcntl
import logging
import os
import pickle
import shutil
import socket
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from lshdb import storage
from lshdb.errors import BadRecordError, LshdbError, UsageError
from lshdb.sketch.arrays.ragged import Array
from lshdb.spelling import option

_PLAN = "plan"
_DRAFT = ".draft"
DONE = ".done"  # It ends the name of a task's result, which the task writes last.


class FolderFull(LshdbError):
    """The work folder has no room left."""


class WorkFolder(NamedTuple):
    """Tasks are given this. ``is_durable`` says whether a later run may take it up, even after a loss of power."""

    path: str
    is_durable: bool
    prefix: str = ""  # of every name, so that the same stages can run twice in one job

    def file(self, name: str) -> str:
        return os.path.join(self.path, self.prefix + name)

    def names_ending(self, suffix: str) -> list[str]:
        """Without that suffix."""
        names = (name for name in os.listdir(self.path) if name.startswith(self.prefix) and name.endswith(suffix))
        return [name[len(self.prefix) : -len(suffix)] for name in names]

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        draft = self.file(f"{name}.{os.urandom(6).hex()}{_DRAFT}")
        with _explaining_errors(self.path):
            with open(draft, "xb") as stream:
                yield stream
                stream.flush()
                if self.is_durable:
                    os.fsync(stream.fileno())
            os.replace(draft, self.file(name))

    def save(self, name: str, value: Any) -> None:
        with self.writing(name) as stream:
            pickle.dump(value, stream)

    def load(self, name: str) -> Any:
        with open(self.file(name), "rb") as stream:
            return pickle.load(stream)

    def save_array(self, name: str, array: Array) -> None:
        with self.writing(name) as stream:
            stream.write(np.ascontiguousarray(array).view(np.uint8).data)

    def array(self, name: str, dtype: Any) -> Array:
        """It is mapped into memory, so the workers of one machine share it, and read only what they need."""
        path = self.file(name)
        return np.asarray(np.memmap(path, dtype, "r")) if os.path.getsize(path) else np.empty(0, dtype)

    def settle_plan(self, fingerprint: str, workers: int) -> int:
        """Return for how many workers the job is to be cut up. That is as before, if earlier results are used."""
        names = os.listdir(self.path)
        if _PLAN in names:
            earlier_fingerprint, earlier_workers = self.load(_PLAN)
            if earlier_fingerprint == fingerprint:
                self._remove(name for name in names if name.endswith(_DRAFT))
                finished = sum(name.endswith(DONE) for name in names)
                _log("Going on from an earlier run, which finished %d tasks.", finished)
                return int(earlier_workers)
            _log("The input or a setting has changed since an earlier run was stopped, so this one starts afresh.")
        # The plan goes first. Were this killed halfway, it would otherwise vouch for a folder with files missing.
        self._remove(sorted(names, key=lambda name: name != _PLAN))
        self.save(_PLAN, (fingerprint, workers))
        return workers

    def _remove(self, names: Any) -> None:
        for name in names:
            with suppress(FileNotFoundError):
                os.unlink(self.file(name))


@contextmanager
def work_folder(parent: str | None, job: str | None) -> Iterator[WorkFolder]:
    """``job`` names a job that a later run may take up. Without it the folder is a temporary one.

    The folder is removed when the job is done. After a failure it stays, if it holds anything that a later run can use.
    """
    if parent is not None and storage.is_url(parent):
        raise UsageError(f"{option('work_dir')} takes a folder that every worker has mounted, and not a URL.")
    root = os.path.abspath(tempfile.gettempdir() if parent is None else parent)
    with ExitStack() as stack:
        with _explaining_errors(root):
            os.makedirs(root, exist_ok=True)
            path = os.path.join(root, f"lshdb-{os.getuid()}-{job}")
            is_durable = job is not None and _claim(path, stack)
            folder = WorkFolder(path if is_durable else _temporary_folder(root, stack), is_durable)
        should_stay = False
        try:
            yield folder
        except BaseException as error:
            # A folder that the user does not know of is not left behind full, or for input that must be changed.
            is_hopeless = parent is None and isinstance(error, BadRecordError | UsageError | FolderFull)
            should_stay = is_durable and not is_hopeless and any(name.endswith(DONE) for name in _names(folder.path))
            raise
        finally:
            if should_stay:
                _log("The finished tasks are kept in %s. The same command goes on from them.", folder.path)
            else:
                with suppress(OSError):
                    os.unlink(folder.file(_PLAN))
                shutil.rmtree(folder.path, ignore_errors=True)


def _temporary_folder(root: str, stack: ExitStack) -> str:
    """No later run has a use for it. So if this one is killed, the next that needs such a folder removes it."""
    prefix = f"lshdb-{os.getuid()}-temporary-{socket.gethostname()}-"
    for path in [os.path.join(root, name) for name in os.listdir(root) if name.startswith(prefix)]:
        with suppress(OSError), ExitStack() as briefly:
            if os.listdir(path) and _lock(path, briefly):  # An empty one may be new, and about to be locked.
                shutil.rmtree(path)
    path = tempfile.mkdtemp(prefix=prefix, dir=root)
    with suppress(OSError):
        _lock(path, stack)
    return path


def _claim(path: str, stack: ExitStack) -> bool:
    """Make the folder, or take it over. False if it is another user's, or if the same job is running in it now."""
    with suppress(FileExistsError):
        os.mkdir(path, 0o700)
    found = os.lstat(path)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
        return False
    try:
        return _lock(path, stack)
    except OSError:  # Some network file systems have no locks at all.
        return True


def _lock(path: str, stack: ExitStack) -> bool:
    """False if a running job has it."""
    handle = os.open(path, os.O_RDONLY)
    stack.callback(os.close, handle)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _names(path: str) -> list[str]:
    return os.listdir(path) if os.path.isdir(path) else []


@contextmanager
def _explaining_errors(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise FolderFull(
                f"The work folder {path} is full ({error.strerror}). "
                f"Make room, or choose another with {option('work_dir')}."
            ) from error
        raise LshdbError(
            f"Cannot use the work folder {path}: {error.strerror}. "
            f"Give {option('work_dir')} a folder that every worker can see and write to."
        ) from error


def _log(message: str, *arguments: object) -> None:
    logging.getLogger("lshdb").info(message, *arguments)
