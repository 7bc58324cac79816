"""Where each word lies in the text as it was written, before normalisation moved or merged characters."""

import unicodedata
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lshdb.sketch.characters import MARK, UNSPACED, is_invisible, kind_table, normalise
from lshdb.sketch.ragged import Array
from lshdb.sketch.words import lay_out, word_tokens

# Lengths are counted in sixths of a word: two Han or kana characters, or three Thai ones, make a word.
WHOLE_WORD = 6
_HAN_OR_KANA, _THAI_LIKE = 3, 2
_FIRST_HAN_OR_KANA = 0x3000


class Words(NamedTuple):
    """A text's words; ``starts`` and ``ends`` are code points of the original, end exclusive."""

    tokens: Array
    starts: Array
    ends: Array
    lengths: Array


def locate_words(text: str) -> Words:
    normal = normalise(text)
    layout = lay_out(f" {normal} ")
    boundary = ~layout.in_word
    boundary[layout.starts] = True
    boundaries = boundary.nonzero()[0]
    starts, ends = layout.starts - 1, boundaries[boundaries.searchsorted(layout.starts, "right")] - 1
    if len(normal) != len(text) or normal != text.lower():
        origin, reach = _origins(text)
        starts, ends = origin[starts], reach[ends - 1]
    first = layout.points[layout.starts].astype(np.int64)
    unspaced = np.where(first < _FIRST_HAN_OR_KANA, _THAI_LIKE, _HAN_OR_KANA)
    lengths = np.where(kind_table()[first] == UNSPACED, unspaced, WHOLE_WORD)
    return Words(word_tokens(layout), starts, ends, lengths)


def _origins(text: str) -> tuple[Array, Array]:
    """For each normalised character, the start and end of the original characters that gave it."""
    starts: list[int] = []
    ends: list[int] = []
    for at, role in enumerate(map(_role, text)):
        if role == "base" or (role == "attached" and not starts):
            starts.append(at)
            ends.append(at + 1)
        elif role == "attached":
            ends[-1] = at + 1
    sizes = [_normal_length(text[start:end]) for start, end in zip(starts, ends, strict=True)]
    return np.array(starts, np.int64).repeat(sizes), np.array(ends, np.int64).repeat(sizes)


@lru_cache(1 << 14)
def _role(character: str) -> str:
    """Only marks and Hangul vowels and finals compose with the character before them."""
    if is_invisible(character):
        return "invisible"
    first = unicodedata.normalize("NFKD", character)[0]
    return "attached" if kind_table()[ord(first)] == MARK or "\u1161" <= first <= "\u11c2" else "base"


@lru_cache(1 << 14)
def _normal_length(characters: str) -> int:
    return len(normalise(characters))
