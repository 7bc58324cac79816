"""Rows of the followed table as batches of documents, bounded in bytes however long the rows are."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import Any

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

SQL = Statements(__file__)
KEYS_AT_A_TIME = 8000
_SHORT_ROW_BYTES = 2048
# The length of these is known without reading them.
_PLAIN_TYPES = ("text", "character varying", "bytea")


def read(
    session: Session, follow: Follow, keys: list[str], settings: Settings, reject: Callable[[BadRecordError], None]
) -> Iterator[Batch]:
    """The rows of these keys, in the keys' order in the table. Run it under ``tables.READING_SETTINGS``."""
    statement, unit = _statement(session, follow), settings.form

    def fetch(wanted: list[str], most: int) -> dict[str, list[tuple[Any, ...]]]:
        rows = session.rows(statement, keys=wanted, most=most)
        return {key: list(same_key) for key, same_key in groupby(rows, itemgetter(0))}

    # Short rows come at once. Of the others the first query gives only the size.
    found = fetch(keys, _SHORT_ROW_BYTES)
    for page in in_batches(found, lambda key: sum(row[1] for row in found[key]), unit):
        long = {key for key in page if any(row[2] is None for row in found[key])}
        again = fetch(list(long), limits.DOCUMENT_BYTES + limits.METADATA_BYTES) if long else {}
        entries = []
        for key in page:
            try:
                if rows := again.pop(key, None) if key in long else found[key]:
                    entry = _entry(follow, key, {row[2] for row in rows}, settings)
                    if settings.scope:
                        scope_of(entry.metadata, settings.scope)
                    entries.append(entry)
            except BadRecordError as error:
                reject(Origin(f'{follow.table}, key "{key[:80]}"', "").error(None, error, key))
        yield Batch.of(entries)


def _statement(session: Session, follow: Follow) -> str:
    types, fields = tables.column_types(session, follow), follow.fields[1:]
    size = sql.SQL(" + ").join(
        sql.SQL("coalesce(octet_length(t.{}{}), 0)::bigint").format(
            tables.column(field), sql.SQL("" if types[field] in _PLAIN_TYPES else "::text")
        )
        for field in fields
    )
    columns = sql.SQL(", ").join(map(tables.column, fields))
    return follow.statement(session, SQL.read, size=size, columns=columns, type=key_type(follow, types))


def key_type(follow: Follow, types: dict[str, str]) -> sql.SQL:
    return sql.SQL(types[follow.id_field].replace("%", "%%"))


def _entry(follow: Follow, key: str, versions: set[str | None], settings: Settings) -> Entry:
    unit = settings.form
    if len(versions) > 1:
        raise BadRecordError("several different rows have this key. Make it unique")
    if (encoded := versions.pop()) is None:
        raise too_large()
    try:
        values = json.loads(encoded)
    except (RecursionError, ValueError):
        raise BadRecordError("the row nests too deeply, or holds too long a number") from None
    contents, metadata = values[: len(follow.text_fields)], values[len(follow.text_fields) :]
    if unit == "byte":
        contents = list(map(_from_hexadecimal, contents))
    if EVERY_FIELD in follow.text_paths:
        contents = [every_field(follow.text_fields, contents, unit)]
    elif any(follow.text_paths):
        contents = [
            inside(value, FieldPath(field, tuple(keys.split(".")), "text_field")) if keys else value
            for value, field, keys in zip(contents, follow.text_fields, follow.text_paths, strict=True)
        ]
    content, body = as_content(contents[0] if len(contents) == 1 else joined(contents, unit), unit)
    if (shorter := chats.counted(content, settings)) is not content:
        content, body = as_content(shorter, unit)
    fields = dict(zip(follow.metadata_fields, metadata, strict=True))
    return Entry(given_id(key) or as_id(key), content, body, as_metadata(fields) if fields else NO_METADATA)


def _from_hexadecimal(value: Any) -> Any:
    """As which bytea comes in JSON."""
    with suppress(ValueError):
        if isinstance(value, str) and value[:2] == "\\x":
            return bytes.fromhex(value[2:])
    return value
