"""Character kinds, frozen at Unicode 13 so that no upgrade changes a stored hash."""

import json
import re
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from lshdb.sketch.arrays.ragged import Array

# A letter continues a word, and an unspaced character (Han, Thai, or a symbol that counts) is a word by itself.
BLANK, LETTER, UNSPACED, MARK = 0, 1, 2, 4
_KINDS = {"b": BLANK, "i": BLANK, "s": BLANK, "m": MARK, "l": LETTER, "u": UNSPACED}
INVISIBLE, UNKNOWN, SPACE = "i", "SLU", "b"


@cache
def tables() -> dict[str, Any]:
    """``starts`` and ``kinds`` give a letter for each run of code points; ``folds`` is the case folding."""
    return dict(json.loads(Path(__file__).with_name("unicode13.json").read_bytes()))


def runs() -> list[tuple[int, int, str]]:
    """Each run's first code point, the first after it, and its letter."""
    starts = tables()["starts"]
    return list(zip(starts, [*starts[1:], sys.maxunicode + 1], tables()["kinds"], strict=True))


def kind_table() -> Array:
    """The kind of every code point, where no symbol counts."""
    kinds = np.array([_KINDS[letter] for letter in tables()["kinds"].lower()], np.uint8)
    return kinds.repeat(np.diff(tables()["starts"], append=sys.maxunicode + 1))


def spans(letters: str, below: int = sys.maxunicode + 1) -> str:
    """The characters of these kinds, as the inside of a regular expression's brackets."""
    return "".join(
        f"{chr(start)}-{chr(end - 1)}" for start, end, letter in runs() if letter in letters and end <= below
    )


@cache
def pattern(letters: str) -> re.Pattern[str]:
    """Finds, and captures, the runs of characters of these kinds."""
    return re.compile(f"([{spans(letters)}]+)")


def code_points(text: str) -> Array:
    if text.isascii():
        return np.frombuffer(text.encode(), np.uint8)
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
