"""Words in every script: where they lie in a text, and a 64-bit token for each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from lshdb.sketch.arrays.hashing import hash_spans, mix
from lshdb.sketch.arrays.ragged import NOTHING, Array, Ragged, offsets_of, slices
from lshdb.sketch.text.characters import BLANK, LETTER, MARK, code_points, kind_table, normalise

# Characters handled at a time: few enough for the working arrays to stay in the processor's cache.
PIECE = 1 << 17
_LETTER, _ONE = np.array(LETTER, np.uint8), np.array(1)  # NumPy would convert a Python number at every call
_SHORT = PIECE // 18  # normalising makes a character at most 18
# A text may be cut before these: none composes with the character before it, or continues a word.
_BEFORE_A_WORD = re.compile("[\0- \u0e01-\u0e2e\u3041-\u3096\u4e00-\u9fa5]")
# Where only characters count, it may also be cut before these letters.
_BEFORE_A_CHARACTER = re.compile(f"{_BEFORE_A_WORD.pattern}|[0-9A-Za-z\u03b1-\u03c9\u0410-\u044f\uac00-\ud7a3]")


@dataclass(slots=True)
class Layout:
    """A normalised text, character by character."""

    points: Array
    in_word: Array
    starts: Array  # the first character of each word


def lay_out(normal: str) -> Layout:
    """Find the words of a normalised text, which must begin with a space."""
    points = code_points(normal)
    # take is quicker, but widens every index to eight bytes first.
    kinds = kind_table().take(points) if len(points) <= 4 * PIECE else kind_table()[points]
    if points.itemsize == 1:  # ASCII has no marks, and no script without spaces
        in_word = kinds == _LETTER
        return Layout(points, in_word, (in_word[1:] > in_word[:-1]).nonzero()[0] + _ONE)
    # A mark takes the kind of the last character before it that is not a mark.
    marks = (kinds == MARK).nonzero()[0]
    if len(marks):
        kinds[marks] = kinds[np.maximum.accumulate(np.where(kinds[marks - 1] != MARK, marks - 1, 0))]
    in_word, letters = kinds >= _LETTER, kinds == _LETTER
    begins = in_word.copy()
    begins[1:] ^= letters[1:] & letters[:-1]
    begins[marks] = False
    return Layout(points, in_word, begins.nonzero()[0])


def word_tokens(layout: Layout) -> Array:
    return hash_spans(layout.points * layout.in_word, layout.starts)


def tokenise(texts: Sequence[str], by_character: bool = False) -> Ragged:
    """A row of tokens for each text: its words, or the characters of its words."""
    normal = list(map(normalise, texts))
    lengths = [len(text) + 1 for text in normal]
    if sum(lengths) <= PIECE:
        return _tokenise(normal, lengths, by_character)
    cut = [[text] if len(text) <= PIECE else list(_pieces(text, by_character)) for text in normal]
    pieces = [piece for text in cut for piece in text]
    lengths = [len(piece) + 1 for piece in pieces]
    tokens = Ragged.stack([_tokenise(pieces[at], lengths[at], by_character) for at in slices(lengths, PIECE)])
    return Ragged(tokens.values, tokens.offsets[offsets_of(list(map(len, cut)))])


def tokenise_one(text: str, by_character: bool) -> Array:
    if len(text) > _SHORT:
        return tokenise([text], by_character).values
    return _tokens(" " + normalise(text), by_character)[0]


def _tokenise(normal: list[str], lengths: list[int], by_character: bool) -> Ragged:
    tokens, starts = _tokens(" " + " ".join(normal), by_character)
    return Ragged(tokens, starts.searchsorted([0, *accumulate(lengths)]))


def _tokens(normal: str, by_character: bool) -> tuple[Array, Array]:
    """The tokens, and where each starts."""
    layout = lay_out(normal)
    if by_character:
        starts = layout.in_word.nonzero()[0]
        return mix(layout.points[starts].astype(np.uint64)), starts
    return word_tokens(layout), layout.starts


def tokenise_long(text: str, by_character: bool = False) -> Iterator[Array]:
    """One text's tokens, a piece at a time."""
    return (_tokens(" " + normalise(piece), by_character)[0] for piece in _pieces(text, by_character))


def _pieces(text: str, by_character: bool) -> Iterator[str]:
    start, boundaries = 0, _BEFORE_A_CHARACTER if by_character else _BEFORE_A_WORD
    while boundary := boundaries.search(text, start + PIECE):
        yield text[start : boundary.start()]
        start = boundary.start()
    yield text[start:]


def symbol_token(text: str) -> Array:
    """For a text with no word: one token of all its symbols, or none if it is blank."""
    points = code_points(normalise(text))
    points = points[kind_table()[points] != BLANK]
    return hash_spans(points, np.zeros(1, np.int64) if len(points) else NOTHING)
