"""The postings that some sketches give. One long document may have tens of millions, so they come by ranges of keys."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lshdb.index.postings.packing import BANDS, Postings, keys_of, ranges_of_keys, shingle_keys
from lshdb.sketch.arrays.ragged import NOTHING, Array, Ragged
from lshdb.sketch.banding import HASH_BITS
from lshdb.sketch.joins.prefixes import scoped_shingles
from lshdb.sketch.shingles import Sets

EVERY_KEY = (0, 1 << HASH_BITS)
_AT_A_TIME = 1 << 20


class Derived(NamedTuple):
    """Each has a row for each sketch, and untagged hashes. ``shingles`` are there if they are indexed."""

    ids: Array
    hashes: Array  # of the bands, and then of the whole set
    fingerprints: Ragged | None = None
    shingles: Ragged | None = None

    @classmethod
    def of(cls, ids: Array, bands: Array, set_hashes: Array, fingerprints: Ragged | None, sets: Sets | None) -> Derived:
        return cls(
            ids, np.column_stack([bands, set_hashes]), fingerprints, None if sets is None else scoped_shingles(sets)
        )

    def take(self, rows: Array) -> Derived:
        return Derived(
            self.ids[rows], self.hashes[rows], *(None if own is None else own.take(rows) for own in self[2:])
        )

    def size(self, kind: int) -> int:
        return self.hashes.size if kind == BANDS else sum(len(rows.values) for rows in self[2:] if rows is not None)

    def pieces(self, kind: int) -> Iterator[Postings]:
        return (self.within(kind, *keys) for keys in key_ranges(self.size(kind)))

    def within(self, kind: int, first: int, end: int) -> Postings:
        """Those from one key up to another, which are ends of ``key_ranges``."""
        if kind == BANDS:
            postings = Postings(keys_of(self.hashes.ravel()), self.ids.repeat(self.hashes.shape[1]))
            return postings if (first, end) == EVERY_KEY else postings.between(first, end)
        parts = [Postings(NOTHING, NOTHING)]
        if (rows := self.fingerprints) is not None:
            if (first, end) != EVERY_KEY:
                rows = rows.keep(_lies_within(rows.values.astype(np.uint32) << 8, first, end))
            parts.append(Postings(keys_of(rows.values), self.ids.repeat(rows.sizes)))
        if (rows := self.shingles) is not None:
            set_sizes = rows.sizes
            if (first, end) != EVERY_KEY:
                rows = rows.keep(_lies_within(rows.values.view(np.uint32), first, end))
            parts.append(Postings(shingle_keys(rows, set_sizes), self.ids.repeat(rows.sizes)))
        return Postings.joined(parts)


NO_SKETCHES = Derived(NOTHING, NOTHING.reshape(0, 0))


def key_ranges(postings: int) -> list[tuple[int, int]]:
    """As many as keep so many postings in bounded memory. No two share a slot of their run."""
    return ranges_of_keys(1 << HASH_BITS - (postings // _AT_A_TIME).bit_length())


def _lies_within(tops: Array, first: int, end: int) -> Array:
    """For the top 32 bits of some keys."""
    found: Array = (tops >= first >> HASH_BITS - 32) & (tops <= end - 1 >> HASH_BITS - 32)
    return found
