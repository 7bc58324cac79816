"""Lets worker processes turn a load's long texts and source code into shingle sets, which is most of sketching them.

Short texts stay in this process, since sending one costs about as much as shingling it.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any, NamedTuple

from lshdb.jobs.pipeline.messages import Page, Then
from lshdb.jobs.tasks import sizes
from lshdb.jobs.tasks.workers import Workers
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import Ragged, slices
from lshdb.sketch.shingles import Sets

_LEAST_WORK_OF_A_TEXT = 1 << 10  # on average, in a page that is worth sending
# A longer document stays here. Its copies on the way to a worker and back would take hundreds of megabytes.
_MOST_BYTES_TO_SEND = 16 << 20
# Words are quick to shingle. On two cores, which the server shares, sending them makes a load 5% slower.
# And four workers shingle them faster than one connection can write them.
_WORKERS_FOR_WORDS = range(3, 5)


class _Waiting(NamedTuple):
    page: Page
    settings: Settings | None  # None for a page that is not to be sketched now
    tasks: list[Future[Any]]  # none for a page that is shingled in this process


class SketchQueue:
    """Pages go in, and come out sketched and in the same order. A few wait while the workers shingle them."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._waiting: deque[_Waiting] = deque()
        self._work_seen = 0

    def push(self, page: Page, settings: Settings | None) -> Iterator[Page]:
        """Yield the pages that should go on now. When the source pauses or ends, that is all of them."""
        tasks = self._send(page, settings) if settings and not self._workers.are_ruled_out else []
        if tasks:  # A small write would shingle its documents again, and a few programs may take a second.
            page.is_small = False
        self._waiting.append(_Waiting(page, None if page.is_small else settings, tasks))
        while self._waiting and (page.then is not Then.MORE or self._is_first_due()):
            yield self._sketched(self._waiting.popleft())

    def _is_first_due(self) -> bool:
        """It is waited for if the workers have enough to do without it, or if a page that needs none is behind it."""
        first, *later = self._waiting
        has_enough = sum(len(waiting.tasks) for waiting in later) >= self._workers.backlog
        holds_up_others = any(not waiting.tasks for waiting in later)
        return has_enough or holds_up_others or all(task.done() for task in first.tasks)

    def _send(self, page: Page, settings: Settings) -> list[Future[Any]]:
        lengths = list(map(len, page.batch.column("body")))
        if max(lengths, default=0) > _MOST_BYTES_TO_SEND:
            return []
        works = [sizes.work_of_text(length, settings.form) for length in lengths]
        if sum(works) < max(len(works) * _LEAST_WORK_OF_A_TEXT, sizes.WORK_OF_A_SMALL_TASK if page.is_small else 1):
            return []
        self._work_seen += sum(works)
        all_work = round(self._work_seen / (page.fraction_read or 1))
        if settings.unit == "word":
            self._workers.expect(all_work, _WORKERS_FOR_WORDS)
        else:
            self._workers.expect(all_work)
        # A source that ends or pauses at its first page is not worth starting the workers for.
        if self._workers.are_in_this_process or not (page.then is Then.MORE or self._workers.have_started):
            return []
        contents = page.batch.contents(settings)
        return [
            self._workers.submit(_shingle, settings, contents[part])
            for part in slices(works, sizes.WORK_OF_A_SMALL_TASK)
        ]

    def _sketched(self, waiting: _Waiting) -> Page:
        page, settings, tasks = waiting
        if settings:
            if tasks:
                sets, fingerprints = zip(*map(self._workers.result_of, tasks), strict=True)
                page.batch.use_sets(
                    settings, Sets.stack(sets), Ragged.stack(fingerprints) if settings.passages else None
                )
            page.batch.sketch(settings)
        return page


def _shingle(settings: Settings, contents: list[Any]) -> tuple[Sets, Ragged | None]:
    """In a worker."""
    return settings.shingle(contents), settings.fingerprints(contents)
