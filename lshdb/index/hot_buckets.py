"""Hot buckets, and how to read the sketches of any bucket in bounded memory.

A bucket is the sketches that share one band hash. A family of near-copies fills the same few buckets, and comparing
each new member with all the others would be quadratic. So a bucket of more than ``HOT_SIZE`` sketches is *hot*, and
has a row in ``lshdb.hot_buckets``.

If one cluster dominates a hot bucket, the row names one sketch of that cluster, the *representative*. It also lists the
sketches of all other clusters, the *exceptions*. A new sketch that matches the representative is in that cluster, and
need be compared with the exceptions only.

A bucket is named by its hash, or by its *key*, which is the same bits in the order in which the index sorts them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from lshdb.index.generations import Generation
from lshdb.index.postings import probing, store
from lshdb.index.postings.probing import PostingCache
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import NOTHING, Int64s, among, distinct, is_group_start
from lshdb.sketch.banding import hashes_of, keys_of
from lshdb.sketch.joins.buckets import Buckets

SQL = Statements(__file__)
HOT_SIZE = 256  # as in lshdb._hot_bucket_size
SKETCHES_AT_A_TIME = 1 << 14
_POSTINGS_AT_A_TIME = 1 << 18
_MOST_KEYS_PROBED = 1000  # For more keys, it is quicker to list the hot buckets, which are few.


class HotBucket(NamedTuple):
    representative: int | None  # None if no cluster dominates the bucket
    exceptions: list[int]


def look_up(
    session: Session, generation: Generation, keys: Int64s, last: int, cache: PostingCache
) -> tuple[Buckets, dict[int, HotBucket]]:
    """For sorted keys: the sketches of the ordinary buckets, up to the id ``last``; and the hot buckets, by hash."""
    if not len(keys):
        return Buckets(NOTHING, NOTHING), {}
    ordinary_keys, hot = set_aside(session, generation, keys)
    return probing.find(session, generation, ordinary_keys, last, cache), hot


def set_aside(session: Session, generation: Generation, keys: Int64s) -> tuple[Int64s, dict[int, HotBucket]]:
    """Divide sorted keys into those of ordinary buckets, and the hot buckets by hash."""
    suspects = keys
    if len(keys) > _MOST_KEYS_PROBED:
        (hashes,) = session.integers(SQL.hashes, generation=generation.id, **generation.hash_span)
        hot_keys = keys_of(hashes)
        suspects = hot_keys[among(hot_keys, keys)]
    if not len(suspects):
        return keys, {}
    rows = session.rows(SQL.find, hashes=hashes_of(suspects) | generation.tag, generation=generation.id)
    hot = {row[0]: HotBucket(*row[1:]) for row in rows}
    hot_keys = keys_of(np.array(list(hot), np.int64))
    return np.delete(keys, keys.searchsorted(hot_keys)), hot


def scan(
    session: Session, generation: Generation, wanted: Callable[[], Int64s], width: int, last: int
) -> Iterator[Buckets]:
    """The sketches of hot buckets, oldest first and up to the id ``last``, one window of ids at a time.

    The first window is ``width`` ids wide, and later ones grow or shrink to hold a bounded number of postings.
    ``wanted`` gives the hashes that are still of interest, so a caller that is satisfied stops the scan.
    """
    first = generation.blank
    while first <= last:
        hashes = wanted()
        if not len(hashes):
            return
        end = min(first + width - 1, last)
        found = store.find(session, generation, hashes, first=first, last=end, most=_POSTINGS_AT_A_TIME)
        if len(found.keys) == _POSTINGS_AT_A_TIME and width > 1:  # The answer was cut short.
            width = max(1, width // 4)
            continue
        if len(found.keys):
            yield found
        first += width
        share_of_sketches = len(distinct(found.nodes)) / SKETCHES_AT_A_TIME
        share_of_postings = 2 * len(found.keys) / _POSTINGS_AT_A_TIME
        width = max(1, int(width / max(share_of_sketches, share_of_postings, 1 / 8)))


def by_sketch(found: Buckets, size: Callable[[], int] = lambda: SKETCHES_AT_A_TIME) -> Iterator[tuple[Int64s, Buckets]]:
    """Rising sketch ids, ``size()`` of them at a time. In the buckets that come with them, they are numbered from 0."""
    found = found.keep(found.nodes.argsort())
    starts = np.append(is_group_start(found.nodes).nonzero()[0], len(found.nodes))
    done = 0
    while done < len(starts) - 1:
        bounds = starts[done : done + size() + 1]
        numbers = np.arange(len(bounds) - 1).repeat(np.diff(bounds))
        yield found.nodes[bounds[:-1]], Buckets(found.keys[bounds[0] : bounds[-1]], numbers)
        done += len(bounds) - 1


def save(session: Session, generation: Generation, hot: dict[int, HotBucket]) -> None:
    for band_hash, bucket in hot.items():
        session.run(
            SQL.save,
            hash=band_hash,
            generation=generation.id,
            representative=bucket.representative,
            exceptions=np.array(bucket.exceptions, np.int64),
        )


class HotBucketSummary:
    """Works out a hot bucket's representative and exceptions as its sketches go by.

    Clusters may still be joined meanwhile. So each sketch is noted under the *root* that its cluster has at that time,
    and ``result`` is told what has become of each root. It gives up if the sketches lie in too many clusters.
    """

    def __init__(self) -> None:
        self._by_root: dict[int, list[int]] | None = {}  # None once it has given up

    def count(self, sketches: Int64s, roots: Int64s) -> None:
        distinct_roots = distinct(roots).tolist()
        if self._by_root is None or len(distinct_roots) > HOT_SIZE:
            self._by_root = None
            return
        # One more than can be exceptions shows that a cluster is too large for that. The newest are kept, since a
        # representative should outlive the removals of the oldest.
        enough = HOT_SIZE + 1
        for root in distinct_roots:
            newest = np.sort(sketches[roots == root])[-enough:].tolist()
            self._by_root[root] = sorted({*self._by_root.get(root, ()), *newest})[-enough:]
        if len(self._by_root) > 4 * HOT_SIZE:
            self._by_root = None

    def result(self, final_root: Callable[[int], int], representative_root: int | None) -> HotBucket:
        clusters: dict[int, set[int]] = {}
        for root, sketches in (self._by_root or {}).items():
            clusters.setdefault(final_root(root), set()).update(sketches)
        if not clusters:
            return HotBucket(None, [])
        if representative_root is None:
            representative_root = max(clusters, key=lambda root: len(clusters[root]))
        dominant = clusters.pop(representative_root)
        exceptions = sorted(set().union(*clusters.values()))
        if len(exceptions) > HOT_SIZE:
            return HotBucket(None, [])
        return HotBucket(max(dominant), exceptions)
