"""``check``: compares everything that is derived from the documents with what they would give afresh, and repairs it.

A repair is a rebuild from the stored documents. It cannot bring back a document that is itself damaged. Such a one is
marked as *awaiting its source*, so that the next ``add`` or ``sync`` writes it anew.
"""

from collections.abc import Callable

import numpy as np

from lshdb.index import generations
from lshdb.index.admin import integrity, rebuilding
from lshdb.index.checks.document_check import MISSING_SKETCHES, DocumentCheck
from lshdb.index.checks.index_check import WRONG_SETS, IndexCheck, damaged_rows, last_ordinal
from lshdb.index.follow import queue
from lshdb.index.generations import SERIAL_BITS, Lock
from lshdb.index.postings.packing import SLOT_BITS
from lshdb.postgres.connecting import second_core
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.results import AWAITING_SOURCE, Problem
from lshdb.schema import indexes

SQL = Statements(__file__)
# For each table, the SQL for the generation that a row belongs to.
_GENERATION_OF = {
    "records": "generation",
    "hot_buckets": "generation",
    "runs": "generation",
    "sketches": f"id >> {SERIAL_BITS}",
    "components": f"id >> {SERIAL_BITS}",
    "removed": f"sketch >> {SERIAL_BITS}",
    "members": f"sketch >> {SERIAL_BITS}",
    "links": f"sketch >> {SERIAL_BITS}",
    "pending_postings": f"place >> {SERIAL_BITS}",
}
# The problems that a repair may only be able to turn into documents awaiting their source.
_MAY_NEED_THE_SOURCE = (integrity.ALTERED_TEXT, integrity.ALTERED_METADATA, MISSING_SKETCHES, WRONG_SETS)


def check(connections: Connections, name: str, repair: bool, progress: Callable[[int], None]) -> list[Problem]:
    """After a repair, it returns the problems that are gone, marked as repaired, and then those that are left."""
    with connections.session() as session:
        found = _inspect(connections, session, name, progress)
    if not (found and repair):
        return found

    if any(problem.problem != AWAITING_SOURCE for problem in found):
        with connections.session() as session, generations.locked(session, name) as lock:
            _prepare_rebuild(lock)
        rebuilding.rebuild(connections, name, {}, lambda count: None, from_text=True)
    with connections.session() as session:
        follow = generations.live(session, name).follow
        if follow:  # The source is at hand: it is the followed table.
            queue.request_resync(session, follow)
            while queue.apply_some(session, name, follow):
                pass
        left = _inspect(connections, session, name, lambda count: None)

    kinds_left = {problem.problem for problem in left}
    if AWAITING_SOURCE in kinds_left:
        kinds_left.update(_MAY_NEED_THE_SOURCE)
    return [problem._replace(repaired=True) for problem in found if problem.problem not in kinds_left] + left


def _inspect(connections: Connections, session: Session, name: str, progress: Callable[[int], None]) -> list[Problem]:
    """The index is checked on a second connection meanwhile, in the same snapshot. Without that it takes 30% longer."""
    with session.transactions.reading():
        generation = generations.live(session, name)
        documents = DocumentCheck(session, generation)
        with second_core.beside(connections, session, lambda own: IndexCheck(own, generation).run()) as index_damage:
            damage = documents.run(progress) + damaged_rows(session, generation) + index_damage()
        return [Problem(name, kind, count, ids=documents.ids.get(kind, [])) for kind, count in damage.items()]


def _prepare_rebuild(lock: Lock) -> None:
    """A rebuild finds the documents by their sketch ids.

    One whose id lies outside the generation's range is moved in.
    """
    session = lock.session
    generation = lock.generation
    for row in session.column(SQL.take_misplaced, generation=generation.id, **generation.span):
        session.run(SQL.put_back, row=row, **generation.span)
    lock.next_ordinal = max(lock.next_ordinal, last_ordinal(session, generation) + 1)


def check_indexes(session: Session, repair: bool) -> list[Problem]:
    """PostgreSQL's own indexes, which all collections share. It fails, and says why, if intarray cannot be reached."""
    session.run(SQL.reach_intarray)
    missing = indexes.missing(session)
    if repair:
        for statements in missing.values():
            indexes.create(session, statements)
    return [Problem(None, f"missing index {name}", 1, repair) for name in missing]


def strays(session: Session, delete: bool = False) -> int:
    """Count, or delete, the rows that belong to no generation, and the postings that belong to no run."""
    total = _strays_in(session, "postings", f"slot >> {SLOT_BITS}", SQL.runs, delete)
    for table, generation in _GENERATION_OF.items():
        total += _strays_in(session, table, generation, SQL.generations, delete)
    return total


def _strays_in(session: Session, table: str, owner: str, all_owners: str, delete: bool) -> int:
    """An owner is committed no later than its rows. So it is looked for after them, and no lock is needed."""
    used = np.array(session.column(SQL.owners_used.format(table=table, owner=owner)), np.int64)
    unknown = np.setdiff1d(used, session.integers(all_owners)[0])
    statement = SQL.strays.format(
        action="DELETE" if delete else "SELECT count(*)",
        table=table,
        owner=owner,
        misplaced=SQL.misplaced_hash if table == "pending_postings" else "false",
    )
    return session.run(statement, unknown=unknown) if delete else int(session.value(statement, unknown=unknown))
