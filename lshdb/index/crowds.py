"""Crowded buckets, and how to read the sketches of any bucket in bounded memory.

A bucket is the sketches that share one band hash. A family of near-copies fills the same few buckets, and comparing
each new member with all the others would be quadratic. So a bucket of more than ``CROWD`` sketches, a *crowd*, has a
row in ``lshdb.crowds``. If one cluster dominates it, the row names one sketch of that cluster, the *delegate*, and
lists the sketches of all other clusters, the *outsiders*. A new sketch that matches the delegate is in that
cluster, and need be compared with the outsiders only.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lshdb.index.generations import Generation
from lshdb.index.postings import probing, store
from lshdb.index.postings.run_cache import RunCache
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import NOTHING, Array, among, changes, distinct
from lshdb.sketch.banding import hashes_of, keys_of
from lshdb.sketch.joins.buckets import Buckets

SQL = Statements(__file__)
CROWD = 256  # as in lshdb.crowd_size
SKETCHES_AT_A_TIME = 1 << 14
_ROWS_AT_A_TIME = 1 << 18


class Crowd(NamedTuple):
    delegate: int | None
    outsiders: list[int]


def look_up(
    session: Session, generation: Generation, bands: Array, last: int, cache: RunCache
) -> tuple[Buckets, dict[int, Crowd]]:
    """For sorted keys: the sketches of the ordinary buckets, up to the id ``last``, and the crowded ones, by hash."""
    if not len(bands):
        return Buckets(NOTHING, NOTHING), {}
    ordinary, crowds = _without_crowds(session, generation, bands)
    return probing.find(session, generation, ordinary, last, cache), crowds


def look_ahead(session: Session, generation: Generation, bands: Array, cache: RunCache) -> None:
    """Does most of the work of a coming ``look_up``, and needs no lock."""
    probing.look_ahead(session, generation, _without_crowds(session, generation, bands)[0], cache)


def _without_crowds(session: Session, generation: Generation, bands: Array) -> tuple[Array, dict[int, Crowd]]:
    asked = bands
    if len(bands) > 1000:  # there are few crowds, so listing them beats probing for each hash
        listed = keys_of(session.integers(SQL.hashes, generation=generation.id, **generation.hash_span)[0])
        asked = listed[among(listed, bands)]
    rows = (
        session.rows(SQL.find, hashes=hashes_of(asked) | generation.tag, generation=generation.id) if len(asked) else []
    )
    crowds = {row[0]: Crowd(*row[1:]) for row in rows}
    return np.delete(bands, bands.searchsorted(keys_of(np.array([*crowds])))) if crowds else bands, crowds


def scan(
    session: Session, generation: Generation, wanted: Callable[[], Array], span: int, last: int
) -> Iterator[Buckets]:
    """The sketches of crowded buckets, oldest first, in windows of ids that start ``span`` wide.

    ``wanted`` gives the hashes that are still of interest, so a caller that is satisfied stops the scan.
    """
    first = generation.blank
    while first <= last and len(hashes := wanted()):
        found = store.find(
            session, generation, hashes, first=first, last=min(first + span - 1, last), most=_ROWS_AT_A_TIME
        )
        if len(found.keys) == _ROWS_AT_A_TIME and span > 1:
            span = max(1, span // 4)
            continue
        if len(found.keys):
            yield found
        fullness = max(len(distinct(found.nodes)) / SKETCHES_AT_A_TIME, 2 * len(found.keys) / _ROWS_AT_A_TIME, 1 / 8)
        first, span = first + span, max(1, int(span / fullness))


def by_sketch(found: Buckets, size: Callable[[], int] = lambda: SKETCHES_AT_A_TIME) -> Iterator[tuple[Array, Buckets]]:
    """Rising sketch ids, ``size()`` of them at a time, with their entries numbered from zero."""
    found = found.keep(found.nodes.argsort())
    starts, done = np.append(changes(found.nodes).nonzero()[0], len(found.nodes)), 0
    while done < len(starts) - 1:
        bounds = starts[done : done + size() + 1]
        numbers = np.arange(len(bounds) - 1).repeat(np.diff(bounds))
        yield found.nodes[bounds[:-1]], Buckets(found.keys[bounds[0] : bounds[-1]], numbers)
        done += len(bounds) - 1


def save(session: Session, generation: Generation, crowds: dict[int, Crowd]) -> None:
    for key, crowd in crowds.items():
        outsiders = np.array(crowd.outsiders, np.int64)
        session.run(SQL.save, hash=key, generation=generation.id, delegate=crowd.delegate, outsiders=outsiders)


class CrowdSummary:
    """Works out a crowd's delegate and outsiders as its sketches go by. It gives up if clusters are too many."""

    def __init__(self, delegate: int | None) -> None:
        self._delegate = delegate
        self._groups: dict[int, list[int]] | None = {}  # a cluster's list stops once it is too long for outsiders

    def count(self, sketches: Array, roots: Array) -> None:
        if self._groups is not None and len(clusters := distinct(roots)) <= CROWD:
            for root in clusters.tolist():
                group = self._groups.setdefault(root, [])
                # The newest first: a delegate should outlive the removals of the oldest.
                group[:] = sorted({*group, *np.sort(sketches[roots == root])[-CROWD - 1 :].tolist()})[-CROWD - 1 :]
            if len(self._groups) <= 4 * CROWD:
                return
        self._groups = None

    def result(self, root_of: Callable[[int], int], delegate_root: int | None) -> Crowd:
        merged: dict[int, set[int]] = {}
        for root, group in (self._groups or {}).items():
            merged.setdefault(root_of(root), set()).update(group)
        if not merged:
            return Crowd(None, [])
        main = merged.pop(max(merged, key=lambda root: len(merged[root])) if delegate_root is None else delegate_root)
        outsiders = sorted(set().union(*merged.values()))
        return Crowd(self._delegate or max(main), outsiders) if len(outsiders) <= CROWD else Crowd(None, [])
