"""Texts cut into marked and unmarked pieces, for a page or a terminal."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lshdb.results import Passage
from lshdb.sketch.arrays.hashing import hash_windows
from lshdb.sketch.arrays.ragged import Array, among, groups_of, offsets_of, ranges
from lshdb.sketch.text.offsets import Words, locate_words
from lshdb.sketch.text.rules import Rules

_CONTEXT = 160  # characters kept on each side of a mark in a long text
_ITEMS_SHOWN = 120
_WHOLE_IN_A_PAIR = 1000
_ROOM = 6000  # characters for one side of a pair


class Piece(NamedTuple):
    text: str
    marked: bool = False
    gap: bool = False  # stands for text that was left out


GAP = Piece(" […] ", gap=True)


def mark(text: str, spans: Iterable[tuple[int, int]], whole_up_to: int = 6000) -> list[Piece]:
    """Spans may overlap. In a longer text only the surroundings of the marks are kept."""
    merged: list[list[int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    pieces, done = [], 0
    for start, end in [*merged, [len(text), len(text)]]:
        between = text[done:start]
        if len(text) > whole_up_to and len(between) > 3 * _CONTEXT:
            before = opening(between, _CONTEXT) if done or not merged else ""
            pieces += [Piece(before), GAP, Piece(ending(between, _CONTEXT) if start < end else "")]
        else:
            pieces.append(Piece(between))
        pieces.append(Piece(text[start:end], marked=True))
        done = end
    return [piece for piece in pieces if piece.text]


def side_by_side(query: str, source: str, passages: list[Passage]) -> tuple[list[Piece], list[Piece]]:
    return (
        mark(query, [(passage.query_start, passage.query_end) for passage in passages]),
        mark(source, [(passage.source_start, passage.source_end) for passage in passages]),
    )


def opening(text: str, most: int) -> str:
    """Up to a space, if there is one."""
    return text if len(text) <= most else text[:most].rpartition(" ")[0] or text[:most]


def ending(text: str, most: int) -> str:
    return opening(text[-most - 1 :][::-1], most)[::-1]


def shortened(text: str) -> list[Piece]:
    return (
        [Piece(text)]
        if len(text) <= 3 * _CONTEXT
        else [Piece(opening(text, _CONTEXT)), GAP, Piece(ending(text, _CONTEXT))]
    )


def differences(a: str, b: str, size: int, rules: Rules) -> tuple[list[Piece], list[Piece]]:
    """Each text around its words that lie in no run of ``size`` which the other has too. Those are marked."""
    words = locate_words(a, rules), locate_words(b, rules)
    size = max(1, min(size, *(len(own.tokens) for own in words)))
    runs = [hash_windows(own.tokens, size)[: len(own.tokens) - size + 1] for own in words]

    def marked(text: str, own: Words, ours: Array, theirs: Array) -> list[Piece]:
        is_own, shared = np.ones(len(own.tokens), bool), among(ours, np.sort(theirs)).nonzero()[0]
        is_own[ranges(shared, np.full(len(shared), size))] = False
        return _within_room(mark(text, spans_of(is_own, own.starts, own.ends), _WHOLE_IN_A_PAIR))

    return marked(a, words[0], *runs), marked(b, words[1], *runs[::-1])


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
        part if part.gap else piece._replace(text=part.text) for piece in pieces for part in shortened(piece.text)
    ]
    shown = int(offsets_of([len(piece.text) for piece in pieces]).searchsorted(_ROOM))
    more = sum(piece.marked for piece in pieces[shown:])
    return (
        [*pieces[:shown], Piece(f" [… and {more:,} more marked]" if more else GAP.text, gap=True)]
        if pieces[shown:]
        else pieces
    )
