"""The passages that a query shares with other texts: long runs of words, and chains of shorter ones."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from lshdb.sketch.arrays.hashing import hash_windows
from lshdb.sketch.arrays.ragged import (
    Array,
    Ragged,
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
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.passages.chains import chains
from lshdb.sketch.passages.quotes import quoted
from lshdb.sketch.passages.seeds import PLACES_TRIED, Grams, Runs, Shared
from lshdb.sketch.text import templates
from lshdb.sketch.text.offsets import WHOLE_WORD, Located, Texts, words_of
from lshdb.sketch.text.rules import Rules, default_rules

USUAL_GAP = 4
_SHORTEST_SEED = 3
_TRIES_AT_A_TIME = 1 << 15  # pairs of a place in the query and one in a source
# A chain comes about by chance more easily than a run. So it needs more matched words than ``min_words``: this many for
# each word by which its longest run falls short, up to the second number.
_MORE_FOR_A_WORD_SHORT, _MOST_MORE = 3, 6


@dataclass
class Evidence:
    """What a query shares with one source."""

    containment: float  # the share of the query's words that match
    # A row for each verbatim run: its passage's number, its first word in the query and the word after its last,
    # and with ``Query.evidence(spans=True)``, its start and end in the query and in the source, in code points.
    runs: Array

    @cached_property
    def words(self) -> Array:
        """Those of the query that match."""
        if len(self.runs) == 1:
            return np.arange(self.runs[0, 1], self.runs[0, 2])
        return distinct(ranges(self.runs[:, 1], self.runs[:, 2] - self.runs[:, 1]))

    @property
    def bounds(self) -> tuple[Array, Array]:
        """For each passage, its first word in the query and the word after its last. Both rise."""
        starts, counts = groups_of(self.runs[:, 0])
        return self.runs[starts, 1], self.runs[starts + counts - 1, 2]

    @property
    def passages(self) -> list[list[int]]:
        """Each one's start and end in the query and in the source."""
        found: dict[int, list[int]] = {}
        for number, _, _, start, end, source_start, source_end in self.runs.tolist():
            found.setdefault(number, [start, end, source_start, source_end])[1::2] = end, source_end
        return list(found.values())


