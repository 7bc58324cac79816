"""Jupyter notebooks, in versions 3 and 4 of their format: the cells, and the text of their outputs."""

import json
import re
from typing import Any

from lshdb import limits
from lshdb.sketch.text.code import labelled
from lshdb.sources.containers import damaged, finished
from lshdb.sources.documents.plain import read_binary
from lshdb.sources.documents.web_pages import visible_text
from lshdb.sources.text import Input

# An output comes in several forms, of which Jupyter shows one. These are in its order of preference, under the names
# of version 4 and of version 3.
_HTML, _PICTURES = ("text/html", "html"), ("image/svg+xml", "image/png", "image/jpeg", "svg", "png", "jpeg")
_FORMS = (*_HTML, "text/markdown", "text/latex", "latex", *_PICTURES, "text/plain", "text", "evalue")
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def read_notebook(source: Input) -> str:
    with damaged(source, "a notebook"):
        notebook = json.loads(read_binary(source, limits.CONTAINER_BYTES))
        if not (isinstance(notebook, dict) and notebook.keys() & {"cells", "worksheets"}):
            raise ValueError("it has no cells")
        cells = [cell for sheet in notebook.get("worksheets", [notebook]) for cell in sheet["cells"]]
        if source.unit == "code":
            return _program(notebook, cells)
        texts = [text for cell in cells for text in (_source(cell), *map(_output, cell.get("outputs", ())))]
    return finished(source, "\n".join(texts), picture_bytes=0)


def _program(notebook: dict[str, Any], cells: list[dict[str, Any]]) -> str:
    """The other cells are its comments. Its first line names the language, which no file name will tell."""
    code = "\n".join(_source(cell) for cell in cells if cell["cell_type"] == "code")
    about = notebook.get("metadata", {})
    names = [
        about.get("language_info", {}).get("name"),
        about.get("kernelspec", {}).get("language"),
        *(cell.get("language") for cell in cells),
    ]
    language = next(filter(None, names), None)
    return labelled(code, language) if language else code


def _source(cell: dict[str, Any]) -> str:
    """A text is stored whole or as a list of lines."""
    return "".join(cell.get("source") or cell.get("input") or "")


def _output(output: dict[str, Any]) -> str:
    forms = output.get("data", output)
    shown = next((name for name in _FORMS if name in forms), None)
    if shown is None or shown in _PICTURES:
        return ""
    text = "".join(forms[shown])
    return visible_text(text) if shown in _HTML else _COLOURS.sub("", text)
