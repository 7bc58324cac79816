"""The rows of a query on a PostgreSQL database."""

from collections.abc import Iterator, Sequence
from typing import Any

import psycopg
from psycopg.rows import dict_row

from lshdb.dates import keep_out_of_range_as_text
from lshdb.errors import DatabaseError, UsageError
from lshdb.sources.base import Fields, Origin, Source
from lshdb.sources.frames import Table
from lshdb.urls import checked_url, first_line, open_url


class _Rows:
    def __init__(self, url: str, query: str) -> None:
        self._url, self._query = checked_url(url), query

    def __iter__(self) -> Iterator[dict[str, Any]]:
        try:
            with open_url(self._url) as connection, connection.transaction():
                connection.execute("SET TRANSACTION READ ONLY; SET LOCAL timezone = 'UTC'")
                with connection.cursor("lshdb_source", row_factory=dict_row) as cursor:
                    keep_out_of_range_as_text(cursor.adapters)
                    cursor.itersize = 1000
                    cursor.execute(self._query.strip().removesuffix(";").encode())
                    names = [column.name for column in cursor.description or ()]
                    if repeated := [name for name in names if names.count(name) > 1]:
                        raise UsageError(f'The query has two columns called "{repeated[0]}". Rename one with AS.')
                    yield from cursor
        except psycopg.Error as error:
            raise DatabaseError(
                f"The source query failed: {first_line(error)}. Check --query and --source-db."
            ) from error


def read_query(
    url: str,
    query: str,
    *,
    id_field: str | None = None,
    text_field: str | Sequence[str] | None = None,
    item_field: str | None = None,
) -> Source:
    """The query's rows, streamed in a read-only transaction. Its other columns become metadata."""
    return Table(_Rows(url, query), Fields.named(id_field, text_field, item_field), Origin("the query", "row", query))
