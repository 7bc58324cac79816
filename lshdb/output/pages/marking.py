"""Texts cut into marked and unmarked pieces, for a page or a terminal."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lshdb.results import Passage
from lshdb.sketch.arrays.hashing import hash_windows
from lshdb.sketch.arrays.ragged import Array, among, groups_of, offsets_of, ranges
from lshdb.sketch.text.offsets import locate_words
from lshdb.sketch.text.rules import Rules

_CONTEXT = 160  # characters kept on each side of a mark in a long text
_WORDS_OF_CONTEXT = 15
_AFTER_A_LINE = re.compile("(?<=\n)")
_ITEMS_SHOWN = 120
_WHOLE_IN_A_PAIR = 1000
_ROOM = 6000  # characters for one side of a pair


class Piece(NamedTuple):
    text: str
    marked: bool = False
    gap: bool = False  # whether it stands for text that was left out
    lines_left_out: int = 0
    is_line_number: bool = False


GAP = Piece(" […] ", gap=True)


def mark(text: str, spans: Iterable[tuple[int, int]], whole_up_to: int = 6000) -> list[Piece]:
    """Spans may overlap. In a longer text only the surroundings of the marks are kept."""
    pieces = []
    done = 0
    merged = _merged(spans)
    for start, end in [*merged, [len(text), len(text)]]:
        between = text[done:start]
        if len(text) > whole_up_to and len(between) > 3 * _CONTEXT:
            before = opening(between, _CONTEXT) if done or not merged else ""
            pieces += _around_a_gap(between, before, ending(between, _CONTEXT) if start < end else "")
        else:
            pieces.append(Piece(between))
        pieces.append(Piece(text[start:end], marked=True))
        done = end
    return [piece for piece in pieces if piece.text]


def _merged(spans: Iterable[tuple[int, int]]) -> list[list[int]]:
    merged: list[list[int]] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return merged


def _around_a_gap(text: str, before: str, after: str) -> list[Piece]:
    lines = text.count("\n", len(before), len(text) - len(after))
    return [Piece(before), GAP._replace(lines_left_out=lines), Piece(after)]


def side_by_side(query: str, source: str, passages: list[Passage]) -> tuple[list[Piece], list[Piece]]:
    """For a terminal. If there are several passages, each has its number before it, on both sides."""

    def numbered(text: str, spans: list[tuple[int, int]]) -> list[Piece]:
        starts = [start for start, _ in _merged(spans)]
        numbers: list[list[str]] = [[] for _ in starts]
        for number, (start, _) in enumerate(spans, 1):
            numbers[bisect_right(starts, start) - 1].append(str(number))
        labels = iter(numbers)
        pieces = []
        for piece in mark(text, spans):
            if piece.marked and len(spans) > 1:
                pieces.append(Piece(f"[{','.join(next(labels))}]"))
            pieces.append(piece)
        return pieces

    return (
        numbered(query, [(passage.query_start, passage.query_end) for passage in passages]),
        numbered(source, [(passage.source_start, passage.source_end) for passage in passages]),
    )


class LineNumbers:
    """Puts each line's number before it, in the pieces of a program as they come."""

    def __init__(self, first: int) -> None:
        self._line = first
        self._is_due = True

    def add_to(self, pieces: list[Piece]) -> list[Piece]:
        numbered = []
        for piece in pieces:
            if piece.lines_left_out:
                numbered.append(piece._replace(text=f"{piece.text}\n"))
                self._line += piece.lines_left_out
                self._is_due = True
                continue
            for line in filter(None, _AFTER_A_LINE.split(piece.text)):
                if self._is_due:
                    numbered.append(Piece(str(self._line), is_line_number=True))
                numbered.append(piece._replace(text=line))
                self._is_due = line.endswith("\n")
                self._line += self._is_due
        return numbered


def opening(text: str, most: int) -> str:
    """Up to a space, if there is one."""
    return text if len(text) <= most else text[:most].rpartition(" ")[0] or text[:most]


def ending(text: str, most: int) -> str:
    return opening(text[-most - 1 :][::-1], most)[::-1]


def shortened(text: str) -> list[Piece]:
    if len(text) <= 3 * _CONTEXT:
        return [Piece(text)]
    return _around_a_gap(text, opening(text, _CONTEXT), ending(text, _CONTEXT))


