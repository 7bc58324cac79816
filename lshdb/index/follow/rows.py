"""Reads rows of the user's table that a collection follows, and turns them into batches of documents.

A batch is bounded in bytes, however long the rows are. So a first query fetches the short rows, and only the sizes of
the long ones. Those are then fetched a batch at a time. A row comes as a JSON array of its text and metadata columns.
"""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from psycopg import sql

from lshdb import limits
from lshdb.errors import BadRecordError
from lshdb.index.follow import tables
from lshdb.index.follow.tables import Follow
from lshdb.index.write.batches import Batch, in_batches
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.records import chats
from lshdb.records.contents import as_content, joined, too_large
from lshdb.records.entries import Entry, Origin, as_id, given_id
from lshdb.records.metadata import NO_METADATA, as_metadata
from lshdb.records.paths import EVERY_FIELD, FieldPath, every_field, inside
from lshdb.records.scopes import scope_of
from lshdb.settings import Settings
from lshdb.sketch.shingles import Content

SQL = Statements(__file__)
KEYS_AT_A_TIME = 8000
_SHORT_ROW_BYTES = 2048
# The length of a value of these types is known without reading them.
_PLAIN_TYPES = ("text", "character varying", "bytea")


class _Row(NamedTuple):
    key: str
    size: int
    values: str | None  # None if it is longer than was asked for


def read(
    session: Session, follow: Follow, keys: list[str], settings: Settings, reject: Callable[[BadRecordError], None]
) -> Iterator[Batch]:
    """The rows of these keys that exist, in the order of the key column. Run it under ``tables.READING_SETTINGS``."""
    statement = _statement(session, follow)

    def fetch(wanted: list[str], most_bytes: int) -> dict[str, list[_Row]]:
        """The key column need not be unique, so a key may have several rows."""
        rows = map(_Row._make, session.rows(statement, keys=wanted, most=most_bytes))
        return {key: list(same_key) for key, same_key in groupby(rows, attrgetter("key"))}

    found = fetch(keys, _SHORT_ROW_BYTES)
    for page in in_batches(found, lambda key: sum(row.size for row in found[key]), settings.form):
        long_keys = {key for key in page if any(row.values is None for row in found[key])}
        long_rows = fetch(list(long_keys), limits.DOCUMENT_BYTES + limits.METADATA_BYTES) if long_keys else {}
        entries = []
        for key in page:
            rows = long_rows.pop(key, None) if key in long_keys else found[key]
            if not rows:  # It was deleted between the two queries.
                continue
            try:
                entries.append(_entry(follow, key, {row.values for row in rows}, settings))
            except BadRecordError as error:
                reject(Origin(f'{follow.table}, key "{key[:80]}"', "").error(None, error, key))
        yield Batch.of(entries)


def mention_skipped(error: BadRecordError) -> None:
    logging.getLogger("lshdb").warning("Skipped %s", error)


def _statement(session: Session, follow: Follow) -> str:
    types = tables.column_types(session, follow)
    fields = [*follow.text_fields, *follow.metadata_fields]
    sizes = []
    for field in fields:
        cast = sql.SQL("" if types[field] in _PLAIN_TYPES else "::text")
        sizes.append(sql.SQL("coalesce(octet_length(t.{}{}), 0)::bigint").format(tables.column(field), cast))
    return follow.statement(
        session,
        SQL.read,
        size=sql.SQL(" + ").join(sizes),
        columns=sql.SQL(", ").join(map(tables.column, fields)),
        type=key_type(follow, types),
    )


def key_type(follow: Follow, types: dict[str, str]) -> sql.SQL:
    return sql.SQL(types[follow.id_field].replace("%", "%%"))


def _entry(follow: Follow, key: str, versions: set[str | None], settings: Settings) -> Entry:
    if len(versions) > 1:
        raise BadRecordError("several different rows have this key. Make it unique")
    encoded = versions.pop()
    if encoded is None:
        raise too_large()
    try:
        values = json.loads(encoded)
    except (RecursionError, ValueError):
        raise BadRecordError("the row nests too deeply, or holds too long a number") from None

    content, body = _content(follow, values[: len(follow.text_fields)], settings)
    fields = dict(zip(follow.metadata_fields, values[len(follow.text_fields) :], strict=True))
    entry = Entry(given_id(key) or as_id(key), content, body, as_metadata(fields) if fields else NO_METADATA)
    if settings.scope:
        scope_of(entry.metadata, settings.scope)  # It fails if the row has none.
    return entry


def _content(follow: Follow, values: list[Any], settings: Settings) -> tuple[Content, bytes]:
    """From the values of the text columns, as a file's fields would give it."""
    unit = settings.form
    if unit == "byte":
        values = list(map(_from_hexadecimal, values))
    if EVERY_FIELD in follow.text_paths:
        values = [every_field(follow.text_fields, values, unit)]
    elif any(follow.text_paths):
        values = [
            inside(value, FieldPath(field, tuple(path.split(".")), "text_field")) if path else value
            for value, field, path in zip(values, follow.text_fields, follow.text_paths, strict=True)
        ]
    content, body = as_content(values[0] if len(values) == 1 else joined(values, unit), unit)
    counted = chats.counted(content, settings)  # Of a chat, only some turns may count.
    return (content, body) if counted is content else as_content(counted, unit)


def _from_hexadecimal(value: Any) -> Any:
    """In JSON the server writes a ``bytea`` value in hexadecimal."""
    with suppress(ValueError):
        if isinstance(value, str) and value[:2] == "\\x":
            return bytes.fromhex(value[2:])
    return value
