"""The postings that some new sketches give, before they are stored. A posting is a key with a sketch's id.

One long document may have tens of millions of fingerprints or shingles. So their postings are not made all at once,
but for one range of keys at a time.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lshdb.index.postings.packing import BANDS, Postings, ranges_of_keys, shingle_keys
from lshdb.sketch.arrays.ragged import NOTHING, Bools, Int64s, Ragged, UInt32s
from lshdb.sketch.banding import HASH_BITS, keys_of
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.prefixes import scoped_shingles
from lshdb.sketch.shingles import Sets

EVERY_KEY = (0, 1 << HASH_BITS)
_AT_A_TIME = 1 << 20  # postings


class Derived(NamedTuple):
    """``bands`` is made before the sketches have their ids, so it names each by its place in ``ids``."""

    ids: Int64s  # rising
    bands: Postings  # of the bands and of the whole sets' hashes, in order
    fingerprints: Ragged | None = None  # a row for each sketch, if the collection finds passages
    shingles: Ragged | None = None  # a row for each sketch, if the collection indexes containment

    @classmethod
    def of(
        cls, ids: Int64s, buckets: Buckets, set_hashes: Int64s, fingerprints: Ragged | None, sets: Sets | None
    ) -> Derived:
        """``buckets`` are the sketches' bands, in key order."""
        whole_sets = Postings(keys_of(set_hashes), np.arange(len(ids))).in_order()
        bands = Postings.joined([Postings(*buckets), whole_sets]).in_order(is_merge=True)
        return cls(ids, bands, fingerprints, None if sets is None else scoped_shingles(sets))

    def keep(self, chosen: Bools) -> Derived:
        """Only the sketches that the mask marks."""
        rows = chosen.nonzero()[0]
        new_place = chosen.cumsum() - 1
        bands = self.bands.keep(chosen[self.bands.sketches])
        return Derived(
            self.ids[rows],
            Postings(bands.keys, new_place[bands.sketches]),
            None if self.fingerprints is None else self.fingerprints.take(rows),
            None if self.shingles is None else self.shingles.take(rows),
        )

    def size(self, kind: int) -> int:
        """How many postings they give to a run of this kind."""
        if kind == BANDS:
            return len(self.bands.keys)
        return sum(len(rows.values) for rows in (self.fingerprints, self.shingles) if rows is not None)

    def pieces(self, kind: int) -> Iterator[Postings]:
        return (self.within(kind, first, end) for first, end in key_ranges(self.size(kind)))

    def within(self, kind: int, first: int, end: int) -> Postings:
        """The postings of one of the ``key_ranges``. Only those of bands come in order."""
        if kind == BANDS:
            part = slice(*self.bands.keys.searchsorted([first, end]))
            return Postings(self.bands.keys[part], self.ids[self.bands.sketches[part]])

        parts = [Postings(NOTHING, NOTHING)]
        is_whole = (first, end) == EVERY_KEY
        if self.fingerprints is not None:
            rows = self.fingerprints
            if not is_whole:  # The low 24 bits of a hash are the top of its key.
                rows = rows.keep(_lies_within(rows.values.astype(np.uint32) << np.uint32(8), first, end))
            parts.append(Postings(keys_of(rows.values), self.ids.repeat(rows.sizes)))
        if self.shingles is not None:
            rows = self.shingles
            if not is_whole:  # A shingle is itself the top of its key.
                rows = rows.keep(_lies_within(rows.values.view(np.uint32), first, end))
            parts.append(Postings(shingle_keys(rows, self.shingles.sizes), self.ids.repeat(rows.sizes)))
        return Postings.joined(parts)


NO_SKETCHES = Derived(NOTHING, Postings(NOTHING, NOTHING))


def key_ranges(postings: int) -> list[tuple[int, int]]:
    """As many ranges as keep so many postings in bounded memory. No two of them share a slot of their run."""
    halvings = (postings // _AT_A_TIME).bit_length()
    return ranges_of_keys(1 << (HASH_BITS - halvings))


def _lies_within(key_tops: UInt32s, first: int, end: int) -> Bools:
    """Judged by the top 32 bits of each key, which takes half the memory of the keys."""
    shift = HASH_BITS - 32
    return (key_tops >= (first >> shift)) & (key_tops <= ((end - 1) >> shift))
