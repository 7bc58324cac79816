"""Undoes the disguise of swapping letters for their twins from another alphabet, as in "harbоur" with a Cyrillic о.

Real Russian and Greek words must stay distinct from Latin ones, so a letter changes only where its word, or the
words beside it, show that it is out of place. ``lshdb._undo_lookalikes`` does the same in SQL.
"""

import re
from collections.abc import Iterable
from functools import cached_property

from lshdb.sketch.arrays.ragged import Array

_LATIN, _GREEK, _CYRILLIC = "A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f", "\u0386-\u03ff", "\u0400-\u052f"
_HAS_FOREIGN, _HAS_LATIN = re.compile(f"[{_GREEK}{_CYRILLIC}]"), re.compile(f"[{_LATIN}]")
# The basic plane's blocks in which a character is Greek or Cyrillic, or becomes so under NFKC.
MAY_BE_FOREIGN = "\u00b5\u0386-\u052f\u1d00-\u1dbf\u1f00-\u1fff\u2100-\u214f\u3380-\u33ff\ua640-\ua69f"
_WORD = f"([{_LATIN}{_GREEK}{_CYRILLIC}]+)"
# What a word is found to be.
_PLAIN_LATIN, _DISGUISED_LATIN, _OTHER, _ALL_TWINS = range(4)


class Lookalikes:
    """``twins`` gives, for Cyrillic and for Greek, a string of letters and the string of their Latin twins."""

    def __init__(self, twins: dict[str, list[str]]) -> None:
        self._to_latin = str.maketrans(*map("".join, zip(*twins.values(), strict=True)))
        self._from_latin = [
            (letters, str.maketrans(*twins[name][::-1]))
            for name, letters in [("cyrillic", _CYRILLIC), ("greek", _GREEK)]
        ]

    @cached_property
    def _suspicious(self) -> re.Pattern[str]:
        """A Latin letter that touches a foreign one, or comes before a lone Cyrillic one."""
        foreign = f"{_GREEK}{_CYRILLIC}"
        lone = f"[^{_LATIN}{foreign}]+[{_CYRILLIC}](?![{_LATIN}{foreign}])"
        return re.compile(
            f"[{_LATIN}](?:[{foreign}]|(?<=[{foreign}].)|{lone})|\\A[^{_LATIN}{foreign}]*+[{_CYRILLIC}](?![{foreign}])"
        )

    def may_change(self, text: str) -> bool:
        """For a text with a Greek or Cyrillic letter."""
        return bool(_HAS_LATIN.search(text) and self._suspicious.search(text))

    def undo(self, text: str) -> str:
        """The text, with as many characters."""
        if not (_HAS_FOREIGN.search(text) and self.may_change(text)):
            return text
        parts = re.split(_WORD, text)
        judged = {word: self._judge(word) for word in set(parts[1::2])}
        verdicts = [judged[word][0] for word in parts[1::2]]
        before, after = _nearest_known(verdicts), _nearest_known(reversed(verdicts))[::-1]
        for at, word in enumerate(parts[1::2]):
            # A word of twins alone may be real. It is taken for Latin if the nearest other words are disguised, and
            # so is a lone Cyrillic letter between Latin words. A lone Greek one is mathematics.
            nearest, adjacent = {before[at], after[at]}, {*verdicts[max(at - 1, 0) : at], *verdicts[at + 1 : at + 2]}
            if (
                verdicts[at] != _ALL_TWINS
                or (_DISGUISED_LATIN in nearest and _OTHER not in nearest)
                or (adjacent == {_PLAIN_LATIN} and re.fullmatch(f"[{_CYRILLIC}]", word))
            ):
                parts[2 * at + 1] = judged[word][1]
        return "".join(parts)

    def _judge(self, word: str) -> tuple[int, str]:
        """What the word is, and how it would be written without a disguise."""
        latin = word.translate(self._to_latin)
        if not _HAS_FOREIGN.search(latin):
            return _PLAIN_LATIN if latin == word else _DISGUISED_LATIN if _HAS_LATIN.search(word) else _ALL_TWINS, latin
        for letters, table in self._from_latin:
            if re.fullmatch(f"[{letters}]+", foreign := word.translate(table)):
                return _OTHER, foreign
        return _OTHER, word


def has_letter(text: str) -> bool:
    """Of one of the three alphabets."""
    return re.search(_WORD, text) is not None


def are_foreign(points: Array) -> Array:
    return (points >= ord(_GREEK[0])) & (points <= ord(_CYRILLIC[-1]))


def _nearest_known(verdicts: Iterable[int]) -> list[int | None]:
    """For each word, the verdict on the last one up to it that is not all twins."""
    found: list[int | None] = []
    for verdict in verdicts:
        found.append(verdict if verdict != _ALL_TWINS else found[-1] if found else None)
    return found
