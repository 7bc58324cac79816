"""``--kept``: the surviving records, with the fields that they came with."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from lshdb.errors import needing_extra
from lshdb.formats import format_of
from lshdb.output import binary, rows
from lshdb.output.atomic import atomic_file, compression_for


@contextmanager
def kept_file(
    file: str | os.PathLike[str], records: Callable[[], Iterator[Any]], schema: Callable[[], Any]
) -> Iterator[None]:
    """Writes the records if the block succeeds. A file that cannot be written fails before it."""
    format = format_of(file, usual="lines")
    types = None
    if format == "parquet":
        with needing_extra("parquet"):
            import pyarrow  # noqa: F401
        types = schema()
    with atomic_file(file, compression_for(format)) as stream:
        yield
        # Records from files of other formats may have fields that the schema lacks.
        if types is not None and {name for record in records() for name in record} <= set(types.names):
            binary.write_typed(stream, types, records())
        else:
            _write(stream, format, records)


def _write(stream: BinaryIO, format: str, records: Callable[[], Iterator[Any]]) -> None:
    if format == "lines" and all(hasattr(record, "written") for record in records()):
        stream.writelines(f"{record.written}\n".encode() for record in records())
    elif format in ("lines", "jsonl", "json"):
        stream.writelines(rows.json_pieces(records(), "json" if format == "json" else "jsonl"))
    else:
        names = list({name: None for record in records() for name in record}) or ["id", "text"]
        columns, table = list(map(str, names)), ([record.get(name) for name in names] for record in records())
        if format == "parquet":
            binary.write_parquet(stream, columns, table, nested=True)
        else:
            rows.write(stream, columns, table, format)
