"""A run's Bloom filter, which spares a load the look-ups of nearly all the keys that the run does not have.

It is an array of 64-bit words. A key sets four bits of one word, so testing it costs one cache miss. The word's place
rises with the key, so keys that come in order cost none.

A large run stores its Bloom filter in ``lshdb.postings``, in rows whose slots follow the run's last. So the choice of
the word and of the bits is part of the stored format.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from lshdb.index.postings.packing import SLOT_BITS, Run
from lshdb.sketch.arrays.hashing import MULTIPLIER, mix
from lshdb.sketch.arrays.ragged import Bools, Int64s, Ragged, is_group_start, ranges

MOST_WORDS = 18 << 20  # that a load holds in memory: 144 MiB, which is enough for some eight million documents
_PATTERN_BITS = 13  # A key chooses its four bits from a table of 2 ** 13 patterns.
_SLOTS_IN_A_ROW = 8  # A stored row has the words for the keys of this many slots.


class Probes(NamedTuple):
    """Keys, and the bits that each sets. The bits are the same in every Bloom filter, so they are found once."""

    keys: Int64s
    bits: Int64s

    @classmethod
    def of(cls, keys: Int64s) -> Probes:
        pattern = keys.view(np.uint64) * np.uint64(MULTIPLIER)
        pattern >>= np.uint64(64 - _PATTERN_BITS)
        return cls(keys, _patterns().take(pattern.view(np.int64)))


class Bloom:
    """It begins empty.

    Each of its ``folds`` joins neighbouring words: that halves it, and lets more absent keys pass.
    """

    def __init__(self, run: Run, folds: int = 0) -> None:
        self.first = run.first  # The sketch ids that it speaks for.
        self.last = run.last
        self.folds = folds
        self.words = np.zeros(-(-size(run) >> folds), np.int64)
        self._run = run

    def add(self, sorted_keys: Int64s) -> None:
        places, words = _words_at(self._places(sorted_keys), Probes.of(sorted_keys).bits)
        self.words[places] |= words

    def add_rows(self, slots: Int64s, rows: Ragged) -> None:
        """Fill it from the stored rows. What damage has put past its end is left out."""
        starts = (slots - row_slots(self._run).start) * _row_length(self._run)
        if self.folds:
            places = ranges(starts, rows.sizes) >> self.folds
            is_inside = places < len(self.words)
            np.bitwise_or.at(self.words, places[is_inside], rows.values[is_inside])
            return
        for row, start in enumerate(starts.tolist()):
            words = self.words[start : start + len(rows[row])]
            words |= rows[row][: len(words)]

    def passes(self, probes: Probes) -> Bools:
        """True for each key that the run may have."""
        found: Bools = (self.words.take(self._places(probes.keys)) & probes.bits) == probes.bits
        return found

    def _places(self, keys: Int64s) -> Int64s:
        places = keys * _words_for_a_slot(self._run)
        places >>= self._run.shift + self.folds
        return places


def size(run: Run) -> int:
    """The number of words, unfolded."""
    return _words_for_a_slot(run) * run.slot_count


def row_slots(run: Run) -> range:
    """The slots under which its rows are stored."""
    first = (run.id << SLOT_BITS) + run.slot_count
    return range(first, first + -(-run.slot_count // _SLOTS_IN_A_ROW))


def rows(run: Run, sorted_keys: Int64s) -> tuple[Int64s, Ragged]:
    """The rows to store for one range of a run's keys: each one's slot, and its words."""
    places, set_words = _words_at((sorted_keys * run.filter_words) >> run.shift, Probes.of(sorted_keys).bits)
    length = _row_length(run)
    first_row = int(places[0]) // length
    end_row = int(places[-1]) // length + 1
    words = np.zeros((end_row - first_row) * length, np.int64)
    words[places - first_row * length] = set_words
    slots = np.arange(first_row, end_row) + row_slots(run).start
    return slots, Ragged(words, np.arange(0, len(words) + 1, length))


def _words_for_a_slot(run: Run) -> int:
    return run.filter_words or run.bloom_words_needed


def _row_length(run: Run) -> int:
    return run.filter_words * _SLOTS_IN_A_ROW


def _words_at(places: Int64s, bits: Int64s) -> tuple[Int64s, Int64s]:
    """Each of the rising places once, with all its bits. This is several times as quick as ``bitwise_or.at``."""
    starts = is_group_start(places).nonzero()[0]
    return places[starts], np.bitwise_or.reduceat(bits, starts) if len(starts) else bits


@cache
def _patterns() -> Int64s:
    """Words with four pseudo-random bits set, which may coincide."""
    numbers = np.arange(1, (4 << _PATTERN_BITS) + 1, dtype=np.uint64)
    single_bits = np.uint64(1) << (mix(numbers) >> np.uint64(58))
    patterns: Int64s = np.bitwise_or.reduce(single_bits.reshape(4, -1)).view(np.int64)
    return patterns
