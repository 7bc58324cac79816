"""Cuts a source into batches, and keeps count of the ids that it has seen."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lshdb.entries import Entry, MadeUpId
from lshdb.errors import BadRecordError
from lshdb.settings import check_count
from lshdb.sketch.ragged import Array, changes
from lshdb.sketch.shingles import Unit
from lshdb.sources.base import Reject, Source
from lshdb.sources.frames import read_table
from lshdb.store.batches import Batch

# Batches start small, so that the database is soon at work, and double up to these sizes.
_FIRST_BATCH = 1024
_LARGEST_BATCH = 8192
_BYTES_PER_ENTRY = 768
# Bytes and characters each make a shingle, where it takes about six to make a word.
_WEIGHTS = {"word": 1, "item": 1, "char": 4, "byte": 4}


def as_source(documents: Any) -> Source:
    if isinstance(documents, os.PathLike):
        from lshdb.sources.files import read

        return read(documents)
    return documents if isinstance(documents, Source) else read_table(documents)


class Tally:
    """How often each string has come, at eight bytes a string."""

    def __init__(self) -> None:
        self._runs: list[Array] = []

    def counts(self, names: list[str]) -> Array:
        return self._counts(*_sorted_hashes(names))

    def add(self, names: list[str]) -> Array:
        """Return how often each had come before, earlier places in this list included."""
        keys, order = _sorted_hashes(names)
        before, places = self._counts(keys, order), np.arange(len(keys))
        before[order] += places - np.maximum.accumulate(np.where(changes(keys), places, 0))
        while self._runs and len(self._runs[-1]) <= 2 * len(keys):
            keys = np.concatenate([self._runs.pop(), keys])
            keys.sort(kind="stable")
        self._runs.append(keys)
        return before

    def _counts(self, keys: Array, order: Array) -> Array:
        counts = np.zeros(len(keys), np.int64)
        for run in self._runs:
            starts = run.searchsorted(keys)
            found = (run.take(starts, mode="clip") == keys).nonzero()[0]
            counts[order[found]] += run.searchsorted(keys[found], "right") - starts[found]
        return counts


def _sorted_hashes(names: list[str]) -> tuple[Array, Array]:
    keys = np.fromiter(map(hash, names), np.int64, len(names))
    order = keys.argsort(kind="stable")
    return keys[order], order


class Intake:
    def __init__(
        self, documents: Any, unit: Unit, skip_bad: bool | Reject = False, batch_size: int | None = None
    ) -> None:
        self.source, self._skip_bad = as_source(documents), skip_bad
        self.batch_size = None if batch_size is None else check_count("batch_size", batch_size, 1)
        self._entries, self._weight = self.source.entries(unit, self._reject), _WEIGHTS[unit]
        self.seen, self._made_up = Tally(), Tally()
        self.read = self.repeated = self.rejected = 0
        self.repeated_ids: set[str] = set()
        self.rejected_ids: set[str | None] = set()  # None stands for those that could not be read

    def _reject(self, error: BadRecordError) -> None:
        if not self._skip_bad:
            raise error
        self.rejected += 1
        self.rejected_ids.add(error.id)
        if callable(self._skip_bad):
            self._skip_bad(error)

    def pages(self) -> Iterator[list[Entry]]:
        """The entries before a bad record come out before its error does."""
        size = self.batch_size or _FIRST_BATCH
        while True:
            page: list[Entry] = []
            room = (_LARGEST_BATCH if self.batch_size else size) * _BYTES_PER_ENTRY // self._weight
            try:
                for entry in self._entries:
                    page.append(entry)
                    room -= len(entry[2]) + len(entry[3])
                    if room <= 0 or len(page) == size:
                        break
            except BadRecordError:
                if page:
                    yield page
                raise
            if not page:
                return
            self.read += len(page)
            yield page
            size = self.batch_size or min(2 * size, _LARGEST_BATCH)

    def batches(self) -> Iterator[Batch]:
        for page in self.pages():
            ids = [entry[0] for entry in page]
            if MadeUpId in set(map(type, ids)):
                self._number_copies(page, ids)
            if len(repeats := self.seen.add(ids).nonzero()[0]):
                self.repeated += len(repeats)
                self.repeated_ids.update(ids[row] for row in repeats.tolist())
                page = list({entry.id: entry for entry in page}.values())
            yield Batch.of(page)

    def _number_copies(self, page: list[Entry], ids: list[str]) -> None:
        rows = [row for row, key in enumerate(ids) if type(key) is MadeUpId]
        for row, before in zip(rows, self._made_up.add([ids[row] for row in rows]).tolist(), strict=True):
            ids[row] = f"{ids[row]}-{before + 1}" if before else str(ids[row])
            page[row] = Entry(ids[row], *page[row][1:])


Progress = Callable[[int, float | None], None]
"""Called with the number of documents done, and the fraction of the work if that is known."""
