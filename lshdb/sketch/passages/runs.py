"""The maximal runs of words that a query shares with other texts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lshdb.sketch.arrays.hashing import hash_windows
from lshdb.sketch.arrays.ragged import Array, Ragged, among, distinct, equal_ranges, offsets_of, ranges, runs_of, slices
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.text import templates
from lshdb.sketch.text.offsets import WHOLE_WORD, locate_words, words_of
from lshdb.sketch.text.rules import Rules, default_rules
from lshdb.sketch.text.words import PIECE

_SIEVE_BITS = 18


class Evidence(NamedTuple):
    """Each run is its start and end in the query and in the source: code points, end exclusive."""

    containment: float  # the share of the query's words that lie in the runs
    runs: list[list[int]]


class _Runs(NamedTuple):
    """In words; ``source_at`` counts through all the sources."""

    source: Array
    at: Array
    source_at: Array
    size: Array

    def keep(self, which: Array) -> "_Runs":
        return _Runs(*(column[which] for column in self))

    def reach(self) -> Array:
        """For runs in order: the furthest end in the query so far. It rises with the source too."""
        return np.maximum.accumulate(self.source << 32 | self.at + self.size)


class Query:
    """A text prepared for comparison with many sources. A *gram* is ``min_words`` neighbouring words."""

    def __init__(
        self,
        text: str,
        min_words: int,
        rules: Rules | None = None,
        or_whole: bool = False,
        template: Rules | None = None,
    ) -> None:
        """With ``or_whole``, a text that is shorter than ``min_words`` is looked for whole.

        ``template`` holds one that the sources were not indexed without. Its words match nothing, and do not count.
        """
        self._rules = rules or default_rules()
        self._words, self._shortest = locate_words(text, self._rules), min_words * WHOLE_WORD
        tokens = self._words.tokens
        hidden = templates.covered(Ragged.single(tokens), template.template if template else {}).nonzero()[0]
        tokens[hidden], self._counted = ~hidden.view(np.uint64), len(tokens) - len(hidden)
        if or_whole and len(tokens):
            min_words, self._shortest = min(min_words, len(tokens)), min(self._shortest, int(self._words.lengths.sum()))
        self._min_words = min_words
        grams = hash_windows(tokens, min_words)[: max(0, len(tokens) - min_words + 1)].view(np.int64)
        self._grams, self._vocabulary = np.sort(grams), np.sort(tokens)
        self._sieve = np.zeros(1 << _SIEVE_BITS, bool)
        self._sieve[grams >> (64 - _SIEVE_BITS)] = True
        self._lengths = offsets_of(self._words.lengths)
        # The query's grams, sorted by gram and then by the word before; and likewise by the word after.
        self._sides = {}
        for step in (-1, min_words):
            beside = np.append(self._vocabulary.searchsorted(tokens), len(tokens))[np.arange(len(grams)) + step]
            keys = self._grams.searchsorted(grams) << 32 | beside
            self._sides[step] = np.sort(keys), keys.argsort()

    def evidence(self, sources: Sequence[str]) -> Iterator[tuple[int, Evidence]]:
        """For each source that shares a run, by its place in the list."""
        for part in slices([len(source) + 1 for source in sources], 2 * PIECE):
            texts = words_of(sources[part], self._rules)
            runs = self._runs(texts.tokens)
            if not len(runs.at):
                continue
            reach, (starts, counts) = runs.reach(), runs_of(runs.source)
            covered = np.add.reduceat(reach - np.maximum(runs.source << 32 | runs.at, np.append(0, reach[:-1])), starts)
            in_query = self._words.starts[runs.at], self._words.ends[runs.at + runs.size - 1]
            in_source = texts.spans(runs.source, runs.source_at, runs.source_at + runs.size - 1)
            spans = np.column_stack([*in_query, *in_source]).tolist()
            for source, start, count, words in np.column_stack([runs.source[starts], starts, counts, covered]).tolist():
                yield part.start + source, Evidence(words / self._counted, spans[start : start + count])

    def _runs(self, tokens: Ragged) -> _Runs:
        """By source, and then in the query's order."""
        grams = hash_windows(tokens.values, self._min_words).view(np.int64)
        held = self._sieve.take(grams >> (64 - _SIEVE_BITS)).nonzero()[0]
        source = tokens.offsets.searchsorted(held, "right") - 1
        real = among(grams[held], self._grams) & (held + self._min_words <= tokens.offsets[source + 1])
        held, source = held[real], source[real]
        ranks = self._grams.searchsorted(grams[held])
        (at, hit), (last, _) = (self._extremes(tokens, held, source, ranks, step) for step in self._sides)
        runs = _Runs(source[hit], at, held[hit], last - at + self._min_words)
        runs = runs.keep(self._lengths[at + runs.size] - self._lengths[at] >= self._shortest)
        runs = runs.keep(np.lexsort((runs.source_at, -runs.size, runs.at, runs.source)))
        # Repetitive text also matches itself shifted: drop a run that lies, on both sides, inside another.
        reach = runs.reach()
        outer, ends = reach.searchsorted(reach), runs.source_at + runs.size
        inside = (runs.source_at >= runs.source_at[outer]) & (ends <= ends[outer])
        return runs.keep(~inside | (outer == np.arange(len(outer))))

    def _extremes(self, tokens: Ragged, held: Array, source: Array, ranks: Array, step: int) -> tuple[Array, Array]:
        """Equal grams whose words ``step`` away differ: the starts of runs, or their ends, by diagonal.

        Listing only these keeps a text that repeats one word from costing the square of its length.
        """
        beside = tokens.values.take(held + step, mode="clip")
        inside = (held + step >= tokens.offsets[source]) & (held + step < tokens.offsets[source + 1])
        # No word of the query, nor its edge, has the rank given to an unknown word or a source's edge.
        known = inside & among(beside, self._vocabulary)
        wanted = ranks << 32 | np.where(known, self._vocabulary.searchsorted(beside), len(self._vocabulary) + 1)
        keys, places = self._sides[step]
        starts = keys.searchsorted(np.append(ranks << 32, wanted + 1))
        counts = keys.searchsorted(np.append(wanted, (ranks + 1) << 32)) - starts
        at, hit = places[ranges(starts, counts)], np.tile(np.arange(len(held)), 2).repeat(counts)
        by_diagonal = np.lexsort((at, held[hit] - at))
        return at[by_diagonal], hit[by_diagonal]


def occurrences(phrases: Ragged, texts: Ragged) -> Iterator[tuple[int, int]]:
    """(phrase, text) for each text whose tokens hold the whole of a phrase's. Empty phrases are found nowhere."""
    owners = texts.owners()
    for size in distinct(phrases.sizes[phrases.sizes > 0]).tolist():
        rows = (phrases.sizes == size).nonzero()[0]
        wanted = Buckets(hash_windows(phrases.values, size)[phrases.offsets[rows]].view(np.int64), rows).by_key()
        grams = hash_windows(texts.values, size).view(np.int64)
        at = among(grams, wanted.keys).nonzero()[0]
        at = at[at + size <= texts.offsets[owners[at] + 1]]
        starts, counts = equal_ranges(wanted.keys, grams[at])
        for pair in distinct(wanted.nodes[ranges(starts, counts)] << 32 | owners[at].repeat(counts)).tolist():
            yield pair >> 32, pair & 0xFFFFFFFF
