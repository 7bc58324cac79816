"""The stored clusters: who is a member, the links between members, and each cluster's size and name."""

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
from lshdb.sketch.arrays.ragged import Array, among, distinct
from lshdb.sketch.joins.graph import Edges

SQL = Statements(__file__)


class Component(NamedTuple):
    """Some documents: how many, and the ordinal and id of the oldest."""

    size: int
    oldest: int
    name: str


class Merges:
    """Union-find over *keys*. A sketch's key is its stored cluster, or its own id if it has none."""

    def __init__(self) -> None:
        self.parents: dict[int, int] = {}
        self.links: list[tuple[int, int]] = []
        self.key_of: dict[int, int] = {}  # for each sketch that a link touches
        self.similarity: dict[int, float] = {}  # for each key that was joined to a lower one, of that link

    def root(self, key: int) -> int:
        parents = self.parents
        while key in parents:
            parent = parents[key]
            parents[key] = key = parents.get(parent, parent)  # path halving
        return key

    def roots(self, keys: Array) -> Array:
        if not self.parents:
            return keys
        ordered = distinct(keys)
        roots: Array = np.fromiter(map(self.root, ordered.tolist()), np.int64, len(ordered))[ordered.searchsorted(keys)]
        return roots

    def join(self, edges: Edges, sketches: Array, keys: Array) -> None:
        """For edges between places in these sketches and their keys."""
        columns = sketches[edges.first], sketches[edges.second], keys[edges.first], keys[edges.second], edges.similarity
        for a, b, key_a, key_b, similarity in zip(*(column.tolist() for column in columns), strict=True):
            root_a, root_b = self.root(key_a), self.root(key_b)
            if root_a != root_b:
                self.parents[higher := max(root_a, root_b)] = min(root_a, root_b)
                self.links.append((a, b))
                self.key_of[a], self.key_of[b], self.similarity[higher] = key_a, key_b, similarity


def keys(session: Session, sketches: Array) -> Array:
    if not len(sketches):
        return sketches
    members, clusters = session.integers(SQL.membership, ids=distinct(sketches))
    order, result = members.argsort(), sketches.copy()
    found = among(sketches, members[order])
    result[found] = clusters[order[members[order].searchsorted(sketches[found])]]
    return result


def merge(session: Session, merges: Merges, arrived: dict[int, Component]) -> None:
    """Store what the merges and the documents that ``arrived``, by key, have made of the clusters.

    Call it before those documents are written.
    """
    if not (touched := [*arrived, *(set(merges.key_of.values()) - arrived.keys())]):
        return
    keys, parts = np.array(touched, np.int64), arrived.values()
    sizes, ordinals = np.array([part[:2] for part in parts], np.int64).reshape(-1, 2).T
    sketches, others = np.array(merges.links, np.int64).reshape(-1, 2).T
    arrivals = {"sizes": sizes, "ordinals": ordinals, "names": [part.name for part in parts]}
    similarities = np.array([merges.similarity.get(key, 0.0) for key in touched])
    links = {"similarities": similarities, "sketches": sketches, "others": others}
    session.run(SQL.join, keys=keys, groups=merges.roots(keys), **arrivals, **links)


def components(session: Session, ids: Array) -> dict[int, Component]:
    return {row[0]: Component(*row[1:]) for row in session.rows(SQL.components, ids=ids)}


def count(session: Session, ids: Array) -> dict[int, Component]:
    """From the members' documents."""
    return {row[0]: Component(*row[1:]) for row in session.rows(SQL.count, ids=ids)}


def members(session: Session, generation: Generation) -> Iterator[Member]:
    with session.transactions.scanning():
        rows = bulk.all_rows(session, SQL.all_but_the_oldest, **generation.span)
    as_member, name = partial(tuple.__new__, Member), None
    for row in rows:
        if row[0] != name:
            yield as_member((name := row[0], name, row[2]))
        yield as_member(row)
