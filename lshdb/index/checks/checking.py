"""Compares everything that is derived from the documents with what they would give afresh."""

from collections.abc import Callable

import numpy as np

from lshdb.index import generations
from lshdb.index.admin import integrity, rebuilding
from lshdb.index.checks.document_check import LOST, DocumentCheck
from lshdb.index.checks.index_check import GARBLED, IndexCheck, damaged_rows, last_ordinal
from lshdb.index.follow import queue
from lshdb.index.generations import Lock
from lshdb.index.postings.packing import SLOT_BITS
from lshdb.postgres.connecting import second_core
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.results import AWAITING_SOURCE, Problem
from lshdb.schema import indexes

SQL = Statements(__file__)
_GENERATION_OF = {
    **dict.fromkeys(["records", "hot_buckets", "runs"], "generation"),
    **dict.fromkeys(["sketches", "components"], "id >> 40"),
    **dict.fromkeys(["removed", "members", "links"], "sketch >> 40"),
    "pending_postings": "place >> 40",
}


def check(connections: Connections, name: str, repair: bool, progress: Callable[[int], None]) -> list[Problem]:
    """A repair builds the index again from the documents. What it cannot bring back is reported as unrepaired."""
    with connections.session() as session:
        found = _inspect(connections, session, name, progress)
    if not (found and repair):
        return found
    if any(problem.problem != AWAITING_SOURCE for problem in found):
        with connections.session() as session, generations.locked(session, name) as lock:
            _gather(lock)
        rebuilding.rebuild(connections, name, {}, lambda count: None, from_text=True)
    with connections.session() as session:
        if follow := generations.live(session, name).follow:
            queue.request_resync(session, follow)
            while queue.apply_some(session, name, follow):
                pass
        left = _inspect(connections, session, name, lambda count: None)
    return [problem._replace(repaired=True) for problem in found if not _remains(problem, left)] + left


def check_indexes(session: Session, repair: bool) -> list[Problem]:
    """All collections share the indexes. It fails, and says what to do, if intarray cannot be reached."""
    session.run(SQL.reach_intarray)
    missing = indexes.missing(session)
    for statements in missing.values() if repair else ():
        indexes.create(session, statements)
    return [Problem(None, f"missing index {name}", 1, repair) for name in missing]


def _remains(problem: Problem, left: list[Problem]) -> bool:
    """What only the source can restore is known by another name after a repair."""
    kinds = {other.problem for other in left}
    lasting = (integrity.ALTERED_TEXT, integrity.ALTERED_METADATA, LOST, GARBLED)
    return problem.problem in kinds or (AWAITING_SOURCE in kinds and problem.problem in lasting)


def _inspect(connections: Connections, session: Session, name: str, progress: Callable[[int], None]) -> list[Problem]:
    with session.transactions.reading():
        generation = generations.live(session, name)
        documents = DocumentCheck(session, generation)
        with second_core.beside(connections, session, lambda own: IndexCheck(own, generation).run()) as in_the_index:
            damage = documents.run(progress) + damaged_rows(session, generation) + in_the_index()
        return [Problem(name, kind, count, ids=documents.ids.get(kind, [])) for kind, count in damage.items()]


def strays(session: Session, delete: bool = False) -> int:
    """Count, or delete, the rows that belong to no generation or lie outside their own generation's range.

    A generation is committed before its rows, so it is looked for after them, and no lock is needed.
    """
    total, action = 0, "DELETE" if delete else "SELECT count(*)"
    for table, owner in _GENERATION_OF.items():
        misplaced = SQL.misplaced_hash if table == "pending_postings" else "false"
        used = np.array(session.column(SQL.owners_used.format(table=table, owner=owner)), np.int64)
        unknown = np.setdiff1d(used, session.integers(SQL.generations)[0])
        statement = SQL.strays.format(action=action, table=table, owner=owner, misplaced=misplaced)
        total += (session.run if delete else session.value)(statement, unknown=unknown)
    # A run is committed with its postings, and deleted with them.
    used = np.array(session.column(SQL.owners_used.format(table="postings", owner=f"slot >> {SLOT_BITS}")), np.int64)
    unknown = np.setdiff1d(used, session.integers(SQL.runs)[0])
    statement = SQL.strays.format(action=action, table="postings", owner=f"slot >> {SLOT_BITS}", misplaced="false")
    return total + int((session.run if delete else session.value)(statement, unknown=unknown))


def _gather(lock: Lock) -> None:
    """Before a repairing rebuild: bring every document back to where the rebuild looks for it."""
    session, generation = lock.session, lock.generation
    for row in session.column(SQL.take_misplaced, generation=generation.id, **generation.span):
        session.run(SQL.put_back, row=row, **generation.span)
    lock.next_ordinal = max(lock.next_ordinal, last_ordinal(session, generation) + 1)
