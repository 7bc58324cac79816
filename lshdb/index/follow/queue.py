"""The queue of a followed table's changed keys, and applying it to the collection that mirrors the table.

The queue says only which keys have changed, and not how. The follower reads each key's row as it is now, and writes or
removes its document. It deletes the queue's rows in the same transaction, so a change is never lost or applied in part.

A NULL key asks for a *resync*: the documents without a row are removed, and every key of the table is queued.
"""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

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
from lshdb.index.write.rows import tell_rebuild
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


def report(session: Session, name: str, is_running: bool | None) -> None:
    """Note that a follower has been seen just now."""
    with session.transactions.writing():
        session.run(SQL.report, name=name, is_running=is_running)


def is_short(session: Session, follow: int) -> bool:
    """Whether one more step would empty the queue."""
    has_more = session.value(SQL.waiting, follow=follow, skipped=_KEYS_IN_A_STEP)
    return not has_more and not session.value(SQL.resync_waits, follow=follow)


def apply_some(
    session: Session, name: str, follow: int, cache: LoadCache | None = None, submit: Submit = run_at_once
) -> SyncResult | None:
    """Apply some queued changes in one transaction. None if there were none. After an error, use a new cache."""
    if not session.value(SQL.waiting, follow=follow, skipped=0):
        return None
    cache = cache or LoadCache()
    more_to_come = not is_short(session, follow)
    try:
        return _apply_some(session, name, cache, submit, more_to_come, start_over=False)
    except errors.DataError:
        if _keys_fit(session, follow):
            raise
        # The key column has a new type, which the queued keys do not fit. A resync replaces them.
        return _apply_some(session, name, LoadCache(), submit, more_to_come, start_over=True)


def without_a_row(session: Session, generation: Generation, follow: Follow) -> Spool[str]:
    """The ids of the documents that have no row, and no change queued."""
    return _spooled(session, follow.statement(session, SQL.without_a_row), follow=follow.id, **generation.span)


def _spooled(session: Session, statement: str, **parameters: Any) -> Spool[str]:
    """The one column of a query over a whole table."""
    values = Spool[str](page_size=rows.KEYS_AT_A_TIME)
    with session.transactions.scanning():
        for page in bulk.pages(session, statement, **parameters):
            values.extend([row[0] for row in page])
    return values


def drifted(session: Session, generation: Generation) -> list[str]:
    """For ``check``: the ids whose document is not what its row gives, with no change queued. Run it in a snapshot."""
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
        found = list(without_a_row(session, generation, follow))
        for keys in _spooled(session, follow.statement(session, SQL.settled_keys), follow=follow.id).pages():
            bad: list[BadRecordError] = []
            for batch in rows.read(session, follow, keys, generation.settings, bad.append):
                found += Changes.find(session, generation, batch).changed.column("id")
            # A bad row should have no document.
            found += [key for key, _, _ in reading.costs(session, generation, [str(error.id) for error in bad])]
    return found


def _keys_fit(session: Session, follow_id: int) -> bool:
    """Whether the queued keys can be cast to the type of the key column."""
    try:
        with session.transactions.writing(), session.transactions.settings(tables.READING_SETTINGS):
            follow = tables.find(session, follow_id)
            if follow:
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
        follow = tables.find(session, lock.generation.follow)
        if follow is None:
            return None
        # The queue's rows are deleted as they are read. Remembering the highest row read would lose a late commit.
        keys = list(dict.fromkeys(session.column(SQL.dequeue, follow=follow.id, most=_KEYS_IN_A_STEP)))
        if start_over or None in keys:
            return _resync(lock, follow)
        return _apply(lock, follow, keys, cache, submit)


def _resync(lock: Lock, follow: Follow) -> SyncResult:
    session = lock.session
    tables.column_types(session, follow)  # It fails if the table can no longer be read.
    session.run(SQL.clear, follow=follow.id)
    gone = without_a_row(session, lock.generation, follow)
    session.run(follow.statement(session, SQL.enqueue_table), follow=follow.id)
    _mention_keyless(session, follow)
    removed = sum(writing.remove(lock, ids) for ids in gone.pages())
    return SyncResult(added=0, updated=0, unchanged=0, removed=removed)


def _apply(lock: Lock, follow: Follow, keys: list[str], cache: LoadCache, submit: Submit) -> SyncResult:
    """A bad row is named in the log and gets no document, since it must not hold up the queue."""
    without_a_document = set(keys)
    bad: list[BadRecordError] = []
    added = updated = unchanged = 0
    for changes in _sketched_ahead(_read_changes(lock, follow, keys, bad.append), lock.generation, submit):
        outcome = writing.write(lock, changes, cache)
        # A rebuild may have read one of these rows while it differed, even if its document is unchanged now.
        tell_rebuild(lock, changes.batch.column("id"))
        without_a_document.difference_update(changes.batch.column("id"))
        added += outcome.added
        updated += len(outcome.updated)
        unchanged += outcome.unchanged
    for error in bad:
        rows.mention_skipped(error)
    removed = writing.remove(lock, list(without_a_document))
    return SyncResult(added, updated, unchanged, removed, len(bad))


def _read_changes(
    lock: Lock, follow: Follow, keys: list[str], reject: Callable[[BadRecordError], None]
) -> Iterator[Changes]:
    seen: set[str] = set()
    for start in range(0, len(keys), rows.KEYS_AT_A_TIME):
        some_keys = keys[start : start + rows.KEYS_AT_A_TIME]
        for batch in rows.read(lock.session, follow, some_keys, lock.generation.settings, reject):
            # Two spellings of a key, such as 1.0 and 1.00, give one row twice.
            batch = batch.take([row for row, entry in enumerate(batch.entries) if entry.id not in seen])
            seen.update(batch.column("id"))
            yield Changes.find(lock.session, lock.generation, batch)


def _sketched_ahead(all_changes: Iterator[Changes], generation: Generation, submit: Submit) -> Iterator[Changes]:
    """The same, sketched. Each is given out once the next is being sketched, so that its write runs beside that."""
    previous: tuple[Changes, Future[None]] | None = None
    for changes in all_changes:
        current = (changes, submit(changes.changed.sketch, generation.settings))
        if previous:
            previous[1].result()
            yield previous[0]
        previous = current
    if previous:
        previous[1].result()
        yield previous[0]


def _mention_keyless(session: Session, follow: Follow) -> None:
    count = session.value(follow.statement(session, SQL.keyless))
    if count:
        logger.warning("Skipped %d rows of %s whose %s is NULL.", count, follow.table, follow.id_field)
