"""Hot buckets, and how to read the sketches of any bucket in bounded memory.

A bucket is the sketches that share one band hash. A family of near-copies fills the same few buckets, and comparing
each new member with all the others would be quadratic. So a bucket of more than ``HOT_SIZE`` sketches is *hot*, and
has a row in ``lshdb.hot_buckets``.

If one cluster dominates a hot bucket, the row names one sketch of that cluster, the *representative*. It also lists the
sketches of all other clusters, the *exceptions*. A new sketch that matches the representative is in that cluster, and
need be compared with the exceptions only.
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
HOT_SIZE = 256  # as in lshdb._hot_bucket_size
SKETCHES_AT_A_TIME = 1 << 14
_ROWS_AT_A_TIME = 1 << 18


class HotBucket(NamedTuple):
    representative: int | None
    exceptions: list[int]


def look_up(
    session: Session, generation: Generation, bands: Array, last: int, cache: RunCache
) -> tuple[Buckets, dict[int, HotBucket]]:
    """For sorted keys: the sketches of the ordinary buckets, up to the id ``last``, and the hot ones, by hash."""
    if not len(bands):
        return Buckets(NOTHING, NOTHING), {}
    ordinary, hot_buckets = _without_hot_buckets(session, generation, bands)
    return probing.find(session, generation, ordinary, last, cache), hot_buckets


def look_ahead(session: Session, generation: Generation, bands: Array, cache: RunCache) -> None:
    """Does most of the work of a coming ``look_up``, and needs no lock."""
    probing.look_ahead(session, generation, _without_hot_buckets(session, generation, bands)[0], cache)


def _without_hot_buckets(session: Session, generation: Generation, bands: Array) -> tuple[Array, dict[int, HotBucket]]:
    asked = bands
    if len(bands) > 1000:  # there are few hot buckets, so listing them beats probing for each hash
        listed = keys_of(session.integers(SQL.hashes, generation=generation.id, **generation.hash_span)[0])
        asked = listed[among(listed, bands)]
    rows = (
        session.rows(SQL.find, hashes=hashes_of(asked) | generation.tag, generation=generation.id) if len(asked) else []
    )
    hot_buckets = {row[0]: HotBucket(*row[1:]) for row in rows}
    return np.delete(
        bands, bands.searchsorted(keys_of(np.array([*hot_buckets])))
    ) if hot_buckets else bands, hot_buckets


def scan(
    session: Session, generation: Generation, wanted: Callable[[], Array], span: int, last: int
) -> Iterator[Buckets]:
    """The sketches of hot buckets, oldest first, in windows of ids that start ``span`` wide.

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


def save(session: Session, generation: Generation, hot_buckets: dict[int, HotBucket]) -> None:
    for key, hot_bucket in hot_buckets.items():
        exceptions = np.array(hot_bucket.exceptions, np.int64)
        session.run(
            SQL.save,
            hash=key,
            generation=generation.id,
            representative=hot_bucket.representative,
            exceptions=exceptions,
        )


class HotBucketSummary:
    """Works out a hot bucket's representative and exceptions as its sketches go by.

    It gives up if the sketches lie in too many clusters.
    """

    def __init__(self, representative: int | None) -> None:
        self._representative = representative
        self._groups: dict[int, list[int]] | None = {}  # a cluster's list stops once it is too long for exceptions

    def count(self, sketches: Array, roots: Array) -> None:
        if self._groups is not None and len(clusters := distinct(roots)) <= HOT_SIZE:
            for root in clusters.tolist():
                group = self._groups.setdefault(root, [])
                # The newest first: a representative should outlive the removals of the oldest.
                group[:] = sorted({*group, *np.sort(sketches[roots == root])[-HOT_SIZE - 1 :].tolist()})[
                    -HOT_SIZE - 1 :
                ]
            if len(self._groups) <= 4 * HOT_SIZE:
                return
        self._groups = None

    def result(self, root_of: Callable[[int], int], representative_root: int | None) -> HotBucket:
        merged: dict[int, set[int]] = {}
        for root, group in (self._groups or {}).items():
            merged.setdefault(root_of(root), set()).update(group)
        if not merged:
            return HotBucket(None, [])
        main = merged.pop(
            max(merged, key=lambda root: len(merged[root])) if representative_root is None else representative_root
        )
        exceptions = sorted(set().union(*merged.values()))
        return (
            HotBucket(self._representative or max(main), exceptions)
            if len(exceptions) <= HOT_SIZE
            else HotBucket(None, [])
        )
