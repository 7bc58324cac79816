"""Texts cut into marked and unmarked pieces, for a page or a terminal."""

from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import NamedTuple

from lshdb.results import Passage
from lshdb.sketch.text.offsets import Words, locate_words

_CONTEXT = 160  # characters kept on each side of a mark in a long text
_WORDS_COMPARED = 120
_LEAD_IN = 25
_LONGEST_EXCERPT = 2000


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
            before = between[:_CONTEXT] if done or not merged else ""
            pieces += [Piece(before), GAP, Piece(between[-_CONTEXT:] if start < end else "")]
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


def differences(a: str, b: str) -> tuple[list[Piece], list[Piece]]:
    """An excerpt of each text, from a little before they first differ, with the words of its own marked."""
    words_a, words_b = locate_words(a), locate_words(b)
    shorter = min(len(words_a.tokens), len(words_b.tokens))
    unequal = (words_a.tokens[:shorter] != words_b.tokens[:shorter]).nonzero()[0]
    first_change = int(unequal[0]) if len(unequal) else 0 if len(words_a.tokens) == len(words_b.tokens) else shorter
    first = 0 if first_change < _WORDS_COMPARED - _LEAD_IN else first_change - _LEAD_IN
    # Comparing further than is shown keeps the cut itself from looking like a difference.
    tokens_a, tokens_b = (words.tokens[first : first + 4 * _WORDS_COMPARED].tolist() for words in (words_a, words_b))
    edits = [
        edit for edit in SequenceMatcher(None, tokens_a, tokens_b, autojunk=False).get_opcodes() if edit[0] != "equal"
    ]
    return _excerpt(a, words_a, first, [edit[1:3] for edit in edits]), _excerpt(
        b, words_b, first, [edit[3:5] for edit in edits]
    )


def item_differences(a: list[str], b: list[str]) -> tuple[list[Piece], list[Piece]]:
    def listed(items: list[str], others: set[str]) -> list[Piece]:
        shown = sorted(items, key=others.__contains__)[:_WORDS_COMPARED]
        pieces = [piece for item in shown for piece in (Piece(item[:60], item not in others), Piece(", "))][:-1]
        return [*pieces, GAP] if len(shown) < len(items) else pieces

    return listed(a, set(b)), listed(b, set(a))


def _excerpt(text: str, words: Words, first: int, edits: list[tuple[int, int]]) -> list[Piece]:
    last = first + _WORDS_COMPARED
    start = int(words.starts[first]) if first else 0
    end = min(int(words.ends[last - 1]) if last < len(words.ends) else len(text), start + _LONGEST_EXCERPT)
    spans = [(int(words.starts[first + i]), int(words.ends[first + j - 1])) for i, j in edits if i < j]
    pieces = mark(text[start:end], [(i - start, min(j, end) - start) for i, j in spans if i < end])
    return [GAP] * (start > 0) + pieces + [GAP] * (end < len(text))
