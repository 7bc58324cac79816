"""Turns the arguments of ``clean`` into sources of records: the data set's rows, and the benchmarks."""

import os
from collections.abc import Sequence
from typing import Any

from lshdb.sources.base import Source
from lshdb.sources.files import Files, read
from lshdb.sources.frames import read_table

Names = str | Sequence[str] | None


def as_rows(given: Any, text_field: Names) -> Source:
    """A path, a list of them, a source or a table."""
    if isinstance(given, Source):
        return given
    if _is_path(given) or (isinstance(given, list | tuple) and given and all(map(_is_path, given))):
        return read(given, text_field=text_field)
    return read_table(given, text_field=text_field)


def as_benchmarks(given: Any, text_field: Names, rows: Source) -> list[Source]:
    """One benchmark, a list of them, or None. They have the rows' text field, unless told otherwise."""
    if given is None:
        return []
    # A list of anything else is one table.
    is_several = isinstance(given, list | tuple) and all(_is_path(one) or isinstance(one, Source) for one in given)
    sources = []
    for one in given if is_several else [given]:
        source = as_rows(one, text_field or rows.fields.texts)
        if isinstance(source, Files) and _is_path(one):
            source.txt_as_lines = True  # A benchmark that is a text file has a record on each line.
        sources.append(source)
    return sources


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)
