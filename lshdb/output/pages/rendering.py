"""Renders a template to a file. Autoescaping keeps every id, text and metadata value text."""

import os
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from lshdb.output.atomic import atomic_file
from lshdb.output.terminal import harmless


def write_page(file: str | os.PathLike[str], template: str, **values: Any) -> None:
    environment = Environment(
        loader=PackageLoader("lshdb.output.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["grouped"] = "{:,}".format
    environment.filters["percent"] = "{:.1%}".format
    with atomic_file(file) as stream:
        for piece in environment.get_template(template).generate(**values):
            stream.write(harmless(piece.replace("\f", "\n")).encode())
