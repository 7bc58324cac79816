"""Word rules: what is done to a text before it is cut into words. They are data, which SQL reads too.

| key | what it does, in this order |
|---|---|
| ``tags`` | what matches a pattern in the text as it came becomes spaces, or a symbol and spaces |
| ``replaced`` | single characters are replaced; then invisible ones are dropped, and NFKC is applied |
| ``lookalikes`` | Cyrillic and Greek letters in Latin words, and the reverse, become their twins; then case is folded |
| ``refolded`` | strings are replaced that the folding has made |
| ``blanked`` | what matches a pattern becomes spaces |
| ``markup`` | so does each symbol that matches this one, to which the characters of a class in ``alike`` are the same |
| ``symbols`` | the code points, as bounds of ranges, of the symbols that are each a word |
| ``template`` | by their number of words, the hashes of the runs that are left out |
| ``window_eighths`` | of a passage's ``min_words``, the window from which a fingerprint is chosen; 3 if absent |

Source code is cut by a lexer, and has the last two keys and three flags of its own:

| key | what it does |
|---|---|
| ``names`` | each name is a token of its own, where otherwise all names are one token |
| ``macros`` | the words in a preprocessor's directive are names |
| ``commonest_language`` | an extension that several languages share means the commonest, and not Pygments's choice |

Version 1, that of release 0.1, has none of the keys. Version 3 differs from 2 in the operators that ``markup`` spares,
and in ``macros`` and ``commonest_language``. What a version gives is part of the stored format.
"""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from lshdb.sketch.arrays.ragged import Array
from lshdb.sketch.text import characters, markup
from lshdb.sketch.text.characters import INVISIBLE, MARK, UNKNOWN, UNSPACED
from lshdb.sketch.text.lookalikes import MAY_BE_FOREIGN, Lookalikes

LATEST = 3
BASE, ATTACHED, DROPPED = range(3)  # what normalisation does with a character
IGNORABLE = ("symbols", "accents", "numbers", "links", "markup")

# Each is a character without which it cannot match, a pattern, and a replacement of the match's length (or None for
# spaces). The patterns mean the same in Python and PostgreSQL.
_DECIMAL_COMMA = (",", ",(?<=[0-9],)(?=[0-9])(?![0-9][0-9][0-9](?![0-9]))", ".")  # before three digits it groups
_LINKS = [(":", "https?://[!-~\u00c0-\u052f]*", None), (".", r"www\.[!-~" + "\u00c0-\u052f]+", None)]


def _up_to(opening: str, closing: str) -> tuple[str, str, None]:
    """From an opening to its closing. A second opening ends the attempt, which keeps the time linear."""
    return "<", f"(?s){opening}(?:(?!{opening}).)*?{closing}", None


_SCRIPT, _STYLE = "[Ss][Cc][Rr][Ii][Pp][Tt]", "[Ss][Tt][Yy][Ll][Ee]"
_TAGS = [
    _up_to("<!--", "-->"),
    *(_up_to(f"<{name}[ \t\r\n>]", f"</{name}>") for name in (_SCRIPT, _STYLE)),
    ("<", r"<!\[CDATA\[|<[/!?]?[A-Za-z][^<>]*>", None),
    ("]]>", r"\]\]>", None),
    ("&", "&(?!(?:amp|lt|gt);)(?:[A-Za-z][A-Za-z0-9]{1,31}|#[0-9]{1,7}|#[Xx][0-9A-Fa-f]{1,6});", None),
    # These three stand for symbols that count in the same text without its markup.
    ("&lt;", "&lt;", "<   "),
    ("&gt;", "&gt;", ">   "),
    ("&amp;", "&amp;", "&    "),
]


@cache
def _tables() -> dict[str, Any]:
    return dict(json.loads(Path(__file__).with_name("rules2.json").read_bytes()))


def compose(version: int = LATEST, by_character: bool = False, ignore: Collection[str] = ()) -> dict[str, Any]:
    """The data of the rules that these settings give."""
    if version == 1:
        return {}
    tables, counts_symbols = _tables(), "symbols" not in ignore
    blanked = [
        *(_LINKS if "links" in ignore else []),
        *([("", f"[{tables['digits']}]", " ")] if "numbers" in ignore else []),
        *([_DECIMAL_COMMA] if counts_symbols and by_character else []),
    ]
    symbols = tables["symbols"] if version == 2 else sorted([*tables["symbols"], ord("^"), ord("^") + 1])
    data = {
        "replaced": tables["replaced"] | (tables["unaccented"] if "accents" in ignore else {}),
        "lookalikes": tables["lookalikes"],
        "refolded": [["i\u0307", "i"]],  # Turkish İ
        "blanked": list(map(list, blanked)),
        "symbols": symbols if counts_symbols else [],
        "window_eighths": 4,
    }
    if counts_symbols:
        data |= {"markup": markup.pattern(version, by_character), "alike": markup.ALIKE[version]}
    if "markup" in ignore:
        data["tags"] = list(map(list, _TAGS))
    return data


