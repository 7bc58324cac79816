"""Tells the symbols that are markup or punctuation, such as a hyphen, from those that mean something, such as a minus.

One pattern decides, in Python and in PostgreSQL. On a long text it would cost a third of the sketch, so there its
verdict on each kind of surroundings is remembered, and looked up for all symbols at once.
"""

import re
from functools import cache, cached_property

import numpy as np

from lshdb.sketch.arrays.ragged import Array

_FOREIGN, _CURRENCIES = "\u00c0-\u0dff\uac00-\ud7a3)%", "$£¥€₩₹₽฿"
_IN_A_WORD = f"0-9a-z{_FOREIGN}"
# Each matches one symbol, and looks at most three characters back and two ahead. It begins with that very symbol,
# and not with a class, since only then does Python skip quickly to the next place worth trying.
_PATTERNS = [
    f"-(?:(?![.{_CURRENCIES}]?[0-9])|(?<=[{_IN_A_WORD}-]-))",  # all but a minus sign
    "#(?<![a-z]#)",  # all but that of C#
    # All but a product or a fraction.
    *(symbol + r"(?:(?![ \t]?[0-9])|(?<![0-9].)(?<![0-9][ \t].))" for symbol in (r"\*", "/")),
    "!(?!=)",
    # A rule, a table's corner or a bullet.
    r"\+(?:(?=[-=][-=]|\+\+)|(?<=[-=][-=]\+)|(?<=\+\+\+)|(?<=\+\+)(?=\+)"
    r"|(?=[ \t])(?:(?<=[\n\r].)|(?<=[\n\r][ \t].)|(?<=[\n\r \t][ \t][ \t].)))",
    "=(?:(?===)|(?<===)(?==)|(?<====))",
    # A rule, or a bracket that opens an address.
    f"<(?:(?=<<)|(?<=<<)(?=<)|(?<=<<<)|(?=[a-z])(?<![{_IN_A_WORD}<]<))",
    # A rule, a bracket that closes, or the mark of a quotation.
    f">(?:(?=>>)|(?<=>>)(?=>)|(?<=>>>)|(?<=[a-z*/]>)(?![{_IN_A_WORD}=>])"
    r"|(?<=[\n\r].)|(?<=[\n\r][ \t>].)|(?<=[\n\r \t][ \t][ \t].)|(?<=>[ \t].))",
]
# Characters that the patterns do not tell apart. All others are one more such class, which makes sixteen.
ALIKE = ["\n\r", " \t", "0-9", "a-z", _FOREIGN, _CURRENCIES, "*/", *".-#!+=<>"]
_AROUND = np.arange(-3, 3)[:, None]
_DIGITS = 16 ** np.arange(len(_AROUND), dtype=np.int32)
_UNKNOWN, _MEANS, _MARKUP = range(3)


def pattern(by_character: bool) -> str:
    """A point counts where it begins a number. By character it does inside one too, or 1.5 would be 15."""
    return "|".join([*_PATTERNS, rf"\.(?:(?![0-9])|(?<![{'0-9' * by_character} \t\n\r-]\.))"])


class Markup:
    def __init__(self, pattern: str, alike: tuple[str, ...]) -> None:
        self._pattern, self._alike = re.compile(pattern), alike

    def blank_out(self, text: str) -> str:
        return self._pattern.sub(" ", text)

    def among(self, places: Array, text: str, points: Array) -> Array:
        """Which of these places are markup, in a text that begins with a line feed and has these code points."""
        # No pattern looks across a line feed, so the one at the start stands in for both ends.
        surroundings = _DIGITS.dot(self._classes.take(points.take(places + _AROUND, mode="wrap"), mode="clip"))
        verdicts = self._verdicts.take(surroundings)
        if not verdicts.all():
            unknown = (verdicts == _UNKNOWN).nonzero()[0]
            new, first = np.unique(surroundings[unknown], return_index=True)
            self._verdicts[new] = [
                _MARKUP if self._pattern.match(text, place) else _MEANS for place in places[unknown[first]].tolist()
            ]
            verdicts = self._verdicts.take(surroundings)
        found: Array = places[verdicts == _MARKUP]
        return found

    @cached_property
    def _classes(self) -> Array:
        classes = np.zeros(0x10000, np.uint8)
        for number, members in enumerate(self._alike, 1):
            for first, last in re.findall("(?s)(.)(?:-(.))?", members):
                classes[ord(first) : ord(last or first) + 1] = number
        return classes

    @cached_property
    def _verdicts(self) -> Array:
        return np.zeros(16 ** len(_AROUND), np.uint8)


markup_of = cache(Markup)
