"""Runs a *stage*: one function on many arguments. Each call is a task, and those of a stage do not wait for each other.

A task saves its result in the work folder, under the stage's name and its own number. That file is also the mark that
it is done. The results are given in the order of the tasks, however the workers finish them, and so is the first error.
"""

from __future__ import annotations

import os
import struct
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, TypeVar

from xxhash import xxh3_64

from lshdb.errors import LshdbError
from lshdb.jobs.tasks.work_folder import DONE, WorkFolder
from lshdb.jobs.tasks.workers import Workers
from lshdb.sketch.arrays.ragged import Array
from lshdb.spelling import option

T = TypeVar("T")

_SECONDS_BETWEEN_REPORTS = 0.5
_PROGRESS = ".progress"
_PROGRESS_FORMAT = struct.Struct("qd")


class Done(NamedTuple):
    """How far a task or a stage has come."""

    rows: int
    fraction: float


class Task(NamedTuple):
    """The first argument of every task's function."""

    folder: WorkFolder
    name: str  # The task's own files begin with it.
    report: Callable[[Done], None]


class Runner:
    def __init__(self, workers: Workers, folder: WorkFolder) -> None:
        self.folder = folder
        self.worker_count = workers.count
        self._workers = workers
        self._finished = set(folder.names_ending(DONE))
        self._version = version() if workers.are_foreign else None

    def under(self, prefix: str) -> Runner:
        return Runner(self._workers, self.folder._replace(prefix=prefix))

    def run(
        self,
        stage: str,
        function: Callable[..., T],
        calls: Sequence[tuple[Any, ...]],
        report: Callable[[Done], None],
        *,
        sizes: Sequence[int] | None = None,
        still_holds: Callable[[T], bool] | None = None,
        here: bool = False,
    ) -> Iterator[T]:
        """``calls`` has each task's arguments, and ``sizes`` each one's share of the work, if they differ.

        An earlier run's result is used if it ``still_holds``. ``here`` keeps the tasks in this process.
        """
        names = [f"{stage}-{number}" for number in range(len(calls))]
        to_run = {name: call for name, call in zip(names, calls, strict=True) if not self._is_done(name, still_holds)}
        progress = _Progress(dict(zip(names, sizes or [1] * len(calls), strict=True)), report)
        workers = self._workers
        here = here or workers.are_in_this_process or (len(to_run) == 1 and not workers.are_foreign)

        futures = {
            name: workers.submit(_run_away, self.folder, name, function, call, self._version)
            for name, call in to_run.items()
            if not here
        }
        for name in names:
            if name in futures:
                self._wait_for(futures.pop(name), progress)
            elif name in to_run:
                _run(Task(self.folder, name, progress.reporter_of(name)), function, to_run[name])
            result, rows = self.folder.load(name + DONE)
            progress.finish(name, rows)
            yield result

    def _is_done(self, name: str, still_holds: Callable[[Any], bool] | None) -> bool:
        return name in self._finished and (still_holds is None or still_holds(self.folder.load(name + DONE)[0]))

    def _wait_for(self, future: Future[Any], progress: _Progress) -> None:
        while not (wait([future], _SECONDS_BETWEEN_REPORTS).done or future.cancelled()):
            for name in self.folder.names_ending(_PROGRESS):
                with suppress(OSError, struct.error), open(self.folder.file(name + _PROGRESS), "rb") as stream:
                    progress.note(name, Done(*_PROGRESS_FORMAT.unpack(stream.read())))
            progress.report()
        self._workers.result_of(future)


class _Progress:
    """Adds up how far a stage's tasks have come. ``sizes`` has those that are not finished."""

    def __init__(self, sizes: dict[str, int], report: Callable[[Done], None]) -> None:
        self._sizes = sizes
        self._total_size = max(sum(sizes.values()), 1)
        self._report = report
        self._running: dict[str, Done] = {}
        self._finished_rows = 0
        self._finished_size = 0

    def reporter_of(self, name: str) -> Callable[[Done], None]:
        def report(done: Done) -> None:
            self.note(name, done)
            self.report()

        return report

    def note(self, name: str, done: Done) -> None:
        if name in self._sizes:
            self._running[name] = done

    def finish(self, name: str, rows: int) -> None:
        self._running.pop(name, None)
        self._finished_rows += rows
        self._finished_size += self._sizes.pop(name)
        self.report()

    def report(self) -> None:
        rows = self._finished_rows + sum(done.rows for done in self._running.values())
        size = self._finished_size + sum(done.fraction * self._sizes[name] for name, done in self._running.items())
        self._report(Done(rows, size / self._total_size))


def digest_of(*inputs: Array) -> str:
    """For the name of a stage whose tasks depend on these, so that no result for other inputs is used again."""
    digest = xxh3_64()
    for array in inputs:
        digest.update(b"%d:%b" % (len(array), array.tobytes()))
    return digest.hexdigest()


@cache
def version() -> str:
    from importlib import metadata

    return metadata.version("lshdb")


def _run(task: Task, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    """With the result goes the last count of rows that the task has reported."""
    rows = 0

    def report(done: Done) -> None:
        nonlocal rows
        rows = done.rows
        task.report(done)

    result = function(task._replace(report=report), *arguments)
    task.folder.save(task.name + DONE, (result, rows))


def _run_away(
    folder: WorkFolder, name: str, function: Callable[..., Any], arguments: tuple[Any, ...], expected: str | None
) -> None:
    """In a worker, which tells of its progress through a small file. ``expected`` is the caller's version of lshdb."""
    if not os.path.isdir(folder.path):
        raise LshdbError(f"A worker cannot see {folder.path}. Give {option('work_dir')} a folder that all of them see.")
    if expected is not None and expected != version():
        raise LshdbError(f"A worker has lshdb {version()}, and this machine {expected}. Install the same on all.")
    last_report = time.monotonic()

    def report(done: Done) -> None:
        nonlocal last_report
        if time.monotonic() - last_report >= _SECONDS_BETWEEN_REPORTS:
            last_report = time.monotonic()
            with suppress(OSError), open(folder.file(name + _PROGRESS), "wb") as stream:
                stream.write(_PROGRESS_FORMAT.pack(*done))

    try:
        _run(Task(folder, name, report), function, arguments)
    finally:
        with suppress(OSError):
            os.unlink(folder.file(name + _PROGRESS))
