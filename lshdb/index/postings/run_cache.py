"""What a load keeps of the runs: their Bloom filters, and the postings of the small ones that it has written.

The small runs are the ones that are merged again and again. A run never changes, so what is known of a live one is
right. A load's reader, its writer and its merges use the cache from their own threads.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lshdb.index.generations import SERIAL_BITS, Generation
from lshdb.index.postings.bloom import Bloom
from lshdb.index.postings.packing import BANDS, Postings, Run
from lshdb.sketch.arrays.ragged import Array, Growing, among, equal_ranges, ranges

_MOST_BYTES = 80 << 20  # of postings and filters together
_FEWEST_POSTINGS = 1 << 20  # that have room, however large the filters are
_BYTES_A_POSTING = 12
_KEYS_AT_A_TIME = 1 << 16


class CachedPostings:
    def __init__(self, base: int, keys: Array, distances: Array) -> None:
        self.size, self._base, self._keys, self._distances = len(keys), base, keys, distances

    def between(self, first_key: int, end_key: int) -> Postings:
        return self._at(slice(*self._keys.searchsorted([first_key, end_key])))

    def find(self, keys: Array) -> Postings:
        return self._at(ranges(*equal_ranges(self._keys, keys)))

    def _at(self, places: Array | slice) -> Postings:
        return Postings(self._keys[places], self._distances[places] + np.int64(self._base))


class Answers(NamedTuple):
    """The postings that some runs have for these sorted keys."""

    keys: Array
    by_run: dict[Run, Postings]

    def cover(self, keys: Array) -> bool:
        return bool(among(keys[:8], self.keys).all() and among(keys, self.keys).all())


class RunCache:
    def __init__(self) -> None:
        self.filters: dict[Run, Bloom] = {}
        self.postings: dict[Run, CachedPostings] = {}
        self.answers: list[Answers] = []  # for the batch that is being written, and for the next
        self.looked_up = 0  # documents
        self._epoch: bytes | None = None

    def keeping(self, run: Run, pieces: Iterable[Postings]) -> Iterator[Postings]:
        """Passes on a new run's pieces, which are in order. It is kept if there is room for it beside its sources."""
        in_filters = sum(made.words.nbytes for made in self.filters.copy().values())
        room = max((_MOST_BYTES - in_filters) // _BYTES_A_POSTING, _FEWEST_POSTINGS)
        if 2 * run.postings > room or run.width > 31:
            yield from pieces
            return
        self._shrink_to(room - run.postings)
        keys, distances = Growing(np.int64), Growing(np.int32)
        for piece in pieces:
            keys.extend(piece.keys)
            distances.extend(piece.sketches - run.base)
            yield piece
        run = run._replace(postings=len(keys.values))
        self.postings[run] = CachedPostings(run.base, keys.values, distances.values)
        if run.kind == BANDS:
            made = Bloom(run)
            for start in range(0, run.postings, _KEYS_AT_A_TIME):
                made.add(keys.values[start : start + _KEYS_AT_A_TIME])
            self.filters[run] = made

    def forget_dead(self, generation: Generation, live: list[Run]) -> None:
        """Those of other generations, and those whose sketches a later run has. Any other may still become live."""
        for known in (self.filters, self.postings):
            for run in known.copy():
                later = (other for other in live if other.id > run.id and other.kind == run.kind)
                is_replaced = any(other.base <= run.base < other.base + other.span for other in later)
                if is_replaced or run.base >> SERIAL_BITS != generation.id:
                    known.pop(run, None)

    def expect_epoch(self, epoch: bytes) -> bool:
        """Forget what was learnt in another epoch. Return whether the epoch is the same."""
        is_same, self._epoch = self._epoch in (None, epoch), epoch
        if not is_same:
            self.filters.clear()
            self.keep_only_filters()
        return is_same

    def keep_only_filters(self) -> None:
        self.postings, self.answers = {}, []

    def _shrink_to(self, postings: int) -> None:
        """The oldest go first."""
        for run, cached in reversed(self.postings.copy().items()):
            if (postings := postings - cached.size) < 0:
                self.postings.pop(run, None)
