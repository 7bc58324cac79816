"""Files that list ids, or pairs of ids: plain lines, or what lshdb itself prints."""

import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from lshdb.errors import BadRecordError
from lshdb.formats import split_extension, unguarded
from lshdb.records.entries import as_id
from lshdb.records.paths import plain_name
from lshdb.sources.base import stop
from lshdb.sources.files import read
from lshdb.sources.tables import csv_parser
from lshdb.sources.tables.grids import ROWS_SEARCHED
from lshdb.spelling import option

_STRUCTURED = ("jsonl", "ndjson", "json", "parquet", "arrow", "feather", "xlsx")
_PAIR_HEADERS = (["id a", "id b"], ["id1", "id2"], ["id 1", "id 2"], ["id", "duplicate of"])
_LABELS = ("label", "match", "is match", "duplicate", "is duplicate")
_NO = ("0", "0.0", "false", "no")


def read_ids(path: str | os.PathLike[str], *, encoding: str | None = None) -> list[str]:
    """One a line, or a table's ``id`` column. Read to the end before any is used, so a bad line removes nothing."""
    path, extension = os.fspath(path), split_extension(path)[0]
    if extension in _STRUCTURED:
        return _id_column(path, None, encoding)
    lines = list(_lines(path, encoding))
    if lines and lines[0].startswith(('{"', "[")) and path == "-":
        return _piped(lines, "json")
    heads = [list(map(plain_name, _cells(line))) for line in lines[:ROWS_SEARCHED]]
    if extension in ("csv", "tsv"):
        bare = ["id"] not in heads and all(len(head) == 1 for head in heads)
        return [_cells(line)[0] for line in lines] if bare else _id_column(path, None, encoding)
    if heads and len(heads[0]) > 1 and "id" in heads[0]:  # from search, dedup or clusters
        return _piped(lines, "csv")
    return lines


def _id_column(path: str, input_format: str | None, encoding: str | None) -> list[str]:
    source = read(path, id_field="id", text_field="id", input_format=input_format, encoding=encoding)
    try:
        return [entry.id for entry in source.entries("word", stop) if entry.content]
    except BadRecordError as error:
        raise BadRecordError(str(error).replace(f"Name it with {option('text_field')}", "Call it id")) from error


def _piped(lines: list[str], input_format: str) -> list[str]:
    """Standard input cannot be read twice."""
    with TemporaryDirectory() as folder:
        (copy := Path(folder, "ids")).write_text("\n".join([*lines, ""]), "utf-8")
        return _id_column(str(copy), input_format, None)


def read_pairs(path: str | os.PathLike[str], *, encoding: str | None = None) -> list[tuple[str, str]]:
    """Two ids a line, parted by a comma, semicolon, tab or spaces.

    A header may name their columns, and a column of labels, whose rows of 0, false or no are left out.
    """
    lines = [line for line in _lines(os.fspath(path), encoding) if not line.startswith(("#", "sep="))]
    rows = [cells if len(cells := _cells(line)) > 1 else line.split() for line in lines]
    columns, labels, start = [0, 1], [], 0
    for at, cells in enumerate(rows[:ROWS_SEARCHED]):
        names = list(map(plain_name, cells))
        header = next((header for header in _PAIR_HEADERS if set(header) <= set(names)), None)
        labelled = [place for place, name in enumerate(names) if name in _LABELS and len(names) > 2]
        if header or labelled:
            others = [place for place in range(len(names)) if place not in labelled]
            named = [place for place in others if "id" in names[place]]
            columns = list(map(names.index, header)) if header else named[-2:] if len(named) > 1 else others[:2]
            labels, start = labelled, at + 1
    pairs = []
    for at, (line, cells) in enumerate(zip(lines[start:], rows[start:], strict=True)):
        if len(ids := [cells[place] for place in columns if place < len(cells) and cells[place]]) == 2:
            if not any(plain_name(cells[place]) in _NO for place in labels if place < len(cells)):
                pairs.append((as_id(ids[0]), as_id(ids[1])))
        elif any(cells) and (at or start or len(rows) == 1):  # the first line may be a title
            raise BadRecordError(f'{path}: the line "{line[:80]}" does not hold two ids. Write a pair as: a1,a2')
    return pairs


def _lines(path: str, encoding: str | None) -> Iterator[str]:
    return (
        str(entry.content).strip()
        for entry in read(path, input_format="lines", encoding=encoding).entries("word", stop)
    )


def _separator(line: str) -> str:
    return max(",;\t", key=lambda mark: len(next(csv_parser.reader([line], delimiter=mark))))


def _cells(line: str) -> list[str]:
    cells = next(csv_parser.reader([line], delimiter=_separator(line), skipinitialspace=True))
    return [unguarded(cell.strip()) for cell in cells]
