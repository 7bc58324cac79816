"""docx, as Word shows it with every change accepted.

Text boxes follow their paragraph, and notes the body, so that neither cuts a sentence in two.
"""

from collections.abc import Iterator
from typing import Any

from lshdb.sources.containers import damaged, finished
from lshdb.sources.documents.office import Archive, Part, Reader, attribute, name_of
from lshdb.sources.text import Input

# Deleted and moved text, a ruby's reading, and properties.
_UNSEEN = {"del", "moveFrom", "rt", "pPr", "rPr", "sdtPr", "tblPr", "tcPr"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "cr": "\n", "noBreakHyphen": "-"}
_NOTES = {"footnoteReference": "footnote", "endnoteReference": "endnote"}


def read_docx(source: Input) -> str:
    with damaged(source, "a docx document"):
        archive = Archive(source)
        document = Part.main(archive, "document")
        reader = _Docx(document)
        body = reader.text(document.root, document)
        notes = {
            (name_of(note), attribute(note, "id")): (note, part)
            for kind in ("footnotes", "endnotes")
            for part in document.linked(kind)
            for note in part.root
        }
        cited = [reader.text(*notes[key]) for key in list(reader.cited) if key in notes]
        heads, feet = (
            dict.fromkeys(reader.text(part.root, part) for part in _shown(document, kind))
            for kind in ("header", "footer")
        )
    # Headers alone are no text: they are the same in many documents.
    parts = [*heads, body, *cited, *feet] if body.strip() else []
    return finished(source, "\n".join(parts), archive.picture_bytes)


def _shown(document: Part, kind: str) -> Iterator[Part]:
    """Headers or footers. Those of first and even pages stay in the file while they are switched off."""
    has_even = any(_is_on(part.root, "{*}evenAndOddHeaders") for part in document.linked("settings"))
    for section in document.root.iter("{*}sectPr"):
        for pages, is_shown in {"first": _is_on(section, "{*}titlePg"), "default": True, "even": has_even}.items():
            for reference in section.iterfind(f"{{*}}{kind}Reference"):
                if is_shown and attribute(reference, "type") == pages:
                    yield from (link.target for link in document.links_of(reference) if link.target)


class _Docx(Reader):
    def __init__(self, document: Part) -> None:
        super().__init__()
        styles = (style for part in document.linked("styles") for style in part.root.iter("{*}style"))
        self._hidden_styles = {attribute(style, "styleId") for style in styles if _is_on(style, "{*}rPr/{*}vanish")}
        self.cited: dict[tuple[str, str | None], None] = {}  # the notes that shown text refers to, in order
        self._boxes: list[Any] = []  # those of the paragraph that is being read

    def text(self, node: Any, part: Part) -> str:
        name = name_of(node)
        if name in _UNSEEN or (name == "r" and self._is_hidden(node)):
            return ""
        if name in _CHARACTERS:
            return _CHARACTERS[name]
        if name == "p":
            return self._paragraph(node, part)
        if name == "txbxContent":
            self._boxes.append(node)
            return ""
        if name in _NOTES:
            self.cited[_NOTES[name], attribute(node, "id")] = None
        elif name == "textpath":  # WordArt
            return f" {node.get('string', '')} "
        elif name == "ffData":
            return _form_field(node)
        return super().text(node, part)

    def _paragraph(self, node: Any, part: Part) -> str:
        text = "".join([self.text(inner, part) for inner in node])
        boxes, self._boxes = self._boxes, []
        # Deleting a paragraph's mark joins it to the next.
        is_joined = node.find("{*}pPr/{*}rPr/{*}del") is not None and not boxes
        return text + ("" if is_joined else "\n") + "".join(self.text(inner, part) for box in boxes for inner in box)

    def _is_hidden(self, run: Any) -> bool:
        if (own := _is_on(run, "{*}rPr/{*}vanish")) is not None:
            return own
        if not self._hidden_styles:
            return False
        paragraph = next(run.iterancestors("{*}p"), run)
        styles = run.find("{*}rPr/{*}rStyle"), paragraph.find("{*}pPr/{*}pStyle")
        return any(style is not None and attribute(style, "val") in self._hidden_styles for style in styles)


def _form_field(field: Any) -> str:
    """A tick box and a drop-down list keep what they show in their properties. A text field has it in runs."""
    if (box := field.find("{*}checkBox")) is not None:
        is_ticked = _is_on(box, "{*}checked" if box.find("{*}checked") is not None else "{*}default")
        return "☒" if is_ticked else "☐"
    entries = [attribute(entry, "val") or "" for entry in field.iter("{*}listEntry")]
    results = [int(attribute(result, "val") or 0) for result in field.iterfind("{*}ddList/{*}result")]
    chosen = results[0] if results else 0
    return "".join(entries[chosen : chosen + 1])


def _is_on(node: Any, path: str) -> bool | None:
    """None if the property is absent."""
    found = node.find(path)
    return None if found is None else attribute(found, "val") not in ("0", "false", "off")
