"""Rows in each output format, streamed."""

import csv
import io
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from types import NoneType
from typing import Any, BinaryIO, TextIO

import orjson

from lshdb.errors import UsageError
from lshdb.formats import OUTPUT_FORMATS, needs_guard
from lshdb.output.atomic import atomic_file, compression_for
from lshdb.output.cells import to_json, to_text
from lshdb.output.columns import Columns, column_pages
from lshdb.output.terminal import draw_table, harmless
from lshdb.results import Document

Rows = Iterable[Sequence[Any]]
BINARY_FORMATS = ("parquet", "npz")
_CHARACTERS_AT_A_TIME = 1 << 16
_SHORT_COLUMNS = {"id", "id_a", "id_b", "cluster", "size", "duplicate_of", "similarity"}
_SHORT_ROWS_AT_A_TIME = 256
_MAY_NEED_A_GUARD = re.compile("\0[\0\\s'=+@-]")  # where each cell comes after a NUL


def save(file: str | os.PathLike[str], columns: Sequence[str], rows: Rows, format: str) -> None:
    with atomic_file(file, compression_for(format)) as stream:
        write(stream, columns, rows, format)


def exported(documents: Iterable[Document], has_text: bool, format: str) -> tuple[Sequence[str], Rows]:
    """CSV has no null, and an empty cell would load back as a blank text. So an absent text gets no column."""
    if has_text or format not in ("csv", "tsv"):
        return Document._fields, documents
    return ("id", "metadata"), ((document.id, document.metadata) for document in documents)


def write(stream: BinaryIO, columns: Sequence[str], rows: Rows, format: str) -> None:
    if format in BINARY_FORMATS:
        from lshdb.output import binary

        (binary.write_npz if format == "npz" else binary.write_parquet)(stream, columns, rows)
    elif format == "xlsx":
        from lshdb.output.workbooks import write_xlsx

        write_xlsx(stream, columns, rows)
    elif format == "table":
        text = io.TextIOWrapper(stream, "utf-8", write_through=True)
        draw_table(text, columns, rows)
        text.detach()
    else:
        stream.writelines(_pieces(columns, rows, format))


def show(stream: TextIO, columns: Sequence[str], rows: Rows, format: str) -> None:
    """On a terminal, where no format may pass a control character on."""
    if format == "table":
        draw_table(stream, columns, rows)
    else:
        stream.writelines(harmless(piece.decode()) for piece in _pieces(columns, rows, format))


def _pieces(columns: Sequence[str], rows: Rows, format: str) -> Iterator[bytes]:
    if format in ("json", "jsonl"):
        return json_pieces((dict(zip(columns, row, strict=True)) for row in rows), format)
    if format in ("csv", "tsv"):
        return _delimited(columns, rows, "," if format == "csv" else "\t")
    raise UsageError(f'There is no format "{format}". Choose from {", ".join(OUTPUT_FORMATS)}.')


def json_pieces(records: Iterable[Any], format: str) -> Iterator[bytes]:
    if format == "jsonl":
        yield from (to_json(record) + b"\n" for record in records)
        return
    opening = b"[\n"
    for record in records:
        yield opening + to_json(record)
        opening = b",\n"
    yield b"[]\n" if opening == b"[\n" else b"\n]\n"


class _Lines(list[str]):
    """Takes the csv module's rows. It quotes a lone carriage return only when that is in its line ending."""

    size = 0

    def write(self, line: str) -> None:
        self.append(line[:-2])
        self.size += len(line)

    def drain(self) -> bytes:
        text, self[:], self.size = "\n".join([*self, ""]), [], 0
        return text.encode(errors="replace")


def _delimited(columns: Sequence[str], rows: Rows, separator: str) -> Iterator[bytes]:
    lines, guarded = _Lines(), 0

    def cell(value: Any) -> Any:
        nonlocal guarded
        if type(value) is float or type(value) is int:
            return value
        text = value if type(value) is str else to_text(value)
        if not needs_guard(text):
            return text
        guarded += 1
        return f"'{text}"

    writer = csv.writer(lines, delimiter=separator)
    writer.writerow(map(cell, columns))
    for page in column_pages(rows, _SHORT_ROWS_AT_A_TIME if set(columns) <= _SHORT_COLUMNS else 1):
        if len(page[0]) > 1 and (plain := _as_plain(page, separator)):
            yield lines.drain() + plain
            continue
        writer.writerows(map(cell, row) for row in zip(*page, strict=True))
        if lines.size > _CHARACTERS_AT_A_TIME:
            yield lines.drain()
    yield lines.drain()
    if guarded:
        logging.getLogger("lshdb").warning(
            "Cells that a spreadsheet would run as a formula got a leading ' (%d). lshdb reads them back without it.",
            guarded,
        )


def _as_plain(page: Columns, separator: str) -> bytes | None:
    """The lines of rows in which no cell needs quotes or a guard, made without a step in Python for each."""
    columns = []
    for column in page:
        kinds = set(map(type, column))
        if kinds <= {int, float}:
            is_quick = _print_alike(column, are_whole=kinds == {int})
            columns.append(orjson.dumps(column).decode()[1:-1].split(",") if is_quick else list(map(str, column)))
        elif kinds == {str} and _is_harmless("\0".join(["", *set(column), ""])):
            columns.append(list(column))
        elif kinds == {NoneType}:
            columns.append([""] * len(column))
        else:
            return None
    return "\n".join([*map(separator.join, zip(*columns, strict=True)), ""]).encode(errors="replace")


def _is_harmless(cells: str) -> bool:
    return not (any(mark in cells for mark in '\t\n\r",') or _MAY_NEED_A_GUARD.search(cells))


def _print_alike(numbers: Sequence[float], are_whole: bool) -> bool:
    """Whether orjson, which is several times quicker, writes them as Python does."""
    return min(numbers) >= (0 if are_whole else 1e-4) and sum(numbers) < 1e15
