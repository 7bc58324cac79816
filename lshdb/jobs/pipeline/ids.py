"""The one rule for an id that comes twice in a run.

An exact repeat is dropped. One with other contents is a bad record, unless the user has said that the last wins.
"""

from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from lshdb.errors import BadRecordError
from lshdb.index.write.batches import Batch
from lshdb.records.entries import Entry, MadeUpId, Origin
from lshdb.sketch.arrays.ragged import Array, changes
from lshdb.spelling import option
from lshdb.spool import Scratch

_FIRST_SIGHT = np.dtype([("digest", "V16"), ("origin", "i4"), ("number", "i8")])
_NEW = -1


class IdSet:
    """Strings that have come so far, numbered in order. It holds twelve bytes for each: a hash, and the number."""

    def __init__(self) -> None:
        self._runs: list[tuple[Array, Array]] = []  # sorted hashes with their numbers, each run half the one before
        self.size = 0

    def has(self, names: list[str]) -> Array:
        found: Array = self._earlier(*_sorted_hashes(names))[0] > 0
        return found

    def add(self, names: list[str]) -> tuple[Array, Array]:
        """Return how often each had come before, in this list too, and the number under which it first came."""
        keys, order = _sorted_hashes(names)
        (counts, firsts), places = self._earlier(keys, order), np.arange(len(keys))
        run_starts = np.maximum.accumulate(np.where(changes(keys), places, 0))
        counts[order] += places - run_starts
        firsts[order] = np.where(firsts[order] == _NEW, self.size + order[run_starts], firsts[order])
        numbers = (self.size + order).astype(np.uint32)
        while self._runs and len(self._runs[-1][0]) <= 2 * len(keys):
            keys, numbers = _merged(*self._runs.pop(), keys, numbers)
        self._runs.append((keys, numbers))
        self.size += len(names)
        return counts, firsts

    def _earlier(self, keys: Array, order: Array) -> tuple[Array, Array]:
        counts, firsts = np.zeros(len(keys), np.int64), np.full(len(keys), _NEW)
        for run, numbers in reversed(self._runs):
            starts = run.searchsorted(keys)
            found = (run.take(starts, mode="clip") == keys).nonzero()[0]
            counts[order[found]] += run.searchsorted(keys[found], "right") - starts[found]
            firsts[order[found]] = numbers[starts[found]]
        return counts, firsts


def _sorted_hashes(names: list[str]) -> tuple[Array, Array]:
    keys = np.fromiter(map(hash, names), np.int64, len(names))
    order = keys.argsort(kind="stable")
    return keys[order], order


def _merged(keys: Array, numbers: Array, later_keys: Array, later_numbers: Array) -> tuple[Array, Array]:
    keys = np.concatenate([keys, later_keys])
    order = keys.argsort(kind="stable")
    return keys[order], np.concatenate([numbers, later_numbers])[order]


class Conflict(NamedTuple):
    batch_row: int  # how many rows of the batch come before it
    error: BadRecordError


class Ids:
    """The ids of one run. Where each first came, and with what, waits in a temporary file."""

    def __init__(self, last_wins: bool, from_files: bool) -> None:
        self._last_wins, self._from_files = last_wins, from_files
        self.seen, self._made_up, self._first_sights = IdSet(), IdSet(), Scratch()
        self._origins: dict[Origin, int] = {}
        self.repeats = 0
        self.overridden: set[str] = set()  # the ids of which a later record replaced an earlier one

    def admit(self, page: list[Entry]) -> tuple[Batch, list[Conflict]]:
        """The page as a batch of distinct ids, and the records that were left out as bad."""
        ids = [entry.id for entry in page]
        if MadeUpId in set(map(type, ids)):
            self._number_copies(page, ids)
        batch, (counts, firsts) = Batch.of(page), self.seen.add(ids)
        if self._last_wins:
            self.repeats += len(repeats := counts.nonzero()[0].tolist())
            self.overridden.update(ids[row] for row in repeats)
            return batch.take(list({key: row for row, key in enumerate(ids)}.values())), []
        self._remember(batch)
        conflicts = []
        for skipped, row in enumerate(counts.nonzero()[0].tolist()):
            start = int(firsts[row]) * _FIRST_SIGHT.itemsize
            first = np.frombuffer(self._first_sights.read(start, start + _FIRST_SIGHT.itemsize), _FIRST_SIGHT)[0].item()
            if first[0] == batch.digests[row]:
                self.repeats += 1
            else:
                conflicts.append(Conflict(row - skipped, self._conflict(page[row], batch.digests[row], *first)))
        return batch.take((counts == 0).nonzero()[0].tolist()), conflicts

    def _number_copies(self, page: list[Entry], ids: list[str]) -> None:
        rows = [row for row, key in enumerate(ids) if type(key) is MadeUpId]
        for row, before in zip(rows, self._made_up.add([ids[row] for row in rows])[0].tolist(), strict=True):
            ids[row] = f"{ids[row]}-{before + 1}" if before else str(ids[row])
            page[row] = Entry(ids[row], *page[row][1:])

    def _remember(self, batch: Batch) -> None:
        sights, origins = np.empty(len(batch), _FIRST_SIGHT), batch.column("origin")
        sights["digest"], sights["number"] = np.frombuffer(b"".join(batch.digests), "V16"), batch.column("number")
        start = 0
        for origin, run in groupby(origins):
            end = start + len(list(run))
            sights["origin"][start:end], start = self._origins.setdefault(origin, len(self._origins)), end
        self._first_sights.append(sights.tobytes())

    def _conflict(self, entry: Entry, digest: bytes, first_digest: bytes, origin: int, number: int) -> BadRecordError:
        other = "another text" if digest[:8] != first_digest[:8] else "other metadata"
        first = next(islice(self._origins, origin, None)).locate(number)
        by_file = f"{option('ids', 'by-file')} if each file counts its own, " * self._from_files
        return entry.origin.error(
            entry.number,
            f'the id "{entry.id}" came before, with {other} ({first}). Give {by_file}{option("ids", "ignore")} '
            f"to make ids up, or {option('ids', 'last')} to let the later record replace the earlier",
            entry.id,
        )
