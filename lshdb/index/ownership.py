"""Reads the documents behind sketches, and whole clusters with their documents.

Matches and clusters are found between sketches, which are distinct shingle sets. Users want them between documents.
The documents that have a sketch are its *owners*; there are several if a text has copies.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from lshdb.index import reading
from lshdb.index.generations import Generation
from lshdb.postgres import bulk
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.records.filters import Filter
from lshdb.sketch.arrays.ragged import Array, Int64s, Ragged, distinct, groups_of, slices

SQL = Statements(__file__)


class Owners(NamedTuple):
    """The documents of some sketches, each sketch's oldest first.

    ``ordinals`` has a row for each sketch. The other two have a value for each of its values.
    """

    ordinals: Ragged
    ids: Array  # of Python strings
    sizes: Int64s  # of the contents

    def take(self, rows: Int64s) -> Owners:
        """The owners of some of the sketches."""
        places = Ragged(np.arange(len(self.ids)), self.ordinals.offsets).take(rows)
        ordinals = Ragged(self.ordinals.values[places.values], places.offsets)
        return Owners(ordinals, self.ids[places.values], self.sizes[places.values])

    def oldest_id(self, row: int) -> str:
        return str(self.ids[self.ordinals.offsets[row]])


class Clusters(NamedTuple):
    """Whole clusters. Each field has a row for each of their sketches."""

    sketches: Int64s
    clusters: Int64s
    owners: Owners

    @classmethod
    def read(cls, session: Session, cluster_ids: Int64s) -> Clusters:
        sketches, clusters = session.integers(SQL.members_of, ids=cluster_ids)
        return cls(sketches, clusters, owners_of(session, sketches))


def owners_of(session: Session, sketches: Int64s, conditions: Filter | None = None) -> Owners:
    """Only the documents that pass the conditions, so a sketch's row may be empty."""
    sorted_sketches = distinct(sketches)
    rows = session.rows(SQL.owners, ids=sorted_sketches, conditions=conditions)

    def column(number: int, dtype: type) -> Array:
        return np.fromiter(map(itemgetter(number), rows), dtype, len(rows))

    own_sketches = column(0, np.int64)
    ordinals = column(1, np.int64)
    order = np.lexsort((ordinals, own_sketches))
    offsets = np.append(own_sketches[order].searchsorted(sorted_sketches), len(rows))
    owners = Owners(Ragged(ordinals[order], offsets), ids=column(3, object)[order], sizes=column(2, np.int64)[order])
    return owners.take(sorted_sketches.searchsorted(sketches))


def cluster_groups(
    session: Session,
    generation: Generation,
    conditions: Filter | None = None,
    only_larger: bool = False,
    among: Int64s | None = None,
) -> Iterator[Clusters]:
    """All clusters, a few at a time, by cluster and then by sketch. Each group's sets are light enough to fetch.

    ``only_larger`` leaves out those that ``clusters_of_two`` lists.
    ``among`` has the sorted ids of the only ones to read.
    """
    for sketches, clusters in _whole_clusters(session, generation, only_larger, among):
        owners = owners_of(session, sketches, conditions)
        # A document's size bounds that of its set, which spares a pass over the sketches.
        oldest_sizes = np.append(owners.sizes, 0)[owners.ordinals.offsets[:-1]]
        set_bytes = np.where(owners.ordinals.sizes > 0, oldest_sizes, 0) * generation.settings.bytes_per_unit
        starts, _ = groups_of(clusters)
        bounds = np.append(starts, len(sketches))
        for part in slices(np.add.reduceat(set_bytes, starts), reading.PAGE_BYTES):
            rows = np.arange(bounds[part.start], bounds[part.stop])
            yield Clusters(sketches[rows], clusters[rows], owners.take(rows))


def _whole_clusters(
    session: Session, generation: Generation, only_larger: bool, among: Int64s | None
) -> Iterator[tuple[Int64s, Int64s]]:
    """Sketch ids and their clusters, in pieces that never end inside a cluster."""
    statement = SQL.members_of_larger_clusters if only_larger else SQL.members
    if among is not None:
        statement = f"{SQL.members_of} ORDER BY cluster"
    unfinished: list[Int64s] = []  # the rows of the last cluster so far, which may go on in the next page
    for page in bulk.pages(session, statement, ids=among, **generation.span):
        rows = np.fromiter(chain.from_iterable(page), np.int64).reshape(-1, 2)  # shape (members, 2)
        clusters = rows[:, 1]
        last_begins = int(clusters.searchsorted(clusters[-1]))
        if last_begins or (unfinished and unfinished[-1][-1, 1] != clusters[0]):
            yield _by_cluster([*unfinished, rows[:last_begins]])
            unfinished = []
        unfinished.append(rows[last_begins:])
    if unfinished:
        yield _by_cluster(unfinished)


def _by_cluster(parts: list[Int64s]) -> tuple[Int64s, Int64s]:
    sketches, clusters = np.concatenate(parts).T
    order = np.lexsort((sketches, clusters))
    return sketches[order], clusters[order]
