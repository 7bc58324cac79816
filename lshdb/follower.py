"""The long-running half of ``follow``: drain the queue, sleep until woken, and outlive lost connections."""

from __future__ import annotations

import json
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg

from lshdb.errors import BadRecordError, DatabaseError, SchemaError, UsageError
from lshdb.results import SyncResult
from lshdb.sketch.shingles import Unit
from lshdb.sources.base import Fields, Origin
from lshdb.store import following, generations
from lshdb.store.batches import Batch
from lshdb.store.connections import Connections
from lshdb.store.following import Follow
from lshdb.store.session import Session

logger = logging.getLogger("lshdb")
# Notifications do not pass a pooler, and Citus turns them off, so the queue is also polled.
_POLL_SECONDS = 0.2
_LONGEST_RETRY_SECONDS = 5
# Connection lost, transaction conflict, out of resources, server shutting down.
_PASSING_FAULTS = ("08", "40", "53", "57")


def prepare(
    connections: Connections,
    name: str,
    table: str | None,
    id_field: str,
    text_fields: list[str],
    metadata_fields: list[str],
    store_text: bool,
    resync: bool,
) -> None:
    """Attach the collection to a table, or check that it has one."""
    with connections.session() as session:
        generation = generations.live(session, name)
        if table is None and generation.follow is None:
            raise UsageError(f'The collection "{name}" follows no table yet. Name one with --table.')
        if table is not None:
            table, fields = following.resolve(session, table, [id_field, *text_fields, *metadata_fields])
            if store_text != generation.settings.store_text and (store_text or generation.follow is None):
                if generation.documents or generation.settings.passages:
                    advice = (
                        "Leave out --store-text, or follow into a new collection"
                        if store_text
                        else "To let it copy the table's text, give --store-text"
                    )
                    raise UsageError(
                        f'The collection "{name}" {"does not store" if store_text else "stores"} text. {advice}.'
                    )
                following.set_store_text(session, name, store_text)
            split = 1 + len(text_fields)
            following.attach(session, name, Follow(0, table, fields[0], fields[1:split], fields[split:]))
        if resync and (follow := generations.live(session, name).follow):
            following.request_resync(session, follow)


def run(
    connections: Connections,
    name: str,
    unit: Unit,
    once: bool,
    stop: threading.Event,
    report: Callable[[SyncResult], None] | None,
) -> SyncResult:
    total, delay = SyncResult(0, 0, 0, 0), _POLL_SECONDS
    while not stop.is_set():
        try:
            with connections.session() as session:
                listening = not once and session.direct
                if listening:
                    session.script(f"LISTEN {following.CHANNEL}")
                try:
                    while not stop.is_set():
                        result, delay = (
                            following.step(session, name, lambda follow, rows: _convert(follow, rows, unit)),
                            _POLL_SECONDS,
                        )
                        if result:
                            total = SyncResult(*map(sum, zip(total, result, strict=True)))
                            if report:
                                report(result)
                        elif once:
                            return total
                        else:
                            _wait(session, listening)
                finally:
                    if listening:
                        with suppress(psycopg.Error):
                            session.script(f"UNLISTEN {following.CHANNEL}")
        except DatabaseError as error:
            state = getattr(error.__cause__, "sqlstate", None)
            if once or isinstance(error, SchemaError) or (state and not state.startswith(_PASSING_FAULTS)):
                raise
            logger.warning("%s Trying again.", str(error).partition(". ")[0] + ".")
            stop.wait(delay)
            delay = min(2 * delay, _LONGEST_RETRY_SECONDS)
    return total


def _wait(session: Session, listening: bool) -> None:
    if listening:
        list(session.connection.notifies(timeout=_POLL_SECONDS, stop_after=1))
    else:
        time.sleep(_POLL_SECONDS)


def _convert(follow: Follow, rows: list[tuple[Any, ...]], unit: Unit) -> tuple[Batch, int]:
    """A row past a limit is logged and skipped: it must not hold up the queue."""
    # Positions as names, since a column may be used twice or be called "id" without being the key.
    texts = [str(at) for at in range(len(follow.text_fields))]
    fields, entries, rejected = Fields("key", tuple(texts)), {}, 0

    def reject(error: BadRecordError) -> None:
        nonlocal rejected
        rejected += 1
        logger.warning("Skipped %s", error)

    for key, encoded in rows:
        origin = Origin(f'{follow.table}, key "{key[:80]}"', "")
        try:
            values = json.loads(encoded)
        except (RecursionError, ValueError):
            reject(origin.error(None, "the row nests too deeply, or holds too long a number"))
            continue
        contents = values[: len(texts)]
        if unit == "byte":  # bytea comes as hexadecimal text
            contents = [
                bytes.fromhex(value[2:]) if isinstance(value, str) and value[:2] == "\\x" else value
                for value in contents
            ]
        metadata = dict(zip(follow.metadata_fields, values[len(texts) :], strict=True))
        record = {"key": key, **dict(zip(texts, contents, strict=True)), "metadata": metadata}
        for entry in fields.entries(origin, [(0, record)], unit, reject):
            entries[key] = entry._replace(id=key)
    return Batch.of(list(entries.values())), rejected
