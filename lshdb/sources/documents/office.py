"""What docx and pptx share: a zip of parts that link to each other, and the drawings and files that a part embeds.

The format is ECMA-376, Office Open XML. Its strict form differs in its namespaces, so elements and attributes are known
here by their local names.
"""

from __future__ import annotations

import io
import posixpath
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import unquote
from zipfile import ZipFile

from lshdb import limits
from lshdb.sources.containers import check_unpacked_size, damaged, is_picture, read_part, unreadable_part
from lshdb.sources.documents.plain import read_binary
from lshdb.sources.text import Input

# The elements whose text lies in another part: a chart, SmartArt, imported content, a subdocument, an embedded object.
_LINKING = {"chart", "relIds", "userShapes", "altChunk", "subDoc", "OLEObject", "objectEmbed", "objectLink", "oleObj"}
_DRAWINGS = ("chart", "chartEx", "chartUserShapes", "diagramData")
_LOOKS_OF_SMART_ART = ("diagramLayout", "diagramQuickStyle", "diagramColors")
_MATH = {"num": " {}/", "den": "{} ", "sup": "^{} ", "sub": "_{} ", "d": "({})", "rad": "√({})", "mr": "{}\n"}


class Archive:
    """A zip of XML files, as docx, pptx and odt are. Its names are found in any letter case."""

    def __init__(self, source: Input) -> None:
        from lxml import etree

        self.source, self._etree = source, etree
        source.stream = io.BytesIO(read_binary(source, limits.CONTAINER_BYTES))
        check_unpacked_size(source, lambda name: True)
        self._zip = ZipFile(source.stream)
        self._members = {unquote(part.filename).lower(): part for part in self._zip.infolist()}
        self.picture_bytes = sum(part.file_size for part in self._members.values() if is_picture(part))

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._members

    def read(self, name: str) -> bytes:
        if name not in self:
            raise ValueError(f"its part {name} is missing")
        return self._zip.read(self._members[name.lower()])

    def parse(self, name: str) -> Any:
        return self._etree.fromstring(self.read(name), self._etree.XMLParser(resolve_entities=False))


class Link(NamedTuple):
    kind: str
    target: Part | None  # None if it lies outside the file


class Part:
    def __init__(self, archive: Archive, name: str) -> None:
        self.archive, self.name = archive, name

    @classmethod
    def main(cls, archive: Archive, root_name: str) -> Part:
        """The document, the presentation or the workbook."""
        part = next(cls(archive, "").linked("officeDocument"), None)
        if part is None or name_of(part.root) != root_name:
            raise ValueError(f"it holds no {root_name}")
        return part

    @cached_property
    def root(self) -> Any:
        return self.archive.parse(self.name)

    @cached_property
    def links(self) -> dict[str, Link]:
        """By the ids with which this part's elements refer to them."""
        folder, file = posixpath.split(self.name)
        listing, links = posixpath.join(folder, "_rels", f"{file}.rels"), {}
        for link in self.archive.parse(listing).iter("{*}Relationship") if listing in self.archive else ():
            path = posixpath.normpath(posixpath.join("/", folder, unquote(link.get("Target", ""))))
            target = None if link.get("TargetMode") == "External" else Part(self.archive, path.lstrip("/"))
            links[link.get("Id")] = Link(link.get("Type", "").rpartition("/")[2], target)
        return links

    @property
    def media_type(self) -> str:
        types, extension = self.archive.parse("[Content_Types].xml"), self.name.rpartition(".")[2].lower()
        own = (entry for entry in types if entry.get("PartName", "").lower() == f"/{self.name.lower()}")
        by_extension = (entry for entry in types if entry.get("Extension", "").lower() == extension)
        return next((str(entry.get("ContentType")) for entries in (own, by_extension) for entry in entries), "")

    def linked(self, kind: str) -> Iterator[Part]:
        return (link.target for link in self.links.values() if link.kind == kind and link.target)

    def links_of(self, node: Any) -> list[Link]:
        return [self.links[value] for key, value in node.items() if "/relationships}" in key and value]


class Reader:
    """Gives the text of an element of a part. A subclass knows what its format hides."""

    def __init__(self) -> None:
        self._read: set[str] = set()  # the parts that have been read through a link

    def text(self, node: Any, part: Part) -> str:
        name = name_of(node)
        if name in ("Fallback", "ctrlPr"):  # a Fallback repeats the Choice before it, for older programs
            return ""
        if name in ("t", "v", "pt") and not len(node):  # the last two are the labels and values of charts
            return (node.text or "") + ("" if name == "t" else "\n")
        if name == "br":
            return "\n"
        if name in _LINKING and (links := part.links_of(node)):
            return "".join(f"\n{self._linked_text(link, part)}\n" for link in links)
        text = "".join([self.text(inner, part) for inner in node])
        if name == "p":
            return f"{text}\n"
        if (name in _MATH or name == "chr") and "/math}" in node.tag:
            return attribute(node, "val") or "" if name == "chr" else _MATH[name].format(text)
        return text

    def _linked_text(self, link: Link, part: Part) -> str:
        source, target = part.archive.source, link.target
        if target is None:
            raise unreadable_part(source, "a link to another file")
        if link.kind in _LOOKS_OF_SMART_ART or target.name in self._read:
            return ""
        self._read.add(target.name)
        if link.kind in _DRAWINGS:
            return self.text(target.root, target)
        if link.kind == "oleObject" and target.name.endswith(".bin"):
            raise unreadable_part(source, "an object of another program, such as an equation of an old Word")
        return read_part(source, posixpath.basename(target.name), target.media_type, target.archive.read(target.name))


def read_cells(source: Input) -> str:
    """Every cell of a workbook that is a part of another document."""
    with damaged(source, "an xlsx workbook"):
        book, lines = Part.main(Archive(source), "workbook"), []
        shared = [_typed_text(item) for part in book.linked("sharedStrings") for item in part.root.iter("{*}si")]
        for sheet in book.linked("worksheet"):
            for cell in sheet.root.iter("{*}c"):
                value = cell.findtext("{*}v") or _typed_text(cell)
                lines.append(shared[int(value)] if cell.get("t") == "s" and value else value)
    return "\n".join(lines)


def _typed_text(node: Any) -> str:
    return "".join(run.text or "" for run in node.iter("{*}t"))


def name_of(node: Any) -> str:
    """Empty for a comment or an instruction."""
    return node.tag.rpartition("}")[2] if isinstance(node.tag, str) else ""


def attribute(node: Any, name: str) -> str | None:
    return next((value for key, value in node.items() if key.rpartition("}")[2] == name), None)
