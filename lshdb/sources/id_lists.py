"""Files that list ids, or pairs of ids: plain lines, or what lshdb itself prints."""

import os
import re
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
_NAMES_AN_ID = re.compile(r"^id|id ?\d?$")
_LABELS = ("label", "match", "is match", "duplicate", "is duplicate")
_YES = ("1", "1.0", "true", "t", "yes", "y", "match", "duplicate")
_NO = ("0", "0.0", "-1", "false", "f", "no", "n", "non-match", "no match", "distinct")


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

    A header may name their columns. Where a column says of each row whether it is a match, only those that are count.
    """
    lines = [line for line in _lines(os.fspath(path), encoding) if not line.startswith(("#", "sep="))]
    rows = [cells if len(cells := _cells(line)) > 1 else line.split() for line in lines]
    (start, columns, label), pairs = _pair_layout(rows), []
    for at, (line, cells) in enumerate(zip(lines[start:], rows[start:], strict=True)):
        if len(ids := [cells[place] for place in columns if place < len(cells) and cells[place]]) == 2:
            verdict = "1" if label is None else plain_name("".join(cells[label : label + 1]))
            if verdict in _YES:
                pairs.append((as_id(ids[0]), as_id(ids[1])))
            elif verdict not in _NO:
                raise BadRecordError(f'{path}: the line "{line[:80]}" has a label that is unclear. Write 1 or 0.')
        elif any(cells) and (at or start or len(rows) == 1):  # the first line may be a title
            raise BadRecordError(f'{path}: the line "{line[:80]}" does not hold two ids. Write a pair as: a1,a2')
    return pairs


def _pair_layout(rows: list[list[str]]) -> tuple[int, list[int], int | None]:
    """The first row of data, the columns of the ids, and any column of labels."""
    for at, cells in reversed(list(enumerate(rows[:ROWS_SEARCHED]))):
        names = list(map(plain_name, cells))
        header = next((header for header in _PAIR_HEADERS if set(header) <= set(names)), None)
        label = next((place for place, name in enumerate(names) if name in _LABELS and len(names) > 2), None)
        others = [place for place, name in enumerate(names) if name and place != label]
        named = [place for place in others if _NAMES_AN_ID.search(names[place])]
        if header:
            return at + 1, list(map(names.index, header)), label
        # A data frame's index has no name.
        if len(others) > 1 and (label is not None or (at == 0 and not names[0])):
            return at + 1, named[-2:] if len(named) > 1 else others[:2], label
    verdicts = [plain_name(cells[2]) for cells in rows if len(cells) == 3]
    if set(verdicts[1:]) <= {*_YES, *_NO} and not set(verdicts).isdisjoint(_NO):
        return (
            int(verdicts[0] not in (*_YES, *_NO)) + next(at for at, row in enumerate(rows) if len(row) == 3),
            [0, 1],
            2,
        )
    return 0, [0, 1], None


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
