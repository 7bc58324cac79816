"""Planner statistics, and giving space back without blocking a reader."""

import time

from psycopg import errors, sql

from lshdb.errors import LshdbError
from lshdb.store.generations import Generation
from lshdb.store.queries import Queries
from lshdb.store.session import Session

SQL = Queries("maintenance")
INDEX_TABLES = ("records", "sketches", "bands", "fingerprints", "crowds", "components", "members", "links")
_OTHER_TABLES = ("generations", "follow_queue", "rebuild_queue")
_WORTH_ANALYSING = 1000
_MOST_PAGES_MOVED = 4096  # in one transaction, while writers wait
_FEW_PAGES = 8
# Shorter than the deadlock timeout: other writers queue up behind a wait for one that holds its lock.
_IMPATIENT = {"lock_timeout": "400ms"}
_BLOAT = 1.25
_SNAPSHOT_SECONDS = 10


def analyse_after(session: Session, generation: Generation, written: int) -> None:
    """Analysts' queries need statistics before autovacuum gets to them. A small sample keeps this quick."""
    if written >= max(_WORTH_ANALYSING, generation.documents // 10) and not session.lent:
        with session.writing():
            session.script("SET LOCAL default_statistics_target = 10")
            session.script(sql.SQL("ANALYZE (SKIP_LOCKED) {}").format(_names(*INDEX_TABLES, "generations")))


def vacuum(session: Session, full: bool, distributed: bool) -> None:
    if not session.value(SQL.is_owner):
        raise LshdbError("Only the role that owns the lshdb schema's tables can vacuum them. Connect as that role.")
    for index in session.column(SQL.unfinished_indexes):
        session.script(sql.SQL("DROP INDEX CONCURRENTLY {}").format(_names(index)))
    everything = _names(*INDEX_TABLES, *_OTHER_TABLES)
    session.script(sql.SQL("VACUUM (FULL, ANALYZE) {}" if full else "VACUUM (ANALYZE) {}").format(everything))
    if full or distributed:
        return
    _cut_off(session, {table: size for table in INDEX_TABLES if (size := _compact(session, table))})
    for index in session.column(SQL.bloated_indexes, factor=_BLOAT):
        session.script(sql.SQL("REINDEX INDEX CONCURRENTLY {}").format(_names(index)))


def _cut_off(session: Session, sizes: dict[str, int]) -> None:
    """Vacuum until each table is down to its number of pages.

    Any older snapshot still sees the moved rows where they were, and autovacuum's ANALYZE holds one for seconds.
    """
    deadline = time.monotonic() + _SNAPSHOT_SECONDS
    while sizes:
        session.script(sql.SQL("VACUUM (ANALYZE) {}").format(_names(*sizes)))
        sizes = {table: most for table, most in sizes.items() if _pages(session, table) > most}
        if not sizes or time.monotonic() > deadline:
            return  # autovacuum will cut off the rest
        time.sleep(0.5)


def _pages(session: Session, table: str) -> int:
    return int(session.value(SQL.pages, table=f"lshdb.{table}"))


def _compact(session: Session, table: str) -> int | None:
    """Move the last pages' rows into the gaps before them: VACUUM can only cut empty pages off the end.

    If any moved, return about how many pages it needs now.
    """
    end = pages = _pages(session, table)
    step, tries = 4, 3
    while end > _FEW_PAGES:
        start = max(end - step, 0)
        try:
            with session.writing(), session.settings(_IMPATIENT):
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
