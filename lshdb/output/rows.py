"""Rows in each output format, streamed."""

import csv
import io
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, BinaryIO, TextIO

from lshdb.errors import UsageError
from lshdb.formats import OUTPUT_FORMATS, needs_guard
from lshdb.output.atomic import atomic_file
from lshdb.output.cells import to_json, to_text
from lshdb.output.terminal import draw_table, harmless
from lshdb.results import Document

Rows = Iterable[Sequence[Any]]
BINARY_FORMATS = ("parquet", "npz")
_CHARACTERS_AT_A_TIME = 1 << 16


def save(file: str | os.PathLike[str], columns: Sequence[str], rows: Rows, format: str) -> None:
    with atomic_file(file) as stream:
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
        return _delimited(chain([columns], rows), "," if format == "csv" else "\t")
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


def _delimited(rows: Rows, separator: str) -> Iterator[bytes]:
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
    for row in rows:
        writer.writerow(map(cell, row))
        if lines.size > _CHARACTERS_AT_A_TIME:
            yield lines.drain()
    yield lines.drain()
    if guarded:
        logging.getLogger("lshdb").warning(
            "Cells that a spreadsheet would run as a formula got a leading ' (%d). lshdb reads them back without it.",
            guarded,
        )
