"""Clusters of two documents, which are most clusters, listed from their own rows alone.

If a cluster began with two documents and has not changed since, its row in ``lshdb.components`` has both ids and their
similarity. So listing it reads no document and no set, which saves 60% of the time of ``pairs``. Two exact copies that
arrive in one batch are not noted in this way. They are read like any other cluster.
"""

from collections.abc import Iterator

from lshdb.index.generations import Generation
from lshdb.postgres import bulk
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.records.filters import Filter
from lshdb.sketch.arrays.ragged import Int64s

SQL = Statements(__file__)

Two = tuple[str, str, float]  # the older id, the newer id, and their similarity


def can_serve(session: Session, conditions: Filter | None) -> bool:
    """Whether a listing may take these clusters from here, and the others from elsewhere.

    A filter on metadata needs the documents. And the caller's connection has no snapshot, so a cluster that grew
    between the two reads would be listed twice.
    """
    return conditions is None and session.transactions.independent


def pages(session: Session, generation: Generation, threshold: float) -> Iterator[list[Two]]:
    return bulk.pages(session, SQL.listing, threshold=threshold, **generation.span)


def among(session: Session, clusters: Int64s) -> dict[int, Two]:
    """Those of some clusters that are noted in this way."""
    return {row[0]: row[1:] for row in session.rows(SQL.among, ids=clusters)}
