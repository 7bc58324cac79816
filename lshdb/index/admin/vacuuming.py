"""``vacuum``, and the upkeep after a load: planner statistics, and giving disk space back without blocking a reader.

PostgreSQL's plain VACUUM can only cut empty pages off the end of a table, and VACUUM FULL locks every reader out. So
lshdb moves the rows of a table's last pages into the gaps before them, a few pages at a time, and then lets VACUUM cut
the end off. Only writers wait, and only for one such step. A bloated index is built again concurrently.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from psycopg import errors, sql

from lshdb.errors import LshdbError
from lshdb.index.admin import purging
from lshdb.index.generations import Generation
from lshdb.postgres import waiting
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.schema import grants

SQL = Statements(__file__)
INDEX_TABLES = (
    "records",
    "sketches",
    "postings",
    "pending_postings",
    "removed",
    "hot_buckets",
    "components",
    "members",
    "links",
)
_OTHER_TABLES = ("generations", "counter_deltas", "runs", "follow_queue", "rebuild_queue", "verdicts")
_WORTH_ANALYSING = 1000  # documents
_MOST_PAGES_MOVED = 4096  # in one transaction, while writers wait
_FEW_PAGES = 8  # A table of this size is left alone.
_TRIES_FOR_THE_LOCK = 10
_BLOAT = 1.25  # A table or an index may be this many times as large as it need be.
# After a load, the free space among the postings is given back if it is over a fifth of all, within these bounds.
_FEWEST_BYTES_GIVEN_BACK = 16 << 20
_MOST_BYTES_LEFT_FREE = 512 << 20


def analyse_after(session: Session, generation: Generation, written: int) -> None:
    """Analysts' queries need statistics before autovacuum gets to them. A small sample keeps this quick."""
    if written >= max(_WORTH_ANALYSING, generation.documents // 10) and session.transactions.independent:
        with session.transactions.writing():
            session.script("SET LOCAL default_statistics_target = 10")
            session.script(sql.SQL("ANALYZE (SKIP_LOCKED) {}").format(_names(*INDEX_TABLES, "generations")))


def shrink_after_merging(session: Session) -> None:
    """Give back the space of merged runs, if it is much of the index; a smaller gap will serve the next merge.

    Moving rows holds writers up, so it ends as soon as anyone else is at work.
    """
    if not session.transactions.independent or session.topology.is_distributed("lshdb.records"):
        return
    free, total = session.rows(SQL.free_in_postings, tables=[f"lshdb.{table}" for table in INDEX_TABLES])[0]
    is_much = free >= max(_FEWEST_BYTES_GIVEN_BACK, min(total // 5, _MOST_BYTES_LEFT_FREE))
    if not (is_much and grants.is_owner(session)):
        return
    writes = session.rows(SQL.writes)

    def is_quiet() -> bool:
        return session.rows(SQL.writes) == writes and not session.column(SQL.transactions)

    with suppress(errors.QueryCanceled):  # by the server's timeout
        if _move_rows_forward(session, "postings", is_quiet) and is_quiet():
            session.script("VACUUM (SKIP_LOCKED, INDEX_CLEANUP ON) lshdb.postings")


def vacuum(session: Session, full: bool) -> None:
    """``full`` rewrites the tables, and blocks readers.

    It changes the session's settings, so give it one of its own.
    """
    if not grants.is_owner(session):
        raise LshdbError("Only the role that owns the lshdb schema's tables can vacuum them. Connect as that role.")
    # VACUUM cannot run in a transaction, so its timeouts must be the session's. A pooler would hand those on.
    if session.keeps_state:
        # Autovacuum gives way to a statement only once that has waited for the deadlock_timeout.
        patient = {"lock_timeout": f"{waiting.PATIENCE_SECONDS + session.value(SQL.deadlock_seconds):g}s"}
        for name, value in (waiting.lifted_timeouts(session.connection) | patient).items():
            session.set_for_session(name, value)
    if not purging.compact(session):
        logging.getLogger("lshdb").warning(
            "Another transaction is writing, so the hashes of removed documents may remain. Vacuum again later."
        )
    tables = (*INDEX_TABLES, *_OTHER_TABLES)
    if full:
        for table in tables:
            waiting.in_brief_tries(partial(_rewrite, session, table), f"lshdb.{table}")
        return
    # Cutting a table's end off takes a lock that an open transaction would hold up, with everyone behind it.
    is_quiet = _outlast_transactions(session)
    statement = sql.SQL("VACUUM (ANALYZE, INDEX_CLEANUP ON, TRUNCATE {}) {}")
    session.script(statement.format(sql.SQL(str(is_quiet)), _names(*tables)))
    if session.topology.is_distributed("lshdb.records"):
        return
    try:
        has_shrunk = is_quiet and _shrink_tables(session) and _shrink_indexes(session)
    except errors.LockNotAvailable:
        has_shrunk = False
    if not has_shrunk:
        logging.getLogger("lshdb").warning(
            "A long transaction is open, so not all space could be given back. Vacuum again when it has ended."
        )


def _rewrite(session: Session, table: str) -> None:
    """One brief try at VACUUM FULL. It raises ``LockNotAvailable`` if the table was in use.

    Behind a pooler no timeout can be set for it, so SKIP_LOCKED is used, which says nothing when it skips. That it has
    rewritten the table shows in the table's new file.
    """
    if session.topology.is_distributed(f"lshdb.{table}"):  # the workers' files are the ones that change
        session.script(sql.SQL("VACUUM (FULL, ANALYZE) {}").format(_names(table)))
        return
    before = session.value(SQL.file, table=f"lshdb.{table}")
    if session.keeps_state:
        session.set_for_session("lock_timeout", waiting.BRIEF_TRY["lock_timeout"])
    skip = sql.SQL(str(not session.keeps_state))
    session.script(sql.SQL("VACUUM (FULL, ANALYZE, SKIP_LOCKED {}) {}").format(skip, _names(table)))
    if session.value(SQL.file, table=f"lshdb.{table}") == before:
        raise errors.LockNotAvailable


def _outlast_transactions(session: Session) -> bool:
    """Wait for the transactions that could hold a vacuum up to end, and return whether they did."""
    older = session.column(SQL.transactions)
    return waiting.until(lambda: not set(older) & set(session.column(SQL.transactions)))


def _shrink_tables(session: Session) -> bool:
    """Return whether they shrank in time."""
    pages_needed = {}
    for table in INDEX_TABLES:
        pages = _move_rows_forward(session, table)
        if pages:
            pages_needed[table] = pages

    def cut_off() -> bool:
        too_large = [table for table, pages in pages_needed.items() if _pages(session, table) > pages]
        if too_large:
            # Left to itself, VACUUM skips the indexes for a few dead rows, which then keep the last pages in use.
            session.script(sql.SQL("VACUUM (ANALYZE, INDEX_CLEANUP ON) {}").format(_names(*too_large)))
        return all(_pages(session, table) <= pages_needed[table] for table in too_large)

    # It may take several tries. An older snapshot still sees the moved rows where they were, and so keeps their pages
    # in use. Autovacuum's ANALYZE holds such a snapshot for seconds.
    return not pages_needed or (_outlast_transactions(session) and waiting.until(cut_off))


def _shrink_indexes(session: Session) -> bool:
    """Both statements wait for every older transaction, and one that times out leaves an unfinished index."""
    drops = [("DROP INDEX CONCURRENTLY {}", index) for index in session.column(SQL.unfinished_indexes)]
    builds = [("REINDEX INDEX CONCURRENTLY {}", index) for index in session.column(SQL.bloated_indexes, factor=_BLOAT)]
    for statement, index in drops + builds:
        if not _outlast_transactions(session):
            return False
        session.script(sql.SQL(statement).format(_names(index)))
    return True


def _pages(session: Session, table: str) -> int:
    return int(session.value(SQL.pages, table=f"lshdb.{table}"))


def _move_rows_forward(session: Session, table: str, may_go_on: Callable[[], bool] = lambda: True) -> int | None:
    """Move the last pages' rows into the gaps before them, until those are full.

    If any moved, return about how many pages the table needs now.
    """
    pages_at_first = _pages(session, table)
    end = pages_at_first
    step = 4
    tries_left = _TRIES_FOR_THE_LOCK
    while end > _FEW_PAGES and tries_left and may_go_on():
        start = max(end - step, 0)
        try:
            if not _move_pages(session, table, start, end):
                break
        except errors.LockNotAvailable:
            tries_left -= 1
            time.sleep(0.1)
            continue
        end = start
        step = min(2 * step, _MOST_PAGES_MOVED, max(end // 16, 1))  # The last step, which is undone, stays small.
    return int(_BLOAT * end) + _FEW_PAGES if end < pages_at_first else None


def _move_pages(session: Session, table: str, start: int, end: int) -> bool:
    """Delete these pages' rows and insert them again. False, and undone, if not all found room in earlier pages."""
    with session.transactions.writing(), session.transactions.settings(waiting.BRIEF_TRY):
        session.run(SQL.stop_writers)  # A writer that met a row in mid-move would take it for deleted.
        session.script("SAVEPOINT move")
        statement = sql.SQL(SQL.move).format(table=_names(table))
        lacks_room = session.value(statement, start=f"({start},0)", end=f"({end},0)")
        if lacks_room:
            session.script("ROLLBACK TO move")
    return not lacks_room


def _names(*relations: str) -> sql.Composable:
    return sql.SQL(", ").join(sql.Identifier("lshdb", name) for name in relations)
