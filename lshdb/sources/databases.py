"""The rows of a query on a PostgreSQL database."""

from collections.abc import Iterator, Sequence
from typing import Any

import psycopg

from lshdb.errors import DatabaseError, UsageError
from lshdb.postgres import libpq, waiting
from lshdb.postgres.adapters import keep_out_of_range_as_text
from lshdb.postgres.connecting.urls import checked_url, first_line, open_url
from lshdb.postgres.session import Session
from lshdb.postgres.topologies import SingleServer
from lshdb.postgres.transactions import Transactions
from lshdb.records.entries import Origin
from lshdb.sources.base import Source
from lshdb.sources.fields import Fields
from lshdb.sources.frames import Table
from lshdb.spelling import either, option


class _Rows:
    def __init__(self, url: str, query: str) -> None:
        self._url, self._query = checked_url(url), query

    def __iter__(self) -> Iterator[dict[str, Any]]:
        connection = open_url(self._url)
        session = Session(connection, Transactions)
        try:
            keep_out_of_range_as_text(connection.adapters)
            settings = waiting.lifted_timeouts(connection) | {"timezone": "UTC"}
            SingleServer(session).set_local(settings, after="BEGIN READ ONLY;")
            rows = libpq.one_at_a_time(connection, self._query.encode())
            names = next(rows, ())
            if not names:
                raise UsageError("The query returns no columns. Give a SELECT.")
            if repeated := [name for name in names if names.count(name) > 1]:
                raise UsageError(f'The query has two columns called "{repeated[0]}". Rename one with AS.')
            for row in rows:
                yield dict(zip(names, row, strict=True))
                session.check_process()
        except psycopg.Error as error:
            raise DatabaseError(
                f"The source query failed: {first_line(error)}. "
                f"Check {option('query')} and {either('url', '--source-db')}."
            ) from error
        finally:
            if not session.inherited:
                connection.close()


def read_query(
    url: str,
    query: str,
    *,
    id_field: str | None = None,
    text_field: str | Sequence[str] | None = None,
    item_field: str | None = None,
    weight_field: str | None = None,
    ids: str | None = None,
) -> Source:
    """The query's rows, streamed in a read-only transaction. Its other columns become metadata."""
    return Table(
        _Rows(url, query),
        Fields.named(id_field, text_field, item_field, ids, weight_field),
        Origin("the query", "row", query),
    )
