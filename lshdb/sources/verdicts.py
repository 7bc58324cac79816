"""Tables of verdicts on pairs, as a reviewer hands them back: a file, a data frame, or Python's own rows."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from lshdb.errors import BadRecordError
from lshdb.formats import split_extension
from lshdb.records.entries import Origin, given_id
from lshdb.records.paths import plain_name
from lshdb.records.values import is_missing
from lshdb.sources import files, frames, kinds
from lshdb.sources.base import stop
from lshdb.sources.fields import Fields
from lshdb.sources.files import Files
from lshdb.spelling import option

COLUMNS = ("id_a", "id_b", "verdict")
VERDICTS = ("same", "different")
_COLUMNS_OF_A_LISTING = {plain_name(name) for name in ("similarity", "text_a", "text_b")}
_FIELDS = Fields(texts=COLUMNS, ids="ignore", metadata_keys=())
_WORKBOOKS = ("xlsx", "xlsm", "xlsb", "xls", "ods")


class Row(NamedTuple):
    id_a: str
    id_b: str
    verdict: str  # empty for none
    is_listed: bool  # whether it comes from a listing by ``pairs``, which has a row for a pair that nobody has judged
    origin: Origin
    number: int


def read_verdicts(table: Any) -> Iterator[Row]:
    """A row with neither ids nor a verdict, such as a note beneath the table, is passed over."""
    if isinstance(table, str | os.PathLike):
        table = files.read(table)
    for origin, number, record in _of_files(table) if isinstance(table, Files) else _of_rows(table):
        try:
            first, second, verdict = _cells(record)
            if first and second and first != second:
                yield Row(first, second, verdict, _is_of_a_listing(tuple(record)), origin, number)
            elif verdict:
                raise BadRecordError("a verdict needs the ids of two documents. Fill in id_a and id_b")
        except BadRecordError as error:
            raise origin.error(number, error) from None


@lru_cache(1)
def _is_of_a_listing(columns: tuple[Any, ...]) -> bool:
    return not _COLUMNS_OF_A_LISTING.isdisjoint(map(plain_name, columns))


def _of_files(source: Files) -> Iterator[tuple[Origin, int, Any]]:
    for path in source.paths:
        one_file = replace(source, paths=[path], fields=_FIELDS, input_format=source.input_format or _format_of(path))
        try:
            for entry in one_file.entries("word", stop):
                yield entry.origin, entry.number, entry.record
        except BadRecordError as error:
            advice = "The table needs the columns id_a, id_b and verdict"
            raise BadRecordError(str(error).replace(f"Name it with {option('text_field')}", advice)) from error


def _format_of(path: str) -> str:
    """A spreadsheet program calls a delimited file .txt as well as .csv, and the CSV reader finds the separator."""
    if split_extension(path)[0] in _WORKBOOKS:
        return files.ANY_WORKBOOK
    kind = kinds.of_name(path)
    return kind if files.is_table(kind) or kind == kinds.UNREADABLE else "csv"


def _of_rows(table: Any) -> Iterator[tuple[Origin, int, Any]]:
    origin = Origin("", "row")
    for number, row in enumerate(frames.rows_of(table), 1):
        if hasattr(row, "_asdict") and "verdict" in row._fields:
            row = row._asdict()
        elif isinstance(row, Sequence) and not isinstance(row, str) and len(row) == len(COLUMNS):
            row = dict(zip(COLUMNS, row, strict=True))
        if not (isinstance(row, Mapping) and set(map(plain_name, COLUMNS)) <= set(map(plain_name, row))):
            raise origin.error(number, "a verdict is (id_a, id_b, verdict), or a record with those three fields")
        yield origin, number, row


def _cells(record: Mapping[Any, Any]) -> tuple[str | None, str | None, str]:
    first, second, given = (record[name] for name in _FIELDS.text_names(tuple(record)))
    verdict = "" if is_missing(given) else str(given).strip().lower()
    if verdict and verdict not in VERDICTS:
        raise BadRecordError(f'there is no verdict "{str(given)[:40]}". Write same or different, or leave it empty')
    return given_id(first), given_id(second), verdict
