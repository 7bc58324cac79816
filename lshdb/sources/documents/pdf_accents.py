"""TeX draws an accent as a glyph of its own, over or under its letter. This joins the two again.

Only their places tell which letter an accent belongs to: PDFium lists it before its letter, after it, or, over a
capital, somewhere later in the line. An accent that is drawn by itself, such as the ^ of a program, stays.
"""

import re
import unicodedata
from typing import Any

# Each accent with its combining form.
_ABOVE = {"`": "\u0300", "´": "\u0301", "ˆ": "\u0302", "^": "\u0302", "˜": "\u0303", "~": "\u0303", "¯": "\u0304"}
_ABOVE |= {"ˉ": "\u0304", "˘": "\u0306", "˙": "\u0307", "¨": "\u0308", "˚": "\u030a", "˝": "\u030b", "ˇ": "\u030c"}
_BELOW = {"¸": "\u0327", "˛": "\u0328"}
_COMBINING = _ABOVE | _BELOW
_ACCENT = re.compile(f"[{re.escape(''.join(_COMBINING))}]")
_DOTTED = {"ı": "i", "ȷ": "j"}
# In heights of a line: how far from an accent its letter is looked for, and the widest gap inside a word.
_REACH, _WIDEST_GAP = 0.25, 0.15


def text_of(text_page: Any) -> str:
    from pypdfium2 import raw

    text: str = text_page.get_text_range()
    if not _ACCENT.search(text):
        return text
    # PDFium counts the text in UTF-16, and its glyphs apart from that.
    characters = list(map(chr, memoryview(text.encode("utf-16-le", "surrogatepass")).cast("H")))
    for accent in [found.start() for found in _ACCENT.finditer("".join(characters))]:
        if (glyph := raw.FPDFText_GetCharIndexFromTextIndex(text_page, accent)) < 0:
            continue
        left, bottom, right, top = text_page.get_charbox(glyph)
        _, line_bottom, _, line_top = text_page.get_charbox(glyph, loose=True)
        line = line_top - line_bottom
        height = top + _REACH * line if characters[accent] in _BELOW else bottom - _REACH * line
        base = text_page.get_index((left + right) / 2, height, 0, 0)
        place = -1 if base is None else raw.FPDFText_GetTextIndexFromCharIndex(text_page, base)
        if place < 0 or not characters[place][:1].isalpha() or characters[place] in _COMBINING:
            continue
        letter = _DOTTED.get(characters[place], characters[place])
        characters[place] = unicodedata.normalize("NFC", letter + _COMBINING[characters[accent]])
        characters[accent] = ""
        # After an accent that went back over its letter, PDFium may see a space.
        if base == glyph - 1 and characters[accent + 1 : accent + 2] == [" "] and accent + 2 < len(characters):
            gap = text_page.get_charbox(glyph + 2)[0] - text_page.get_charbox(base)[2]
            characters[accent + 1] = "" if abs(gap) < _WIDEST_GAP * line else " "
    return "".join(characters).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
