"""A checked text as the pages show it: once, with each passage numbered and credited to one source."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lshdb.output.pages.marking import LineNumbers, Piece, ending, mark, opening, shortened, spans_of
from lshdb.sketch.arrays.ragged import Array, Bools, groups_of
from lshdb.sketch.passages.credit import Matches, Turn
from lshdb.sketch.passages.runs import Evidence, Query
from lshdb.sketch.text.code import Code

_CONTEXT = 80  # characters around a passage in its source
_WHOLE_UP_TO = 50_000
_Spans = list[list[int]]  # the start and the end of each verbatim run of a passage, in its source


class Cited(NamedTuple):
    """A source of the text."""

    id: str
    is_classmate: bool
    evidence: Evidence


class Stretch(NamedTuple):
    """Some of the text. One that is a passage has its numbers and a colour, and its marked pieces were changed."""

    pieces: list[Piece]
    numbers: Sequence[int] = ()
    colour: int = 0


class Excerpt(NamedTuple):
    """A passage as its source has it."""

    number: int
    before: list[Piece]
    pieces: list[Piece]
    after: list[Piece]


class Credited(NamedTuple):
    source: Cited
    words: int
    excerpts: list[Excerpt]


class Sheet(NamedTuple):
    """One text, beside the sources that are credited with its passages."""

    stretches: list[Stretch]
    credited: list[Credited]
    is_program: bool


def sheet(query: Query, turns: list[tuple[Cited, Turn]], texts: Mapping[str, str]) -> Sheet:
    """``texts`` has those of the sources, by id."""
    is_program = isinstance(query.text, Code)
    credited = [Credited(source, len(turn.words), []) for source, turn in turns]
    marks = sorted((first, end, place) for place, (_, turn) in enumerate(turns) for first, end in turn.marks)
    for number, (first, end, place) in enumerate(marks, 1):
        source, _, excerpts = credited[place]
        for spans in _in_source(source.evidence, first, end):
            excerpts.append(_excerpt(number, texts.get(source.id, ""), spans, is_program))
    labelled = [(first, end, [number], place + 1) for number, (first, end, place) in enumerate(marks, 1)]
    return Sheet(_stretches(query, labelled, _matching(query, [turn for _, turn in turns])), credited, is_program)


class Side(NamedTuple):
    stretches: list[Stretch]
    marked_words: int
    words: int


def both_sides(a: Query, b: Query) -> tuple[Side, Side]:
    """Two texts. The passages are numbered in the order of the first, and the second's have the same numbers."""
    _, turns_a = _against(a, b)
    found_b, turns_b = _against(b, a)
    marks_a = turns_a[0].marks if turns_a else []
    starts = np.array([a.spans[0][first] for first, _ in marks_a], np.int64)
    ends = np.array([a.spans[1][end - 1] for _, end in marks_a], np.int64)

    labelled_b = []
    for first, end in turns_b[0].marks if turns_b else []:
        numbers: set[int] = set()
        for spans in _in_source(found_b[0], first, end):
            numbers.update(range(ends.searchsorted(spans[0][0], "right") + 1, starts.searchsorted(spans[-1][1]) + 1))
        labelled_b.append((first, end, sorted(numbers), min(numbers, default=1)))
    labelled_a = [(first, end, [number], number) for number, (first, end) in enumerate(marks_a, 1)]

    def side(query: Query, labelled: list[tuple[int, int, list[int], int]], turns: list[Turn]) -> Side:
        matches = _matching(query, turns)
        return Side(_stretches(query, labelled, matches), int(matches.sum()), query.counted)

    return side(a, labelled_a, turns_a), side(b, labelled_b, turns_b)


def _against(query: Query, other: Query) -> tuple[list[Evidence], list[Turn]]:
    found = query.evidence_in(other.text)
    return found, list(Matches(query, found).credit([np.ones(len(found), bool)]))


def _matching(query: Query, turns: list[Turn]) -> Bools:
    matches = np.zeros(len(query.tokens), bool)
    for turn in turns:
        matches[turn.words] = True
    return matches


def _stretches(query: Query, marks: list[tuple[int, int, list[int], int]], matches: Bools) -> list[Stretch]:
    """The whole text. Each mark is its first word, the word after its last, its numbers and its colour."""
    text = query.text
    starts, ends = query.spans
    stretches = []
    done = 0
    for first, end, numbers, colour in marks:
        start = int(starts[first])
        stop = int(ends[end - 1])
        changed = spans_of(~matches[first:end], starts[first:end] - start, ends[first:end] - start)
        stretches += [
            _plain(text, done, start),
            Stretch(mark(text[start:stop], changed, _WHOLE_UP_TO), numbers, colour),
        ]
        done = stop
    stretches.append(_plain(text, done, len(text)))
    if not isinstance(text, Code):
        return stretches
    lines = LineNumbers(1)
    return [stretch._replace(pieces=lines.add_to(stretch.pieces)) for stretch in stretches]


def _plain(text: str, start: int, end: int) -> Stretch:
    return Stretch([Piece(text[start:end])] if len(text) <= _WHOLE_UP_TO else shortened(text[start:end]))


def _in_source(evidence: Evidence, first: int, end: int) -> Iterator[_Spans]:
    """For the passages that make up these words of the query. One that only reaches into them is not among those."""
    runs: Array = evidence.runs[(evidence.runs[:, 1] < end) & (evidence.runs[:, 2] > first)]
    starts, counts = groups_of(runs[:, 0])
    firsts = np.maximum(runs[starts, 1], first)
    ends = np.minimum(runs[starts + counts - 1, 2], end)
    done = first
    while done < end and (ends > done).any():
        # Of those that begin early enough, the one that reaches farthest.
        is_in_time = firsts <= max(done, firsts[ends > done].min())
        best = (ends * is_in_time).argmax()
        yield runs[starts[best] : starts[best] + counts[best], 5:].tolist()
        done = ends[best]


def _excerpt(number: int, text: str, spans: _Spans, is_program: bool) -> Excerpt:
    start = spans[0][0]
    end = spans[-1][1]
    passage = text[start:end]
    gaps = [(a[1] - start, b[0] - start) for a, b in pairwise(spans) if text[a[1] : b[0]].strip()]
    pieces = mark(passage, [_trimmed(passage, *gap) for gap in gaps])
    before = ending(text[max(start - _CONTEXT - 1, 0) : start], _CONTEXT)
    after = opening(text[end : end + _CONTEXT + 1], _CONTEXT)
    if is_program:  # Its context is the rest of its lines.
        lines = LineNumbers(text.count("\n", 0, start) + 1)
        parts = [Piece(before.rpartition("\n")[2] or " ")], pieces, [Piece(after.partition("\n")[0])]
        return Excerpt(number, *map(lines.add_to, parts))
    before = "…" * (len(before) < start) + before
    after += "…" * (end + len(after) < len(text))
    return Excerpt(number, [Piece(before)], pieces, [Piece(after)])


def _trimmed(text: str, start: int, end: int) -> tuple[int, int]:
    inside = text[start:end]
    return end - len(inside.lstrip()), start + len(inside.rstrip())
