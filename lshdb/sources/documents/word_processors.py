"""docx and odt, as Word and LibreOffice show them with every change accepted.

Text boxes follow their paragraph, and notes the body, so that neither cuts a sentence in two.
"""

import io
from collections.abc import Iterable, Iterator
from typing import Any
from zipfile import ZipFile

from lshdb import limits
from lshdb.errors import needing_extra
from lshdb.sources.containers import check_unpacked_size, damaged
from lshdb.sources.documents.plain import read_binary
from lshdb.sources.text import Input

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_M = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
# By their local names. A Fallback repeats the Choice before it for older programs, and rt is a ruby's reading.
_DOCX_UNSEEN = {"del", "moveFrom", "Fallback", "rt", "pPr", "rPr", "sdtPr", "ctrlPr"}
_DOCX_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_DOCX_MATH = {"num": " {}/", "den": "{} ", "sup": "^{} ", "sub": "_{} ", "d": "({})", "rad": "√({})", "mr": "{}\n"}
_ODT_UNSEEN = {
    "tracked-changes",
    "annotation",
    "ruby-text",
    "note-citation",
    "title",
    "desc",
    "page-number",
    "binary-data",
}
_ODT_CHARACTERS = {"s": " ", "tab": "\t", "line-break": "\n"}


def read_docx(source: Input) -> str:
    with needing_extra("docx"):
        import docx
        from docx.oxml import parse_xml
    with damaged(source, "a docx document"):
        document: Any = docx.Document(_unpackable(source))
        parts: dict[str, list[Any]] = {}
        for link in document.part.rels.values():
            if (kind := link.reltype.rpartition("/")[2]) in ("footnotes", "endnotes"):
                parts.setdefault(kind, []).append(parse_xml(link.target_part.blob))
        reader = _Docx(document.styles.element)
        heads, feet = (dict.fromkeys(map(reader.text, _shown_docx(document, kind))) for kind in ("header", "footer"))
        body = reader.text(document.element.body)
        notes = {
            (_name(note), note.get(f"{_W}id")): note
            for part in parts.get("footnotes", []) + parts.get("endnotes", [])
            for note in part
        }
        cited = [reader.text(notes[key]) for key in list(reader.cited) if key in notes]
    return _joined(source, [*heads, body, *cited, *feet], body)


def _shown_docx(document: Any, kind: str) -> Iterator[Any]:
    """Headers or footers. Those of first and even pages stay in the file while they are switched off."""
    has_even = document.settings.odd_and_even_pages_header_footer
    for section in document.sections:
        for name, shown in [
            ("first_page_", section.different_first_page_header_footer),
            ("", True),
            ("even_page_", has_even),
        ]:
            if shown and not (part := getattr(section, name + kind)).is_linked_to_previous:
                yield part.part.element


class _Docx:
    def __init__(self, styles: Any) -> None:
        self._hidden_styles = {style.get(f"{_W}styleId") for style in styles if _is_on(style, "rPr/vanish")}
        self.cited: dict[tuple[str, str], None] = {}  # the notes that shown text refers to, in order
        self._boxes: list[Any] = []

    def text(self, node: Any) -> str:
        name = _name(node)
        if name in _DOCX_UNSEEN or (name == "r" and self._is_hidden(node)):
            return ""
        if name == "txbxContent":
            self._boxes.append(node)
            return ""
        if name in ("footnoteReference", "endnoteReference"):
            self.cited[name.removesuffix("Reference"), node.get(f"{_W}id")] = None
        if name == "t" or name in _DOCX_CHARACTERS or node.tag == f"{_M}chr":
            return str(_DOCX_CHARACTERS.get(name) or node.text or node.get(f"{_M}val", ""))
        text = "".join(map(self.text, node))
        if node.tag == f"{_W}p":
            boxes, self._boxes = self._boxes, []
            # Deleting a paragraph's mark joins it to the next.
            ending = "" if node.find(f"{_W}pPr/{_W}rPr/{_W}del") is not None and not boxes else "\n"
            return text + ending + "".join(self.text(inner) for box in boxes for inner in box)
        return _DOCX_MATH.get(name, "{}").format(text) if name and node.tag.startswith(_M) else text

    def _is_hidden(self, run: Any) -> bool:
        if (own := _is_on(run, "rPr/vanish")) is not None:
            return own
        if not self._hidden_styles:
            return False
        paragraph = next(run.iterancestors(f"{_W}p"), run)
        styles = run.find(f"{_W}rPr/{_W}rStyle"), paragraph.find(f"{_W}pPr/{_W}pStyle")
        return any(style is not None and style.get(f"{_W}val") in self._hidden_styles for style in styles)


