"""Fingerprints that no shared run of words can slip through: the minimum hash of each window.

Schleimer, Wilkerson and Aiken, "Winnowing: local algorithms for document fingerprinting" (2003).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lshdb.sketch.arrays.ragged import Growing, Ragged, ranges, slices
from lshdb.sketch.banding import HASH_BITS
from lshdb.sketch.shingles import LONG, Unit, overlapping, token_pieces, tokens_of, windows
from lshdb.sketch.text.code import Code
from lshdb.sketch.text.rules import Rules, default_rules


def fingerprints(texts: Sequence[Any], min_words: int, rules: Rules | None = None) -> Ragged:
    """Sorted sets of 48-bit hashes. Two texts that share ``min_words`` words in a row share one of them."""
    parts = list(slices([len(text) + 1 for text in texts], LONG)) or [slice(0)]
    return Ragged.stack([_of_some(texts[part], min_words, rules or default_rules()) for part in parts])


def word_unit(texts: Sequence[Any]) -> Unit:
    """What passages are counted in, whatever the shingles are made of."""
    return "code" if texts and isinstance(texts[0], Code) else "word"


def _of_some(texts: Sequence[str], min_words: int, rules: Rules) -> Ragged:
    if len(texts) != 1:
        return winnow(tokens_of(texts, word_unit(texts), rules), min_words, rules)
    found = Growing(np.int64)
    for words in overlapping(token_pieces(texts[0], word_unit(texts), rules), min_words):
        found.extend(winnow(Ragged.single(words), min_words, rules).values)
    return Ragged.single(found.as_set())


def gram_size(min_words: int, rules: Rules) -> int:
    """Shorter grams take less room and survive more edits, but more texts share them by chance."""
    return min_words + 1 - max(1, min_words * int(rules.data.get("window_eighths", 3)) // 8)


def gram_hashes(words: Ragged, size: int) -> Ragged:
    """All the hashes from which fingerprints are chosen."""
    grams = windows(words, size)
    return Ragged((grams.values >> np.uint64(64 - HASH_BITS)).view(np.int64), grams.offsets)


def winnow(words: Ragged, min_words: int, rules: Rules) -> Ragged:
    grams = gram_hashes(words, gram_size(min_words, rules))
    values, window = grams.values, min_words + 1 - gram_size(min_words, rules)
    minima = values.copy()
    for step in range(1, window):
        np.minimum(minima[:-step], values[step:], out=minima[:-step])
    counts = np.maximum(words.sizes - min_words + 1, 0)
    return Ragged.from_sizes(minima[ranges(grams.offsets[:-1], counts)], counts).as_sets()
