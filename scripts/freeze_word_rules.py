"""Print lshdb/sketch/text/rules2.json: the character tables of version 2 of the word rules.

The output is part of the stored format. It covers only the characters of Unicode 13, so any later Python gives
the same.
"""

import json
import sys
import unicodedata
from itertools import groupby

from lshdb.sketch.text.characters import runs

KIND = {point: letter for start, end, letter in runs() if letter != "L" for point in range(start, end)}
KNOWN = [chr(point) for point, letter in KIND.items() if letter.islower() and not 0xD800 <= point <= 0xDFFF]
# Drawing and markup: bars, box drawing, blocks, bullets, the blank Braille cell, and stand-ins for lost characters.
MARKUP = {*map(ord, "|~©¦\u2800\ufffc\ufffd"), *range(0x2500, 0x2600)}
# Punctuation that counts where the rules leave it standing.
ALSO_SYMBOLS = set(map(ord, "%‰#*!-/.&"))
REPLACED = {
    **dict.fromkeys("\u115f\u1160™℠®", " "),  # Hangul fillers, which are letters that show nothing; trade marks
    **dict.fromkeys("‐‒–—―−", "-"),
    **dict.fromkeys("ʹʻʼʽ", "'"),
    **dict.fromkeys("\uf0b7\uf0a7\uf0a8\uf0d8\uf076\uf0fc", " "),  # the bullets of Word's symbol fonts
    **{raised: f"^{digit}" for digit, raised in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},  # or 10² would become 102
    "⁄": "/",
    "\u0640": "",  # tatweel, which only stretches a word
    "ı": "i",  # Turkish capitals lose the difference
}
ACCENTS = [(0x300, 0x36F), (0x591, 0x5C7), (0x64B, 0x652), (0x670, 0x670), (0x1AB0, 0x1AFF), (0x1DC0, 0x1DFF)]
STROKED = dict(zip("øØłŁđĐħĦŧŦ", "oOlLdDhHtT", strict=True))
# Letters that common fonts draw exactly as Latin ones, each above its twin.
CYRILLIC = ("аеорсухіјѕԁһԛԝАВЕКМНОРСТХУІЈЅ", "aeopcyxijsdhqwABEKMHOPCTXYIJS")
GREEK = ("οΑΒΕΖΗΙΚΜΝΟΡΤΥΧ", "oABEZHIKMNOPTYX")


def is_symbol(point):
    if KIND.get(point) == "S":
        return point >= 0x1F000  # emoji still to come
    counts = KIND.get(point) == "s" and unicodedata.category(chr(point)) in ("Sm", "Sc", "So")
    return (counts and point not in MARKUP) or point in ALSO_SYMBOLS


def bounds(test):
    """The first code point of each run that passes, and the first after it."""
    found = [list(run) for passes, run in groupby(range(sys.maxunicode + 1), test) if passes]
    return [point for run in found for point in (run[0], run[-1] + 1)]


def closed(replace, form):
    """Replacements come before normalisation, so a character that would normalise to a replaced one gets its own."""
    found = {}
    for letter in [*KNOWN, *REPLACED]:
        normal = unicodedata.normalize(form, letter)
        if replace(letter) != letter:
            found[letter] = replace(letter)
        elif (changed := "".join(map(replace, normal))) != normal:
            found[letter] = changed
    return found


def plain(letter):
    return REPLACED.get(letter, letter)


def unaccented(letter):
    is_accent = KIND.get(ord(letter)) == "m" and any(first <= ord(letter) <= last for first, last in ACCENTS)
    return "" if is_accent else STROKED.get(letter, plain(letter))


if __name__ == "__main__":
    replaced = closed(plain, "NFKC")
    accents = {key: value for key, value in closed(unaccented, "NFKD").items() if KIND.get(ord(key), "L") in "lm"}
    digits = bounds(lambda point: KIND.get(point, "L").islower() and unicodedata.category(chr(point)) == "Nd")
    tables = {
        "source": "Derived from the Unicode Character Database 13.0.0 (Unicode License) by freeze_word_rules.py",
        "symbols": bounds(is_symbol),
        "replaced": replaced,
        "unaccented": accents,
        "digits": "".join(f"{chr(first)}-{chr(end - 1)}" for first, end in zip(digits[::2], digits[1::2], strict=True)),
        "lookalikes": {"cyrillic": CYRILLIC, "greek": GREEK},
    }
    print(json.dumps(tables, separators=(",", ":")))
