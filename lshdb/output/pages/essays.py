"""A checked text as the evidence page shows it: once, with each passage credited to one source."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lshdb.output.pages.marking import Piece, ending, mark, opening, shortened, spans_of
from lshdb.sketch.arrays.ragged import Array, groups_of
from lshdb.sketch.passages.credit import copied, credit
from lshdb.sketch.passages.runs import Evidence, Query

_SOURCES_SHOWN, _PASSAGES_SHOWN, _OTHERS_LISTED = 20, 50, 100
_CONTEXT = 80  # characters around a passage in its source
_WHOLE_UP_TO = 50_000


class Stretch(NamedTuple):
    """Some of the text. One in a passage has its source's number, and its own; its marked pieces were changed."""

    pieces: list[Piece]
    source: int = 0
    number: int = 0


class Excerpt(NamedTuple):
    number: int
    before: str
    pieces: list[Piece]
    after: str


class Credited(NamedTuple):
    id: str
    share: float  # of the text's words, all that it has
    adds: float  # beyond the sources before it
    excerpts: list[Excerpt]


class Essay(NamedTuple):
    name: str
    words: int
    copied: float
    stretches: list[Stretch]
    credited: list[Credited]
    others: list[tuple[str, float]]  # the first of the sources that add nothing
    other_count: int
    weak_count: int  # sources under the least share that was asked for


def essay(
    name: str,
    query: Query,
    found: list[tuple[str, Evidence]],
    least: float,
    texts: Callable[[list[str]], dict[str, str]],
) -> Essay:
    """``found`` has the best source first, and ``texts`` fetches sources by id."""
    sources = [source for source in found if source[1].containment >= least]
    turns = list(credit(len(query.tokens), [evidence for _, evidence in sources]))
    owner, taken = np.zeros(len(query.tokens), np.int64), {place for place, _ in turns}
    for number, (_, words) in enumerate(turns, 1):
        owner[words] = number
    parts = sorted(
        part for number, (place, _) in enumerate(turns, 1) for part in _parts(owner, number, sources[place][1])
    )
    stored = texts([sources[place][0] for place, _ in turns[:_SOURCES_SHOWN]])
    credited = [
        Credited(sources[at][0], sources[at][1].containment, len(words) / query.counted, []) for at, words in turns
    ]
    stretches, done, (starts, ends) = [], 0, query.spans
    for number, (first, end, source, in_source) in enumerate(parts, 1):
        shown = source <= _SOURCES_SHOWN and len(credited[source - 1].excerpts) < _PASSAGES_SHOWN
        if shown:
            credited[source - 1].excerpts.append(_excerpt(number, stored.get(credited[source - 1].id, ""), in_source))
        start, changed = int(starts[first]), spans_of(owner[first:end] == 0, starts[first:end], ends[first:end])
        pieces = mark(query.text[start : ends[end - 1]], [(a - start, b - start) for a, b in changed], _WHOLE_UP_TO)
        stretches += [_plain(query.text, done, start), Stretch(pieces, source, number * shown)]
        done = int(ends[end - 1])
    others = [(key, evidence.containment) for place, (key, evidence) in enumerate(sources) if place not in taken]
    return Essay(
        name,
        query.counted,
        copied(len(owner), [evidence for _, evidence in sources]) / max(query.counted, 1),
        [*stretches, _plain(query.text, done, len(query.text))] if parts else [],
        credited,
        others[:_OTHERS_LISTED],
        len(others),
        len(found) - len(sources),
    )


def marked_whole(query: Query, found: list[Evidence]) -> tuple[list[Piece], int, int]:
    """The text with the words that match marked, their number, and that of all its words."""
    matches = np.zeros(len(query.tokens), bool)
    for evidence in found:
        matches[evidence.words] = True
    return mark(query.text, spans_of(matches, *query.spans)), int(matches.sum()), query.counted


def _parts(owner: Array, number: int, evidence: Evidence) -> Iterator[tuple[int, int, int, list[list[int]]]]:
    """The ranges of words in which a source is credited, each with the spans of the runs in that source."""
    done = 0
    for start, count in zip(*(column.tolist() for column in groups_of(evidence.runs[:, 0])), strict=True):
        runs = evidence.runs[start : start + count]
        words = np.arange(max(runs[0, 1], done), runs[-1, 2])
        words, done = words[owner[words] > 0], max(done, runs[-1, 2])
        for at, size in zip(*groups_of(owner[words]), strict=True):
            first, end = int(words[at]), int(words[at + size - 1]) + 1
            inside = runs[(runs[:, 1] < end) & (runs[:, 2] > first)]
            if owner[first] == number and len(inside):
                yield first, end, number, inside[:, 5:].tolist()


def _plain(text: str, start: int, end: int) -> Stretch:
    return Stretch([Piece(text[start:end])] if len(text) <= _WHOLE_UP_TO else shortened(text[start:end]))


def _excerpt(number: int, text: str, runs: list[list[int]]) -> Excerpt:
    start, end = runs[0][0], runs[-1][1]
    gaps = [(a[1] - start, b[0] - start) for a, b in pairwise(runs) if text[a[1] : b[0]].strip()]
    before, after = ending(text[:start], _CONTEXT), opening(text[end:], _CONTEXT)
    pieces = mark(text[start:end], [_trimmed(text[start:end], *gap) for gap in gaps])
    return Excerpt(number, "…" * (len(before) < start) + before, pieces, after + "…" * (end + len(after) < len(text)))


def _trimmed(text: str, start: int, end: int) -> tuple[int, int]:
    inside = text[start:end]
    return end - len(inside.lstrip()), start + len(inside.rstrip())
