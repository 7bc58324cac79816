"""The runs of words that a query shares with some texts, in time that follows their length.

Repetitive text matches itself in a number of ways that grows with the square of its length. So a *gram*, a few
neighbouring words, is tried at only a few of its places in each text, and what that finds is then extended.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lshdb.sketch.arrays.hashing import Stretches, hash_windows
from lshdb.sketch.arrays.ragged import Array, Ragged, equal_ranges, groups_of, is_group_start, ranges

_SIEVE_BITS = 16
PLACES_TRIED = 4


class Runs(NamedTuple):
    """In words; ``source_at`` counts through all the sources."""

    source: Array
    at: Array
    source_at: Array
    size: Array

    @classmethod
    def joined(cls, parts: Iterable[Runs]) -> Runs:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def keep(self, which: Array) -> Runs:
        return Runs(*(column[which] for column in self))

    def in_order(self) -> Runs:
        """By source and then by place in the query, each once."""
        runs = self.keep(np.lexsort((self.source_at, self.at, self.source)))
        return runs.keep(is_group_start(runs.at) | is_group_start(runs.source_at))


class Grams:
    """A query's, of one size."""

    def __init__(self, tokens: Array, size: int) -> None:
        self.tokens, self.size = tokens, size
        grams = hash_windows(tokens, size)[: max(0, len(tokens) - size + 1)].view(np.int64)
        self.places = grams.argsort(kind="stable")
        self.grams = grams[self.places]
        self.sieve = np.zeros(1 << max(_SIEVE_BITS, len(grams).bit_length() + 4), bool)
        self.shift = 64 - len(self.sieve).bit_length() + 1
        self.sieve[grams >> self.shift] = True

    @cached_property
    def stretches(self) -> Stretches:
        return Stretches(self.tokens)

    @cached_property
    def keys(self) -> Array:
        """Rising: for each place, where its gram begins among the sorted grams, and then the place itself."""
        starts, counts = groups_of(self.grams)
        keys: Array = starts.repeat(counts) << 32 | self.places
        return keys


class Shared:
    """The grams that a query shares with some sources. A *group* is one gram in one source."""

    def __init__(self, query: Grams, sources: Ragged) -> None:
        self._query, self._sources = query, sources
        grams = hash_windows(sources.values, query.size).view(np.int64)
        held = query.sieve.take(grams >> query.shift).nonzero()[0]
        source = sources.offsets.searchsorted(held, "right") - 1
        first, ours = equal_ranges(query.grams, grams[held])
        real = ((ours > 0) & (held + query.size <= sources.offsets[source + 1])).nonzero()[0]
        keys = source[real] << 32 | first[real]
        order = keys.argsort(kind="stable")
        self._places = held[real[order]]  # in the sources, group by group
        # For each group: where its places begin and how many they are, its source, and the same in the query.
        self._starts, self._theirs = groups_of(keys[order])
        leaders = real[order[self._starts]]
        self._source, self._first, self._ours = source[leaders], first[leaders], ours[leaders]
        self._tries = np.minimum(self._theirs, PLACES_TRIED)
        self.are_all_tried = bool((self._theirs == self._tries).all())

    def tries_by_source(self) -> Array:
        return np.bincount(self._source, self._ours * self._tries, len(self._sources)).astype(np.int64)

    def runs(self, sources: slice, window: range | None) -> Runs:
        """Maximal runs that cover every gram which one of these sources has too, or those in a window of the query."""
        groups = slice(*self._source.searchsorted([sources.start, sources.stop]))
        first, tries = self._first[groups], self._tries[groups]
        lowest, highest = first, first + self._ours[groups]
        if window is not None:
            lowest, highest = (self._query.keys.searchsorted(first << 32 | at) for at in (window.start, window.stop))
        # The query's n-th occurrence meets the source's n-th and its next few, which keeps a repeated text in step.
        counts = (highest - lowest) * tries
        group = np.arange(len(first)).repeat(counts)
        rank, attempt = np.divmod(ranges(np.zeros_like(counts), counts), tries[group])
        rank += (lowest - first)[group]
        at, source = self._query.places[first[group] + rank], self._source[groups][group]
        source_at = self._places[self._starts[groups][group] + (rank + attempt) % self._theirs[groups][group]]
        order = ((source_at - at) << 32 | at).argsort()  # by diagonal, and then along it
        at, source_at, source = at[order], source_at[order], source[order]
        begins = (
            is_group_start(source_at - at) | is_group_start(at - np.arange(len(at))) | is_group_start(source)
        ).nonzero()[0]
        sizes = np.diff(begins, append=len(at)) + self._query.size - 1
        runs = Runs(source[begins], at[begins], source_at[begins], sizes)
        return runs if self.are_all_tried and window is None else self._extended(runs)

    @cached_property
    def _stretches(self) -> Stretches:
        return Stretches(self._sources.values)

    def _extended(self, runs: Runs) -> Runs:
        sources, ours, theirs = self._sources, self._query.stretches, self._stretches
        source, at, source_at, size = (column.copy() for column in runs)
        rooms = {
            -1: np.minimum(at, source_at - sources.offsets[source]),
            1: np.minimum(len(self._query.tokens) - at, sources.offsets[source + 1] - source_at) - size,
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
