"""Pages of print back into running text: without running heads and page numbers, and with broken words mended."""

import re
from collections import Counter

# PDFium marks a hyphen at a line's end with one of these, and joins the lines.
_BREAK = "\ufffe"
_LINE_END_HYPHEN = re.compile("\x02|(?<=[^\\W\\d])[-\u00ad\u2010] *\n+ *(?=[^\\W\\d])")
_BROKEN_WORD = re.compile(f"(?<!\\w)(\\w+){_BREAK}\\s*(\\w+)")
_PAGE_NUMBER = re.compile(r"\W*(?:page )?([0-9]{1,5}|[ivx]+)(?: ?(?:/|of) ?\d+)?\W*", re.IGNORECASE)
_COUNTER = re.compile(r"^[0-9]{1,5}\b|(?<![\w.,])[0-9]{1,5}(?=$| ?(?:/|of) ?\d+$)")
_FEWEST_REPEATS = 3


def join(pages: list[str], typed: list[str]) -> str:
    """``typed`` has what was filled in on each page. It follows the page's own text, and is left as it is."""
    lines = [[line.strip() for line in page.splitlines() if line.strip()] for page in pages]
    _drop_running_heads(lines)
    text = "\n".join(
        line for page, extra in zip(lines, typed, strict=True) for line in [*page, *extra.splitlines()] if line
    )
    return _mend(_LINE_END_HYPHEN.sub(_BREAK, text))


def _drop_running_heads(pages: list[list[str]]) -> None:
    """A page's first and last lines go if they repeat, apart from a number that counts along with the pages."""
    for edge in (0, -1, 0, -1):  # a head may have two lines
        edges = {
            at: page[edge]
            for at, page in enumerate(pages)
            if len(page) > 1 or (page and _PAGE_NUMBER.fullmatch(page[0]))
        }
        numbers = {at: list(_COUNTER.finditer(line)) for at, line in edges.items()}
        offsets = Counter(offset for at, found in numbers.items() for offset in {int(n[0]) - at for n in found})
        usual = {offset for offset, count in offsets.items() if count >= max(_FEWEST_REPEATS, len(pages) / 3)}
        repeats, seen = Counter(edges.values()), set[str]()
        for at, line in edges.items():
            counter = next((found for found in numbers[at] if int(found[0]) - at in usual), None)
            words = line[: counter.start()] + line[counter.end() :] if counter else line
            number = found[1] if (found := _PAGE_NUMBER.fullmatch(line)) else ""
            is_number = int(number) - at in {1, *usual} if number.isdigit() else number and len(pages) > _FEWEST_REPEATS
            # The words of a head are still read once.
            if is_number or (words.strip() in seen and (counter or repeats[line] >= _FEWEST_REPEATS)):
                del pages[at][edge]
            seen.add(words.strip())


def _mend(text: str) -> str:
    """Whether a hyphen belongs to the word is told by how the document writes that word elsewhere."""
    if _BREAK not in text:
        return text
    unbroken = _BROKEN_WORD.sub(" ", text).lower()
    words, compounds = Counter(re.findall(r"\w+", unbroken)), Counter(re.findall(r"(?<!\w)(?=(\w+-\w+))", unbroken))

    def mended(found: re.Match[str]) -> str:
        first, second = found[1].lower(), found[2].lower()
        if words[first + second] or compounds[f"{first}-{second}"]:
            keep = compounds[f"{first}-{second}"] > words[first + second]
        else:
            new_word = found[2][0].isdigit() or (found[2][0].isupper() and not found[1].isupper())
            keep = new_word or all(len(part) > 2 and words[part] for part in (first, second))
        return found[1] + "-" * keep + found[2]

    return _BROKEN_WORD.sub(mended, text).replace(_BREAK, "")
