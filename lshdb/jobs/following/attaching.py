"""The first half of ``follow``: checks the user's request against the table, and attaches the collection to it.

Following makes the collection a mirror of the table, so a mistake here could empty it. Whatever can be known to be
wrong is refused before the trigger is made.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable
from typing import NamedTuple

from psycopg import sql

from lshdb.errors import UsageError
from lshdb.index import generations, selecting
from lshdb.index.follow import queue, tables, triggers
from lshdb.index.follow.tables import Follow
from lshdb.index.generations import Generation
from lshdb.postgres.session import Session
from lshdb.records.filters import TIME_KEYS, Filter
from lshdb.records.paths import EVERY_FIELD, plain_name
from lshdb.spelling import option


class Request(NamedTuple):
    """The arguments of ``Collection.follow``. Without a table, the collection goes on with the one that it follows."""

    table: str | None
    id_field: str
    text_fields: list[str]
    metadata_fields: list[str]
    conditions: Filter | None
    store_text: bool
    resync: bool  # whether to compare every row


def attach(session: Session, name: str, request: Request) -> None:
    generation = generations.live(session, name)
    if request.table is None and generation.follow is None:
        raise UsageError(f'The collection "{name}" follows no table yet. Name one with {option("table")}.')
    if generation.settings.unit == "code" and not generation.settings.language:
        raise UsageError(f"A table's rows do not tell their language. Make the collection with {option('language')}.")
    if request.table is None and request.conditions:
        raise UsageError(f"A followed table keeps its filter. To change it, give {option('table')} too.")

    if request.table is not None:
        wanted = _resolve(session, generation, request.table, request)
        _settle_store_text(session, generation, request.store_text)
        triggers.attach(session, name, wanted)
    follow = generations.live(session, name).follow if request.resync else None
    if follow:
        queue.request_resync(session, follow)


def _resolve(session: Session, generation: Generation, table: str, request: Request) -> Follow:
    """The request, with the table and its columns as the server spells them."""
    table, (id_field,) = tables.resolve(session, table, [request.id_field])
    text_fields, text_paths = _text_columns(session, table, id_field, request.text_fields)
    _, metadata_fields = tables.resolve(session, table, request.metadata_fields)
    # A document's scope is read from its metadata, so the scope's columns are always part of that.
    for column in _columns_for(session, table, generation.settings.scope):
        if column not in metadata_fields:
            metadata_fields.append(column)
    conditions, filter_fields = _resolve_filter(session, table, request.conditions)

    follow = Follow(0, table, id_field, text_fields, metadata_fields, conditions, filter_fields, text_paths)
    if conditions:
        _check_filter(session, follow, conditions, generation)
    return follow


def _text_columns(session: Session, table: str, id_field: str, given: list[str]) -> tuple[list[str], list[str]]:
    """The columns, and the path into each. ``body.title`` is the key ``title`` in the JSON column ``body``."""
    if EVERY_FIELD in given:
        columns = sorted(tables.columns(session, table).keys() - {id_field}, key=plain_name)
        if not columns:
            raise UsageError(f"{table} has no column but its id.")
        return columns, [EVERY_FIELD] * len(columns)
    columns = _columns_for(session, table, given)
    return columns, [name[len(column) + 1 :] for name, column in zip(given, columns, strict=True)]


def _columns_for(session: Session, table: str, keys: Iterable[str]) -> list[str]:
    """A key with dots is a column of that name if there is one, and otherwise leads into a column of JSON."""
    names = {name.lower() for name in tables.columns(session, table)}
    _, columns = tables.resolve(
        session, table, [key if key.lower() in names else key.partition(".")[0] for key in keys]
    )
    return columns


def _resolve_filter(session: Session, table: str, given: Filter | None) -> tuple[Filter | None, list[str]]:
    """The filter with each key as the table spells it, and the columns that it reads."""
    conditions = given.conditions if given else ()
    if any(condition.is_relative or condition.key in TIME_KEYS for condition in conditions):
        raise UsageError(
            f"A row is judged when it changes, so {option('where')} cannot go by now, @added or @updated here. "
            "Give a date, or have a job mark the old rows."
        )
    columns = _columns_for(session, table, [condition.key for condition in conditions])
    respelled = [
        condition._replace(key=column + condition.key[len(column) :])
        for condition, column in zip(conditions, columns, strict=True)
    ]
    return Filter.of(respelled), list(dict.fromkeys(columns))


def _check_filter(session: Session, follow: Follow, conditions: Filter, generation: Generation) -> None:
    """Refuse a filter that cannot fit the table's values, or a new one that would empty the collection."""
    unfiltered = follow._replace(conditions=None)
    if not session.value(unfiltered.statement(session, tables.SQL.any_row)):
        return
    columns = sql.SQL(", ").join(map(tables.column, follow.filter_fields))
    rows = unfiltered.statement(session, tables.SQL.filtered, columns=columns)
    selecting.check_in(session, selecting.Population(f"row of {follow.table}", [(rows, {})]), conditions)
    if session.value(follow.statement(session, tables.SQL.any_row)):
        return

    problem = f"No row of {follow.table} passes {option('where')}"
    current = tables.find(session, generation.follow)
    is_new_filter = not (current and current.conditions == conditions)
    if generation.documents and is_new_filter:
        raise UsageError(f'{problem}, which would empty "{generation.name}". Check how the values are written.')
    logging.getLogger("lshdb").warning("%s yet.", problem)


def _settle_store_text(session: Session, generation: Generation, store_text: bool) -> None:
    """A follower copies no text unless asked to. An empty collection is changed to suit, and any other is refused."""
    if store_text == generation.settings.store_text:
        return
    if not store_text and generation.follow is not None:
        return  # It was asked to when it was attached, and need not be asked each time.
    if not (generation.documents or generation.settings.passages):
        triggers.set_store_text(session, generation.name, store_text)
    elif store_text:
        raise UsageError(
            f'The collection "{generation.name}" does not store text. '
            f"Leave out {option('store_text')}, or follow into a new collection."
        )
    else:
        raise UsageError(
            f'The collection "{generation.name}" stores text. '
            f"To let it copy the table's text, give {option('store_text', True)}."
        )
