"""Files of one document a line."""

from collections.abc import Iterator
from typing import Any

from lshdb.records.items import split_items
from lshdb.sketch.shingles import ITEMS
from lshdb.sources.fields import Placed
from lshdb.sources.text import Input, is_decoded


class Line(dict[str, Any]):
    """A record that remembers its line, for ``--kept``."""

    __slots__ = ("written",)
    written: str


def read_lines(source: Input, keyed: bool = False) -> Iterator[Placed]:
    """In an item collection, a line lists the items."""
    for number, line in enumerate(source.lines(), 1):
        if not is_decoded(line):
            yield number, source.misencoded()
        elif not line.isspace():
            record, text = Line(), line.removesuffix("\n")
            record.written = text
            if keyed:
                source.note_ending(number, line)
                record["id"], text = [*text.split(None, 1), ""][:2]
            record["text"] = split_items(text, source.unit != "item") if source.unit in ITEMS else text
            yield number, record


def read_keyed_lines(source: Input) -> Iterator[Placed]:
    return read_lines(source, keyed=True)
