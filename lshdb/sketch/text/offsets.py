"""Where each word lies in the text as it was written, before normalisation moved or merged characters."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lshdb.sketch.arrays.ragged import Array, Ragged, distinct, offsets_of, ranges, runs_of
from lshdb.sketch.text.characters import MARK, UNSPACED, code_points, is_invisible, kind_table, normalise
from lshdb.sketch.text.words import lay_out, word_tokens

# Lengths are counted in sixths of a word: two Han or kana characters, or three Thai ones, make a word.
WHOLE_WORD = 6
_HAN_OR_KANA, _THAI_LIKE = 3, 2
_FIRST_HAN_OR_KANA = 0x3000
_BASE, _ATTACHED, _INVISIBLE = range(3)


class Words(NamedTuple):
    """A text's words; ``starts`` and ``ends`` are code points of the original, end exclusive."""

    tokens: Array
    starts: Array
    ends: Array
    lengths: Array


class Texts:
    """The words of several texts, numbered through all of them."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts, self._normal = texts, [normalise(text) for text in texts]
        self._layout = lay_out(" " + " ".join(self._normal))
        self._text_starts = offsets_of([len(normal) + 1 for normal in self._normal]) + 1
        self.tokens = Ragged(word_tokens(self._layout), self._layout.starts.searchsorted(self._text_starts))

    def lengths(self) -> Array:
        first = self._layout.points[self._layout.starts].astype(np.int64)
        unspaced = np.where(first < _FIRST_HAN_OR_KANA, _THAI_LIKE, _HAN_OR_KANA)
        return np.where(kind_table()[first] == UNSPACED, unspaced, WHOLE_WORD)

    def spans(self, rows: Array, first: Array, last: Array) -> tuple[Array, Array]:
        """From word ``first`` to word ``last``, as offsets into the original texts. ``rows`` must be sorted."""
        word_starts, in_word = self._layout.starts, self._layout.in_word
        following = np.where(last + 1 < len(word_starts), word_starts.take(last + 1, mode="clip"), len(in_word))
        gaps = following - word_starts[last]
        sizes = np.add.reduceat(in_word[ranges(word_starts[last], gaps)], offsets_of(gaps)[:-1], dtype=np.int64)
        starts, ends = word_starts[first] - self._text_starts[rows], word_starts[last] + sizes - self._text_starts[rows]
        for at, count in zip(*(column.tolist() for column in runs_of(rows)), strict=True):
            text, normal, part = self._texts[rows[at]], self._normal[rows[at]], slice(at, at + count)
            if not text.isascii() and (len(normal) != len(text) or normal != text.lower()):
                origin, reach = _origins(text)
                starts[part], ends[part] = origin[starts[part]], reach[ends[part] - 1]
        return starts, ends


def locate_words(text: str) -> Words:
    texts = Texts([text])
    words = np.arange(len(texts.tokens.values))
    return Words(texts.tokens.values, *texts.spans(np.zeros_like(words), words, words), texts.lengths())


def _origins(text: str) -> tuple[Array, Array]:
    """For each normalised character, the start and end of the original characters that gave it."""
    points = code_points(text)
    roles, sizes = np.full(len(points), _BASE), np.ones(len(points), np.int64)
    unusual = distinct(points[points > 127])
    known = np.array([(_role(chr(point)), _normal_length(chr(point))) for point in unusual.tolist()])
    roles[points > 127], sizes[points > 127] = known[unusual.searchsorted(points[points > 127])].T
    visible = (roles != _INVISIBLE).nonzero()[0]
    begins = roles[visible] == _BASE
    begins[0] = True
    starts, ends = visible[begins], visible[np.roll(begins, -1)] + 1
    sizes, composed = sizes[starts], (ends - starts > 1).nonzero()[0]
    spans = zip(starts[composed].tolist(), ends[composed].tolist(), strict=True)
    sizes[composed] = [_normal_length(text[start:end]) for start, end in spans]
    return starts.repeat(sizes), ends.repeat(sizes)


@lru_cache(1 << 14)
def _role(character: str) -> int:
    """Only marks and Hangul vowels and finals compose with the character before them."""
    if is_invisible(character):
        return _INVISIBLE
    first = unicodedata.normalize("NFKD", character)[0]
    return _ATTACHED if kind_table()[ord(first)] == MARK or "\u1161" <= first <= "\u11c2" else _BASE


@lru_cache(1 << 14)
def _normal_length(characters: str) -> int:
    return len(normalise(characters))
