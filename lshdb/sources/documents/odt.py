"""odt, as LibreOffice shows it with every change accepted. The format is OASIS OpenDocument.

Text boxes follow their paragraph, and notes the body, so that neither cuts a sentence in two.
"""

from collections.abc import Iterator
from typing import Any

from lshdb.sources.containers import damaged, finished, unreadable_part
from lshdb.sources.documents.office import Archive, attribute, name_of
from lshdb.sources.text import Input

_UNSEEN = {"tracked-changes", "annotation", "ruby-text", "note-citation", "page-number", "binary-data", "desc"}
_CHARACTERS = {"s": " ", "tab": "\t", "line-break": "\n"}


def read_odt(source: Input) -> str:
    with damaged(source, "an odt document"):
        archive = Archive(source)
        content = archive.parse("content.xml")
        styles = [archive.parse("styles.xml")] if "styles.xml" in archive else []
        reader = _Odt(archive, [*styles, content])
        heads, feet = (dict.fromkeys(map(reader.text, _shown(content, styles, kind))) for kind in ("header", "footer"))
        body = reader.text(content.find("{*}body"))
        cited = [reader.text(inner) for note in list(reader.notes) for inner in note]
    # Headers alone are no text: they are the same in many documents.
    parts = [*heads, body, *cited, *feet] if body.strip() else []
    return finished(source, "\n".join(parts), archive.picture_bytes)


def _shown(content: Any, styles: list[Any], kind: str) -> Iterator[Any]:
    """The headers or footers of the page styles that the text uses, the first page's first."""
    pages = {attribute(page, "name"): page for root in styles for page in root.iter("{*}master-page")}
    page_of_style = {
        attribute(style, "name"): attribute(style, "master-page-name")
        for root in (*styles, content)
        for style in root.iter("{*}style")
    }
    used_styles = (attribute(node, "style-name") for node in content.iter("{*}p", "{*}h", "{*}table"))
    used = dict.fromkeys(filter(None, map(page_of_style.get, used_styles)))
    following = [attribute(pages[name], "next-style-name") for name in used if name in pages]
    for name in [*used, *following, "Standard"]:
        for variant in ("-first", "", "-left") if name in pages else ():
            parts = pages[name].iterfind(f"{{*}}{kind}{variant}")
            yield from (part for part in parts if attribute(part, "display") != "false")


class _Odt:
    def __init__(self, archive: Archive, roots: list[Any]) -> None:
        self._archive = archive
        self._hidden_styles = {
            attribute(properties.getparent(), "name")
            for root in roots
            for properties in root.iter("{*}text-properties")
            if attribute(properties, "display") == "none"
        }
        self.notes: list[Any] = []
        self._boxes: list[Any] = []  # those of the paragraph that is being read
        self._objects: set[str] = set()  # those that have been read

    def text(self, node: Any) -> str:
        name = name_of(node)
        if self._is_unseen(node, name):
            return ""
        if name in ("note-body", "text-box"):
            (self.notes if name == "note-body" else self._boxes).append(node)
            return ""
        if name == "object-ole":
            raise unreadable_part(self._archive.source, "an object of another program")
        if name == "object" and (place := attribute(node, "href")):
            return self._object(place.removeprefix("./").removesuffix("/"))
        if name == "math":
            return " ".join(token.text or "" for token in node.iter("{*}mi", "{*}mn", "{*}mo", "{*}mtext"))
        if name == "forms":
            return "".join(f"{value}\n" for control in node.iter() if (value := _value_of(control)))
        text = _CHARACTERS.get(name) or "".join(self._pieces(node))
        if name in ("p", "h", "body"):
            boxes, self._boxes = self._boxes, []
            return text + "\n" + "".join(self.text(inner) for box in boxes for inner in box)
        return text

    def _is_unseen(self, node: Any, name: str) -> bool:
        if name == "title":  # that of a picture is only a tooltip, but that of a chart is drawn
            return "svg" in node.tag
        if name == "section" and attribute(node, "display") == "none":
            return True
        is_hidden = bool(self._hidden_styles) and attribute(node, "style-name") in self._hidden_styles
        return not name or name in _UNSEEN or is_hidden

    def _object(self, folder: str) -> str:
        """A formula, a chart, a spreadsheet or a drawing is a document of its own, in a folder of the file."""
        if f"{folder}/content.xml" not in self._archive:
            raise unreadable_part(self._archive.source, "a link to another file")
        if folder in self._objects:
            return ""
        self._objects.add(folder)
        root = self._archive.parse(f"{folder}/content.xml")
        body = root.find("{*}body")
        return self.text(root if body is None else body)

    def _pieces(self, node: Any) -> Iterator[str]:
        yield node.text or ""
        for inner in node:
            yield self.text(inner) + (inner.tail or "")


def _value_of(control: Any) -> str | None:
    """What was typed or chosen in a control of a form."""
    if attribute(control, "current-state") == "checked" or attribute(control, "current-selected") == "true":
        return attribute(control, "label") or attribute(control, "name")
    return attribute(control, "current-value")
