"""Words in every script: where they lie in a text, and a 64-bit token for each."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from lshdb.sketch.characters import BLANK, LETTER, MARK, code_points, kind_table, normalise
from lshdb.sketch.hashing import hash_spans, mix
from lshdb.sketch.ragged import NOTHING, Array, Ragged, offsets_of, slices

# Characters handled at a time: few enough for the working arrays to stay in the processor's cache.
PIECE = 1 << 17
_SPACE = re.compile("[ \n]")


class Layout(NamedTuple):
    """A normalised text, character by character."""

    points: Array
    in_word: Array
    starts: Array  # the first character of each word


def lay_out(normal: str) -> Layout:
    """Find the words of a normalised text, which must begin with a space."""
    points = code_points(normal)
    kinds = kind_table().take(points)
    # A mark takes the kind of the last character before it that is not a mark. ASCII has none.
    marks = (kinds == MARK).nonzero()[0] if points.itemsize > 1 else NOTHING
    if len(marks):
        kinds[marks] = kinds[np.maximum.accumulate(np.where(kinds[marks - 1] != MARK, marks - 1, 0))]
    in_word, letters = kinds >= LETTER, kinds == LETTER
    begins = in_word.copy()
    begins[1:] ^= letters[1:] & letters[:-1]
    if len(marks):
        begins[marks] = False
    return Layout(points, in_word, begins.nonzero()[0])


def word_tokens(layout: Layout) -> Array:
    return hash_spans(layout.points * layout.in_word, layout.starts)


def tokenise(texts: Sequence[str], by_character: bool = False) -> Ragged:
    """A row of tokens for each text: its words, or the characters of its words."""
    normal = [normalise(text) for text in texts]
    lengths = [len(text) + 1 for text in normal]
    if sum(lengths) <= PIECE:
        return _tokenise(normal, lengths, by_character)
    cut = [[text] if len(text) <= PIECE else _pieces(text) for text in normal]
    pieces = [piece for text in cut for piece in text]
    lengths = [len(piece) + 1 for piece in pieces]
    tokens = Ragged.stack([_tokenise(pieces[at], lengths[at], by_character) for at in slices(lengths, PIECE)])
    return Ragged(tokens.values, tokens.offsets[offsets_of(list(map(len, cut)))])


def _tokenise(normal: list[str], lengths: list[int], by_character: bool) -> Ragged:
    layout = lay_out(" " + " ".join(normal))
    if by_character:
        starts = layout.in_word.nonzero()[0]
        tokens = mix(layout.points[starts].astype(np.uint64))
    else:
        starts, tokens = layout.starts, word_tokens(layout)
    if len(lengths) == 1:
        return Ragged.single(tokens)
    return Ragged(tokens, starts.searchsorted([0, *accumulate(lengths)]))


def _pieces(text: str) -> list[str]:
    pieces, start = [], 0
    while space := _SPACE.search(text, start + PIECE):
        pieces.append(text[start : space.start()])
        start = space.start()
    return [*pieces, text[start:]]


def symbol_token(text: str) -> Array:
    """For a text with no word: one token of all its symbols, or none if it is blank."""
    points = code_points(normalise(text))
    points = points[kind_table()[points] != BLANK]
    return hash_spans(points, np.zeros(1, np.int64) if len(points) else NOTHING)
