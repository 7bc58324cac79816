"""What removals do to clusters.

Each cluster is held together by stored links, which form a spanning tree of its sketches. A removed sketch leaves a
gap in that tree. Usually its neighbours match each other, which closes the gap. Only otherwise is the cluster cut
into the fragments that its links still hold together, and the smaller ones are linked again through the bands.
"""

import numpy as np

from lshdb.index import hot_buckets, reading
from lshdb.index.clusters import membership
from lshdb.index.clusters.linking import Linker
from lshdb.index.generations import Lock
from lshdb.postgres import bulk, wire
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import NOTHING, Array, among, distinct, groups_of, is_group_start
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.components import Forest, connect
from lshdb.sketch.joins.graph import Edges, Graph

SQL = Statements(__file__)


def depart(lock: Lock, sketches: Array, ordinals: Array, unused: Array) -> None:
    """Documents of these sketches and ordinals were deleted, and with them the sorted sketches ``unused``."""
    session, keys = lock.session, membership.keys(lock.session, sketches)
    clustered = keys != sketches
    if not clustered.any():
        return
    disconnected = _unlink(lock, distinct(sketches[clustered & among(sketches, unused)]))
    split = distinct(membership.keys(session, disconnected))
    sent = session.value(SQL.leave, clusters=keys[clustered], ordinals=ordinals[clustered], split=split)
    detached = np.sort(wire.read_arrays([sent], np.int64).values)
    # Every edge between two fragments has an end outside the largest, so linking those finds them all.
    for start in range(0, len(detached), hot_buckets.SKETCHES_AT_A_TIME):
        part = detached[start : start + hot_buckets.SKETCHES_AT_A_TIME]
        linker = Linker.of_stored(session, lock.generation, part, reading.sets(session, part))
        hot_buckets.save(session, lock.generation, linker.relink(distinct(linker.ours.buckets.keys)))
        membership.merge(session, linker.merges, {})


def _unlink(lock: Lock, removed: Array) -> Array:
    """Take sketches out of their clusters and bridge the gaps. Return neighbours of the gaps that stay open."""
    if not len(removed):
        return NOTHING
    session, settings = lock.session, lock.generation.settings
    inner, outer = session.integers(SQL.cut, ids=removed)
    inner, internal = np.asarray(removed.searchsorted(inner)), among(outer, removed)
    # Removed sketches that were linked to each other leave one gap together.
    gaps = Forest(np.arange(len(removed)))
    gaps.join(Edges.unscored(inner[internal], removed.searchsorted(outer[internal])))
    gap, ends = np.unique(np.stack([gaps.labels[inner[~internal]], outer[~internal]]), axis=1)
    _, sizes = groups_of(gap)
    gap, ends = gap[(sizes > 1).repeat(sizes)], ends[(sizes > 1).repeat(sizes)]
    if not 0 < len(ends) <= 2 * hot_buckets.SKETCHES_AT_A_TIME:
        return ends  # type: ignore[no-any-return]
    sets, forest = reading.sets(session, ends), Forest(np.arange(len(ends)))
    buckets = Buckets.of_bands(settings.banding.hash_sets(sets), apart=gap)
    connect(Graph(sets, settings.threshold, settings.banding), buckets, forest)
    links = forest.links
    bulk.copy(session, "links", sketch=ends[links.first], other=ends[links.second])
    disconnected: Array = ends[is_group_start(forest.labels) & ~is_group_start(gap)]
    return disconnected
