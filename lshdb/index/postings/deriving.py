"""The postings that some sketches give. One long document may have tens of millions, so they come by ranges of keys."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lshdb.index.postings.packing import BANDS, Postings, ranges_of_keys, shingle_keys
from lshdb.sketch.arrays.ragged import NOTHING, Array, Ragged
from lshdb.sketch.banding import HASH_BITS, keys_of
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.prefixes import scoped_shingles
from lshdb.sketch.shingles import Sets

EVERY_KEY = (0, 1 << HASH_BITS)
_AT_A_TIME = 1 << 20


class Derived(NamedTuple):
    """``shingles`` are there if they are indexed. They and the fingerprints have a row for each of the rising ids."""

    ids: Array
    bands: Postings  # with the whole sets' hashes, in order; its sketches are places among the ids
    fingerprints: Ragged | None = None
    shingles: Ragged | None = None

    @classmethod
    def of(
        cls, ids: Array, buckets: Buckets, set_hashes: Array, fingerprints: Ragged | None, sets: Sets | None
    ) -> Derived:
        """``buckets`` are the bands in key order."""
        parts = [Postings(*buckets), Postings(keys_of(set_hashes), np.arange(len(ids))).in_order()]
        bands = Postings.joined(parts).in_order(is_merge=True)
        return cls(ids, bands, fingerprints, None if sets is None else scoped_shingles(sets))

    def keep(self, chosen: Array) -> Derived:
        """The sketches that a mask marks."""
        (keys, places), rows = self.bands.keep(chosen[self.bands.sketches]), chosen.nonzero()[0]
        bands = Postings(keys, (chosen.cumsum() - 1)[places])
        return Derived(self.ids[rows], bands, *(None if own is None else own.take(rows) for own in self[2:]))

    def size(self, kind: int) -> int:
        if kind == BANDS:
            return len(self.bands.keys)
        return sum(len(rows.values) for rows in self[2:] if rows is not None)

    def pieces(self, kind: int) -> Iterator[Postings]:
        return (self.within(kind, *keys) for keys in key_ranges(self.size(kind)))

    def within(self, kind: int, first: int, end: int) -> Postings:
        """Those from one key up to another, which are ends of ``key_ranges``. Only bands come in order."""
        if kind == BANDS:
            part = slice(*self.bands.keys.searchsorted([first, end]))
            return Postings(self.bands.keys[part], self.ids[self.bands.sketches[part]])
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


NO_SKETCHES = Derived(NOTHING, Postings(NOTHING, NOTHING))


def key_ranges(postings: int) -> list[tuple[int, int]]:
    """As many as keep so many postings in bounded memory. No two share a slot of their run."""
    return ranges_of_keys(1 << HASH_BITS - (postings // _AT_A_TIME).bit_length())


def _lies_within(tops: Array, first: int, end: int) -> Array:
    """For the top 32 bits of some keys."""
    found: Array = (tops >= first >> HASH_BITS - 32) & (tops <= end - 1 >> HASH_BITS - 32)
    return found
