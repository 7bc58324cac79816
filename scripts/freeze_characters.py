"""Print lshdb/sketch/text/unicode13.json, the character tables that Python and SQL share.

Run it with Python 3.10, whose Unicode Character Database is version 13: the newest that PostgreSQL 14
normalises. The output is part of the stored format, so a change to it needs a migration.
"""

import json
import sys
import unicodedata
from itertools import groupby

THAI_LAO_MYANMAR_KHMER = [
    (0xE00, 0xEFF),
    (0x1000, 0x109F),
    (0x1780, 0x17FF),
    (0xA9E0, 0xA9FF),
    (0xAA60, 0xAA7F),
]
HAN_AND_KANA = [
    (0x3005, 0x3007), (0x3021, 0x30FF), (0x31F0, 0x31FF), (0x3400, 0x4DBF), (0x4E00, 0x9FFF),
    (0xF900, 0xFAFF), (0x1AFF0, 0x1B16F), (0x20000, 0x3FFFF),
]  # fmt: skip
INVISIBLE_MARKS = [(0x34F, 0x34F), (0x180B, 0x180D), (0xFE00, 0xFE0F), (0xE0100, 0xE01EF)]
RESERVED_FOR_SYMBOLS = [(0x2000, 0x2BFF), (0x2E00, 0x2E7F), (0x1F000, 0x1FBFF)]
# Some PostgreSQL releases drop this jamo after a Hangul syllable. It composes with nothing.
MISCOMPOSED_JAMO = 0x11A7


def within(point, ranges):
    return any(first <= point <= last for first, last in ranges)


def kind(point):
    """One letter; upper case marks a code point that is never normalised or folded."""
    category = unicodedata.category(chr(point))
    if category == "Cf" or within(point, INVISIBLE_MARKS):
        return "i"
    if category[0] == "Z" or category == "Cc":
        return "b"
    if category[0] == "M":
        return "m"
    if category[0] in "PS" or category == "Cs":
        return "s"
    letter = "u" if within(point, THAI_LAO_MYANMAR_KHMER + HAN_AND_KANA) else "l"
    if category == "Cn" or point == MISCOMPOSED_JAMO:
        return "S" if within(point, RESERVED_FOR_SYMBOLS) else letter.upper()
    return letter


if __name__ == "__main__":
    if unicodedata.unidata_version != "13.0.0":
        sys.exit("This needs Unicode 13: run it with Python 3.10.")
    points = range(sys.maxunicode + 1)
    runs = [(next(run), letter) for letter, run in groupby(points, kind)]
    tables = {
        "source": "Derived from the Unicode Character Database 13.0.0 (Unicode License) by freeze_characters.py",
        "starts": [start for start, _ in runs],
        "kinds": "".join(letter for _, letter in runs),
        "folds": {c: c.casefold() for c in map(chr, points) if c.casefold() != c},
    }
    print(json.dumps(tables, separators=(",", ":")))
