"""A document's tokens and shingles as text, for people. Everywhere else they are only ever hashes.

The tokens come from the same code that the hashes do. A property test holds the shingles equal.
"""

from typing import Any

from lshdb.sketch.shingles import ITEMS, Unit
from lshdb.sketch.text.characters import INVISIBLE, SPACE, pattern
from lshdb.sketch.text.offsets import words_of
from lshdb.sketch.text.rules import Rules


def tokens_of(content: Any, unit: Unit, rules: Rules) -> list[str]:
    """Its words, characters, bytes, items or tokens of code, as they count."""
    if unit == "byte":
        return [f"{byte:02x}" for byte in content]
    if unit in ITEMS:
        return list(content)
    words = words_of([content], rules)
    spelt = words.strings()
    if unit != "code" and not words.had_words:  # Such a text is one token.
        return list(filter(None, [pattern(SPACE + INVISIBLE).sub("", rules.normalise(content))]))
    return list("".join(spelt)) if unit == "char" else spelt


def shingles_of(tokens: list[str], unit: Unit, size: int) -> dict[str, None]:
    """Each once, in order. A document with fewer tokens than ``size`` has one shingle, of them all."""
    between = "" if unit == "char" else " "
    starts = range(max(len(tokens) - size + 1, bool(tokens)))
    return dict.fromkeys(between.join(tokens[start : start + size]) for start in starts)
