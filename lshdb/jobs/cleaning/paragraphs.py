"""Where a text's paragraphs lie, and how some are cut out of it.

A paragraph ends at a blank line; or, in a text that has no blank line between its words, at the end of a line. A row
with several text fields is one text here, in which they follow each other with a line break between. No paragraph
reaches across two fields.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from zlib import crc32

from lshdb.records.chats import Joined
from lshdb.records.values import storable

FEWEST_WORDS = 8  # A shorter paragraph, such as a heading, is in many texts by chance.
_BLANK_LINES = re.compile(r"\n(?:[^\S\n]*+\n)+")
_LINE_BREAK = re.compile(r"\n")
_LETTER = re.compile(r"[^\W_]")
# A word lies between spaces, and has a letter or a digit. Two Han or kana characters make one, or three Thai ones.
_HAN_OR_KANA = "\u3040-\u9fff"
_THAI_LIKE = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_WORD = rf"(?:[{_HAN_OR_KANA}]{{1,2}}+|[{_THAI_LIKE}]{{1,3}}+|[^\W_][^\s{_HAN_OR_KANA}{_THAI_LIKE}]*+)"
_ENOUGH_WORDS = re.compile(rf"(?:[\W_]*+{_WORD}){{{FEWEST_WORDS}}}")
_MISREAD = "a row reads differently now, so its paragraphs cannot be cut safely. Save the file as JSON Lines."


class CannotCut(Exception):
    """Its message is to follow a file's name."""


class Cut(NamedTuple):
    start: int  # in characters
    end: int
    checksum: int  # of the paragraph, as it was compared


def long_enough(text: str) -> tuple[list[tuple[int, int]], bool]:
    """The start and the end of each paragraph that may be cut; and whether the text has any word outside them."""
    found = []
    has_other_words = False
    for start, end in _paragraphs(text):
        if _ENOUGH_WORDS.match(text, start, end):
            found.append((start, end))
        elif not has_other_words:
            has_other_words = _LETTER.search(text, start, end) is not None
    return found, has_other_words


def checksum(paragraph: str) -> int:
    return crc32(paragraph.encode())


def cut_fields(values: Sequence[Any], cuts: Sequence[Cut]) -> list[Any]:
    """The values of a row's text fields, without these paragraphs. A value that loses none is the same object."""
    results = []
    offset = 0
    done = 0
    for value in values:
        own = []
        if isinstance(value, str) and value:
            end = offset + len(value)
            own = [Cut(cut.start - offset, cut.end - offset, cut.checksum) for cut in cuts if offset <= cut.start < end]
            offset = end + 1
        results.append(_without(value, own) if own else value)
        done += len(own)
    if done < len(cuts):
        raise CannotCut(_MISREAD)
    return results


def _paragraphs(text: str) -> Iterator[tuple[int, int]]:
    """Without the line break that ends each."""
    offset = 0
    for field in text.parts if type(text) is Joined else [text]:
        breaks = _BLANK_LINES if _BLANK_LINES.search(field.strip()) else _LINE_BREAK
        start = 0
        for end, next_start in [*(found.span() for found in breaks.finditer(field)), (len(field), 0)]:
            while end > start and field[end - 1] in "\r\n":
                end -= 1
            while start < end and field[start] in "\r\n":
                start += 1
            yield offset + start, offset + end
            start = next_start
        offset += len(field) + 1


def _without(text: str, cuts: list[Cut]) -> str:
    """A paragraph goes with the line breaks after it. At the end of the text, it takes those before it instead."""
    kept = []
    position = 0
    for start, end, expected in cuts:
        if checksum(storable(text[start:end])) != expected:
            raise CannotCut(_MISREAD)
        kept.append(text[position:start])
        line_break = text.find("\n", end)
        blank_lines = _BLANK_LINES.match(text, line_break) if line_break >= 0 else None
        position = blank_lines.end() if blank_lines else line_break + 1 or len(text)
    before = "".join(kept)
    if text[position:].strip():
        return before + text[position:]
    return before[: _end_of_the_last_line(before)] + text[cuts[-1].end :]


def _end_of_the_last_line(text: str) -> int:
    """Of the last that is not blank, before its line break."""
    end = len(text.rstrip())
    line_break = text.find("\n", end)
    return len(text[:line_break].rstrip("\r")) if end and line_break >= 0 else end
