"""Which texts contain a record of a benchmark: the whole of a short one, or a long run of a long one.

Only the letters of the words count, so that "it's", "it s" and "its" agree; but a run must begin and end where words
of the text do. Each word's first few letters, its *anchor*, say which lengths of run are worth trying from there.

A run counts only if it says something about its record, which takes that half of its words do. A word says nothing if
the run has had it already, if it continues a count such as 1 2 3, or if it lies in a phrase that many records share,
such as a prompt. A text that is left with no run is looked for whole.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lshdb.sketch.arrays.hashing import Stretches
from lshdb.sketch.arrays.ragged import (
    Array,
    among,
    distinct,
    equal_ranges,
    gains,
    groups_of,
    is_group_start,
    offsets_of,
    ranges,
    slices,
)
from lshdb.sketch.text.offsets import WHOLE_WORD, Texts
from lshdb.sketch.text.rules import Rules
from lshdb.sketch.text.words import PIECE

FEWEST_WORDS = 6  # a shorter record is in too many texts by chance
WORDS_IN_A_RUN = 13
_FEWEST_BESIDE_SYMBOLS = 4  # "What is 12 + 30 ?" has six words to its writer
_FEWEST_DIFFERENT_WORDS = 3  # in a text that is looked for whole; numbers that count up add none
# A phrase is a prompt if more records than this share it, or most do.
# The questions about one passage share its words too, but they are fewer.
_MOST_RECORDS_FOR_A_PHRASE = 20
_ANCHORS = (4, 12, 24)  # letters
_SIEVE_BITS = 22
_MOST_RECORDS_FOR_A_RUN = 8  # of those that share it, when the likeliest is chosen
_OVERLAP = 4096  # characters, between the pieces of a long text


class Record(NamedTuple):
    whole: str
    parts: list[str]  # that are also looked for alone


class Found(NamedTuple):
    texts: Array
    records: Array
    shares: Array  # of the letters in the runs of the record, or of a part of it, those that the text holds


class _Runs(NamedTuple):
    hashes: Array
    sought: Array  # the record or part that each is from
    starts: Array  # in its letters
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
        self.of_words = letters


class _Sought(_Letters):
    """Some of a benchmark's texts. The arrays have an entry for each word.

    A character of a script without spaces counts as part of a word, so lengths are in units of ``1 / WHOLE_WORD``.
    """

    def __init__(self, texts: Sequence[str], rules: Rules) -> None:
        super().__init__(texts, rules)
        self.text_of = self.words.tokens.owners()
        self._offsets = self.words.tokens.offsets
        self._lengths = self.words.lengths()
        self._reach = offsets_of(self._lengths)
        written = np.array([len(text.split(None, FEWEST_WORDS)) for text in texts])
        has_symbols = (written >= FEWEST_WORDS) & (np.diff(self._offsets) >= _FEWEST_BESIDE_SYMBOLS)
        self._is_long_enough = (np.diff(self._reach[self._offsets]) >= FEWEST_WORDS * WHOLE_WORD) | has_symbols

    def spans(self, words: int) -> tuple[Array, Array]:
        """Every run of so many words: its first word, and the word after its last."""
        ends = self._reach.searchsorted(self._reach[:-1] + words * WHOLE_WORD)
        firsts = (ends <= self._offsets[self.text_of + 1]).nonzero()[0]
        return firsts, ends[firsts]

    def hashes(self, firsts: Array, ends: Array) -> Array:
        return self.hash(self.bounds[firsts], self.bounds[ends])

    def telling_spans(self, prompts: Array, is_record: Array, words_in_a_run: int) -> tuple[Array, Array]:
        """The runs that count. ``prompts`` has sorted hashes of phrases, and ``is_record`` an entry for each text."""
        firsts, ends = self.spans(FEWEST_WORDS)
        is_prompt = among(self.hashes(firsts, ends), prompts)
        is_own = np.ones(len(self.text_of), bool)
        is_own[ranges(firsts[is_prompt], (ends - firsts)[is_prompt])] = False
        weights, previous = self._lengths * ~self._continue_a_count(), self._previous_places()

        firsts, ends = self.spans(words_in_a_run)
        said = np.zeros(len(firsts), np.int64)
        for step in range(int((ends - firsts).max(initial=0))):
            word = np.minimum(firsts + step, ends - 1)
            said += weights[word] * (is_own[word] & (previous[word] < firsts) & (firsts + step < ends))
        is_telling = 2 * said >= self._reach[ends] - self._reach[firsts]
        firsts, ends = firsts[is_telling], ends[is_telling]

        def for_each_text(values: Array) -> Array:
            return np.diff(offsets_of(values)[self._offsets])

        different = for_each_text(weights * (previous < self._offsets[self.text_of]))
        is_whole = self._is_long_enough & (different >= _FEWEST_DIFFERENT_WORDS * WHOLE_WORD)
        is_whole &= is_record | (for_each_text(is_own) > 0)
        is_whole[self.text_of[firsts]] = False
        return np.append(firsts, self._offsets[:-1][is_whole]), np.append(ends, self._offsets[1:][is_whole])

    def _previous_places(self) -> Array:
        """For each word, where the same word last stood; or -1."""
        tokens = self.words.tokens.values
        order, previous = tokens.argsort(kind="stable"), np.full(len(tokens), -1)
        is_repeat = ~is_group_start(tokens[order])
        previous[order[is_repeat]] = np.roll(order, 1)[is_repeat]
        return previous

    def _continue_a_count(self) -> Array:
        """True for a number or a single letter that is as far from the last as that was from the one before."""
        letters, sizes = self.of_words.values.astype(np.int64), self.of_words.sizes
        continues = np.zeros(len(sizes), bool)
        if not len(sizes):
            return continues
        digits, starts = letters - ord("0"), self.of_words.offsets[:-1]
        is_countable = np.logical_and.reduceat((digits >= 0) & (digits <= 9), starts) | (sizes == 1)
        places = self.of_words.offsets[1:].repeat(sizes) - 1 - np.arange(len(letters))
        values = np.add.reduceat(digits * 10 ** np.minimum(places, 18), starts)
        for step in (1, 2):  # the second is for 1.0 2.0 3.0
            first, second, third = slice(None, -2 * step), slice(step, -step), slice(2 * step, None)
            are_countable = is_countable[first] & is_countable[second] & is_countable[third]
            continues[third] |= are_countable & (values[third] - values[second] == values[second] - values[first])
        return continues


class Benchmark:
    """Of one benchmark or more, whose records are numbered through them all.

    ``too_short`` lists the records that are not looked for.
    """

    def __init__(
        self, benchmarks: Sequence[Sequence[Record]], rules: Rules, words_in_a_run: int = WORDS_IN_A_RUN
    ) -> None:
        self._rules = rules
        counts = [1 + len(record.parts) for records in benchmarks for record in records]
        self._record_of = np.arange(len(counts)).repeat(counts)  # for each text that is sought
        is_record, done, parts = is_group_start(self._record_of), 0, []
        for records in benchmarks:
            prompts = _prompts(records, rules)
            texts = [text for record in records for text in (record.whole, *record.parts)]
            for some in _pieces(texts):
                sought = _Sought(texts[some], rules)
                spans = sought.telling_spans(prompts, is_record[done + some.start : done + some.stop], words_in_a_run)
                parts.append(_runs_of(sought, *spans, done + some.start))
            done += len(texts)
        runs = _Runs(*map(np.concatenate, zip(*parts, strict=True)))
        self.too_short: list[int] = np.setdiff1d(np.arange(len(counts)), self._record_of[runs.sought]).tolist()
        runs = runs.keep(np.lexsort((runs.starts, runs.sought)))
        self._sizes = np.bincount(runs.sought, _gains(runs.sought, runs), done)
        self._runs = runs.keep(runs.hashes.argsort(kind="stable"))
        self._sieve = np.zeros(1 << _SIEVE_BITS, bool)
        self._sieve[runs.anchors >> (64 - _SIEVE_BITS)] = True
        self._anchor_sizes = distinct(_anchor_size(runs.sizes)).tolist()
        runs = runs.keep(np.lexsort((runs.sizes, runs.anchors)))
        self._tries = runs.keep(is_group_start(runs.anchors) | is_group_start(runs.sizes))

    def find(self, texts: Sequence[str]) -> Found:
        """Each text that contains a record, with the record of which it holds the most."""
        owners, pieces = _cut(texts)
        hits = [np.empty((2, 0), np.int64)]
        for part in _pieces(pieces):
            for piece, run in self._hits(_Letters(pieces[part], self._rules)):
                hits.append(np.stack([owners[part.start + piece], run]))
        text, run = np.hstack(hits)
        return self._likeliest(text, self._runs.keep(run))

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
        order = np.lexsort((runs.starts, runs.sought, text))
        text, runs = text[order], runs.keep(order)
        pair = (is_group_start(text) | is_group_start(runs.sought)).cumsum()
        firsts = groups_of(pair)[0]
        text, sought = text[firsts], runs.sought[firsts]
        shares = np.add.reduceat(_gains(pair, runs), firsts) / self._sizes[sought]
        order = np.lexsort((sought, -shares, text))
        best = order[is_group_start(text[order])]
        return Found(text[best], self._record_of[sought[best]], shares[best])


def _prompts(records: Sequence[Record], rules: Rules) -> Array:
    """The sorted hashes of the phrases that many of a benchmark's records share. Copies of a record count once."""
    texts, held = list(dict.fromkeys(record.whole for record in records)), []
    for some in _pieces(texts):
        sought = _Sought(texts[some], rules)
        firsts, ends = sought.spans(FEWEST_WORDS)
        hashes, text = sought.hashes(firsts, ends), sought.text_of[firsts]
        order = np.lexsort((hashes, text))
        held.append(hashes[order][is_group_start(hashes[order]) | is_group_start(text[order])])
    phrases, holders = np.unique(np.concatenate(held), return_counts=True)
    prompts: Array = phrases[holders > min(_MOST_RECORDS_FOR_A_PHRASE, max(len(texts) // 2, 1))]
    return prompts


def _runs_of(sought: _Sought, firsts: Array, ends: Array, first_text: int) -> _Runs:
    text, starts, stops = sought.text_of[firsts], sought.bounds[firsts], sought.bounds[ends]
    anchors = sought.hash(starts, starts + _anchor_size(stops - starts))
    return _Runs(
        sought.hash(starts, stops), first_text + text, starts - sought.text_bounds[text], stops - starts, anchors
    )


def _gains(groups: Array, runs: _Runs) -> Array:
    return gains(groups, runs.starts, runs.starts + runs.sizes)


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
