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


def as_rows(given: Any, text_field: Names, are_files: bool = False) -> Source | dict[str, Source]:
    """Several tables come with their names. ``are_files`` says that a list of strings can only be one of paths."""
    if isinstance(given, Source):
        return given
    if isinstance(given, str | os.PathLike) or _are_paths(given, are_files):
        return read(given, text_field=text_field)
    named = _named(given)
    if named and all(is_frame(one) or isinstance(one, Table) for one in named.values()):
        return {name: _as_table(one, text_field) for name, one in named.items()}
    return read_table(given, text_field=text_field)


def fields_of(sources: Source | dict[str, Source]) -> Fields:
    return (sources if isinstance(sources, Source) else next(iter(sources.values()))).fields


def as_benchmarks(given: Any, text_field: Names) -> dict[str, Source]:
    """By their names. A dictionary of them may also hold paths and lists of texts."""
    if given is None or (isinstance(given, list | tuple) and not given):
        return {}
    named = _named(given)
    is_listed = isinstance(given, list | tuple)
    are_several = all(is_frame(one) or isinstance(one, Source) or _are_paths([one]) for one in named.values())
    if is_listed and all(isinstance(one, str) for one in given):
        are_several = _are_paths(given)
    elif not is_listed and all(isinstance(one, list) for one in named.values()):
        are_several = True
    benchmarks = {}
    for name, one in named.items() if named and are_several else [("", given)]:
        source = as_rows(one, text_field)
        if not isinstance(source, Source):
            raise UsageError(f'The benchmark "{name}" is several tables. Give each of them a name of its own.')
        if isinstance(source, Files) and not isinstance(one, Source):
            source.txt_as_lines = True  # A benchmark that is a text file has a record on each line.
        has_own_name = name and not is_listed
        path = " ".join(map(storage.shown, source.paths)) if isinstance(source, Files) and not has_own_name else None
        benchmarks[path or name or "benchmark"] = source
    return benchmarks


def _named(given: Any) -> dict[str, Any]:
    """The elements of a dictionary or a list, if the first could be a table or a file. Else they are records."""
    if not isinstance(given, Mapping | list | tuple) or not given:
        return {}
    first = next(iter(given.values() if isinstance(given, Mapping) else given))
    if not (is_frame(first) or isinstance(first, Source | str | os.PathLike | list)):
        return {}
    return {str(name): one for name, one in (given.items() if isinstance(given, Mapping) else enumerate(given))}


def _as_table(table: Any, text_field: Names) -> Source:
    return table if isinstance(table, Table) else read_table(table, text_field=text_field)


def _are_paths(given: Any, are_files: bool = False) -> bool:
    """Strings are paths if each is a file's name, or looks like one. A misspelt name is then an error, not a text."""
    if not (isinstance(given, list | tuple) and given and all(isinstance(one, str | os.PathLike) for one in given)):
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


def _names_a_file(text: str) -> bool:
    return any(character.isalnum() for character in text[:20]) and len(text) < 256 and os.path.exists(text)
