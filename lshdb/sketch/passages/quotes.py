"""Where a text quotes."""

import re

import numpy as np

from lshdb.sketch.arrays.ragged import Array

# A quotation ends within its paragraph, so that a stray mark hides little. A single mark may be an apostrophe.
_INSIDE = r"(?:(?!\n\s*\n).){1,2000}?"
_PAIRS = ['""', "“”", "„“", "„”", "””", "«»", "»«", "「」", "『』"]
_QUOTATION = re.compile(
    "|".join([*(f"{pair[0]}{_INSIDE}{pair[1]}" for pair in _PAIRS), rf"(?<!\w)[‘'](?=\w){_INSIDE}(?<=\S)[’'](?!\w)"]),
    re.DOTALL,
)


def quoted(text: str, places: Array) -> Array:
    """True for each of these offsets that lies between quotation marks."""
    bounds = np.array([found.span() for found in _QUOTATION.finditer(text)], np.int64).ravel()
    inside: Array = bounds.searchsorted(places, "right") % 2 == 1
    return inside
