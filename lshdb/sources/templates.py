"""Templates as a caller names them."""

import os
from typing import Any

from lshdb.sketch.text.code import Code


def read_templates(template: Any, unit: Any) -> list[str] | None:
    """The texts of a file or a text, or of several. A string is a file's name if there is such a file."""
    if template is None:
        return None
    texts: list[Any] = []
    for one in [template] if isinstance(template, str | os.PathLike) else template:
        if isinstance(one, os.PathLike) or os.path.isfile(one):
            from lshdb.sources.files import read_document

            one = read_document(one, unit="code" if unit == "code" else "word")
        texts.append(one.labelled() if isinstance(one, Code) else one)
    return texts
