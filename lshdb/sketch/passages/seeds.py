"""The runs of words that a query shares with some texts, in time that follows their length.

Repetitive text matches itself in a number of ways that grows with the square of its length. So a *gram*, a few
neighbouring words, is tried at only a few of its places in each text, and what that finds is then extended.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lshdb.sketch.arrays.hashing import Stretches, hash_windows
from lshdb.sketch.arrays.ragged import Array, Ragged, changes, equal_ranges, ranges, runs_of

_SIEVE_BITS = 16
_PLACES_TRIED = 4


class Runs(NamedTuple):
    """In words; ``source_at`` counts through all the sources."""

    source: Array
    at: Array
    source_at: Array
    size: Array

    def keep(self, which: Array) -> Runs:
        return Runs(*(column[which] for column in self))

    def in_order(self) -> Runs:
        """By source and then by place in the query, each once."""
        runs = self.keep(np.lexsort((self.source_at, self.at, self.source)))
        return runs.keep(changes(runs.at) | changes(runs.source_at))


class Grams:
    """A query's, of one size."""

    def __init__(self, tokens: Array, size: int) -> None:
        self._tokens, self._size = tokens, size
        grams = hash_windows(tokens, size)[: max(0, len(tokens) - size + 1)].view(np.int64)
        self._places = grams.argsort(kind="stable")
        self._grams = grams[self._places]
        self._sieve = np.zeros(1 << max(_SIEVE_BITS, len(grams).bit_length() + 4), bool)
        self._shift = 64 - len(self._sieve).bit_length() + 1
        self._sieve[grams >> self._shift] = True

    def runs(self, sources: Ragged) -> tuple[Runs, bool]:
        """Maximal runs that cover every gram which a source has too; and whether they are all the runs there are."""
        grams = hash_windows(sources.values, self._size).view(np.int64)
        held = self._sieve.take(grams >> self._shift).nonzero()[0]
        source = sources.offsets.searchsorted(held, "right") - 1
        first, ours = equal_ranges(self._grams, grams[held])
        real = ((ours > 0) & (held + self._size <= sources.offsets[source + 1])).nonzero()[0]
        real = real[(keys := source[real] << 32 | first[real]).argsort(kind="stable")]
        starts, theirs = runs_of(np.sort(keys))
        # The query's n-th occurrence meets the source's n-th and its next few, which keeps a repeated text in step.
        tries, leaders = np.minimum(theirs, _PLACES_TRIED), real[starts]
        group = np.arange(len(starts)).repeat(counts := ours[leaders] * tries)
        rank, attempt = np.divmod(ranges(np.zeros_like(counts), counts), tries[group])
        at, hits = self._places[first[leaders][group] + rank], real[starts[group] + (rank + attempt) % theirs[group]]
        order = np.lexsort((at, held[hits] - at))
        at, hits = at[order], hits[order]
        begins = (changes(held[hits] - at) | changes(at - np.arange(len(at))) | changes(source[hits])).nonzero()[0]
        runs = Runs(
            source[hits[begins]], at[begins], held[hits[begins]], np.diff(begins, append=len(at)) + self._size - 1
        )
        are_all = bool((theirs == tries).all())
        return runs if are_all else self._extended(runs, sources), are_all

    def _extended(self, runs: Runs, sources: Ragged) -> Runs:
        ours, theirs = Stretches(self._tokens), Stretches(sources.values)
        source, at, source_at, size = (column.copy() for column in runs)
        rooms = {
            -1: np.minimum(at, source_at - sources.offsets[source]),
            1: np.minimum(len(self._tokens) - at, sources.offsets[source + 1] - source_at) - size,
        }
        for side, room in rooms.items():
            growing, step = (room > 0).nonzero()[0], np.ones(len(room), np.int64)
            while len(growing):  # the step doubles while it fits, and then halves
                reach = np.minimum(step[growing], room[growing])
                offset = size[growing] if side > 0 else -reach
                a, b = at[growing] + offset, source_at[growing] + offset
                fits = ours(a, a + reach) == theirs(b, b + reach)
                gain = reach * fits
                size[growing] += gain
                if side < 0:
                    at[growing], source_at[growing] = at[growing] - gain, source_at[growing] - gain
                room[growing] = np.where(fits, room[growing] - reach, reach - 1)
                step[growing] = np.where(fits, 2 * reach, (reach + 1) // 2)
                growing = growing[room[growing] > 0]
        return Runs(source, at, source_at, size)
