"""Records that are in Python already: tuples, dictionaries, and pandas, Polars or Arrow tables."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from functools import partial
from typing import Any

from lshdb.errors import BadRecordError, UsageError
from lshdb.records.entries import Entry, Origin
from lshdb.records.paths import EVERY_FIELD, plain_name
from lshdb.sketch.shingles import Unit
from lshdb.sources import baskets
from lshdb.sources.base import Source
from lshdb.sources.fields import Fields, Placed, Reject
from lshdb.sources.tables.arrow_values import batch_records, rows_at_a_time
from lshdb.spelling import option


class Table(Source):
    def __init__(self, table: Any, fields: Fields, origin: Origin = Origin("", "record")) -> None:  # noqa: B008
        self._table, self.fields, self.origin = table, fields, origin
        self.may_stall = not (isinstance(table, Sized) or _is_lazy(table))

    def entries(self, unit: Unit, reject: Reject) -> Iterator[Entry]:
        if self.fields.ids == "by-file":
            raise UsageError(f"{option('ids', 'by-file')} is for files, and these records come from none.")
        entries = partial(self.fields.entries, self.origin, self.records(), unit)
        return baskets.group(entries, self.fields, unit, reject) if self.fields.item else entries(reject)

    def arrow_schema(self) -> Any:
        return self._table.schema.remove_metadata() if _is_arrow(self._table) and not self.fields.item else None

    def records(self) -> Iterator[Placed]:
        key, text = self.fields.id or "id", self.fields.texts[0]
        for number, row in enumerate(rows_of(self._table), 1):
            if type(row) is tuple and len(row) == 2:  # the usual one, without the slow tests of abstract types
                yield number, {key: row[0], text: row[1]}
            elif isinstance(row, dict | Mapping):
                yield number, row
            elif hasattr(row, "_asdict") and (text == EVERY_FIELD or text.partition(".")[0] in row._fields):
                yield number, row._asdict()
            elif isinstance(row, str | bytes | set | frozenset):
                yield number, {text: row}
            elif isinstance(row, Sequence) and len(row) == 2:
                yield number, {key: row[0], text: row[1]}
            elif isinstance(row, Sequence) and len(row) == 3 and isinstance(row[2], Mapping | None):
                yield number, {key: row[0], text: row[1], "metadata": row[2]}
            else:
                yield (
                    number,
                    BadRecordError("a record is (id, text), (id, text, metadata), a dictionary, or a text alone"),
                )


def read_table(
    table: Any,
    *,
    id_field: str | None = None,
    text_field: str | Sequence[str] | None = None,
    item_field: str | None = None,
    weight_field: str | None = None,
    ids: str | None = None,
) -> Source:
    """A data frame or an iterable of records whose fields are not called ``id`` and ``text``.

    >>> source = read_table([{"user": 1, "product": "tea"}], id_field="user", item_field="product")
    """
    if isinstance(table, str | bytes | os.PathLike) or not (isinstance(table, Iterable) or is_frame(table)):
        raise UsageError('Give an iterable of records, such as [("a1", "some text")], or a file as lshdb.read(path).')
    return Table(table, Fields.named(id_field, text_field, item_field, ids, weight_field))


def is_frame(table: Any) -> bool:
    """Whether it is a table of pandas, Polars, Arrow or Hugging Face."""
    if isinstance(table, Mapping | str | list | tuple):
        return False
    return _is_lazy(table) or _is_arrow(table) or hasattr(table, "column_names") or hasattr(table, "columns")


def _is_lazy(table: Any) -> bool:
    return hasattr(table, "collect_batches")


def _names_an_id(key: Any) -> bool:
    return isinstance(key, str) and plain_name(key).split()[-1:] == ["id"]


def _is_arrow(table: Any) -> bool:
    return hasattr(table, "schema") and type(table).__module__.startswith("pyarrow")


def rows_of(table: Any) -> Iterable[Any]:
    """Recognised by their methods, so that none of these libraries is imported."""
    if isinstance(table, list):
        yield from table
    elif _is_lazy(table):  # a LazyFrame of Polars
        for frame in table.collect_batches():
            yield from rows_of(frame)
    elif hasattr(table, "iter_rows"):  # Polars
        yield from table.iter_rows(named=True, buffer_size=rows_at_a_time(len(table), table.estimated_size()))
    elif hasattr(table, "iloc") and hasattr(table, "columns"):  # pandas; an index counts only if it has a name
        named = any(name is not None and name not in table.columns for name in table.index.names)
        step = rows_at_a_time(len(table), int(table.memory_usage().sum()))
        for start in range(0, len(table), step):
            yield from table.iloc[start : start + step].reset_index(drop=not named).to_dict("records")
    elif _is_arrow(table):
        for batch in (
            table.to_batches() if hasattr(table, "to_batches") else [table] if hasattr(table, "slice") else table
        ):
            yield from batch_records(batch)
    elif isinstance(table, Mapping):
        if "text" in table or (len(table) > 1 and _names_an_id(next(iter(table)))):
            raise UsageError(
                'That is one record, not an iterable of them. Put it in a list: [{"id": ..., "text": ...}].'
            )
        yield from table.items()
    else:
        if isinstance(table, tuple) and len(table) == 2 and all(isinstance(part, str) for part in table):
            raise UsageError("That looks like one (id, text) record, not an iterable of them. Put it in a list.")
        yield from table
