"""Renders a template to a file. Autoescaping keeps every id, text and metadata value text."""

import os
import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from lshdb.output.atomic import atomic_file
from lshdb.output.terminal import counted, harmless, similarity_text

_LINE_BREAK = re.compile("\r\n?|[\f\v\x85]")
# Those scripts that tell their language, which a browser needs for fonts, line breaks and speech.
_SCRIPTS = {
    "ko": "[\uac00-\ud7a3]",
    "ja": "[\u3041-\u30fa]",
    "zh": "[\u4e00-\u9fff]",
    "th": "[\u0e01-\u0e5b]",
    "he": "[\u05d0-\u05ea]",
}


def write_page(file: str | os.PathLike[str], template: str, **values: Any) -> None:
    environment = Environment(
        loader=PackageLoader("lshdb.output.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "grouped": "{:,}".format,
        "percent": "{:.1%}".format,
        "similarity": similarity_text,
        "counted": counted,
        "language": _language,
        "folder_and_name": _folder_and_name,
    }
    with atomic_file(file) as stream:
        for piece in environment.get_template(template).generate(**values):
            stream.write(harmless(_LINE_BREAK.sub("\n", piece)).encode())


def _language(text: str) -> str:
    """Empty if it is not known."""
    start = text[:1000]
    return next((code for code, script in _SCRIPTS.items() if 10 * len(re.findall(script, start)) > len(start)), "")


def _folder_and_name(key: str) -> tuple[str, str]:
    folder, _, name = key.rpartition("/")
    return (folder, name) if key.startswith("/") and name else ("", key)