def _is_on(node: Any, path: str) -> bool | None:
    found = node.find("/".join(_W + step for step in path.split("/")))
    return None if found is None else found.get(f"{_W}val") not in ("0", "false", "off")


def read_odt(source: Input) -> str:
    with needing_extra("odt"):
        from lxml import etree
    with damaged(source, "an odt document"), ZipFile(_unpackable(source)) as archive:

        def part(name: str) -> Any:
            present = name == "content.xml" or name in archive.namelist()
            return etree.fromstring(
                archive.read(name) if present else b"<none/>", etree.XMLParser(resolve_entities=False)
            )

        content, styles = part("content.xml"), part("styles.xml")
        reader = _Odt([content, styles], part)
        heads, feet = (
            dict.fromkeys(map(reader.text, _shown_odt(content, styles, kind))) for kind in ("header", "footer")
        )
        body = reader.text(content.find("{*}body"))
        cited = [reader.text(inner) for note in list(reader.notes) for inner in note]
    return _joined(source, [*heads, body, *cited, *feet], body)


def _shown_odt(content: Any, styles: Any, kind: str) -> Iterator[Any]:
    """The headers or footers of the page styles that the text uses, the first page's first."""
    pages = {_attribute(page, "name"): page for page in styles.iter("{*}master-page")}
    named = {
        _attribute(style, "name"): _attribute(style, "master-page-name")
        for root in (styles, content)
        for style in root.iter("{*}style")
    }
    used = dict.fromkeys(
        filter(None, (named.get(_attribute(node, "style-name")) for node in content.iter("{*}p", "{*}h", "{*}table")))
    )
    following = [_attribute(pages[name], "next-style-name") for name in used if name in pages]
    for name in [*used, *following, "Standard"]:
        for variant in ("-first", "", "-left") if name in pages else ():
            yield from (
                part for part in pages[name].iterfind(f"{{*}}{kind}{variant}") if _attribute(part, "display") != "false"
            )


class _Odt:
    def __init__(self, roots: list[Any], part: Any) -> None:
        self._part, self._hidden_styles = (
            part,
            {
                _attribute(properties.getparent(), "name")
                for root in roots
                for properties in root.iter("{*}text-properties")
                if _attribute(properties, "display") == "none"
            },
        )
        self.notes: list[Any] = []
        self._boxes: list[Any] = []

    def text(self, node: Any) -> str:
        name = _name(node)
        hidden = self._hidden_styles and _attribute(node, "style-name") in self._hidden_styles
        if not name or name in _ODT_UNSEEN or hidden or (name == "section" and _attribute(node, "display") == "none"):
            return ""
        if name in ("note-body", "text-box"):
            (self.notes if name == "note-body" else self._boxes).append(node)
            return ""
        if name == "object" and (place := _attribute(node, "href")):  # a formula is a document of its own
            formula = self._part(f"{place.removeprefix('./')}/content.xml")
            return " ".join(token.text or "" for token in formula.iter("{*}mi", "{*}mn", "{*}mo", "{*}mtext"))
        text = _ODT_CHARACTERS.get(name) or "".join(self._pieces(node))
        if name in ("p", "h", "body"):
            boxes, self._boxes = self._boxes, []
            return text + "\n" + "".join(self.text(inner) for box in boxes for inner in box)
        return text

    def _pieces(self, node: Any) -> Iterator[str]:
        yield node.text or ""
        for inner in node:
            yield self.text(inner) + (inner.tail or "")


def _name(node: Any) -> str:
    return node.tag.rpartition("}")[2] if isinstance(node.tag, str) else ""


def _attribute(node: Any, name: str) -> str | None:
    return next((value for key, value in node.items() if key.endswith(f"}}{name}")), None)


def _unpackable(source: Input) -> io.BytesIO:
    source.stream = stream = io.BytesIO(read_binary(source, limits.CONTAINER_BYTES))
    check_unpacked_size(source, lambda name: True)
    return stream


def _joined(source: Input, parts: Iterable[str], body: str) -> str:
    if not body.strip():
        raise source.origin.error(None, "this document has no text. If it holds scans, run OCR on it first")
    return "\n".join(line for part in parts for line in part.split("\n") if line.strip())
