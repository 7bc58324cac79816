"""Character kinds and normalisation, frozen at Unicode 13 so that no upgrade changes a stored hash."""

import json
import re
import sys
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from lshdb.sketch.arrays.ragged import Array

BLANK, SYMBOL, MARK, LETTER, UNSPACED = range(5)
_KINDS = {"b": BLANK, "i": BLANK, "s": SYMBOL, "m": MARK, "l": LETTER, "u": UNSPACED}
_INVISIBLE, _UNKNOWN = "i", "SLU"


@cache
def tables() -> dict[str, Any]:
    """``starts`` and ``kinds`` give a letter for each run of code points; ``folds`` is the case folding."""
    return dict(json.loads(Path(__file__).with_name("unicode13.json").read_bytes()))


def _runs() -> list[tuple[int, int, str]]:
    starts = tables()["starts"]
    return list(zip(starts, [*starts[1:], sys.maxunicode + 1], tables()["kinds"], strict=True))


@cache
def kind_table() -> Array:
    """The kind of every code point."""
    kinds = np.array([_KINDS[letter] for letter in tables()["kinds"].lower()], np.uint8)
    return kinds.repeat(np.diff(tables()["starts"], append=sys.maxunicode + 1))


@cache
def _class(letters: str) -> re.Pattern[str]:
    spans = "".join(f"{chr(start)}-{chr(end - 1)}" for start, end, letter in _runs() if letter in letters)
    return re.compile(f"([{spans}]+)")


@cache
def _suspect() -> re.Pattern[str]:
    """Finds every invisible or unknown character, and the rest beyond the basic plane.

    Within the basic plane a character class is one table look-up; beyond it, a scan of its ranges.
    """
    rare = _INVISIBLE + _UNKNOWN
    spans = "".join(f"{chr(a)}-{chr(b - 1)}" for a, b, letter in _runs() if letter in rare and b <= 0x10000)
    return re.compile(f"[{spans}\U00010000-\U0010ffff]")


def is_invisible(character: str) -> bool:
    return _class(_INVISIBLE).match(character) is not None


def normalise(text: str) -> str:
    """Drop invisible characters, then apply NFKC and case folding to the characters of Unicode 13.

    Unicode promises never to change either for a character once assigned, so the standard library gives
    the frozen result as long as it sees no newer character.
    """
    if text.isascii():
        return text.lower()
    suspects = "".join(_suspect().findall(text))
    if _class(_INVISIBLE).search(suspects):
        text = _suspect().sub(lambda found: "" if is_invisible(found[0]) else found[0], text)
    parts = _class(_UNKNOWN).split(text) if suspects and _class(_UNKNOWN).search(suspects) else [text]
    parts[::2] = [unicodedata.normalize("NFKC", part).casefold() for part in parts[::2]]
    return "".join(parts)


def code_points(text: str) -> Array:
    if text.isascii():
        return np.frombuffer(text.encode(), np.uint8)
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