def differences(a: str, b: str, size: int, rules: Rules) -> tuple[list[Piece], list[Piece]]:
    """Two texts, in which the words are marked that lie in no run of ``size`` which the other has too.

    In long texts the same words are left out of both: the middles of the long stretches that they share. So each
    side also shows the places at which only the other has something.
    """
    words = locate_words(a, rules), locate_words(b, rules)
    size = max(1, min(size, *(len(own.tokens) for own in words)))
    runs = [hash_windows(own.tokens, size)[: len(own.tokens) - size + 1] for own in words]
    are_own = [_is_own(len(words[side].tokens), runs[side], runs[1 - side], size) for side in (0, 1)]
    is_long = max(len(a), len(b)) > _WHOLE_IN_A_PAIR

    # A run is shown if it lies near a difference or an end, in either text.
    near = [_is_near(is_own)[: len(own)] for is_own, own in zip(are_own, runs, strict=True)]
    shown_runs = np.sort(np.concatenate([own[is_near] for own, is_near in zip(runs, near, strict=True)]))

    def marked(text: str, side: int) -> list[Piece]:
        own = words[side]
        is_shown = are_own[side] | (not is_long)
        at = among(runs[side], shown_runs).nonzero()[0]
        is_shown[ranges(at, np.full(len(at), size))] = True
        spans = [(start, end, False) for start, end in spans_of(are_own[side], own.starts, own.ends)]
        spans += [(start, end, True) for start, end in spans_of(~is_shown, own.starts, own.ends)]
        pieces = []
        done = 0
        for start, end, is_gap in sorted(spans):
            if is_gap and end - start < _CONTEXT:
                continue
            pieces += [Piece(text[done:start]), GAP if is_gap else Piece(text[start:end], marked=True)]
            done = end
        return _within_room([piece for piece in [*pieces, Piece(text[done:])] if piece.text])

    return marked(a, 0), marked(b, 1)


def _is_own(words: int, ours: Array, theirs: Array, size: int) -> Array:
    is_own = np.ones(words, bool)
    shared = among(ours, np.sort(theirs)).nonzero()[0]
    is_own[ranges(shared, np.full(len(shared), size))] = False
    return is_own


def _is_near(is_own: Array) -> Array:
    """For each word, whether a marked word or an end of the text is within a few words."""
    marked_before = offsets_of(np.pad(is_own, _WORDS_OF_CONTEXT, constant_values=True))
    window = 2 * _WORDS_OF_CONTEXT + 1
    near: Array = marked_before[window:] > marked_before[:-window]
    return near


def spans_of(chosen: Array, starts: Array, ends: Array) -> list[tuple[int, int]]:
    """Of each stretch of neighbouring words that are chosen."""
    firsts, sizes = groups_of(chosen)
    firsts, sizes = firsts[chosen[firsts]], sizes[chosen[firsts]]
    return list(zip(starts[firsts].tolist(), ends[firsts + sizes - 1].tolist(), strict=True))


def item_differences(a: list[str], b: list[str]) -> tuple[list[Piece], list[Piece]]:
    def listed(items: list[str], others: set[str]) -> list[Piece]:
        shown = sorted(items, key=others.__contains__)[:_ITEMS_SHOWN]
        pieces = [piece for item in shown for piece in (Piece(item[:60], item not in others), Piece(", "))][:-1]
        return [*pieces, GAP] if len(shown) < len(items) else pieces

    return listed(a, set(b)), listed(b, set(a))


def _within_room(pieces: list[Piece]) -> list[Piece]:
    pieces = [
        part if part.gap else piece._replace(text=part.text)
        for piece in pieces
        for part in (shortened(piece.text) if piece.marked or len(piece.text) > _WHOLE_IN_A_PAIR else [piece])
    ]
    shown = int(offsets_of([len(piece.text) for piece in pieces]).searchsorted(_ROOM))
    more = sum(piece.marked for piece in pieces[shown:])
    return (
        [*pieces[:shown], Piece(f" [… and {more:,} more marked]" if more else GAP.text, gap=True)]
        if pieces[shown:]
        else pieces
    )
