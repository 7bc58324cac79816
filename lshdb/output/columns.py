"""Rows as pages of columns, which the writers format without a step in Python for each cell."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Protocol, runtime_checkable

Columns = Sequence[Sequence[Any]]  # of one page of rows


@runtime_checkable
class StoredByColumns(Protocol):
    """Rows that need not be made one by one in order to be written."""

    column_types: tuple[type, ...]  # Any value may also be None.

    def column_pages(self) -> Iterator[Columns]: ...


def column_pages(rows: Iterable[Sequence[Any]], page_size: int) -> Iterator[Columns]:
    if isinstance(rows, StoredByColumns):
        yield from rows.column_pages()
        return
    rest = iter(rows)
    while page := list(islice(rest, page_size)):
        yield list(zip(*page, strict=True))
