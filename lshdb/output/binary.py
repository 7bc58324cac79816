"""Parquet and NumPy files."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, BinaryIO

import numpy as np

from lshdb.errors import LshdbError, UsageError, needing_extra
from lshdb.output.cells import to_text
from lshdb.output.columns import StoredByColumns
from lshdb.spool import Spool

_GROUP_BYTES = 16 << 20
_PAGES_IN_A_GROUP = 32


def write_parquet(
    stream: BinaryIO, columns: Sequence[str], rows: Iterable[Sequence[Any]], nested: bool = False
) -> None:
    """Dictionaries become JSON text, since their keys differ from row to row; with ``nested``, structs."""
    with needing_extra("parquet"):
        import pyarrow as arrow
        from pyarrow.parquet import ParquetWriter

    if isinstance(rows, StoredByColumns):
        types = {str: arrow.string(), int: arrow.int64(), float: arrow.float64()}
        _write_columns(stream, arrow.schema(zip(columns, map(types.get, rows.column_types), strict=True)), rows)
        return

    def column(name: str, values: Sequence[Any]) -> Any:
        if not nested and any(isinstance(value, dict) for value in values):
            values = [None if value is None else to_text(value) for value in values]
        return arrow.array(values, arrow.list_(arrow.int32()) if name == "signature" and not nested else None)

    # A column's type may show only in a late row, and the file needs it first.
    tables = Spool[Any](page_size=1)
    schema = arrow.schema([(name, arrow.null()) for name in columns])
    try:
        for page in _pages(rows):
            table = arrow.table(
                [column(name, values) for name, values in zip(columns, zip(*page, strict=True), strict=True)],
                list(columns),
            )
            schema = arrow.unify_schemas([schema, table.schema], promote_options="permissive")
            tables.extend([table])
        with ParquetWriter(stream, schema) as writer:
            for table in tables:
                writer.write_table(table.cast(schema))
    except (arrow.ArrowException, OverflowError, UnicodeError) as error:
        raise _unfit(error) from error


def _write_columns(stream: BinaryIO, schema: Any, rows: StoredByColumns) -> None:
    """The columns have their types even if there is no row."""
    from pyarrow import Table, concat_tables
    from pyarrow.parquet import ParquetWriter

    pages = rows.column_pages()
    with ParquetWriter(stream, schema) as writer:
        while some := list(islice(pages, _PAGES_IN_A_GROUP)):
            try:
                writer.write_table(concat_tables(Table.from_arrays(list(page), schema=schema) for page in some))
            except UnicodeError as error:
                raise _unfit(error) from error


def write_typed(stream: BinaryIO, schema: Any, records: Iterable[dict[str, Any]]) -> None:
    """Records that were read from Parquet or Arrow, with the types that they had. Some may lack a column."""
    from pyarrow import ArrowException, Table
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(stream, schema) as writer:
        for page in _pages([_exact(record.get(name)) for name in schema.names] for record in records):
            try:
                table = Table.from_pydict(dict(zip(schema.names, zip(*page, strict=True), strict=True)), schema)
            except (ArrowException, OverflowError, UnicodeError) as error:
                raise _unfit(error) from error
            writer.write_table(table)


def _exact(value: Any) -> Any:
    """A time that Python cannot hold was read as text, which remembers its number."""
    if isinstance(value, dict):
        return {key: _exact(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_exact, value))
    return getattr(value, "ticks", value)


def _unfit(error: Exception) -> LshdbError:
    return LshdbError(f"These rows do not fit Parquet's typed columns ({error}). Write JSON Lines instead.")


def write_npz(stream: BinaryIO, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """The arrays ``id`` and ``signature``. Neither needs pickle to load."""
    are_features = list(columns[:2]) == ["id", "h0"]
    if not (are_features or list(columns) == ["id", "signature"]):
        raise UsageError("Only signatures can be written as .npz.")
    ids = []
    blocks = []
    for page in _pages(rows):
        ids += [row[0] for row in page]
        blocks.append(np.array([row[1:] if are_features else row[1] for row in page], np.int32))
    np.savez(stream, id=np.array(ids, str), signature=np.concatenate(blocks or [np.empty((0, 0), np.int32)]))


def _pages(rows: Iterable[Sequence[Any]]) -> Iterator[list[Sequence[Any]]]:
    page, size = [], 0
    for row in rows:
        page.append(row)
        size += sum(
            len(cell) * (32 if isinstance(cell, list) else 1) + 64 if isinstance(cell, str | bytes | list) else 64
            for cell in row
        )
        if size > _GROUP_BYTES:
            yield page
            page, size = [], 0
    if page:
        yield page
