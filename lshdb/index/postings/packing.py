"""How a run holds its postings. This is part of the stored format, and SQL reads it in ``lshdb._look_up``.

A *posting* says that a sketch has a hash, and a *run* has all the postings of one range of sketch ids. They are sorted
by *key*, which is the 48-bit hash with its well-mixed half first (``banding.keys_of``).

The top bits of a key choose a *slot*. A slot's postings are stored as a sorted array of 64-bit *entries*:

    slot  = run's id << 28 | key >> shift
    entry = key << width | sketch id - base

The key's top bits may overflow out of the entry, since the slot has them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lshdb.sketch.arrays.ragged import Array, Int64s, Ragged, groups_of, ranges, sorted_as_one
from lshdb.sketch.banding import HASH_BITS

# There are two kinds of run. One has the band hashes, and the hash of each whole set, by which a copy finds it. The
# other has the fingerprints for finding passages, and single shingles if the collection indexes containment.
BANDS = 0
FINGERPRINTS = 1
KINDS = (BANDS, FINGERPRINTS)

SLOT_BITS = 28
# On average a slot has between half this many entries and this many. Long rows keep the table's index small enough for
# the processor's cache. But the slots of shingles vary so much in length that long ones would fill their pages badly.
USUAL_ENTRIES = {BANDS: 480, FINGERPRINTS: 128}
MOST_ENTRIES = 960  # in one row, which must fit a page. A fuller slot has several rows.
WORTH_A_BLOOM = 1 << 17  # postings. A smaller run stores no Bloom filter, and a load makes one when it needs it.
_SMALL_BLOOM_BYTES = 24 << 20
_SIZE_BITS = 16


class Postings(NamedTuple):
    """Two columns of equal length."""

    keys: Int64s
    sketches: Int64s

    @classmethod
    def joined(cls, parts: list[Postings]) -> Postings:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def keep(self, chosen: Array) -> Postings:
        """By a mask, or by places."""
        return Postings(self.keys[chosen], self.sketches[chosen])

    def in_order(self, is_merge: bool = False) -> Postings:
        """By key and then by sketch. ``is_merge`` says that they are a few stretches which are in order already."""
        ordered = sorted_as_one(self.keys, self.sketches, is_merge)
        return Postings(*ordered) if ordered else self.keep(np.lexsort((self.sketches, self.keys)))

    def between(self, first_key: int, end_key: int) -> Postings:
        return self.keep((self.keys >= first_key) & (self.keys < end_key))


def ranges_of_keys(step: int) -> list[tuple[int, int]]:
    """Ranges of this length that cover all keys, each from its first key up to, but not including, its end."""
    return [(first, first + step) for first in range(0, 1 << HASH_BITS, step)]


def shingle_keys(shingles: Ragged, set_sizes: Int64s) -> Int64s:
    """A shingle's key is its 32 bits above the size of its set. So its postings alone are enough for a similarity."""
    keys = shingles.values.view(np.uint32).astype(np.int64)
    keys <<= _SIZE_BITS
    keys |= np.minimum(set_sizes, (1 << _SIZE_BITS) - 1).astype(np.uint16).repeat(shingles.sizes)
    return keys


class Run(NamedTuple):
    """A row of ``lshdb.runs``."""

    id: int
    kind: int
    base: int  # Its sketches' ids are above this,
    span: int  # by at most this much.
    postings: int
    shift: int  # bits, from a key to its slot
    width: int  # bits, of a sketch's distance from the base
    filter_words: int = 0  # of its Bloom filter for each slot; 0 if it stores none
    token: int = 0  # It is random, since a restored database gives the same ids out again.

    @classmethod
    def shaped(cls, kind: int, base: int, span: int, postings: int) -> Run:
        """The layout for about so many postings. It has no id yet."""
        width = span.bit_length()
        slots_needed = max(postings - 1, 0) // USUAL_ENTRIES[kind]
        slot_bits = min(slots_needed.bit_length(), SLOT_BITS - 1)  # The numbers above are for the Bloom filter.
        shift = min(HASH_BITS - slot_bits, 63 - width)  # The bits of a key that its slot lacks must fit the entry.
        run = cls(0, kind, base, span, postings, shift, width)
        if kind == BANDS and postings >= WORTH_A_BLOOM:
            return run._replace(filter_words=run.bloom_words_needed)
        return run

    @property
    def first(self) -> int:
        """The lowest sketch id that it may have."""
        return self.base + 1

    @property
    def last(self) -> int:
        return self.base + self.span

    @property
    def slot_count(self) -> int:
        return 1 << (HASH_BITS - self.shift)

    @property
    def bloom_words_needed(self) -> int:
        """For each slot. Two bytes a posting let 0.5% of absent keys pass. A large run has one, which lets 3% pass."""
        bytes_in_all = min(2 * self.postings, max(self.postings, _SMALL_BLOOM_BYTES))
        return bytes_in_all // (8 * self.slot_count) + 1

    def slots(self, first_key: int, end_key: int) -> Int64s:
        """Those that hold a range of keys."""
        return np.arange(first_key >> self.shift, ((end_key - 1) >> self.shift) + 1) | (self.id << SLOT_BITS)

    def pack(self, in_order: Postings) -> tuple[Int64s, Ragged]:
        """The rows to store: each one's slot, and its entries."""
        keys = in_order.keys
        starts, sizes = groups_of(keys >> self.shift)
        if len(sizes) and sizes.max() > MOST_ENTRIES:
            rows = -(-sizes // MOST_ENTRIES)  # for each slot, rounded up
            starts = starts.repeat(rows) + ranges(np.zeros_like(rows), rows) * MOST_ENTRIES
        slots = (keys[starts] >> self.shift) | (self.id << SLOT_BITS)
        entries = (keys << self.width) | (in_order.sketches - self.base)
        return slots, Ragged(entries, np.append(starts, len(keys)))

    def unpack(self, slots: Int64s, entries: Ragged) -> Postings:
        key_tops = (_low_bits(slots, SLOT_BITS) << self.shift).repeat(entries.sizes)
        keys = key_tops | _low_bits(entries.values >> self.width, self.shift)
        return Postings(keys, _low_bits(entries.values, self.width) + self.base)


def _low_bits(values: Int64s, count: int) -> Int64s:
    return values & ((1 << count) - 1)
