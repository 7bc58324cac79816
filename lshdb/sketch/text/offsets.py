"""Where each word lies in the text as it was written, before normalisation moved or merged characters."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from lshdb.sketch.arrays.hashing import hash_strings
from lshdb.sketch.arrays.ragged import Array, Ragged, distinct, groups_of, offsets_of, ranges
from lshdb.sketch.text import code, templates
from lshdb.sketch.text.characters import UNSPACED, code_points
from lshdb.sketch.text.folding import normalise_all
from lshdb.sketch.text.rules import BASE, DROPPED, Rules, default_rules
from lshdb.sketch.text.words import lay_out, word_tokens

# Lengths are counted in sixths of a word: two Han or kana characters, or three Thai ones, make a word.
WHOLE_WORD = 6
_HAN_OR_KANA, _THAI_LIKE = 3, 2
_FIRST_HAN_OR_KANA = 0x3000
_role = lru_cache(1 << 14)(Rules.role)


class Words(NamedTuple):
    """A text's words; ``starts`` and ``ends`` are code points of the original, end exclusive."""

    tokens: Array
    starts: Array
    ends: Array
    lengths: Array


class Texts:
    """The words of several texts, numbered through all of them. A template's words are left out."""

    def __init__(self, texts: Sequence[str], rules: Rules) -> None:
        self._texts, self._rules = rules.without_tags(texts), rules
        self._normal = normalise_all(self._texts, rules)
        self._layout = lay_out("\n".join(["", *self._normal]), rules)
        self._text_starts = offsets_of([len(normal) + 1 for normal in self._normal]) + 1
        self._leave_out_template(Ragged(word_tokens(self._layout), self._layout.starts.searchsorted(self._text_starts)))

    def _leave_out_template(self, tokens: Ragged) -> None:
        kept = ~templates.covered(tokens, self._rules.template)
        self.tokens, self._places = tokens.keep(kept) if self._rules.template else tokens, kept.nonzero()[0]

    def lengths(self) -> Array:
        """Of each word, in sixths of a word. A symbol counts as little as a Thai character."""
        first = self._layout.points[self._layout.starts[self._places]].astype(np.int64)
        unspaced = np.where(first < _FIRST_HAN_OR_KANA, _THAI_LIKE, _HAN_OR_KANA)
        return np.where(self._rules.kinds[first] == UNSPACED, unspaced, WHOLE_WORD)

    def letters(self) -> Ragged:
        """A row for each word: its code points."""
        layout = self._layout
        sizes = np.add.reduceat(layout.in_word, layout.starts, dtype=np.int32)
        words = Ragged.from_sizes(layout.points[layout.in_word], sizes)
        return words.take(self._places) if self._rules.template else words

    @property
    def had_words(self) -> bool:
        """Whether there was any, before a template's were left out."""
        return len(self._layout.starts) > 0

    def strings(self) -> list[str]:
        """Each word as it counts."""
        letters = self.letters()
        joined = "".join(map(chr, letters.values.tolist()))
        return [joined[start:end] for start, end in pairwise(letters.offsets.tolist())]

    def spans(self, rows: Array, first: Array, last: Array) -> tuple[Array, Array]:
        """From word ``first`` to word ``last``, as offsets into the original texts. ``rows`` must be sorted."""
        first, last, word_starts, in_word = (
            self._places[first],
            self._places[last],
            self._layout.starts,
            self._layout.in_word,
        )
        following = np.where(last + 1 < len(word_starts), word_starts.take(last + 1, mode="clip"), len(in_word))
        gaps = following - word_starts[last]
        sizes = np.add.reduceat(in_word[ranges(word_starts[last], gaps)], offsets_of(gaps)[:-1], dtype=np.int64)
        starts, ends = word_starts[first] - self._text_starts[rows], word_starts[last] + sizes - self._text_starts[rows]
        for at, count in zip(*(column.tolist() for column in groups_of(rows)), strict=True):
            text, normal, part = self._texts[rows[at]], self._normal[rows[at]], slice(at, at + count)
            if not text.isascii() and (len(normal) != len(text) or normal != text.lower()):
                origin, reach = _origins(text, self._rules)
                starts[part], ends[part] = origin[starts[part]], reach[ends[part] - 1]
        return starts, ends

    def all_spans(self) -> tuple[Array, Array]:
        words = np.arange(len(self.tokens.values))
        return self.spans(self.tokens.owners(), words, words)


class Programs(Texts):
    """The same for source code, whose words are its tokens."""

    def __init__(self, texts: Sequence[code.Code], rules: Rules) -> None:
        self._rules = rules
        lexed = [code.lex(text, rules.data) for text in texts]
        tokens = [token for found in lexed for token in found]
        self._spans = np.array([token[1:] for token in tokens], np.int64).reshape(-1, 2)
        self._strings = [token[0] for token in tokens]
        self._leave_out_template(Ragged.from_sizes(hash_strings(self._strings), list(map(len, lexed))))

    def strings(self) -> list[str]:
        return [self._strings[place].replace(code.ANY_NAME, "NAME") for place in self._places.tolist()]

    def lengths(self) -> Array:
        return np.full(len(self._places), WHOLE_WORD)

    def spans(self, rows: Array, first: Array, last: Array) -> tuple[Array, Array]:
        return self._spans[self._places[first], 0], self._spans[self._places[last], 1]


class Located(NamedTuple):
    """Texts of which only their words' tokens and spans are left. ``places`` has a row for each word."""

    tokens: Ragged
    places: Array

    def spans(self, rows: Array, first: Array, last: Array) -> tuple[Array, Array]:
        return self.places[first, 0], self.places[last, 1]


def words_of(texts: Sequence[Any], rules: Rules) -> Texts:
    return Programs(texts, rules) if texts and isinstance(texts[0], code.Code) else Texts(texts, rules)


def locate_words(text: str, rules: Rules | None = None) -> Words:
    texts = words_of([text], rules or default_rules())
    return Words(texts.tokens.values, *texts.all_spans(), texts.lengths())


def _origins(text: str, rules: Rules) -> tuple[Array, Array]:
    """For each normalised character, the start and end of the original characters that gave it."""
    points = code_points(text)
    roles, sizes = np.full(len(points), BASE), np.ones(len(points), np.int64)
    unusual = distinct(points[points > 127])
    known = np.array([(_role(rules, chr(point)), _normal_length(chr(point), rules)) for point in unusual.tolist()])
    roles[points > 127], sizes[points > 127] = known[unusual.searchsorted(points[points > 127])].T
    visible = (roles != DROPPED).nonzero()[0]
    begins = roles[visible] == BASE
    begins[0] = True
    starts, ends = visible[begins], visible[np.roll(begins, -1)] + 1
    sizes, composed = sizes[starts], (ends - starts > 1).nonzero()[0]
    spans = zip(starts[composed].tolist(), ends[composed].tolist(), strict=True)
    sizes[composed] = [_normal_length(text[start:end], rules) for start, end in spans]
    return starts.repeat(sizes), ends.repeat(sizes)


@lru_cache(1 << 14)
def _normal_length(text: str, rules: Rules) -> int:
    return len(rules.normalise(text))
