"""Writes a piece's segments, in the layout that ``segments`` describes.

Exact copies cost little here. Their set is written and hashed once, and only the best of them becomes a node. Whatever
is decided for that node then holds for the others, as it would if each were compared.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any, BinaryIO

import numpy as np

from lshdb.index.write.batches import LARGEST_BATCH
from lshdb.jobs.cleaning.stages.segments import KEY_BITS, NODE, NONE, PLACE_BITS, SEGMENT, by_key
from lshdb.records.keeping import Keep
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import NOTHING, Array, Bools, Int64s, offsets_of
from lshdb.sketch.banding import HASH_BITS, keys_of
from lshdb.sketch.shingles import Sets
from lshdb.sketch.sketches import digests

_MOST_POSTINGS = 1 << 21
_MOST_BYTES_OF_VALUES = 16 << 20
CHARACTERS_OF_AN_OPENING = 60
_POSTINGS_IN_A_SLOT = 256  # of the directory, on average


class PieceWriter:
    """Without ``merges_copies``, every row that is compared becomes a node."""

    def __init__(self, file: BinaryIO, settings: Settings, keep: Keep, merges_copies: bool) -> None:
        self._file = file
        self._begin_segment = partial(_Segment, file, settings, keep, merges_copies)
        self._segment = self._begin_segment()
        self._written = [np.empty(0, SEGMENT)]

    def store(self, texts: Sequence[str]) -> tuple[Int64s, Int64s]:
        """Return where each starts, and its size."""
        return _store(self._file, texts)

    def add(self, rows: Array, sets: Sets | None, contents: Sequence[Any] = (), values: Sequence[str] = ()) -> None:
        """Up to a batch of ``ROW``s. Without ``sets`` they are not compared.

        Their ``contents`` give their sizes and first words. ``values`` are those that the ``keep`` rules go by.
        """
        self._segment.add(rows, sets, contents, values)
        if self._segment.is_full:
            self._written.append(self._segment.finish())
            self._segment = self._begin_segment()

    def finish(self) -> Array:
        """Return a ``SEGMENT`` for each."""
        return np.concatenate([*self._written, *([self._segment.finish()] if self._segment.has_rows else [])])


class _Segment:
    def __init__(self, file: BinaryIO, settings: Settings, keep: Keep, merges_copies: bool) -> None:
        self._file = file
        self._settings = settings
        self._keep = keep
        self._merges_copies = merges_copies
        self._room = min(_MOST_POSTINGS // settings.bands, (1 << PLACE_BITS) - LARGEST_BATCH)  # for rows
        self._bytes_of_values = 0
        self._rows: list[Array] = []  # an array for each page. Until the end, a row's ``node`` is its set's number.
        self._set_numbers: dict[bytes, int] = {}  # by digest
        # These two have an array for each page, with an element for each set that was new in it.
        self._sets = [np.empty(0, NODE)]  # Only what describes the set is filled in.
        self._keys = [np.empty((0, settings.bands), np.int64)]
        # These two have an element for each row that is compared.
        self._sizes = [NOTHING]
        self._values: list[str] = []

    @property
    def has_rows(self) -> bool:
        return bool(self._rows)

    @property
    def is_full(self) -> bool:
        return self._room <= 0 or self._bytes_of_values > _MOST_BYTES_OF_VALUES

    def add(self, rows: Array, sets: Sets | None, contents: Sequence[Any], values: Sequence[str]) -> None:
        self._rows.append(rows)
        self._room -= len(rows)
        if sets is None:
            return
        compared = (sets.shingles.sizes > 0).nonzero()[0]  # A blank row matches nothing.
        sets = sets.take(compared)
        known = self._set_numbers
        known_before = len(known)
        names = digests(sets, None)
        set_of = np.array([known.setdefault(name, len(known)) for name in names], np.int64)
        rows["node"][compared] = set_of
        numbers, firsts = np.unique(set_of, return_index=True)
        new = firsts[numbers >= known_before]
        openings = [_opening(contents[row]) for row in compared[new].tolist()] if contents else []
        self._write_sets(sets.take(new), [names[row] for row in new.tolist()], openings)

        self._sizes.append(np.array(list(map(len, contents)))[compared] if contents else np.zeros_like(compared))
        if values:
            self._values += [values[row] for row in compared.tolist()]
            self._bytes_of_values += sum(map(len, values))

    def finish(self) -> Array:
        """Return its ``SEGMENT``, as an array of one."""
        rows = np.concatenate(self._rows)
        is_compared = rows["node"] != NONE
        compared = rows[is_compared]
        set_of = compared["node"].astype(np.int64)
        sizes = np.concatenate(self._sizes)
        is_leak = compared["record"] != NONE
        leaders, firsts, rows["node"][is_compared], copies = np.unique(
            self._best_copies(set_of, sizes, is_leak), return_index=True, return_inverse=True, return_counts=True
        )

        nodes = np.concatenate(self._sets)[set_of[leaders]]
        for name in ("row", "id_start", "id_size"):
            nodes[name] = compared[name][leaders]
        nodes["first_row"] = compared["row"][firsts]
        nodes["copies"] = copies
        nodes["is_leak"] = is_leak[leaders]
        nodes["size"] = sizes[leaders]
        if self._values:
            nodes["value_start"], nodes["value_size"] = _store(
                self._file, [self._values[row] for row in leaders.tolist()]
            )

        postings = np.concatenate(self._keys)[set_of[leaders]]  # shape (nodes, bands)
        postings <<= PLACE_BITS
        postings |= np.arange(len(nodes))[:, None]
        postings = postings.ravel()
        postings.sort()
        directory_bits = (len(postings) // _POSTINGS_IN_A_SLOT).bit_length()
        slot_starts = np.arange(1 << directory_bits) << (KEY_BITS - directory_bits) << PLACE_BITS
        directory = np.append(postings.searchsorted(slot_starts), len(postings))

        segment = np.zeros(1, SEGMENT)
        segment["nodes"] = len(nodes)
        segment["rows"] = len(rows)
        segment["shingles"] = nodes["shingles"].sum()
        segment["directory_bits"] = directory_bits
        segment["nodes_start"] = self._write(nodes.tobytes())
        segment["rows_start"] = self._write(rows.tobytes())
        segment["postings_start"] = self._write(postings.data)
        segment["directory_start"] = self._write(directory.data)
        return segment

    def _write_sets(self, sets: Sets, names: list[bytes], openings: list[str]) -> None:
        described = np.zeros(len(sets), NODE)
        described["digest"] = names
        described["scope"] = 0 if sets.scopes is None else sets.scopes
        described["shingles"] = sets.shingles.sizes
        described["confirm"] = sets.confirm.sizes
        if openings:
            described["opening_start"], described["opening_size"] = _store(self._file, openings)

        values = sets.shingles.values
        if len(sets.confirm.values):
            values = np.insert(values, sets.shingles.offsets[1:].repeat(sets.confirm.sizes), sets.confirm.values)
        described["start"] = self._write(values.data) + 4 * (sets.shingles.offsets + sets.confirm.offsets)[:-1]
        if sets.weights is not None:
            described["weights_start"] = self._write(sets.weights.data) + 8 * sets.shingles.offsets[:-1]
        self._sets.append(described)
        self._keys.append(keys_of(self._settings.banding.hash_sets(sets)) >> (HASH_BITS - KEY_BITS))

    def _best_copies(self, set_of: Int64s, sizes: Int64s, is_leak: Bools) -> Int64s:
        """For each row, the row that stands for it.

        How a year ranks beside a number depends on the rest of the cluster, so only values of one kind compete here.
        And a row that is dropped for a benchmark's record cannot stand for one that may stay.
        """
        best = np.arange(len(set_of))
        copies = (np.bincount(set_of)[set_of] > 1).nonzero()[0]
        if not (self._merges_copies and len(copies)):
            return best
        groups = 2 * set_of[copies] + is_leak[copies]
        values = by_key([self._values[row] for row in copies.tolist()] if self._values else [])
        if values:
            groups = groups << 32 | self._keep.kinds(values)
        ranking = self._keep.ranking(copies, sizes[copies], values, groups)
        _, firsts, group_of = np.unique(groups[ranking], return_index=True, return_inverse=True)
        best[copies[ranking]] = copies[ranking[firsts]][group_of]
        return best

    def _write(self, data: bytes | memoryview) -> int:
        """Return where it starts."""
        start = self._file.tell()
        self._file.write(data)
        return start


def _store(file: BinaryIO, texts: Sequence[str]) -> tuple[Int64s, Int64s]:
    encoded = list(map(str.encode, texts))
    sizes = np.fromiter(map(len, encoded), np.int64, len(encoded))
    starts = file.tell() + offsets_of(sizes)[:-1]
    file.write(b"".join(encoded))
    return starts, sizes


def _opening(content: Any) -> str:
    """Of a text, or of a set of items. Bytes have none."""
    if isinstance(content, str):
        return content[:CHARACTERS_OF_AN_OPENING]
    return "" if isinstance(content, bytes) else ", ".join(islice(content, 10))[:CHARACTERS_OF_AN_OPENING]
