"""Step one: each document becomes a set of hashed shingles."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from lshdb.sketch.arrays.hashing import hash_strings, hash_windows, mix
from lshdb.sketch.arrays.ragged import Array, Growing, Ragged, distinct, is_group_start, ranges, slices
from lshdb.sketch.text.offsets import Programs
from lshdb.sketch.text.rules import Rules, default_rules
from lshdb.sketch.text.words import PIECE, symbol_token, tokenise, tokenise_long, tokenise_one

Unit: TypeAlias = Literal["word", "char", "byte", "item", "weighted item", "code"]
Content: TypeAlias = str | bytes | list[str] | dict[str, float]
ITEMS = ("item", "weighted item")

# Among a million one-shingle sets, a hundred pairs collide in 32 bits. Sets up to this size therefore keep
# the other half of each hash too.
SMALL_SET = 8
LONG = 1 << 20  # characters, bytes or items from which a document is sketched in pieces
# The high and the low half of each little-endian hash.
_SHINGLE, _CONFIRM = slice(1, None, 2), slice(0, None, 2)


@dataclass(slots=True)
class Sets:
    """Shingle sets as sorted ``int32`` rows. ``confirm`` rows are empty for all but small sets.

    ``scopes`` has a hash for each row, in a collection with a scope. Sets of different scopes never match.
    ``weights`` has a positive number for each of the shingles' values, in a weighted collection.
    """

    shingles: Ragged
    confirm: Ragged
    scopes: Array | None = None
    weights: Array | None = None

    @classmethod
    def stack(cls, parts: Sequence[Sets]) -> Sets:
        scopes = None
        if any(part.scopes is not None for part in parts):
            scopes = np.concatenate([np.zeros(len(p), np.int64) if p.scopes is None else p.scopes for p in parts])
        weights = [part.weights for part in parts if part.weights is not None]
        shingles, confirm = Ragged.stack([p.shingles for p in parts]), Ragged.stack([p.confirm for p in parts])
        return cls(shingles, confirm, scopes, np.concatenate(weights) if weights else None)

    def __len__(self) -> int:
        return len(self.shingles)

    @property
    def weight_rows(self) -> Ragged | None:
        return None if self.weights is None else Ragged(self.weights, self.shingles.offsets)

    def totals(self) -> Array:
        """Each set's size, or the sum of its weights. That is added from left to right, as SQL does it."""
        if self.weights is None:
            return self.shingles.sizes
        return np.bincount(self.shingles.owners(), self.weights, len(self))

    def take(self, rows: Array) -> Sets:
        scopes = None if self.scopes is None else self.scopes[rows]
        weights = None if (all_weights := self.weight_rows) is None else all_weights.take(rows).values
        return Sets(self.shingles.take(rows), self.confirm.take(rows), scopes, weights)

    def within(self, scopes: Array | None) -> Sets:
        return Sets(self.shingles, self.confirm, scopes, self.weights)

    def emptied(self, rows: Array) -> Sets:
        """With nothing in the rows that a mask marks."""
        kept = ~rows.repeat(self.shingles.sizes)
        confirm = self.confirm.keep(~rows.repeat(self.confirm.sizes))
        return Sets(
            self.shingles.keep(kept), confirm, self.scopes, None if self.weights is None else self.weights[kept]
        )


def shingle(contents: Sequence[Any], unit: Unit, size: int, rules: Rules | None = None) -> Sets:
    """The shingle set of each text, byte string or list of items. ``rules`` are the word rules, if not the default."""
    rules = rules or default_rules()
    if len(contents) <= 1:
        return _shingle(contents, unit, size, rules)
    sizes = np.fromiter(map(len, contents), np.int64, len(contents)) + 1
    if unit == "word" and sizes.sum() > 2 * PIECE:
        # ASCII is sketched a byte a character, but only in a piece that has nothing else.
        plain = np.fromiter(map(str.isascii, contents), bool, len(contents))
        if sizes[plain].sum() > sizes[~plain].sum() > 0:
            order = plain.argsort(kind="stable")
            return _in_pieces([contents[row] for row in order.tolist()], sizes[order], unit, size, rules).take(
                order.argsort()
            )
    return _in_pieces(contents, sizes, unit, size, rules)


def _in_pieces(contents: Sequence[Any], sizes: Array, unit: Unit, size: int, rules: Rules) -> Sets:
    parts = slices(sizes, PIECE)
    return Sets.stack([_shingle(contents[part], unit, size, rules) for part in parts])


def shingle_one(content: Any, unit: Unit, size: int, rules: Rules) -> tuple[Array, Array]:
    """One row of ``Sets``. On a short text, keeping rows apart would cost more than the hashing."""
    if len(content) > LONG and (found := _shingle_long(content, unit, size, rules)):
        return found
    if not (unit in ("word", "char") and len(tokens := tokenise_one(content, rules, unit == "char"))):
        tokens = _tokens([content], unit, rules).values
    halves = mix(hash_windows(tokens, size)[: max(1, len(tokens) - size + 1)]).view(np.int32)
    shingles = distinct(halves[_SHINGLE])
    return shingles, distinct(halves[_CONFIRM]) if len(shingles) <= SMALL_SET else shingles[:0]


