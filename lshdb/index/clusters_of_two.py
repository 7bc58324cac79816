"""Clusters of two, which are most clusters.

If a cluster began with two documents and has not changed, its row has both ids and their similarity. So listing it
reads no document and no set. Two copies that arrive in one batch are not noted so, and are read as any other cluster.
"""

from collections.abc import Iterator
from typing import Any

from lshdb.index.generations import Generation
from lshdb.postgres import bulk
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.records.filters import Filter
from lshdb.sketch.arrays.ragged import Array

SQL = Statements(__file__)


def can_serve(session: Session, conditions: Filter | None) -> bool:
    """Without one snapshot, a cluster that grew would be read again among the other clusters."""
    return conditions is None and session.transactions.independent


def pages(session: Session, generation: Generation, threshold: float) -> Iterator[list[tuple[Any, ...]]]:
    """Of the older id, the newer id and their similarity."""
    return bulk.pages(session, SQL.listing, threshold=threshold, **generation.span)


def among(session: Session, clusters: Array) -> dict[int, tuple[Any, ...]]:
    """The same, by cluster."""
    return {row[0]: row[1:] for row in session.rows(SQL.among, ids=clusters)}