class Query:
    """A text prepared for comparison with many sources. A word that is *hidden* matches nothing, and does not count."""

    def __init__(
        self,
        text: str,
        min_words: int,
        rules: Rules | None = None,
        max_gap: int = USUAL_GAP,
        or_whole: bool = False,
        words: Texts | None = None,
    ) -> None:
        """With ``or_whole``, a text shorter than ``min_words`` is looked for whole. ``words`` are its own, if known."""
        self.text = text
        self._rules = rules or default_rules()
        self._words = words or words_of([text], self._rules)
        self.tokens = self._words.tokens.values.copy()  # Hiding a word changes its token.
        self.hidden = np.zeros(len(self.tokens), bool)
        # These two are in sixths of a word: the text's length up to each word, and that of the shortest passage.
        self._reach = offsets_of(self._words.lengths())
        self._shortest = min_words * WHOLE_WORD
        if or_whole and len(self.tokens):
            min_words = min(min_words, len(self.tokens))
            self._shortest = min(self._shortest, int(self._reach[-1]))
        self._min_words = min_words
        self._max_gap = max_gap
        self._grams: dict[int, Grams] = {}  # by their size
        self._seed = min(min_words, max(_SHORTEST_SEED, min_words * 3 // 8)) if max_gap else min_words

    @property
    def counted(self) -> int:
        return len(self.tokens) - int(self.hidden.sum())

    @cached_property
    def spans(self) -> tuple[Array, Array]:
        """Where each word starts and ends."""
        return self._words.all_spans()

    def ends_of_long_runs(self) -> Array:
        """For each word, the end of the shortest run from it that is a passage; past the text if there is none."""
        return self._reach.searchsorted(self._reach[:-1] + self._shortest)

    def lengths_in_passages(self) -> Array:
        """For each word, how much of a shortest passage it is."""
        return np.diff(self._reach) / self._shortest

    def hide(self, which: Array) -> None:
        self.hidden |= which
        self.tokens[which] = ~which.nonzero()[0].view(np.uint64)
        self._grams.clear()

    def hide_template(self, template: Rules) -> None:
        """One that the sources were not indexed without."""
        self.hide(templates.covered(Ragged.single(self.tokens), template.template))

    def hide_quotations(self) -> None:
        self.hide(quoted(self.text, self.spans[0]))

    def evidence_in(self, source: str) -> list[Evidence]:
        """Empty if they share no passage."""
        return [found for _, found in self.evidence(words_of([source], self._rules))]

    def evidence(self, sources: Texts | Located, spans: bool = True) -> Iterator[tuple[int, Evidence]]:
        """For each source that shares a passage, by its place among them."""
        for runs, passage in self._passages(sources.tokens):
            if not len(passage):
                continue
            starts, ordered = groups_of(runs.source)[0], runs.in_order()
            matched = np.add.reduceat(gains(ordered.source, ordered.at, ordered.at + ordered.size), starts)
            rows = np.column_stack(
                [passage, runs.at, runs.at + runs.size, *(self._spans(runs, sources) if spans else ())]
            )
            shares, bounds = (matched / self.counted).tolist(), pairwise([*starts.tolist(), len(rows)])
            for source, share, (start, end) in zip(runs.source[starts].tolist(), shares, bounds, strict=True):
                yield source, Evidence(share, rows[start:end])

    def _spans(self, runs: Runs, texts: Texts | Located) -> tuple[Array, ...]:
        in_source = texts.spans(runs.source, runs.source_at, runs.source_at + runs.size - 1)
        return self.spans[0][runs.at], self.spans[1][runs.at + runs.size - 1], *in_source

    def _shared(self, sources: Ragged, size: int) -> Shared:
        if size not in self._grams:
            self._grams[size] = Grams(self.tokens, size)
        return Shared(self._grams[size], sources)

    def _passages(self, sources: Ragged) -> Iterator[tuple[Runs, Array]]:
        """What ``_chained`` gives, for some sources at a time.

        Repetitive text has a run at almost every word, of which few end up in a passage. So a source with many is
        taken a window of the query at a time, and only the runs of each window's passages are chained in the end.
        """
        shared = [self._shared(sources, self._seed)]
        if not shared[0].are_all_tried and self._seed < self._min_words:
            shared.append(self._shared(sources, self._min_words))
        tries = shared[0].tries_by_source()
        for some in slices(tries, _TRIES_AT_A_TIME):
            if tries[some].sum() <= _TRIES_AT_A_TIME:
                runs = Runs.joined(grams.runs(some, None) for grams in shared)
            else:
                runs = Runs.joined(
                    self._chained(Runs.joined(grams.runs(some, window) for grams in shared))[0]
                    for window in self._windows()
                )
            yield self._chained(runs)

    def _windows(self) -> Iterator[range]:
        """They overlap so far that enough of any chain, to either side of each of its runs, lies in one of them."""
        overlap = 2 * (self._min_words + _MOST_MORE) * (self._max_gap + _SHORTEST_SEED)
        step = max(_TRIES_AT_A_TIME // PLACES_TRIED, overlap)
        return (range(start, start + step + overlap) for start in range(0, len(self.tokens), step))

    def _chained(self, runs: Runs) -> tuple[Runs, Array]:
        """The runs of each passage in turn, by source and then in the query's order; and each one's passage."""
        reach = self._reach
        shortest_seed = min(self._seed * WHOLE_WORD, self._shortest)
        runs = runs.keep(reach[runs.at + runs.size] - reach[runs.at] >= shortest_seed).in_order()
        chain = chains(runs, reach, self._max_gap) if self._max_gap and len(runs.at) > 1 else np.arange(len(runs.at))
        order = chain.argsort(kind="stable")
        runs, chain = runs.keep(order), chain[order]
        starts, counts = groups_of(chain)
        begins, ends = reach[runs.at], reach[runs.at + runs.size]
        matched = np.add.reduceat(gains(chain, begins, ends), starts)
        short_by = np.maximum(self._shortest - np.maximum.reduceat(ends - begins, starts), 0)
        needed = self._shortest + np.minimum(_MORE_FOR_A_WORD_SHORT * short_by, _MOST_MORE * WHOLE_WORD)
        chosen = (matched >= needed).nonzero()[0]
        # A place in the query keeps its best alignment: a passage that lies inside another goes.
        first, last = starts[chosen], (starts + counts - 1)[chosen]
        source, end = runs.source[first], (runs.at + runs.size)[last]
        order = np.lexsort((runs.source_at[first], -matched[chosen], -end, runs.at[first], source))
        chosen = chosen[order[is_group_start(np.maximum.accumulate((source << 32 | end)[order]))]]
        return runs.keep(ranges(starts[chosen], counts[chosen])), np.arange(len(chosen)).repeat(counts[chosen])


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
