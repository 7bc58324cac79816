"""pptx: each slide with its speaker's notes, and then once the text that the slides take from their layouts."""

from typing import Any

from lshdb.sources.containers import damaged, finished
from lshdb.sources.documents.office import Archive, Part, Reader, name_of
from lshdb.sources.text import Input

_SHAPES = ("sp", "grpSp", "graphicFrame", "pic")


def read_pptx(source: Input) -> str:
    with damaged(source, "a pptx presentation"):
        archive = Archive(source)
        presentation, reader = Part.main(archive, "presentation"), _Slides()
        slides, backgrounds = list[str](), dict[str, Part]()
        for listed in presentation.root.iterfind("{*}sldIdLst/{*}sldId"):
            for slide in filter(None, (link.target for link in presentation.links_of(listed))):
                slides += [reader.text(part.root, part) for part in (slide, *slide.linked("notesSlide"))]
                for layout in slide.linked("slideLayout"):
                    backgrounds.setdefault(layout.name, layout)
        masters = {master.name: master for layout in backgrounds.values() for master in layout.linked("slideMaster")}
        # A placeholder of a layout holds only a prompt, such as "Click to add title".
        shared = dict.fromkeys(
            reader.text(shape, part)
            for part in [*backgrounds.values(), *masters.values()]
            for shape in part.root.iterfind("{*}cSld/{*}spTree/*")
            if shape.find("*/{*}nvPr/{*}ph") is None
        )
    parts = [*slides, *shared] if "".join(slides).strip() else []
    return finished(source, "\n".join(parts), archive.picture_bytes)


class _Slides(Reader):
    def text(self, node: Any, part: Part) -> str:
        name = name_of(node)
        if name == "fld" and node.get("type") == "slidenum":
            return ""
        if name in _SHAPES and any(own.get("hidden") in ("1", "true") for own in node.iterfind("*/{*}cNvPr")):
            return ""
        return super().text(node, part)
