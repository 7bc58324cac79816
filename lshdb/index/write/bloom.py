"""Spares a first load its look-ups: what this load never wrote cannot be in a collection that was empty."""

import numpy as np

from lshdb.index.generations import Lock
from lshdb.sketch.arrays.hashing import MULTIPLIER
from lshdb.sketch.arrays.ragged import Array

_WORD_BITS = 22  # 32 MiB; past some millions of documents it fills up and look-ups return


class WrittenKeys:
    """A Bloom filter over the 64-bit keys written so far. It gives up once anyone else writes."""

    def __init__(self) -> None:
        self._words: Array | None = None
        self._pending: list[Array] = []
        self._expected: tuple[int, int] | None = None
        self._valid = False

    def begin(self, lock: Lock) -> None:
        """Call once before each write."""
        generation = lock.generation
        self._valid = not lock.documents or (self._valid and self._expected == (generation.id, generation.version))
        self._expected = generation.id, generation.version + 1
        self._record()

    def may_exist(self, keys: Array) -> Array:
        if not self._valid or self._words is None:
            return np.full(len(keys), not self._valid)
        words, bits = _places(keys)
        found: Array = self._words[words] & bits == bits
        return found

    def check_and_add(self, keys: Array) -> Array:
        """``may_exist``, for keys that this write stores. They count as written from the next one on."""
        self._pending.append(keys)
        return self.may_exist(keys)

    def _record(self) -> None:
        while self._pending:
            keys = self._pending.pop()
            if self._valid:
                if self._words is None:
                    self._words = np.zeros(1 << _WORD_BITS, np.uint64)
                words, bits = _places(keys)
                while len(words):  # of two keys in one word, each round may record only one
                    self._words[words] |= bits
                    lost = self._words[words] & bits != bits
                    words, bits = words[lost], bits[lost]


def _places(keys: Array) -> tuple[Array, Array]:
    """Three bits of one word, so that a key costs one cache miss."""
    spread, one = keys.view(np.uint64) * np.uint64(MULTIPLIER), np.uint64(1)
    bits = one << (spread >> 20 & 63) | one << (spread >> 26 & 63) | one << (spread >> 32 & 63)
    return (spread >> (64 - _WORD_BITS)).view(np.int64), bits
