"""The queue of changed keys, and applying it to the collection. A NULL key asks for every row."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future

from psycopg import errors

from lshdb.errors import BadRecordError
from lshdb.index import reading
from lshdb.index.follow import rows, tables
from lshdb.index.follow.tables import Follow
from lshdb.index.generations import Generation, Lock
from lshdb.index.load_cache import LoadCache
from lshdb.index.postings import merging
from lshdb.index.write import writing
from lshdb.index.write.changes import Changes
from lshdb.postgres import bulk
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.results import SyncResult
from lshdb.spool import Spool
from lshdb.threads import Submit, run_at_once

SQL = Statements(__file__)
logger = logging.getLogger("lshdb")
_KEYS_IN_A_STEP = 4 * rows.KEYS_AT_A_TIME  # several batches, so that one is sketched while another is written


def request_resync(session: Session, follow: int) -> None:
    session.run(SQL.request_resync, follow=follow)


def backlog(session: Session, generation: Generation) -> tuple[str | None, int | None]:
    """The followed table and how many changes wait."""
    found = session.rows(SQL.backlog, follow=generation.follow) if generation.follow else []
    return (found[0][0], found[0][1]) if found else (None, None)


def is_short(session: Session, follow: int) -> bool:
    """Whether one more step would empty the queue."""
    return not session.value(SQL.waiting, follow=follow, skipped=_KEYS_IN_A_STEP) and not session.value(
        SQL.resync_waits, follow=follow
    )


def apply_some(
    session: Session, name: str, follow: int, cache: LoadCache | None = None, submit: Submit = run_at_once
) -> SyncResult | None:
    """Apply some queued changes in one transaction. None if there were none. After an error, use a new cache."""
    if not session.value(SQL.waiting, follow=follow, skipped=0):
        return None
    cache, more_to_come = cache or LoadCache(), not is_short(session, follow)
    try:
        return _apply_some(session, name, cache, submit, more_to_come, start_over=False)
    except errors.DataError:
        if _keys_fit(session, follow):
            raise
        return _apply_some(session, name, cache, submit, more_to_come, start_over=True)


def without_a_row(session: Session, generation: Generation, follow: Follow) -> Spool[str]:
    """The ids of the documents that have no row, and no change queued."""
    ids, statement = Spool[str](page_size=rows.KEYS_AT_A_TIME), follow.statement(session, SQL.without_a_row)
    with session.transactions.scanning():
        for page in bulk.pages(session, statement, follow=follow.id, **generation.span):
            ids.extend([row[0] for row in page])
    return ids


def drifted(session: Session, generation: Generation) -> list[str]:
    """The ids whose document is not what its row gives, although no change is queued. Run it in a snapshot."""
    follow = tables.find(session, generation.follow)
    if follow is None:
        return []
    if follow.table is not None and not tables.is_readable(session, follow):
        logger.warning('"%s" was not compared with %s, which this role cannot read.', generation.name, follow.table)
        return []
    tables.column_types(session, follow)
    if session.value(SQL.resync_waits, follow=follow.id):
        return []
    with session.transactions.enclosed(), session.transactions.settings(tables.READING_SETTINGS):
        _mention_keyless(session, follow)
        found, keys = list(without_a_row(session, generation, follow)), Spool[str](page_size=rows.KEYS_AT_A_TIME)
        with session.transactions.scanning():
            for page in bulk.pages(session, follow.statement(session, SQL.settled_keys), follow=follow.id):
                keys.extend([row[0] for row in page])
        for some_keys in keys.pages():
            bad: list[BadRecordError] = []
            for batch in rows.read(session, follow, some_keys, generation.settings, bad.append):
                changes = Changes.find(session, generation, batch)
                found += [batch.entries[row].id for row in changes.rows]
            found += [row[0] for row in reading.costs(session, generation, [str(error.id) for error in bad])]
    return found


def _keys_fit(session: Session, follow_id: int) -> bool:
    """They may not, once the key column has a new type."""
    try:
        with session.transactions.writing(), session.transactions.settings(tables.READING_SETTINGS):
            if follow := tables.find(session, follow_id):
                key_type = rows.key_type(follow, tables.column_types(session, follow))
                session.run(follow.statement(session, SQL.cast_keys, type=key_type), follow=follow.id)
    except errors.DataError:
        return False
    return True


def _apply_some(
    session: Session, name: str, cache: LoadCache, submit: Submit, more_to_come: bool, start_over: bool
) -> SyncResult | None:
    with (
        merging.locked(session, name, more_to_come) as lock,
        session.transactions.settings(tables.READING_SETTINGS),
    ):
        if (follow := tables.find(session, lock.generation.follow)) is None:
            return None
        # Queue rows are deleted as they are read: a high-water mark would lose a late commit.
        keys = list(dict.fromkeys(session.column(SQL.dequeue, follow=follow.id, most=_KEYS_IN_A_STEP)))
        if None not in keys and not start_over:
            return _apply(lock, follow, keys, cache, submit)
        tables.column_types(session, follow)
        session.run(SQL.clear, follow=follow.id)
        gone = without_a_row(session, lock.generation, follow)
        session.run(follow.statement(session, SQL.enqueue_table), follow=follow.id)
        _mention_keyless(session, follow)
        return SyncResult(0, 0, 0, sum(writing.remove(lock, ids) for ids in gone.pages()))


def _apply(lock: Lock, follow: Follow, keys: list[str], cache: LoadCache, submit: Submit) -> SyncResult:
    """A bad row is named and has no document, as in a fresh follow. It must not hold up the queue."""
    gone, bad, added, updated, unchanged = set(keys), list[BadRecordError](), 0, 0, 0
    for changes in _sketched(lock, follow, keys, bad.append, submit):
        outcome = writing.write(lock, changes, cache)
        gone.difference_update(changes.batch.column("id"))
        added, updated, unchanged = added + outcome.added, updated + len(outcome.updated), unchanged + outcome.unchanged
    for error in bad:
        logger.warning("Skipped %s", error)
    return SyncResult(added, updated, unchanged, writing.remove(lock, list(gone)), len(bad))


def _sketched(
    lock: Lock, follow: Follow, keys: list[str], reject: Callable[[BadRecordError], None], submit: Submit
) -> Iterator[Changes]:
    """Each batch comes once the next has been read, and is being sketched."""
    settings, seen, waiting = lock.generation.settings, set[str](), list[tuple[Changes, Future[None]]]()
    for start in range(0, len(keys), rows.KEYS_AT_A_TIME):
        for batch in rows.read(lock.session, follow, keys[start : start + rows.KEYS_AT_A_TIME], settings, reject):
            # Two spellings of a key, such as 1.0 and 1.00, give one row twice.
            batch = batch.take([row for row, entry in enumerate(batch.entries) if entry.id not in seen])
            seen.update(batch.column("id"))
            changes = Changes.find(lock.session, lock.generation, batch)
            waiting.append((changes, submit(changes.changed.sketch, settings)))
            if len(waiting) > 1:
                waiting[0][1].result()
                yield waiting.pop(0)[0]
    for changes, sketching in waiting:
        sketching.result()
        yield changes


def _mention_keyless(session: Session, follow: Follow) -> None:
    if count := session.value(follow.statement(session, SQL.keyless)):
        logger.warning("Skipped %d rows of %s whose %s is NULL.", count, follow.table, follow.id_field)