def _shingle_long(content: Any, unit: Unit, size: int, rules: Rules) -> tuple[Array, Array] | None:
    """In pieces, since a token takes eight bytes and hashing it several times that. None if it has too few tokens."""
    shingles, confirm = Growing(np.int32), np.empty(0, np.int32)
    for tokens in overlapping(token_pieces(content, unit, rules), size):
        halves = mix(hash_windows(tokens, size)[: len(tokens) - size + 1]).view(np.int32)
        shingles.extend(found := distinct(halves[_SHINGLE]))
        if len(found) <= SMALL_SET:
            confirm = np.union1d(confirm, halves[_CONFIRM])
    values = shingles.as_set()
    return (values, confirm if len(values) <= SMALL_SET else confirm[:0]) if len(values) else None


def token_pieces(content: Any, unit: Unit, rules: Rules) -> Iterable[Array]:
    if unit in ("word", "char"):
        return tokenise_long(content, rules, unit == "char")
    if unit == "code":
        return [tokens_of([content], unit, rules).values]
    return (tokens_of([content[at : at + PIECE]], unit, rules).values for at in range(0, len(content), PIECE))


def overlapping(pieces: Iterable[Array], size: int) -> Iterator[Array]:
    """Pieces of tokens such that each run of ``size`` lies whole in exactly one."""
    tokens = np.empty(0, np.uint64)
    for piece in pieces:
        tokens = np.concatenate([tokens[max(0, len(tokens) - size + 1) :], piece])
        if len(tokens) >= size:
            yield tokens


def _shingle(contents: Sequence[Any], unit: Unit, size: int, rules: Rules) -> Sets:
    if len(contents) == 1 and unit != "weighted item":
        one, second_hashes = shingle_one(contents[0], unit, size, rules)
        return Sets(Ragged.single(one), Ragged.single(second_hashes))
    hashes = windows(_tokens(contents, unit, rules), size)
    halves = hashes.values.view(np.int32)
    shingles, weights = Ragged(halves[_SHINGLE], hashes.offsets), None
    if unit == "weighted item":
        shingles, weights = _summed(shingles, np.array([weight for items in contents for weight in items.values()]))
    else:
        shingles = shingles.as_sets()
    small, confirm = shingles.sizes <= SMALL_SET, Ragged.empty(len(shingles))
    if small.any():
        confirm = Ragged(halves[_CONFIRM], hashes.offsets).keep(small.repeat(hashes.sizes)).as_sets()
    return Sets(shingles, confirm, weights=weights)


def _summed(shingles: Ragged, weights: Array) -> tuple[Ragged, Array]:
    """Each row as a sorted set, and the weights in that order. Those of two items with one hash add up."""
    keys = (shingles.owners() << 32) + shingles.values
    order = keys.argsort(kind="stable")
    is_new = is_group_start(keys[order])
    summed = np.bincount(is_new.cumsum() - 1, weights[order]).astype(np.float64)
    return Ragged(shingles.values[order], shingles.offsets).keep(is_new), summed


def tokens_of(contents: Sequence[Any], unit: Unit, rules: Rules) -> Ragged:
    """A row for each document: a token for each of its words, characters, bytes, items or tokens of code."""
    if unit == "byte":
        values = np.frombuffer(b"".join(contents), np.uint8).astype(np.uint64)
        values += 1  # zero would mix to zero, and vanish from a shingle
        return Ragged.from_sizes(mix(values), [len(content) for content in contents])
    if unit in ITEMS:
        values = hash_strings([item for content in contents for item in content])
        return Ragged.from_sizes(values, [len(content) for content in contents])
    return Programs(contents, rules).tokens if unit == "code" else tokenise(contents, rules, unit == "char")[0]


def _tokens(contents: Sequence[Any], unit: Unit, rules: Rules) -> Ragged:
    """The same, but a text that has no word gets one token, so that it still matches its copies."""
    if unit not in ("word", "char"):
        return tokens_of(contents, unit, rules)
    tokens, had_words = tokenise(contents, rules, unit == "char")
    if had_words.all():
        return tokens
    sizes, wordless = tokens.sizes, (~had_words).nonzero()[0]
    symbols = [symbol_token(contents[row], rules) for row in wordless.tolist()]
    sizes[wordless] = [len(token) for token in symbols]
    places = tokens.offsets[wordless].repeat(sizes[wordless])
    return Ragged.from_sizes(np.insert(tokens.values, places, np.concatenate(symbols)), sizes)


def windows(tokens: Ragged, size: int) -> Ragged:
    """The 64-bit hash of every ``size`` neighbouring tokens. A row that has fewer gets one, of them all."""
    sizes = tokens.sizes
    # Zeros between the rows keep a short row's window from reaching into the next.
    starts = tokens.offsets[:-1] + np.arange(len(tokens)) * size
    padded = np.zeros(len(tokens.values) + len(tokens) * size, np.uint64)
    padded[ranges(starts, sizes)] = tokens.values
    counts = np.maximum(sizes - (size - 1), sizes > 0)
    return Ragged.from_sizes(mix(hash_windows(padded, size)[ranges(starts, counts)]), counts)
