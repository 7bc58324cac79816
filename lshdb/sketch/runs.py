"""The maximal runs of words that a query shares with other texts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lshdb.sketch.hashing import hash_windows
from lshdb.sketch.offsets import WHOLE_WORD, Words, locate_words
from lshdb.sketch.ragged import Array, among, offsets_of, ranges
from lshdb.sketch.words import tokenise

_SIEVE_BITS = 18


class Run(NamedTuple):
    """Offsets are code points of the original texts, end exclusive."""

    query_start: int
    query_end: int
    source_start: int
    source_end: int


class Evidence(NamedTuple):
    containment: float  # the share of the query's words that lie in the runs
    runs: list[Run]


class Query:
    """A text prepared for comparison with many sources."""

    def __init__(self, text: str, min_words: int) -> None:
        self.words, self.min_words = locate_words(text), min_words
        self._grams = self._grams_of(self.words.tokens)
        self._ordered = np.sort(self._grams)
        self._sieve = np.zeros(1 << _SIEVE_BITS, bool)
        self._sieve[self._grams >> (64 - _SIEVE_BITS)] = True
        self._lengths = offsets_of(self.words.lengths)

    def _grams_of(self, tokens: Array) -> Array:
        return hash_windows(tokens, self.min_words)[: max(0, len(tokens) - self.min_words + 1)].view(np.int64)

    def _held(self, grams: Array) -> Array:
        """The positions of the grams that the query also has."""
        likely = self._sieve[grams >> (64 - _SIEVE_BITS)].nonzero()[0]
        held: Array = likely[among(grams[likely], self._ordered)]
        return held

    def screen(self, sources: Sequence[str]) -> list[int]:
        """The sources that may share a run; much cheaper than asking each for its evidence."""
        tokens = tokenise(sources)
        hits = self._held(self._grams_of(tokens.values))
        return list(np.unique(tokens.offsets.searchsorted(hits, "right") - 1).tolist())

    def evidence(self, source: str) -> Evidence:
        words = locate_words(source)
        at, source_at, size = self._runs(words)
        if not len(at):
            return Evidence(0.0, [])
        reach = np.maximum.accumulate(at + size)
        covered = (reach - np.maximum(at, np.append(0, reach[:-1]))).sum()
        columns = (
            self.words.starts[at],
            self.words.ends[at + size - 1],
            words.starts[source_at],
            words.ends[source_at + size - 1],
        )
        runs = list(map(Run._make, np.column_stack(columns).tolist()))
        return Evidence(int(covered) / len(self.words.tokens), runs)

    def _runs(self, source: Words) -> tuple[Array, Array, Array]:
        """Each run's first word in the query and in the source, and its word count, in the query's order."""
        grams = self._grams_of(source.tokens)
        held = self._held(grams)
        (at, source_at), (last, _) = (self._extremes(source, grams, held, step) for step in (-1, self.min_words))
        size = last - at + self.min_words
        order = np.lexsort((source_at, -size, at))
        order = order[(self._lengths[at + size] - self._lengths[at])[order] >= self.min_words * WHOLE_WORD]
        at, source_at, size = at[order], source_at[order], size[order]
        # Repetitive text also matches itself shifted: drop a run that lies, on both sides, inside another.
        reach = np.maximum.accumulate(at + size)
        outer = reach.searchsorted(reach)
        inside = (source_at >= source_at[outer]) & (source_at + size <= (source_at + size)[outer])
        keep = ~inside | (outer == np.arange(len(at)))
        return at[keep], source_at[keep], size[keep]

    def _extremes(self, source: Words, grams: Array, held: Array, step: int) -> tuple[Array, Array]:
        """Equal grams whose words ``step`` away differ: the starts of runs, or their ends, by diagonal.

        Listing only these keeps a text that repeats one word from costing the square of its length.
        """
        own = np.arange(len(self._grams))
        # The padding differs between the two, so a text's edge always ends a run.
        beside = np.concatenate(
            [
                np.append(self.words.tokens, np.uint64(1))[own + step],
                np.append(source.tokens, np.uint64(2))[held + step],
            ]
        )
        gram_ranks = self._ordered.searchsorted(np.concatenate([self._grams, grams[held]]))
        keys = gram_ranks << 32 | np.sort(beside).searchsorted(beside)
        wanted, order = keys[: len(own)], keys[len(own) :].argsort()
        offered = keys[len(own) :][order]
        gram = wanted >> 32 << 32
        starts = offered.searchsorted(np.concatenate([gram, wanted + 1]))
        counts = offered.searchsorted(np.concatenate([wanted, gram + (1 << 32)])) - starts
        at, source_at = np.tile(own, 2).repeat(counts), held[order[ranges(starts, counts)]]
        by_diagonal = np.lexsort((at, source_at - at))
        return at[by_diagonal], source_at[by_diagonal]
