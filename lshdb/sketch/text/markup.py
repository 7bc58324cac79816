"""Tells the symbols that are markup or punctuation, such as a hyphen, from those that mean something, such as a minus.

One pattern decides, in Python and in PostgreSQL. On a long text it would cost a third of the sketch, so there its
verdict on each kind of surroundings is remembered, and looked up for all symbols at once.

The patterns of each released version of the word rules are part of the stored format, and never change.
"""

import mmap
import re
from functools import cache, cached_property

import numpy as np

from lshdb.sketch.arrays.ragged import Array

_FOREIGN, _CURRENCIES = "\u00c0-\u0dff\uac00-\ud7a3)%", "$£¥€₩₹₽฿"
_IN_A_WORD = f"0-9a-z{_FOREIGN}"
_SPACE = r"[ \t]"

# Each pattern matches one symbol that does not count, and looks at most three characters back and two ahead. It begins
# with that very symbol, and not with a class, since only then does Python skip quickly to the next place worth trying.
_NO_MINUS_SIGN = f"(?:(?![.{_CURRENCIES}]?[0-9])|(?<=[{_IN_A_WORD}-]-))"
_NOT_OF_C_SHARP = "#(?<![a-z]#)"
_OTHER_SIGNS = [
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

# These say where an operator counts. Each stands after the operator, so the last "." of a look-behind is the operator.
_OPERAND_END = r"[^- \t\n\r*/^({.#!+=<>]"
_OPERAND_START = r"[^ \t\n\r*/^)#!+=<>]"
_BETWEEN_DIGITS = f"(?={_SPACE}?[0-9])(?:(?<=[0-9].)|(?<=[0-9]{_SPACE}.))"  # 12-3, 12 / 3
_BETWEEN_SPACES = f"(?<={_OPERAND_END}{_SPACE}.)(?={_SPACE}{_OPERAND_START})"  # width * height
_BETWEEN_OPERANDS = "(?<=[0-9a-z)].)(?=-?[(0-9a-z])"  # width*height, e^-x
# A slash also stands in paths and in "and/or". It divides only numbers, brackets and single letters: 1/x, (a+b)/c.
_BETWEEN_SHORT_OPERANDS = f"(?:(?<=[0-9)].)|(?<=[^a-z{_FOREIGN}/][a-z].))(?=[(0-9]|[a-z](?![a-z/{_FOREIGN}]))"


def _doubled(symbol: str) -> str:
    """Either half of ** or //, between digits or between spaces."""
    first = f"(?<=[0-9].)(?={symbol}[0-9])|(?<={_OPERAND_END}{_SPACE}.)(?={symbol}{_SPACE})"
    second = f"(?<=[0-9]{symbol}.)(?=[0-9])|(?<={_OPERAND_END}{_SPACE}{symbol}.)(?={_SPACE})"
    return f"{first}|{second}"


def _unless(symbol: str, *places: str) -> str:
    return f"{symbol}(?!{'|'.join(places)})"


_PATTERNS = {
    2: [
        f"-{_NO_MINUS_SIGN}",
        _NOT_OF_C_SHARP,
        # All but a product or a fraction of numbers.
        *(symbol + r"(?:(?![ \t]?[0-9])|(?<![0-9].)(?<![0-9][ \t].))" for symbol in (r"\*", "/")),
        *_OTHER_SIGNS,
    ],
    3: [
        _unless("-", _BETWEEN_DIGITS) + _NO_MINUS_SIGN,
        _NOT_OF_C_SHARP,
        _unless(r"\*", _BETWEEN_DIGITS, _BETWEEN_SPACES, _BETWEEN_OPERANDS, _doubled(r"\*")),
        _unless("/", _BETWEEN_DIGITS, _BETWEEN_SPACES, _BETWEEN_SHORT_OPERANDS, _doubled("/")),
        _unless(r"\^", _BETWEEN_DIGITS, _BETWEEN_SPACES, _BETWEEN_OPERANDS, f"(?<={_OPERAND_END}.)(?=[{{])"),
        *_OTHER_SIGNS,
    ],
}
# By version, the classes of characters that its patterns do not tell apart. All other characters are one more class.
ALIKE = {
    2: ["\n\r", " \t", "0-9", "a-z", _FOREIGN, _CURRENCIES, "*/", *".-#!+=<>"],
    3: ["\n\r", " \t", "0-9", "a-z", _FOREIGN.replace(")", ""), _CURRENCIES, *"*/^(){.-#!+=<>"],
}
_AROUND = np.arange(-3, 3)[:, None]
_UNKNOWN, _MEANS, _MARKUP = range(3)


def pattern(version: int, by_character: bool) -> str:
    """A point counts where it begins a number. By character it does inside one too, or 1.5 would be 15."""
    point = rf"\.(?:(?![0-9])|(?<![{'0-9' * by_character} \t\n\r-]\.))"
    return "|".join([*_PATTERNS[version], point])


class Markup:
    def __init__(self, pattern: str, alike: tuple[str, ...]) -> None:
        self._pattern, self._alike = re.compile(pattern), alike
        # A symbol's surroundings are numbered by the classes of their characters, which serve as digits.
        self._base = len(alike) + 1
        self._digits = self._base ** np.arange(len(_AROUND), dtype=np.int32)

    def blank_out(self, text: str) -> str:
        return self._pattern.sub(" ", text)

    def among(self, places: Array, text: str, points: Array) -> Array:
        """Which of these places are markup, in a text that begins with a line feed and has these code points."""
        # No pattern looks across a line feed, so the one at the start stands in for both ends.
        surroundings = self._digits.dot(self._classes.take(points.take(places + _AROUND, mode="wrap"), mode="clip"))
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
        """Few are ever known. A map takes memory in small pages as they are written, where NumPy takes huge ones."""
        return np.frombuffer(mmap.mmap(-1, self._base ** len(_AROUND), mmap.MAP_PRIVATE), np.uint8)


markup_of = cache(Markup)
