"""The stored clusters: who is a member, the links between members, and each cluster's size and name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lshdb.index.generations import Generation, Lock
from lshdb.postgres import bulk
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.results import Member
from lshdb.sketch.arrays.ragged import NOTHING, Array, among, distinct

SQL = Statements(__file__)
_ORDINAL_DIGITS = 19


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

    def join(self, sketches: Array, keys: Array) -> None:
        """Both have shape (edges, 2)."""
        for a, b, key_a, key_b in np.hstack([sketches, keys]).tolist():
            root_a, root_b = self.root(key_a), self.root(key_b)
            if root_a != root_b:
                self.parents[max(root_a, root_b)] = min(root_a, root_b)
                self.links.append((a, b))
                self.key_of[a], self.key_of[b] = key_a, key_b


def keys(session: Session, sketches: Array) -> Array:
    if not len(sketches):
        return sketches
    members, clusters = session.integers(SQL.membership, ids=distinct(sketches))
    order, result = members.argsort(), sketches.copy()
    found = among(sketches, members[order])
    result[found] = clusters[order[members[order].searchsorted(sketches[found])]]
    return result


def merge(lock: Lock, merges: Merges, arrived: dict[int, Component], unwritten: Array = NOTHING) -> None:
    """Store what the merges and the documents that ``arrived``, by key, have made of the clusters.

    Call it before those documents, and the sorted sketches ``unwritten``, are written.
    """
    session = lock.session
    touched = {*merges.key_of.values(), *arrived}
    if not touched:
        return
    everything = np.array(sorted(touched))
    written = everything[~among(everything, unwritten)]
    stored = components(session, written) if len(written) else {}
    loose = written[~among(written, np.array(sorted(stored), np.int64))]
    # A stored sketch outside any cluster has exactly one document.
    alone = (
        {row[0]: Component(1, *row[1:]) for row in session.rows(SQL.sole_documents, ids=loose)} if len(loose) else {}
    )
    groups: dict[int, list[int]] = {}
    for key in everything.tolist():
        groups.setdefault(merges.root(key), []).append(key)
    totals: dict[int, Component] = {}
    joining: list[tuple[int, int]] = []
    absorbed: list[tuple[int, int]] = []
    for group, spare_id in zip(groups.values(), lock.new_ids(len(groups)).tolist(), strict=True):
        parts = [part for key in group for source in (stored, alone, arrived) if (part := source.get(key))]
        total = Component(sum(part.size for part in parts), *min(part[1:] for part in parts))
        if total.size > 1:
            # The largest cluster keeps its id, so a member is relabelled only when its cluster doubles.
            winner = max((key for key in group if key in stored), key=lambda key: stored[key].size, default=spare_id)
            totals[winner] = total
            for key in group:
                if key != winner:
                    (absorbed if key in stored else joining).append((key, winner))
    if absorbed:
        losers, winners = np.array(absorbed).T
        session.run(SQL.absorb, losers=losers, winners=winners)
    store(session, stored, totals)
    for table, columns, rows in [
        ("members", ("sketch", "cluster"), joining),
        ("links", ("sketch", "other"), merges.links),
    ]:
        bulk.copy(session, table, **dict(zip(columns, np.array(rows, np.int64).reshape(-1, 2).T, strict=True)))


def components(session: Session, ids: Array) -> dict[int, Component]:
    return {row[0]: Component(*row[1:]) for row in session.rows(SQL.components, ids=ids)}


def count(session: Session, ids: Array) -> dict[int, Component]:
    """From the members' documents: the slow way, for when the oldest has left or a cluster has split."""
    rows = session.rows(SQL.count, ids=ids, digits=_ORDINAL_DIGITS) if len(ids) else []
    return {key: Component(size, int(first[:_ORDINAL_DIGITS]), first[_ORDINAL_DIGITS:]) for key, size, first in rows}


def store(session: Session, replaced: Iterable[int], totals: dict[int, Component]) -> None:
    """Replace components. One of a single document is no cluster, and is dissolved."""
    if len(old := np.fromiter(replaced, np.int64)):
        session.run(SQL.delete_components, ids=old)
    if dissolved := [key for key, total in totals.items() if total.size < 2]:
        session.run(SQL.dissolve, ids=np.array(dissolved))
    if kept := {key: total for key, total in totals.items() if total.size > 1}:
        sizes, oldest, names = zip(*kept.values(), strict=True)
        bulk.copy(
            session,
            "components",
            id=np.array(list(kept)),
            size=np.array(sizes),
            oldest=np.array(oldest),
            name=[name.encode() for name in names],
        )


def members(session: Session, generation: Generation) -> Iterator[Member]:
    for page in bulk.pages(session, SQL.listing, **generation.span):
        yield from map(Member._make, page)
