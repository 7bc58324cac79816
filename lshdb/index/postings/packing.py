"""How a run holds its postings. This is part of the stored format, and SQL reads it in ``lshdb._look_up``.

The top bits of a hash's key (``banding.keys_of``) choose a *slot*. A slot's postings are a sorted array of *entries*:
the key shifted left, without the bits that overflow, above the sketch's distance from the run's base.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lshdb.sketch.arrays.ragged import Array, Ragged, ranges, runs_of, sorted_as_one
from lshdb.sketch.banding import HASH_BITS

# The kinds of run. A sketch's set hash is a posting among its bands, by which a copy finds it. Its shingles, where
# they are indexed, lie among the fingerprints.
KINDS = BANDS, FINGERPRINTS = 0, 1
SLOT_BITS = 28  # of a slot's number; the run's id stands above them
# A slot has between half this and this many, on average. Long rows keep the table's index in the processor's cache, but
# those of shingles vary so much that they would fill their pages badly. A row of a filter has twice as many words.
USUAL_ENTRIES = {BANDS: 480, FINGERPRINTS: 128}
MOST_ENTRIES = 960  # in a row, which must fit a page. A full slot has several.
WORTH_A_FILTER = 1 << 19  # postings; a smaller run's filter is made when it is needed
_SMALL_FILTER_BYTES = 24 << 20
_SIZE_BITS = 16


class Postings(NamedTuple):
    keys: Array
    sketches: Array

    @classmethod
    def joined(cls, parts: list[Postings]) -> Postings:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def keep(self, chosen: Array) -> Postings:
        return Postings(self.keys[chosen], self.sketches[chosen])

    def in_order(self, is_merge: bool = False) -> Postings:
        """By key and then by sketch. ``is_merge`` says that they are a few stretches which are in order."""
        ordered = sorted_as_one(self.keys, self.sketches, is_merge)
        return Postings(*ordered) if ordered else self.keep(np.lexsort((self.sketches, self.keys)))

    def between(self, first_key: int, end_key: int) -> Postings:
        return self.keep((self.keys >= first_key) & (self.keys < end_key))


def ranges_of_keys(step: int) -> list[tuple[int, int]]:
    """That cover them all, each from its first up to its end."""
    return [(first, first + step) for first in range(0, 1 << HASH_BITS, step)]


def shingle_keys(shingles: Ragged, set_sizes: Array) -> Array:
    """A shingle's key is its 32 bits, in its scope, above its set's size. So its postings alone give a similarity."""
    keys = shingles.values.view(np.uint32).astype(np.int64)
    keys <<= _SIZE_BITS
    keys |= np.minimum(set_sizes, (1 << _SIZE_BITS) - 1).astype(np.uint16).repeat(shingles.sizes)
    return keys


class Run(NamedTuple):
    """A row of ``lshdb.runs``. Its sketches' ids are above ``base``, by at most ``span``."""

    id: int
    kind: int
    base: int
    span: int
    postings: int
    shift: int  # from a key to its slot
    width: int  # of the distance in an entry
    filter_words: int = 0  # for each slot, if its Bloom filter is stored
    token: int = 0  # random, since a restored database gives the same ids out again

    @classmethod
    def shaped(cls, kind: int, base: int, span: int, postings: int) -> Run:
        """One that has no id yet."""
        width = span.bit_length()
        slot_bits = min((max(postings - 1, 0) // USUAL_ENTRIES[kind]).bit_length(), SLOT_BITS - 1)
        run = cls(0, kind, base, span, postings, min(HASH_BITS - slot_bits, 63 - width), width)
        return run._replace(filter_words=run.words_needed) if kind == BANDS and postings >= WORTH_A_FILTER else run

    @property
    def words_needed(self) -> int:
        """For each slot, by its Bloom filter. Two bytes a posting let 0.5% of absent keys pass, and one byte 3%."""
        bytes_in_all = min(2 * self.postings, max(self.postings, _SMALL_FILTER_BYTES))
        return (bytes_in_all >> HASH_BITS - self.shift + 3) + 1

    def slots(self, first_key: int, end_key: int) -> Array:
        return np.arange(first_key >> self.shift, ((end_key - 1) >> self.shift) + 1) | self.id << SLOT_BITS

    def pack(self, in_order: Postings) -> tuple[Array, Ragged]:
        """Each row's slot and entries."""
        keys, distances = in_order.keys, in_order.sketches - self.base
        starts, sizes = runs_of(keys >> self.shift)
        if len(sizes) and sizes.max() > MOST_ENTRIES:
            rows = -(-sizes // MOST_ENTRIES)
            starts = starts.repeat(rows) + ranges(np.zeros_like(rows), rows) * MOST_ENTRIES
        entries = Ragged(keys << self.width | distances, np.append(starts, len(keys)))
        return keys[starts] >> self.shift | self.id << SLOT_BITS, entries

    def unpack(self, slots: Array, entries: Ragged) -> Postings:
        tops = ((slots & (1 << SLOT_BITS) - 1) << self.shift).repeat(entries.sizes)
        keys = entries.values >> self.width & (1 << self.shift) - 1 | tops
        return Postings(keys, (entries.values & (1 << self.width) - 1) + self.base)
