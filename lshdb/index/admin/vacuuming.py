"""Planner statistics, and giving space back without blocking a reader."""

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
_OTHER_TABLES = ("generations", "counter_deltas", "runs", "follow_queue", "rebuild_queue")
_WORTH_ANALYSING = 1000
_MOST_PAGES_MOVED = 4096  # in one transaction, while writers wait
_FEW_PAGES = 8
_TRIES = 10  # for the writers' lock
_BLOAT = 1.25
_WORTH_GIVING_BACK, _MOST_LEFT_FREE = 16 << 20, 512 << 20  # bytes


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
    is_much = free >= max(_WORTH_GIVING_BACK, min(total // 5, _MOST_LEFT_FREE))
    if not (is_much and grants.is_owner(session)):
        return
    writes = session.rows(SQL.writes)

    def is_quiet() -> bool:
        return session.rows(SQL.writes) == writes and not session.column(SQL.transactions)

    with suppress(errors.QueryCanceled):  # by the server's timeout
        if _compact(session, "postings", is_quiet) and is_quiet():
            session.script("VACUUM (SKIP_LOCKED, INDEX_CLEANUP ON) lshdb.postings")


def vacuum(session: Session, full: bool) -> None:
    """It changes the session's settings."""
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
    quiet = _outlast_transactions(session)
    session.script(
        sql.SQL("VACUUM (ANALYZE, INDEX_CLEANUP ON, TRUNCATE {}) {}").format(sql.SQL(str(quiet)), _names(*tables))
    )
    if session.topology.is_distributed("lshdb.records"):
        return
    try:
        quiet = quiet and _shrink_tables(session) and _shrink_indexes(session)
    except errors.LockNotAvailable:
        quiet = False
    if not quiet:
        logging.getLogger("lshdb").warning(
            "A long transaction is open, so not all space could be given back. Vacuum again when it has ended."
        )


def _rewrite(session: Session, table: str) -> None:
    """SKIP_LOCKED never queues for the table's lock. Whether it got it shows in the table's new file."""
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
    """An older snapshot still sees moved rows where they were, and autovacuum's ANALYZE holds one for seconds."""
    sizes = {table: size for table in INDEX_TABLES if (size := _compact(session, table))}

    def cut_off() -> bool:
        if large := [table for table, most in sizes.items() if _pages(session, table) > most]:
            # Left to itself, VACUUM skips the indexes for a few dead rows, which then keep the last pages in use.
            session.script(sql.SQL("VACUUM (ANALYZE, INDEX_CLEANUP ON) {}").format(_names(*large)))
        return all(_pages(session, table) <= sizes[table] for table in large)

    return not sizes or (_outlast_transactions(session) and waiting.until(cut_off))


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


def _compact(session: Session, table: str, may_go_on: Callable[[], bool] = lambda: True) -> int | None:
    """Move the last pages' rows into the gaps before them: VACUUM can only cut empty pages off the end.

    If any moved, return about how many pages it needs now.
    """
    end = pages = _pages(session, table)
    step, tries = 4, _TRIES
    while end > _FEW_PAGES and may_go_on():
        start = max(end - step, 0)
        try:
            with session.transactions.writing(), session.transactions.settings(waiting.BRIEF_TRY):
                # A writer that met a row in mid-move would take it for deleted.
                session.run(SQL.stop_writers)
                session.script("SAVEPOINT move")
                statement = sql.SQL(SQL.move).format(table=_names(table))
                if session.value(statement, start=f"({start},0)", end=f"({end},0)"):
                    session.script("ROLLBACK TO move")  # the gaps are full
                    break
        except errors.LockNotAvailable:
            if not (tries := tries - 1):
                break  # the next vacuum will do it
            time.sleep(0.1)
            continue
        end, step = start, min(step * 2, _MOST_PAGES_MOVED, max(start // 16, 1))
    return int(_BLOAT * end) + _FEW_PAGES if end < pages else None


def _names(*relations: str) -> sql.Composable:
    return sql.SQL(", ").join(sql.Identifier("lshdb", name) for name in relations)
