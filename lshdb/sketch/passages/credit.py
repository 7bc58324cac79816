"""Which source is credited with which words of a query.

Many sources may hold the same words, and each word is credited to one at most. The sources take turns, and next is
always the one that explains the most of what is left. It is credited only with stretches as long as a passage. A
shorter scrap, such as the "The" with which two copies of one text both begin, says nothing about who used whom.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lshdb.sketch.arrays.ragged import Array, Bools, Int64s, gains, groups_of, offsets_of, ranges
from lshdb.sketch.passages.runs import Evidence, Query

_A_PASSAGE = 1 - 1e-9  # Lengths are sums of fractions of the shortest passage.


class Turn(NamedTuple):
    source: int  # its place among the sources
    words: Int64s  # those that match, of the stretches that it is credited with
    marks: list[tuple[int, int]]  # Those stretches, cut where one passage ends: a first word, and the word after.


class Matches:
    """All the verbatim runs that a query shares with its sources."""

    def __init__(self, query: Query, sources: Sequence[Evidence]) -> None:
        self._query = query
        self._sources = sources
        runs = [source.runs for source in sources]
        self._source = np.arange(len(runs)).repeat(list(map(len, runs)))
        joined = np.concatenate(runs) if runs else np.empty((0, 3), np.int64)
        self._start: Int64s = joined[:, 1]
        self._end: Int64s = joined[:, 2]

    def words_by(self, groups: Int64s, count: int, beyond: Bools | None = None) -> Int64s:
        """``groups`` has a number for each source. For each group: how many words match in any of its sources.

        ``beyond`` marks sources whose words are not counted for any group.
        """
        start = self._start
        end = self._end
        if beyond is not None and beyond.any():
            runs = beyond[self._source]
            places = len(self._query.tokens) + 1
            depth = (np.bincount(start[runs], minlength=places) - np.bincount(end[runs], minlength=places)).cumsum()
            counted_before = offsets_of(depth == 0)
            start = counted_before[start]
            end = counted_before[end]
        group = groups[self._source]
        order = (group << 32 | start).argsort()
        added = gains(group[order], start[order], end[order])
        return np.bincount(group[order], added, count).astype(np.int64)

    def words(self, chosen: Bools) -> int:
        """How many words match in any of the chosen sources."""
        return int(self.words_by(chosen.astype(np.int64), 2)[1])

    def credit(self, tiers: Sequence[Bools]) -> Iterator[Turn]:
        """Each tier marks some sources, which take all their turns before the next tier's. Of equals the first wins."""
        is_open = np.ones(len(self._query.tokens), bool)
        for tier in tiers:
            runs = tier[self._source].nonzero()[0]
            while len(runs):
                # What a source has of the open words bounds what it can be credited with, and is quick to count.
                open_before = np.append(0, (self._lengths * is_open).cumsum())
                open_in_run = open_before[self._end[runs]] - open_before[self._start[runs]]
                bounds = np.bincount(self._source[runs], open_in_run, len(self._sources)).round(6)
                turn = self._best_turn(bounds, is_open)
                if turn is None:
                    break
                yield turn
                for first, end in turn.marks:
                    is_open[first:end] = False
                bounds[turn.source] = 0
                runs = runs[bounds[self._source[runs]] >= _A_PASSAGE]

    @cached_property
    def _lengths(self) -> Array:
        return self._query.lengths_in_passages()

    def _best_turn(self, bounds: Array, is_open: Bools) -> Turn | None:
        """The bound of each source that is tried becomes its exact length."""
        tried: dict[int, Turn] = {}
        while bounds[best := int(bounds.argmax())] >= _A_PASSAGE:
            if best in tried:
                return tried[best]
            tried[best] = self._turn(best, is_open)
            bounds[best] = self._lengths[tried[best].words].sum().round(6)
        return None

    def _turn(self, source: int, is_open: Bools) -> Turn:
        """A passage explains its changed words too, or whoever made the same small change would be a source."""
        evidence = self._sources[source]
        firsts, ends = evidence.bounds
        is_taken = np.zeros(len(is_open), bool)
        is_taken[ranges(firsts, ends - firsts)] = True
        stretch_of = np.cumsum(~(is_taken & is_open))  # Neighbouring words that it may take have the same number.

        words = evidence.words[is_open[evidence.words]]
        is_long = np.bincount(stretch_of[words], self._lengths[words]) >= _A_PASSAGE
        words = words[is_long[stretch_of[words]]]
        marks = []
        for start, count in zip(*(column.tolist() for column in groups_of(stretch_of[words])), strict=True):
            marks += self._cut(words[start : start + count], ends)
        return Turn(source, words, marks)

    def _cut(self, words: Int64s, ends: Int64s) -> list[tuple[int, int]]:
        """One stretch, cut at the ends of passages wherever that leaves a passage's length on both sides."""
        length_before = np.append(0, self._lengths[words].cumsum())
        marks = []
        start = 0
        for cut in words.searchsorted(ends[(ends > words[0]) & (ends <= words[-1])]).tolist():
            if min(length_before[cut] - length_before[start], length_before[-1] - length_before[cut]) >= _A_PASSAGE:
                marks.append((int(words[start]), int(words[cut - 1]) + 1))
                start = cut
        return [*marks, (int(words[start]), int(words[-1]) + 1)]
