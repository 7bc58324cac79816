"""``Rules.normalise`` for many texts at once.

Most characters become one other whatever stands beside them. That is learnt from the rules as they are met, and a
text of such characters alone is normalised by looking them up.
"""

import sys
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from lshdb.sketch.arrays.ragged import Array, distinct, offsets_of
from lshdb.sketch.text import lookalikes
from lshdb.sketch.text.characters import code_points
from lshdb.sketch.text.rules import BASE, Rules

_FEWEST, _MOST = 4000, 1 << 19  # characters: fewer do not repay the calls, and more would need much memory
_NOT_MET, _DEPENDS = 0, 1


def normalise_all(texts: Sequence[str], rules: Rules) -> list[str]:
    normal = [text.lower() if text.isascii() else "" for text in texts]
    rows = [row for row, text in enumerate(texts) if not text.isascii()]
    if _FEWEST <= sum(sizes := [len(texts[row]) for row in rows]) <= _MOST:
        points, bounds = code_points("".join([texts[row] for row in rows])), offsets_of(sizes)
        folded = _look_up(points, rules)
        left = _having(folded == _DEPENDS, bounds)
        if rules.lookalikes:
            foreign = _having(lookalikes.are_foreign(points), bounds) - left
            left |= {at for at in foreign if rules.lookalikes.may_change(texts[rows[at]])}
        joined, ends = str(folded.data, "utf-32-le"), bounds.tolist()
        for at in set(range(len(rows))) - left:
            normal[rows[at]] = joined[ends[at] : ends[at + 1]]
        rows = [rows[at] for at in left]
    for row in rows:
        normal[row] = rules.normalise(texts[row])
    return normal


def _having(marked: Array, bounds: Array) -> set[int]:
    return set(np.logical_or.reduceat(marked, bounds[:-1]).nonzero()[0].tolist()) if marked.any() else set()


def _look_up(points: Array, rules: Rules) -> Array:
    table = _table(rules)
    folded = table.take(points)
    if not folded.all():
        new = distinct(points[folded == _NOT_MET])
        table[new] = [_folded(chr(point), rules) for point in new.tolist()]
        folded = table.take(points)
    return folded


@lru_cache(8)
def _table(rules: Rules) -> Array:
    return np.zeros(sys.maxunicode + 1, np.uint32)


def _folded(character: str, rules: Rules) -> int:
    normal = rules.normalise(character)
    if len(normal) != 1 or rules.role(character) != BASE or "\ud800" <= normal <= "\udfff":
        return _DEPENDS
    # Look-alikes are sought in the text as it came, so its letters must be in their alphabets already.
    converted = unicodedata.normalize("NFKC", rules.data.get("replaced", {}).get(character, character))
    return (
        _DEPENDS if converted != character and lookalikes.has_letter(character + converted) else ord(normal) or _DEPENDS
    )
