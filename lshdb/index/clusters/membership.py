"""The stored clusters: which sketches are members, and each cluster's size and name.

A cluster is a connected component of the graph of matching sketches, if it has two documents or more. It is named
after its oldest document. ``lshdb.components`` has a row for each cluster, and ``lshdb.members`` one for each sketch.

A sketch's *label* is the id of its cluster, or its own id if it is in none. So two sketches have the same label exactly
if they are connected.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from lshdb.index.generations import Generation
from lshdb.postgres import bulk
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.results import Member
from lshdb.sketch.arrays.ragged import Int64s, among, distinct
from lshdb.sketch.joins.graph import Edges

SQL = Statements(__file__)
_as_member = partial(tuple.__new__, Member)  # It skips a call in Python, which takes a fifth of a long list's time.


class Component(NamedTuple):
    """A summary of some documents."""

    size: int
    oldest: int  # the lowest ordinal
    name: str  # the id of the document that has it


class Merges:
    """The clusters that a write joins, before that is stored.

    It is a union-find over labels; the lowest is the root.
    """

    def __init__(self) -> None:
        self.links: list[tuple[int, int]] = []  # the pairs of sketches that each joined two clusters
        self.label_of: dict[int, int] = {}  # for each sketch that a link touches
        self.similarity: dict[int, float] = {}  # for each label that a link put under another, that link's
        self._parents: dict[int, int] = {}

    def root(self, label: int) -> int:
        parents = self._parents
        while label in parents:
            parent = parents[label]
            grandparent = parents.get(parent, parent)
            parents[label] = grandparent  # This halves the path for the next time.
            label = grandparent
        return label

    def roots(self, labels: Int64s) -> Int64s:
        if not self._parents:
            return labels
        ordered = distinct(labels)
        roots = np.fromiter(map(self.root, ordered.tolist()), np.int64, len(ordered))
        return roots[ordered.searchsorted(labels)]

    def join(self, edges: Edges, sketches: Int64s, labels: Int64s) -> None:
        """The edges' ends are places in ``sketches`` and in their ``labels``. An edge inside a cluster is ignored."""
        first, second, similarities = edges
        columns = (sketches[first], sketches[second], labels[first], labels[second], similarities)
        for a, b, label_a, label_b, similarity in zip(*(column.tolist() for column in columns), strict=True):
            lower, higher = sorted((self.root(label_a), self.root(label_b)))
            if lower != higher:
                self._parents[higher] = lower
                self.similarity[higher] = similarity
                self.links.append((a, b))
                self.label_of[a] = label_a
                self.label_of[b] = label_b


def labels(session: Session, sketches: Int64s) -> Int64s:
    """The label of each of these sketch ids."""
    if not len(sketches):
        return sketches
    members, clusters = session.integers(SQL.membership, ids=distinct(sketches))
    order = members.argsort()
    members = members[order]
    is_member = among(sketches, members)
    result = sketches.copy()
    result[is_member] = clusters[order][members.searchsorted(sketches[is_member])]
    return result


def save(session: Session, merges: Merges, arrived: dict[int, Component]) -> None:
    """Store what the merges, and the documents that have ``arrived`` at each label, have made of the clusters.

    Call it before those documents are stored, since the server adds them to the ones that it counts.
    """
    # The server expects the labels with arrivals first.
    touched = [*arrived, *(set(merges.label_of.values()) - arrived.keys())]
    if not touched:
        return
    session.run(
        SQL.join,
        labels=np.array(touched, np.int64),
        roots=merges.roots(np.array(touched, np.int64)),
        sizes=np.array([arrival.size for arrival in arrived.values()], np.int64),
        ordinals=np.array([arrival.oldest for arrival in arrived.values()], np.int64),
        names=[arrival.name for arrival in arrived.values()],
        similarities=np.array([merges.similarity.get(label, 0.0) for label in touched]),
        sketches=np.array([link[0] for link in merges.links], np.int64),
        others=np.array([link[1] for link in merges.links], np.int64),
    )


def lower_ordinals(session: Session, sketches: Int64s, ordinals: Int64s) -> None:
    """Keep each member's ordinal at or below its documents'. The arrays list the arriving documents, oldest first."""
    if len(sketches):
        ids, firsts = np.unique(sketches, return_index=True)
        session.run(SQL.lower_ordinals, sketches=ids, ordinals=ordinals[firsts])


def components(session: Session, clusters: Int64s) -> dict[int, Component]:
    """As their rows have them."""
    return {row[0]: Component(*row[1:]) for row in session.rows(SQL.components, ids=clusters)}


def recount(session: Session, clusters: Int64s) -> dict[int, Component]:
    """As their members' documents give them."""
    return {row[0]: Component(*row[1:]) for row in session.rows(SQL.count, ids=clusters)}


def members(session: Session, generation: Generation) -> Iterator[Member]:
    """Every clustered document: the largest cluster first, and its oldest document first."""
    with session.transactions.scanning():
        rows = bulk.all_rows(session, SQL.all_but_the_oldest, **generation.span)
    last_name = None
    for row in rows:
        name, _, size = row
        if name != last_name:  # A cluster begins. Its oldest document is known from its name, and has no row.
            yield _as_member((name, name, size))
            last_name = name
        yield _as_member(row)
