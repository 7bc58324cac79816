"""The one rule for an id that comes twice in a load.

An exact repeat is dropped. One with other contents is a bad record, unless the user has said that the last wins.
Records that came without an id have one made up from their contents, and identical ones are told apart by a number.
"""

from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from lshdb.errors import BadRecordError
from lshdb.index.write.batches import Batch
from lshdb.records.entries import Entry, MadeUpId, Origin
from lshdb.sketch.arrays.ragged import Bools, Int64s, UInt32s, is_group_start
from lshdb.spelling import option
from lshdb.spool import Scratch

# What is noted of each record: its digest, the number of its file, and its line or row there.
_SIGHTING = np.dtype([("digest", "V16"), ("origin", "i4"), ("number", "i8")])
_NEW = -1


class _Level(NamedTuple):
    hashes: Int64s  # sorted
    numbers: UInt32s  # for each hash, the number of its string

    def merged_with(self, later: "_Level") -> "_Level":
        hashes = np.concatenate([self.hashes, later.hashes])
        order = hashes.argsort(kind="stable")
        return _Level(hashes[order], np.concatenate([self.numbers, later.numbers])[order])


class IdSet:
    """The strings that have come so far, numbered from zero in the order of their coming.

    A Python set of millions of ids would fill the memory. This holds twelve bytes for each: its 64-bit hash and its
    number. They lie in a few sorted levels, each under half the size of the one before, so that adding stays cheap.
    """

    def __init__(self) -> None:
        self._levels: list[_Level] = []
        self.size = 0

    def has(self, names: list[str]) -> Bools:
        counts, _ = self._look_up(*_sorted_hashes(names))
        return counts > 0

    def add(self, names: list[str]) -> tuple[Int64s, Int64s]:
        """For each name: how often it had come before, in this list too; and the number under which it first came."""
        hashes, order = _sorted_hashes(names)
        counts, firsts = self._look_up(hashes, order)

        # Equal hashes are neighbours now, in the order of their coming.
        places = np.arange(len(hashes))
        first_equal = np.maximum.accumulate(np.where(is_group_start(hashes), places, 0))
        counts[order] += places - first_equal
        firsts[order] = np.where(firsts[order] == _NEW, self.size + order[first_equal], firsts[order])

        level = _Level(hashes, (self.size + order).astype(np.uint32))
        while self._levels and len(self._levels[-1].hashes) <= 2 * len(level.hashes):
            level = self._levels.pop().merged_with(level)
        if names:
            self._levels.append(level)
        self.size += len(names)
        return counts, firsts

    def _look_up(self, hashes: Int64s, order: Int64s) -> tuple[Int64s, Int64s]:
        """As ``add``, but for the earlier lists only. ``order`` leads from each sorted hash to its name's place."""
        counts = np.zeros(len(hashes), np.int64)
        firsts = np.full(len(hashes), _NEW)
        for level in reversed(self._levels):
            starts = level.hashes.searchsorted(hashes)
            found = (level.hashes.take(starts, mode="clip") == hashes).nonzero()[0]
            counts[order[found]] += level.hashes.searchsorted(hashes[found], "right") - starts[found]
            firsts[order[found]] = level.numbers[starts[found]]
        return counts, firsts


def _sorted_hashes(names: list[str]) -> tuple[Int64s, Int64s]:
    hashes = np.fromiter(map(hash, names), np.int64, len(names))
    order = hashes.argsort(kind="stable")
    return hashes[order], order


class Conflict(NamedTuple):
    """A record whose id came before with other contents."""

    batch_row: int  # how many rows of the batch come before it
    error: BadRecordError


class Admitted(NamedTuple):
    batch: Batch  # its ids are distinct
    repeated_ids: set[str]  # if the last wins: those for which a record here replaces an earlier one
    conflicts: list[Conflict]  # if it does not: the records that were left out as bad


class Ids:
    """The ids of one load. Where each came, and with what contents, waits in a temporary file."""

    def __init__(self, last_wins: bool, from_files: bool) -> None:
        self.seen = IdSet()
        self.repeats = 0
        self._last_wins = last_wins
        self._from_files = from_files
        self._made_up = IdSet()
        self._sightings = Scratch()
        self._origins: dict[Origin, int] = {}

    @staticmethod
    def check_openings(first_records: list[Entry]) -> None:
        """Refuse files whose first records share an id, as they do when each file counts its own rows.

        This comes before anything is stored. Otherwise the first file would be stored under these ids, and the
        corrected command would store it a second time under others.
        """
        if first_records:
            conflicts = Ids(last_wins=False, from_files=True).admit(first_records).conflicts
            if conflicts:
                raise conflicts[0].error

    def admit(self, entries: list[Entry]) -> Admitted:
        ids = [entry.id for entry in entries]
        if MadeUpId in set(map(type, ids)):
            self._number_copies(entries, ids)
        batch = Batch.of(entries)
        counts, firsts = self.seen.add(ids)
        repeated_rows = counts.nonzero()[0].tolist()

        if self._last_wins:
            self.repeats += len(repeated_rows)
            last_row_of = {key: row for row, key in enumerate(ids)}
            return Admitted(batch.take(list(last_row_of.values())), {ids[row] for row in repeated_rows}, [])

        self._note_sightings(batch)
        conflicts = []
        for left_out, row in enumerate(repeated_rows):
            error = self._conflict(entries[row], batch.digests[row], int(firsts[row]))
            if error:
                conflicts.append(Conflict(row - left_out, error))
        self.repeats += len(repeated_rows) - len(conflicts)
        return Admitted(batch.take((counts == 0).nonzero()[0].tolist()), set(), conflicts)

    def _number_copies(self, entries: list[Entry], ids: list[str]) -> None:
        """In both lists, give the second record with a made-up id the suffix ``-2``, and so on."""
        rows = [row for row, key in enumerate(ids) if type(key) is MadeUpId]
        counts, _ = self._made_up.add([ids[row] for row in rows])
        for row, earlier in zip(rows, counts.tolist(), strict=True):
            ids[row] = f"{ids[row]}-{earlier + 1}" if earlier else str(ids[row])
            entries[row] = Entry(ids[row], *entries[row][1:])

    def _note_sightings(self, batch: Batch) -> None:
        sightings = np.empty(len(batch), _SIGHTING)
        sightings["digest"] = np.frombuffer(b"".join(batch.digests), "V16")
        sightings["number"] = batch.column("number")
        start = 0
        for origin, same in groupby(batch.column("origin")):
            end = start + len(list(same))
            sightings["origin"][start:end] = self._origins.setdefault(origin, len(self._origins))
            start = end
        self._sightings.append(sightings.tobytes())

    def _conflict(self, entry: Entry, digest: bytes, first: int) -> BadRecordError | None:
        """None if the entry is an exact repeat of the record with the number ``first``."""
        noted = self._sightings.read(first * _SIGHTING.itemsize, (first + 1) * _SIGHTING.itemsize)
        first_digest, origin, number = np.frombuffer(noted, _SIGHTING)[0].item()
        if digest == first_digest:
            return None
        other = "another text" if digest[:8] != first_digest[:8] else "other metadata"
        place = next(islice(self._origins, origin, None)).locate(number)
        by_file = f"{option('ids', 'by-file')} if each file counts its own, " if self._from_files else ""
        return entry.origin.error(
            entry.number,
            f'the id "{entry.id}" came before, with {other} ({place}). Give {by_file}{option("ids", "ignore")} '
            f"to make ids up, or {option('ids', 'last')} to let the later record replace the earlier",
            entry.id,
        )
