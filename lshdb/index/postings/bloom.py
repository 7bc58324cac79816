"""A run's Bloom filter, which spares a load the look-ups of nearly all hashes that the run does not have.

A key sets four bits of one word, so it costs one cache miss; and none when keys come in order, since the word's place
rises with the key. A large run stores its filter in rows after its last slot, so this is part of the stored format.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from lshdb.index.postings.packing import SLOT_BITS, Run
from lshdb.sketch.arrays.hashing import MULTIPLIER, mix
from lshdb.sketch.arrays.ragged import Array, Ragged, changes, ranges
from lshdb.sketch.banding import HASH_BITS

MOST_WORDS = 18 << 20  # in memory: 144 MiB, for some eight million documents
_PATTERN_BITS = 13
_SLOTS_IN_A_ROW = 8


class Probes(NamedTuple):
    """Keys, and the bits that each has in any filter."""

    keys: Array
    bits: Array

    @classmethod
    def of(cls, keys: Array) -> Probes:
        pattern = keys.view(np.uint64) * np.uint64(MULTIPLIER)
        pattern >>= np.uint64(64 - _PATTERN_BITS)
        return cls(keys, _patterns().take(pattern.view(np.int64)))


class Bloom:
    """Each of its ``folds`` halves the memory, and lets more absent keys pass."""

    def __init__(self, run: Run, folds: int = 0) -> None:
        self._run, self.folds = run, folds
        self.words = np.zeros(-(-size(run) >> folds), np.int64)

    def add(self, keys: Array) -> None:
        """For keys in order."""
        places, words = _set_words(self._places(keys), Probes.of(keys).bits)
        self.words[places] |= words

    def add_rows(self, slots: Array, rows: Ragged) -> None:
        """From the stored ones. What damage has put past the end is left out."""
        starts = (slots - row_slots(self._run).start) * _row_length(self._run)
        if self.folds:
            places = ranges(starts, rows.sizes) >> self.folds
            np.bitwise_or.at(self.words, places[is_inside := places < len(self.words)], rows.values[is_inside])
            return
        for row, start in enumerate(starts.tolist()):
            words = self.words[start : start + len(rows[row])]
            words |= rows[row][: len(words)]

    def passes(self, probes: Probes) -> Array:
        """True for each key that the run may have."""
        found: Array = self.words.take(self._places(probes.keys)) & probes.bits == probes.bits
        return found

    def _places(self, keys: Array) -> Array:
        places: Array = keys * _words_for_a_slot(self._run)
        places >>= self._run.shift + self.folds
        return places


def size(run: Run) -> int:
    """In words, unfolded."""
    return _words_for_a_slot(run) << HASH_BITS - run.shift


def row_slots(run: Run) -> range:
    """Those of a stored filter."""
    slots = 1 << HASH_BITS - run.shift
    return range(first := run.id << SLOT_BITS | slots, first + -(-slots // _SLOTS_IN_A_ROW))


def rows(run: Run, keys: Array) -> tuple[Array, Ragged]:
    """The slots and the words of the stored filter's rows, for a range of the run's keys, in order."""
    places, set_words = _set_words(keys * run.filter_words >> run.shift, Probes.of(keys).bits)
    length = _row_length(run)
    first, end = int(places[0]) // length, int(places[-1]) // length + 1
    words = np.zeros((end - first) * length, np.int64)
    words[places - first * length] = set_words
    return np.arange(first, end) + row_slots(run).start, Ragged(words, np.arange(0, len(words) + 1, length))


def _words_for_a_slot(run: Run) -> int:
    return run.filter_words or run.words_needed


def _row_length(run: Run) -> int:
    return run.filter_words * _SLOTS_IN_A_ROW


def _set_words(places: Array, bits: Array) -> tuple[Array, Array]:
    """Each of the rising places once, with all its bits. This is several times as quick as ``bitwise_or.at``."""
    starts = changes(places).nonzero()[0]
    return places[starts], np.bitwise_or.reduceat(bits, starts) if len(starts) else bits


@cache
def _patterns() -> Array:
    bits = np.uint64(1) << (mix(np.arange(1, (4 << _PATTERN_BITS) + 1, dtype=np.uint64)) >> np.uint64(58))
    patterns: Array = np.bitwise_or.reduce(bits.reshape(4, -1)).view(np.int64)
    return patterns
