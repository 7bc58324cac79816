"""What arriving documents do to clusters: they join one, start one, or merge several."""

from typing import NamedTuple

import numpy as np

from lshdb.index import hot_buckets
from lshdb.index.clusters import membership
from lshdb.index.clusters.linking import Linkable, Linker
from lshdb.index.clusters.membership import Component
from lshdb.index.generations import Lock
from lshdb.index.load_cache import LoadCache
from lshdb.sketch.arrays.ragged import Array, among, is_group_start
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.sketches import Sketches


class Inserted(NamedTuple):
    """A batch's sketches, once they are stored."""

    ids: Array
    is_new: Array
    buckets: Buckets  # the bands of the new ones, in key order


class Arrivals(NamedTuple):
    """The documents of a batch that come to a sketch which they did not have."""

    names: list[str]  # the ids of the whole batch
    rows: Array  # in the batch
    sketches: Array  # for each of these rows, its place among the batch's sketches
    ordinals: Array


def link(lock: Lock, sketches: Sketches, inserted: Inserted, cache: LoadCache, match_nothing: bool) -> Linker:
    """Find what the new sketches match, among themselves and among the older ones."""
    session, generation, (ids, is_new, buckets) = lock.session, lock.generation, inserted
    keys = ids.copy()
    keys[~is_new] = membership.keys(session, ids[~is_new])
    linker = Linker(session, generation, Linkable(ids, keys, sketches.sets, buckets), cache)
    linker.merges.join(sketches.links, ids, keys)
    last_older = int(ids[is_new].min()) - 1 if is_new.any() else generation.span["last"]
    bands = buckets.keys[is_group_start(buckets.keys)]
    hot_buckets.save(session, generation, (linker.count if match_nothing else linker.link)(bands, last_older))
    return linker


def join(lock: Lock, linker: Linker, is_new: Array, arrivals: Arrivals) -> None:
    """Store the clusters that the links and the arriving documents make."""
    ids, keys = linker.ours.ids, linker.ours.keys
    # Most documents are alone with a new sketch that matches nothing, and need no bookkeeping.
    involved = ~is_new | (np.bincount(arrivals.sketches, minlength=len(ids)) > 1)
    involved |= among(ids, np.array(sorted(linker.merges.key_of), np.int64))
    chosen = involved[arrivals.sketches].nonzero()[0]
    chosen = chosen[arrivals.ordinals[chosen].argsort()]
    touched, firsts, counts = np.unique(keys[arrivals.sketches[chosen]], return_index=True, return_counts=True)
    oldest = chosen[firsts]
    names = map(arrivals.names.__getitem__, arrivals.rows[oldest].tolist())
    arrived = map(Component, counts.tolist(), arrivals.ordinals[oldest].tolist(), names)
    membership.merge(lock.session, linker.merges, dict(zip(touched.tolist(), arrived, strict=True)))
