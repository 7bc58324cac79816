"""Which texts contain a record of a benchmark: the whole of a short one, or a long run of a long one.

Only the letters of the words count, so that "it's", "it s" and "its" agree; but a run must begin and end where words
of the text do. Each word's first few letters, its *anchor*, say which lengths of run are worth trying from there.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lshdb.sketch.arrays.hashing import Stretches
from lshdb.sketch.arrays.ragged import (
    Array,
    among,
    changes,
    distinct,
    equal_ranges,
    offsets_of,
    ranges,
    runs_of,
    slices,
)
from lshdb.sketch.text.offsets import WHOLE_WORD, Texts
from lshdb.sketch.text.rules import Rules
from lshdb.sketch.text.words import PIECE

FEWEST_WORDS = 6  # a shorter record is in too many texts by chance
WORDS_IN_A_RUN = 13
_FEWEST_BESIDE_SYMBOLS = 4  # "What is 12 + 30 ?" has six words to its writer
_ANCHORS = (4, 12, 24)  # letters
_SIEVE_BITS = 22
_MOST_RECORDS_FOR_A_RUN = 8  # of those that share it, when the likeliest is chosen
_OVERLAP = 4096  # characters, between the pieces of a long text


class Found(NamedTuple):
    texts: Array
    records: Array
    shares: Array  # of the record's letters, those that the text holds in runs


class _Runs(NamedTuple):
    hashes: Array
    records: Array
    starts: Array  # in the record's letters
    sizes: Array
    anchors: Array

    def keep(self, which: Array) -> "_Runs":
        return _Runs(*(column[which] for column in self))


class _Letters:
    """The letters of some texts, end to end, and where their words and the texts begin."""

    def __init__(self, texts: Sequence[str], rules: Rules) -> None:
        self.words = Texts(texts, rules)
        letters = self.words.letters()
        self.hash, self.bounds = Stretches(letters.values), letters.offsets
        self.text_bounds = letters.offsets[self.words.tokens.offsets]


class Benchmark:
    """Of one record or more. ``too_short`` lists those that are not looked for."""

    def __init__(self, records: Sequence[str], rules: Rules) -> None:
        self._rules, self._sizes = rules, np.zeros(len(records), np.int64)
        parts = [self._runs_of(records[part], part.start) for part in _pieces(records)]
        runs = _Runs(*map(np.concatenate, zip(*parts, strict=True)))
        self.too_short: list[int] = np.setdiff1d(np.arange(len(records)), runs.records).tolist()
        self._runs = runs.keep(runs.hashes.argsort(kind="stable"))
        self._sieve = np.zeros(1 << _SIEVE_BITS, bool)
        self._sieve[runs.anchors >> (64 - _SIEVE_BITS)] = True
        self._anchor_sizes = distinct(_anchor_size(runs.sizes)).tolist()
        runs = runs.keep(np.lexsort((runs.sizes, runs.anchors)))
        self._tries = runs.keep(changes(runs.anchors) | changes(runs.sizes))

    def find(self, texts: Sequence[str]) -> Found:
        """Each text that contains a record, with the record of which it holds the most."""
        owners, pieces = _cut(texts)
        hits = [np.empty((2, 0), np.int64)]
        for part in _pieces(pieces):
            for piece, run in self._hits(_Letters(pieces[part], self._rules)):
                hits.append(np.stack([owners[part.start + piece], run]))
        text, run = np.hstack(hits)
        return self._likeliest(text, self._runs.keep(run))

    def _runs_of(self, records: Sequence[str], first_record: int) -> _Runs:
        letters = _Letters(records, self._rules)
        offsets, record = letters.words.tokens.offsets, letters.words.tokens.owners()
        self._sizes[first_record : first_record + len(records)] = np.diff(letters.text_bounds)
        reach, word = offsets_of(letters.words.lengths()), np.arange(len(record))
        lengths, written = np.diff(reach[offsets]), np.array([len(text.split(None, FEWEST_WORDS)) for text in records])
        counts = np.diff(offsets)
        is_checked = (lengths >= FEWEST_WORDS * WHOLE_WORD) | (written >= FEWEST_WORDS) & (
            counts >= _FEWEST_BESIDE_SYMBOLS
        )
        ends, record_ends = reach.searchsorted(reach[:-1] + WORDS_IN_A_RUN * WHOLE_WORD), offsets[record + 1]
        chosen = is_checked[record] & ((ends <= record_ends) | (word == offsets[record]))
        starts, ends = letters.bounds[word[chosen]], letters.bounds[np.minimum(ends, record_ends)[chosen]]
        record, anchors = record[chosen], letters.hash(starts, starts + _anchor_size(ends - starts))
        return _Runs(
            letters.hash(starts, ends),
            first_record + record,
            starts - letters.text_bounds[record],
            ends - starts,
            anchors,
        )

    def _hits(self, letters: _Letters) -> Iterator[tuple[Array, Array]]:
        """Texts, and the runs that they hold."""
        for size in self._anchor_sizes:
            anchors = letters.hash(letters.bounds[:-1], letters.bounds[:-1] + size)
            words = self._sieve.take(anchors >> (64 - _SIEVE_BITS)).nonzero()[0]
            first, counts = equal_ranges(self._tries.anchors, anchors[words])
            starts = letters.bounds[words].repeat(counts)
            ends = starts + self._tries.sizes[ranges(first, counts)]
            text = letters.text_bounds.searchsorted(starts, "right") - 1
            whole = among(ends, letters.bounds) & (ends <= letters.text_bounds[text + 1])
            first, counts = equal_ranges(self._runs.hashes, letters.hash(starts[whole], ends[whole]))
            counts = np.minimum(counts, _MOST_RECORDS_FOR_A_RUN)
            yield text[whole].repeat(counts), ranges(first, counts)

    def _likeliest(self, text: Array, runs: _Runs) -> Found:
        order = np.lexsort((runs.starts, runs.records, text))
        text, runs = text[order], runs.keep(order)
        pair = (changes(text) | changes(runs.records)).cumsum() << 32
        reach = np.maximum.accumulate(pair | runs.starts + runs.sizes)
        gains = reach - np.maximum(pair | runs.starts, np.append(0, reach[:-1]))
        firsts = runs_of(pair)[0]
        text, records = text[firsts], runs.records[firsts]
        shares = np.add.reduceat(gains, firsts) / self._sizes[records]
        order = np.lexsort((records, -shares, text))
        best = order[changes(text[order])]
        return Found(text[best], records[best], shares[best])


def _anchor_size(sizes: Array) -> Array:
    """The longest that fits each run."""
    chosen: Array = np.array(_ANCHORS)[np.searchsorted(_ANCHORS, sizes, "right") - 1]
    return chosen


def _pieces(texts: Sequence[str]) -> Iterator[slice]:
    return slices([len(text) + 1 for text in texts], PIECE)


def _cut(texts: Sequence[str]) -> tuple[Array, Sequence[str]]:
    """Long texts in overlapping pieces, and the text that each piece is from."""
    if max(map(len, texts), default=0) <= PIECE:
        return np.arange(len(texts)), texts
    places = [(row, at) for row, text in enumerate(texts) for at in range(0, len(text), PIECE - _OVERLAP)]
    return np.array([row for row, _ in places]), [texts[row][at : at + PIECE] for row, at in places]
