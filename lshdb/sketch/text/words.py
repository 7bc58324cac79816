"""Words in every script: where they lie in a text, and a 64-bit token for each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from lshdb.sketch.arrays.hashing import hash_spans, mix
from lshdb.sketch.arrays.ragged import NOTHING, Array, Ragged, slices
from lshdb.sketch.text import characters, templates
from lshdb.sketch.text.characters import BLANK, INVISIBLE, LETTER, MARK, SPACE, UNSPACED, code_points
from lshdb.sketch.text.folding import normalise_all
from lshdb.sketch.text.markup import Markup
from lshdb.sketch.text.rules import Rules

# Characters handled at a time: few enough for the working arrays to stay in the processor's cache.
PIECE = 1 << 17
# From this many characters on, markup and letters are looked up in arrays. Patterns take 16 to 66% longer on real text.
_MANY = 2000
_LETTER, _ONE = np.array(LETTER, np.uint8), np.array(1)  # NumPy would convert a Python number at every call
# A long text is cut away from markup and look-alikes: at a space between digits, or letters that have no twin in
# another alphabet. In scripts without spaces, between two characters.
_PLAIN = "0-9A-Za-zα-ξπ-ωб-джзийк-нптфц-я\u05d0-\u05ea\u0621-\u063a\uac00-\ud7a3"
_UNSPACED = "\u0e01-\u0e2e\u3041-\u3096\u4e00-\u9fa5"
_SAFE_CUT = f"(?<=[{_PLAIN}])(?=[ \n][{_PLAIN}])|(?<=[{_UNSPACED}])(?=[{_UNSPACED}])"


@dataclass(slots=True)
class Layout:
    """A normalised text, character by character."""

    points: Array
    in_word: Array
    starts: Array  # the first character of each word


def lay_out(normal: str, rules: Rules) -> Layout:
    """Find the words of normalised texts, each of which comes after a line feed."""
    if len(normal) < _MANY:
        return _lay_out(_blanked(normal, rules), rules)
    return _lay_out(rules.blank_out(normal), rules, rules.markup)


def _blanked(normal: str, rules: Rules) -> str:
    blanked = rules.blank_out(normal)
    return rules.markup.blank_out(blanked) if rules.markup else blanked


def _lay_out(blanked: str, rules: Rules, markup: Markup | None = None) -> Layout:
    """``markup`` is given if that is still in the text."""
    marks = NOTHING
    if blanked.isascii():
        encoded = blanked.encode()
        points, kinds = np.frombuffer(encoded, np.uint8), np.frombuffer(encoded.translate(rules.ascii_kinds), np.uint8)
    else:
        points = code_points(blanked)
        # take is quicker, but widens every index to eight bytes first.
        kinds = rules.kinds.take(points) if len(points) <= 4 * PIECE else rules.kinds[points]
        marks = (kinds == MARK).nonzero()[0]
    if markup:
        kinds = kinds.copy()
        kinds[markup.among(((kinds == UNSPACED) & (points < 128)).nonzero()[0], blanked, points)] = BLANK
    if len(marks):  # each takes the kind of the last character before it that is not a mark
        kinds[marks] = kinds[np.maximum.accumulate(np.where(kinds[marks - 1] != MARK, marks - 1, 0))]
    begins = kinds[1:] > kinds[:-1] & _LETTER
    if len(marks):
        begins[marks - 1] = False
    return Layout(points, kinds.astype(bool), begins.nonzero()[0] + _ONE)


def word_tokens(layout: Layout) -> Array:
    return hash_spans(layout.points * layout.in_word, layout.starts)


def tokenise(texts: Sequence[str], rules: Rules, by_character: bool = False) -> tuple[Ragged, Array]:
    """A row of tokens for each text: its words, or the characters of its words. And whether it had any word."""
    rows, had_words = [], []
    for part in slices([len(text) + 1 for text in texts], PIECE):
        if len(texts[part.start]) >= PIECE and not rules.template:
            tokens = Ragged.single(np.concatenate(list(tokenise_long(texts[part.start], rules, by_character))))
            had = tokens.sizes > 0
        else:
            tokens, had = _tokenise(texts[part], rules, by_character)
        rows.append(tokens)
        had_words.append(had)
    return (Ragged.stack(rows), np.concatenate(had_words)) if rows else (Ragged.empty(0, np.uint64), NOTHING > 0)


def tokenise_one(text: str, rules: Rules, by_character: bool) -> Array:
    """The same for one text, with fewer calls."""
    if len(text) >= PIECE or rules.template:
        return tokenise([text], rules, by_character)[0].values
    (text,) = rules.without_tags([text])
    normal = rules.normalise(text) if len(text) < _MANY else normalise_all([text], rules)[0]
    return _tokens(lay_out("\n" + normal, rules), by_character)[0]


def tokenise_long(text: str, rules: Rules, by_character: bool = False) -> Iterator[Array]:
    """One text's tokens, a piece at a time."""
    if rules.template:  # its runs may lie across any cut
        yield tokenise([text], rules, by_character)[0].values
        return
    (text,) = rules.without_tags([text])
    for piece in _pieces(text, _SAFE_CUT):
        normal = "\n" + normalise_all([piece], rules)[0]
        if by_character and len(normal) > 2 * PIECE:
            # Characters are tokens by themselves, so after the rules the text may be cut before any plain one.
            for part in _pieces(_blanked(normal, rules), f"(?=[{_PLAIN}])"):
                yield _tokens(_lay_out("\n" + part, rules), by_character)[0]
        else:
            yield _tokens(lay_out(normal, rules), by_character)[0]


def _tokenise(texts: Sequence[str], rules: Rules, by_character: bool) -> tuple[Ragged, Array]:
    texts = rules.without_tags(texts)
    joined = "\n".join(["", *texts])
    if joined.isascii():
        normal, joined = texts, joined.lower()
    else:
        normal = normalise_all(texts, rules)
        joined = "\n".join(["", *normal])
    layout, bounds = lay_out(joined, rules), [0, *accumulate(len(text) + 1 for text in normal)]
    word_offsets = layout.starts.searchsorted(bounds)
    if rules.template:
        kept = ~templates.covered(Ragged(word_tokens(layout), word_offsets), rules.template)
        layout.in_word &= np.append(False, kept).repeat(np.diff(layout.starts, prepend=0, append=len(layout.points)))
        layout.starts = layout.starts[kept]
    tokens, starts = _tokens(layout, by_character)
    offsets = word_offsets if starts is layout.starts and not rules.template else starts.searchsorted(bounds)
    return Ragged(tokens, offsets), word_offsets[1:] > word_offsets[:-1]


def _tokens(layout: Layout, by_character: bool) -> tuple[Array, Array]:
    """The tokens, and where each starts."""
    if by_character:
        starts = layout.in_word.nonzero()[0]
        return mix(layout.points[starts].astype(np.uint64)), starts
    return word_tokens(layout), layout.starts


def _pieces(text: str, cut: str) -> Iterator[str]:
    start = 0
    while start + PIECE < len(text) and (boundary := re.compile(cut).search(text, start + PIECE)):
        yield text[start : boundary.start()]
        start = boundary.start()
    yield text[start:]


def symbol_token(text: str, rules: Rules) -> Array:
    """For a text with no word: one token of all that is not blank in it, or none."""
    points = code_points(characters.pattern(SPACE + INVISIBLE).sub("", rules.normalise(text)))
    return hash_spans(points, np.zeros(1, np.int64) if len(points) else NOTHING)
