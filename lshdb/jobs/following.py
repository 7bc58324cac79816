"""The long-running half of ``follow``: drain the queue, sleep until woken, and outlive lost connections."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psycopg
from psycopg import sql

from lshdb.errors import DatabaseError, LshdbError, SchemaError, UsageError
from lshdb.index import generations, selecting
from lshdb.index.follow import queue, rows, tables, triggers
from lshdb.index.follow.tables import Follow
from lshdb.index.generations import Generation
from lshdb.index.load_cache import LoadCache
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session
from lshdb.records.filters import TIME_KEYS, Filter
from lshdb.records.paths import EVERY_FIELD, plain_name
from lshdb.results import SyncResult
from lshdb.spelling import option

logger = logging.getLogger("lshdb")
# Notifications do not pass a pooler, and Citus turns them off, so the queue is also polled.
_POLL_SECONDS = 0.2
_LONGEST_RETRY_SECONDS = 5
# Connection lost, idle too long, transaction conflict, out of resources, lock timeout, server shutting down.
_PASSING_FAULTS = ("08", "25P03", "40", "53", "55P03", "57")
# Where triggers may miss changes, every row is compared this often, but for no more than a twentieth of the time.
_SHORTEST_REST_SECONDS, _REST_FACTOR = 5, 20


def prepare(
    connections: Connections,
    name: str,
    table: str | None,
    id_field: str,
    text_fields: list[str],
    metadata_fields: list[str],
    conditions: Filter | None,
    store_text: bool,
    resync: bool,
) -> None:
    """Attach the collection to a table, or check that it has one."""
    with connections.session() as session:
        generation = generations.live(session, name)
        if table is None and generation.follow is None:
            raise UsageError(f'The collection "{name}" follows no table yet. Name one with {option("table")}.')
        if generation.settings.unit == "code" and not generation.settings.language:
            raise UsageError(
                f"A table's rows do not tell their language. Make the collection with {option('language')}."
            )
        if conditions and table is None:
            raise UsageError(f"A followed table keeps its filter. To change it, give {option('table')} too.")
        if table is not None:
            table, (id_field,) = tables.resolve(session, table, [id_field])
            text_fields, paths = _text_columns(session, table, id_field, text_fields)
            fields = [id_field, *text_fields, *tables.resolve(session, table, metadata_fields)[1]]
            split = 1 + len(text_fields)
            scoped = _columns_for(session, table, generation.settings.scope)
            fields += [name for name in dict.fromkeys(scoped) if name not in fields[split:]]
            conditions, filtered = _filter(session, table, conditions)
            wanted = Follow(
                0, table, fields[0], fields[1:split], fields[split:], conditions, list(dict.fromkeys(filtered)), paths
            )
            _check_filter(session, wanted, conditions, generation)
            if store_text != generation.settings.store_text and (store_text or generation.follow is None):
                if generation.documents or generation.settings.passages:
                    advice = (
                        f"Leave out {option('store_text')}, or follow into a new collection"
                        if store_text
                        else f"To let it copy the table's text, give {option('store_text', True)}"
                    )
                    raise UsageError(
                        f'The collection "{name}" {"does not store" if store_text else "stores"} text. {advice}.'
                    )
                triggers.set_store_text(session, name, store_text)
            triggers.attach(session, name, wanted)
        if resync and (follow := generations.live(session, name).follow):
            queue.request_resync(session, follow)


def _text_columns(session: Session, table: str, id_field: str, given: list[str]) -> tuple[list[str], list[str]]:
    """The columns, and the path into each."""
    if EVERY_FIELD in given:
        if not (columns := sorted(tables.columns(session, table).keys() - {id_field}, key=plain_name)):
            raise UsageError(f"{table} has no column but its id.")
        return columns, [EVERY_FIELD] * len(columns)
    columns = _columns_for(session, table, given)
    return columns, [name[len(column) + 1 :] for name, column in zip(given, columns, strict=True)]


def _columns_for(session: Session, table: str, keys: Iterable[str]) -> list[str]:
    """A dotted key may lead into a column of JSON."""
    names = {name.lower() for name in tables.columns(session, table)}
    return tables.resolve(session, table, [key if key.lower() in names else key.partition(".")[0] for key in keys])[1]


def _filter(session: Session, table: str, given: Filter | None) -> tuple[Filter | None, list[str]]:
    """With each key as the table spells it, and the columns that it reads."""
    conditions = given.conditions if given else ()
    if any(condition.is_relative or condition.key in TIME_KEYS for condition in conditions):
        raise UsageError(
            f"A row is judged when it changes, so {option('where')} cannot go by now, @added or @updated here. "
            "Give a date, or have a job mark the old rows."
        )
    columns = _columns_for(session, table, [condition.key for condition in conditions])
    return Filter.of(
        c._replace(key=name + c.key[len(name) :]) for c, name in zip(conditions, columns, strict=True)
    ), columns


def _check_filter(session: Session, follow: Follow, conditions: Filter | None, generation: Generation) -> None:
    everything = follow._replace(conditions=None)
    if not (conditions and session.value(everything.statement(session, tables.SQL.any_row))):
        return
    columns = sql.SQL(", ").join(map(tables.column, follow.filter_fields))
    rows = everything.statement(session, tables.SQL.filtered, columns=columns)
    selecting.check_in(session, selecting.Holder(f"row of {follow.table}", [(rows, {})]), conditions)
    if not session.value(follow.statement(session, tables.SQL.any_row)):
        problem = f"No row of {follow.table} passes {option('where')}"
        current = tables.find(session, generation.follow)
        if generation.documents and not (current and current.conditions == conditions):
            raise UsageError(f'{problem}, which would empty "{generation.name}". Check how the values are written.')
        logger.warning("%s yet.", problem)


@dataclass
class Follower:
    connections: Connections
    name: str
    once: bool
    stop: threading.Event
    on_change: Callable[[SyncResult], None] | None

    def run(self) -> SyncResult:
        self._total, self._retry_seconds = SyncResult(0, 0, 0, 0), _POLL_SECONDS
        self._cache = LoadCache()
        self._comparison_due, self._comparing_since, self._warned = 0.0, 0.0, False
        while not self.stop.is_set():
            try:
                with self.connections.session() as session, self._listening(session) as wait:
                    while not self.stop.is_set():
                        if not self._step(session):
                            if self.once:
                                return self._total
                            wait()
            except DatabaseError as error:
                state = getattr(error.__cause__, "sqlstate", None)
                if self.once or isinstance(error, SchemaError) or (state and not state.startswith(_PASSING_FAULTS)):
                    raise
                logger.warning("%s Trying again.", str(error).partition(". ")[0] + ".")
                self.stop.wait(self._retry_seconds)
                self._retry_seconds = min(2 * self._retry_seconds, _LONGEST_RETRY_SECONDS)
        return self._total

    def _step(self, session: Session) -> bool:
        """Return whether there was anything to do."""
        generation = generations.live(session, self.name)
        if (follow := tables.find(session, generation.follow)) is None:
            raise LshdbError(f'The collection "{self.name}" no longer follows a table.')
        due = not self._comparing_since and time.monotonic() > self._comparison_due
        if (unwatched := triggers.watch(session, follow, mend=due)) and due:
            self._compare_everything(session, follow, unwatched)
        cache, self._cache = self._cache, LoadCache()  # it is kept only from one full and successful step to the next
        cache.postings.blooms.refresh(session, generation)
        with self.connections.background() as submit:
            result, self._retry_seconds = queue.apply_some(session, self.name, follow.id, cache, submit), _POLL_SECONDS
        if result and (written := result.added + result.updated) > rows.KEYS_AT_A_TIME // 2:
            cache.postings.blooms.expect(written, None)
            self._cache = cache
        if result:
            self._total = SyncResult(*map(sum, zip(self._total, result, strict=True)))
            if self.on_change and (result.added or result.updated or result.removed or result.rejected):
                self.on_change(result)
        if self._comparing_since and (not result or (not self.once and queue.is_short(session, follow.id))):
            rest = _REST_FACTOR * (time.monotonic() - self._comparing_since)
            self._comparison_due, self._comparing_since = time.monotonic() + max(rest, _SHORTEST_REST_SECONDS), 0
        return result is not None

    def _compare_everything(self, session: Session, follow: Follow, unwatched: list[str]) -> None:
        if not self._warned:
            self._warned = True
            logger.warning(
                "The trigger lshdb_follow_%d on %s is missing or does not always fire, so every row is compared now "
                "and then. To spare that, follow once as the owner of both the table and lshdb's schema, with the "
                "trigger enabled.",
                follow.id,
                unwatched[0],
            )
        queue.request_resync(session, follow.id)
        self._comparing_since = time.monotonic()

    @contextmanager
    def _listening(self, session: Session) -> Iterator[Callable[[], object]]:
        """Gives the function that waits for a change, or for the next poll."""
        if self.once or not session.keeps_state:
            yield lambda: self.stop.wait(_POLL_SECONDS)
            return
        session.script(f"LISTEN {triggers.CHANNEL}")
        try:
            yield lambda: list(session.connection.notifies(timeout=_POLL_SECONDS, stop_after=1))
        finally:
            with suppress(psycopg.Error):
                session.script(f"UNLISTEN {triggers.CHANNEL}")