def compose_for_code(version: int, names: bool) -> dict[str, Any]:
    flags = {"names": names, "macros": version > 2, "commonest_language": version > 2}
    return {"window_eighths": 4} | {flag: True for flag, is_set in flags.items() if is_set}


class Rules:
    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self.template = {int(size): np.array(hashes, np.int64) for size, hashes in data.get("template", {}).items()}
        self._replaced: dict[str, str] = data.get("replaced", {})
        self.lookalikes = Lookalikes(data["lookalikes"]) if "lookalikes" in data else None
        self._tags = [(needs, _Blanker(pattern, by)) for needs, pattern, by in data.get("tags", ())]
        self._blanked = [(needs, _Blanker(pattern, by)) for needs, pattern, by in data.get("blanked", ())]
        self.markup = markup.markup_of(data["markup"], tuple(data["alike"])) if "markup" in data else None

    @cached_property
    def kinds(self) -> Array:
        """The kind of every code point."""
        kinds, bounds = characters.kind_table(), self.data.get("symbols", [])
        for first, end in zip(bounds[::2], bounds[1::2], strict=True):
            kinds[first:end] = UNSPACED
        return kinds

    @cached_property
    def ascii_kinds(self) -> bytes:
        """The same as a table for ``bytes.translate``."""
        return self.kinds[:256].tobytes()

    @cached_property
    def _unusual(self) -> re.Pattern[str]:
        """Finds in one pass the characters that need more than NFKC, and all others beyond the basic plane.

        Within the basic plane a character class is one table look-up; beyond it, a scan of its ranges.
        """
        replaced = "".join(letter for letter in self._replaced if letter < "\U00010000")
        rare = characters.spans(INVISIBLE + UNKNOWN, below=0x10000)
        return re.compile(f"[{rare}{replaced}\U00010000-\U0010ffff]")

    @cached_property
    def _remarkable(self) -> re.Pattern[str]:
        """Finds those, and any that may be a look-alike."""
        return re.compile(f"[{MAY_BE_FOREIGN}{self._unusual.pattern[1:]}")

    def without_tags(self, texts: Sequence[str]) -> Sequence[str]:
        """The first step. A tag may span lines, so it is taken before texts are joined or cut. No character moves."""
        return [_blanked_out(text, self._tags) for text in texts] if self._tags else texts

    def normalise(self, text: str) -> str:
        """The steps from ``replaced`` to ``refolded``, for the characters of Unicode 13.

        Unicode promises never to change the normalisation or folding of a character once assigned, so the standard
        library gives the frozen result as long as it sees no newer character.
        """
        if text.isascii():
            return text.lower()
        if not self._remarkable.search(text):
            return self._refolded(unicodedata.normalize("NFKC", text).casefold())
        parts = [text]  # every second one is of characters newer than Unicode 13
        if unusual := "".join(set(self._unusual.findall(text))):
            for letter in unusual:
                if letter in self._replaced or characters.pattern(INVISIBLE).match(letter):
                    text = text.replace(letter, self._replaced.get(letter, ""))
            parts = characters.pattern(UNKNOWN).split(text) if characters.pattern(UNKNOWN).search(unusual) else [text]
        for at in range(0, len(parts), 2):
            part = unicodedata.normalize("NFKC", parts[at])
            parts[at] = (self.lookalikes.undo(part) if self.lookalikes else part).casefold()
        return self._refolded("".join(parts))

    def role(self, character: str) -> int:
        """Only marks and Hangul vowels and finals compose with the character before them."""
        replaced = self._replaced.get(character, character)
        if characters.pattern(INVISIBLE).match(character) or (not replaced and self.kinds[ord(character)] != MARK):
            return DROPPED
        first = unicodedata.normalize("NFKD", replaced or character)[0]
        return ATTACHED if self.kinds[ord(first)] == MARK or "\u1161" <= first <= "\u11c2" else BASE

    def blank_out(self, normal: str) -> str:
        """For normalised texts, each after a line feed. No character moves."""
        return _blanked_out(normal, self._blanked)

    def _refolded(self, folded: str) -> str:
        for old, new in self.data.get("refolded", ()):
            if old[-1] in folded:
                folded = folded.replace(old, new)
        return folded


class _Blanker:
    """Compiled at its first use, since most texts need few of the patterns."""

    def __init__(self, pattern: str, replacement: str | None) -> None:
        self._pattern, self._replacement = pattern, replacement

    @cached_property
    def _substitute(self) -> Callable[[str], str]:
        return partial(re.compile(self._pattern).sub, self._replacement or (lambda found: " " * len(found[0])))

    def __call__(self, text: str) -> str:
        return self._substitute(text)


def _blanked_out(text: str, blankers: list[tuple[str, _Blanker]]) -> str:
    for needs, blank in blankers:
        if needs in text:
            text = blank(text)
    return text


@cache
def default_rules() -> Rules:
    return Rules(compose())
