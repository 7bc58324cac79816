"""Writes one segment, in the layout that ``segments`` describes.

Exact copies cost little here. Their set is written and hashed once, and only the best of them becomes a node. Whatever
is decided for that node then holds for the others, as it would if each were compared.
"""

from __future__ import annotations

from typing import BinaryIO

import numpy as np

from lshdb.index.write.batches import LARGEST_BATCH
from lshdb.jobs.cleaning.stages.segments import KEY_BITS, NODE, PLACE_BITS, ROW, SEGMENT
from lshdb.records.keeping import Keep
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import Array, Int64s, offsets_of
from lshdb.sketch.banding import HASH_BITS, keys_of
from lshdb.sketch.shingles import Sets
from lshdb.sketch.sketches import digests

_MOST_POSTINGS = 1 << 21
_MOST_BYTES_OF_VALUES = 16 << 20
_POSTINGS_IN_A_SLOT = 256  # of the directory, on average


class SegmentWriter:
    """Without ``merges_copies``, every row becomes a node."""

    def __init__(self, file: BinaryIO, settings: Settings, keep: Keep, merges_copies: bool) -> None:
        self._file = file
        self._settings = settings
        self._keep = keep
        self._merges_copies = merges_copies
        self._room = min(_MOST_POSTINGS // settings.bands, (1 << PLACE_BITS) - LARGEST_BATCH)  # for rows
        self._bytes_of_values = 0
        self._set_numbers: dict[bytes, int] = {}  # by digest
        # These two have an array for each page, with an element for each set that was new in it.
        self._sets: list[Array] = []  # ``NODE``s, of which only what describes the set is filled in
        self._keys: list[Int64s] = []  # shape (sets, bands)
        # These three have an array for each page, with an element for each row that is to be compared.
        self._rows: list[Array] = []
        self._set_of: list[Int64s] = []
        self._sizes: list[Int64s] = []
        self._values: list[str] = []
        self._leaks: list[Array] = []

    @property
    def is_empty(self) -> bool:
        return not self._rows

    @property
    def is_full(self) -> bool:
        return self._room <= 0 or self._bytes_of_values > _MOST_BYTES_OF_VALUES

    def add_leaks(self, rows: Array) -> None:
        """``ROW``s that hold a benchmark's record."""
        self._leaks.append(rows)
        self._room -= len(rows)

    def add(self, rows: Array, sets: Sets, sizes: Int64s, values: list[str]) -> None:
        """A page's ``ROW``s that are to be compared. ``values`` is empty unless the ``keep`` rule names a key."""
        known = self._set_numbers
        known_before = len(known)
        names = digests(sets, None)
        set_of = np.array([known.setdefault(name, len(known)) for name in names], np.int64)
        numbers, firsts = np.unique(set_of, return_index=True)
        new = firsts[numbers >= known_before]
        self._write_sets(sets.take(new), [names[row] for row in new.tolist()])

        self._rows.append(rows)
        self._set_of.append(set_of)
        self._sizes.append(sizes)
        self._values += values
        self._bytes_of_values += sum(map(len, values))
        self._room -= len(rows)

    def finish(self) -> Array:
        """Return its ``SEGMENT``, as an array of one."""
        rows = np.concatenate(self._rows)
        set_of = np.concatenate(self._set_of)
        sizes = np.concatenate(self._sizes)
        leaders, rows["node"] = np.unique(self._best_copies(set_of, sizes), return_inverse=True)

        nodes = np.concatenate(self._sets)[set_of[leaders]]
        nodes["row"] = rows["row"][leaders]
        nodes["size"] = sizes[leaders]
        if self._keep.key:
            values = [self._values[row].encode() for row in leaders.tolist()]
            nodes["value_size"] = list(map(len, values))
            nodes["value_start"] = self._write(b"".join(values)) + offsets_of(nodes["value_size"])[:-1]
        rows = np.concatenate([rows, *self._leaks], dtype=ROW)
        rows = rows[rows["row"].argsort(kind="stable")]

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

    def _write_sets(self, sets: Sets, names: list[bytes]) -> None:
        described = np.zeros(len(sets), NODE)
        described["digest"] = names
        described["scope"] = 0 if sets.scopes is None else sets.scopes
        described["shingles"] = sets.shingles.sizes
        described["confirm"] = sets.confirm.sizes

        values = sets.shingles.values
        if len(sets.confirm.values):
            values = np.insert(values, sets.shingles.offsets[1:].repeat(sets.confirm.sizes), sets.confirm.values)
        described["start"] = self._write(values.data) + 4 * (sets.shingles.offsets + sets.confirm.offsets)[:-1]
        if sets.weights is not None:
            described["weights_start"] = self._write(sets.weights.data) + 8 * sets.shingles.offsets[:-1]
        self._sets.append(described)
        self._keys.append(keys_of(self._settings.banding.hash_sets(sets)) >> (HASH_BITS - KEY_BITS))

    def _best_copies(self, set_of: Int64s, sizes: Int64s) -> Int64s:
        """For each row, the row that stands for it.

        How a year ranks beside a number depends on the rest of the cluster, so only values of one kind compete here.
        """
        best = np.arange(len(set_of))
        copies = (np.bincount(set_of)[set_of] > 1).nonzero()[0]
        if not (self._merges_copies and len(copies)):
            return best
        groups = set_of[copies]
        values = [self._values[row] for row in copies.tolist()] if self._keep.key else []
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
