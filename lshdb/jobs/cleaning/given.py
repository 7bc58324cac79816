"""Turns what a caller gives ``clean`` into sources of records: the data set's rows, and the benchmarks.

Each may be a path, a source from ``lshdb.read``, a table, a list of texts, or a list or a dictionary of tables.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from lshdb import storage
from lshdb.errors import UsageError
from lshdb.sources import kinds
from lshdb.sources.base import Source
from lshdb.sources.fields import Fields
from lshdb.sources.files import Files, read
from lshdb.sources.frames import Table, is_frame, read_table

Names = str | Sequence[str] | None


def as_rows(given: Any, text_field: Names, are_texts: bool, are_files: bool = False) -> Source | dict[str, Source]:
    """Several tables come with their names. ``are_files`` says that a list of strings can only be one of paths.

    If the rows ``are_texts``, then a dictionary's lists are tables. Otherwise each is the items of one row.
    """
    if isinstance(given, Source):
        return given
    if _is_path(given) or _are_paths(given, are_files):
        return read(given, text_field=text_field)
    # A long list of records is not gone through, since its first element tells what it is.
    named = _named(given) if isinstance(given, Mapping) or _begins_with_a_table(given) else {}
    lists_are_tables = are_texts and isinstance(given, Mapping) and "text" not in given
    if named and all(_is_table(one) or (lists_are_tables and isinstance(one, list)) for one in named.values()):
        return {name: _as_table(one, text_field) for name, one in named.items()}
    if isinstance(given, Mapping) and given and all(_is_path(one) and _names_a_file(one) for one in given.values()):
        raise UsageError("A file is known by its path, and takes no other name. Give the paths in a list.")
    return read_table(given, text_field=text_field)


def fields_of(sources: Source | dict[str, Source]) -> Fields:
    return (sources if isinstance(sources, Source) else next(iter(sources.values()))).fields


def is_nothing(given: Any) -> bool:
    """The command line gives an empty tuple for an option that was left out."""
    return given is None or (isinstance(given, list | tuple) and not given)


def as_benchmarks(given: Any, text_field: Names) -> dict[str, Source]:
    """By their names. One in a list, or alone, is named by its path if it has one."""
    if is_nothing(given):
        return {}
    benchmarks = {}
    for name, one in _named(given).items() if _are_several_benchmarks(given) else [("", given)]:
        sources = as_rows(one, text_field, are_texts=True)
        for split, source in sources.items() if isinstance(sources, dict) else [("", sources)]:
            label = f"{name}/{split}".strip("/")
            if isinstance(source, Files) and not isinstance(one, Source):
                source.txt_as_lines = True  # A benchmark that is a text file has a record on each line.
            if isinstance(source, Files) and not isinstance(given, Mapping):
                label = " ".join(map(storage.shown, source.paths))
            benchmarks[label or "benchmark"] = source
    return benchmarks


def _are_several_benchmarks(given: Any) -> bool:
    """Whether each element of a list or a dictionary is a benchmark, and not a record of one benchmark."""
    elements = list(_named(given).values())
    if isinstance(given, Mapping):  # It is one benchmark only if it gives a text for each id.
        return not all(isinstance(one, str) and not _may_be_a_path(one) for one in elements)
    if all(isinstance(one, str) for one in elements):
        return _are_paths(elements)
    return any(isinstance(one, Source | os.PathLike) or is_frame(one) or _are_tables(one) for one in elements)


def _named(given: Any) -> dict[str, Any]:
    """The elements of a dictionary, or of a list by their positions. Anything else has none."""
    if isinstance(given, Mapping):
        return {str(name): one for name, one in given.items()}
    return {str(position): one for position, one in enumerate(given)} if isinstance(given, list | tuple) else {}


def _is_path(one: Any) -> bool:
    return isinstance(one, str | os.PathLike)


def _is_table(one: Any) -> bool:
    return isinstance(one, Table) or is_frame(one)


def _begins_with_a_table(given: Any) -> bool:
    return isinstance(given, list | tuple) and bool(given) and _is_table(given[0])


def _are_tables(one: Any) -> bool:
    """Whether it is a dictionary of tables, as a ``DatasetDict`` is."""
    return isinstance(one, Mapping) and bool(one) and all(map(_is_table, one.values()))


def _as_table(table: Any, text_field: Names) -> Source:
    return table if isinstance(table, Table) else read_table(table, text_field=text_field)


def _are_paths(given: Any, are_files: bool = False) -> bool:
    """Strings are paths if each is a file's name, or looks like one. A misspelt name is then an error, not a text."""
    if not (isinstance(given, list | tuple) and given and all(map(_is_path, given))):
        return False
    if are_files or all(map(_may_be_a_path, given)):
        return True
    named = next((one for one in given if isinstance(one, os.PathLike) or _names_a_file(one)), None)
    if named is not None:
        raise UsageError(
            f"The list has the path {named}, and strings that are no paths. Check their spelling; "
            "or if they are all texts, give lshdb.read_table(texts)."
        )
    return False


def _may_be_a_path(one: Any) -> bool:
    if not isinstance(one, str):
        return isinstance(one, os.PathLike)
    has_an_extension = "\n" not in one and kinds.of_name(one) != kinds.UNKNOWN
    return has_an_extension or ("/" in one and " " not in one) or os.path.exists(one)


def _names_a_file(path: Any) -> bool:
    text = os.fspath(path)
    return any(character.isalnum() for character in text[:20]) and len(text) < 256 and os.path.exists(text)
