"""What removals do to clusters.

Each cluster is held together by stored links, which form a spanning tree of its sketches. A removed sketch leaves a
gap in that tree. Usually its neighbours match each other, which closes the gap. Only otherwise is the cluster cut
into the fragments that its links still hold together, and the smaller ones are linked again through the bands.
"""

import numpy as np

from lshdb.index import crowds, reading
from lshdb.index.clusters import membership
from lshdb.index.clusters.linking import Linker
from lshdb.index.generations import Lock
from lshdb.postgres import bulk
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import NOTHING, Array, among, changes, distinct, runs_of
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.components import Forest, connect
from lshdb.sketch.joins.graph import Graph

SQL = Statements(__file__)


def depart(lock: Lock, sketches: Array, ordinals: Array, unused: Array) -> None:
    """Documents of these sketches and ordinals were deleted, and with them the sorted sketches ``unused``."""
    session, keys = lock.session, membership.keys(lock.session, sketches)
    clustered = keys != sketches
    if not clustered.any():
        return
    ids, losses = np.unique(keys[clustered], return_counts=True)
    stored, gone = membership.components(session, ids), set(ordinals.tolist())
    totals = {
        key: total._replace(size=total.size - int(losses[ids.searchsorted(key)])) for key, total in stored.items()
    }
    stale = {key for key, total in stored.items() if total.oldest in gone}
    disconnected = _unlink(lock, distinct(sketches[clustered & among(sketches, unused)]))
    split = distinct(membership.keys(session, disconnected))
    loose, fragments = _fragment(lock, split) if len(split) else (NOTHING, NOTHING)
    recounted = distinct(np.concatenate([np.fromiter(stale, np.int64), split, fragments]))
    totals = {key: total for key, total in totals.items() if key not in stale} | membership.count(session, recounted)
    membership.store(session, stored, totals)
    # Every edge between two fragments has an end outside the largest, so linking those finds them all.
    for start in range(0, len(loose), crowds.SKETCHES_AT_A_TIME):
        part = loose[start : start + crowds.SKETCHES_AT_A_TIME]
        linker = Linker.of_stored(session, lock.generation, part, reading.sets(session, part))
        crowds.save(session, lock.generation, linker.relink())
        membership.merge(lock, linker.merges, {})


def _unlink(lock: Lock, removed: Array) -> Array:
    """Take sketches out of their clusters and bridge the gaps. Return neighbours of the gaps that stay open."""
    if not len(removed):
        return NOTHING
    session, settings = lock.session, lock.generation.settings
    session.run(SQL.leave, ids=removed)
    inner, outer = np.hstack([session.integers(statement, ids=removed) for statement in (SQL.cut_from, SQL.cut_to)])
    inner, internal = np.asarray(removed.searchsorted(inner)), among(outer, removed)
    # Removed sketches that were linked to each other leave one gap together.
    gaps = Forest(np.arange(len(removed)))
    gaps.join(inner[internal], removed.searchsorted(outer[internal]))
    gap, ends = np.unique(np.stack([gaps.labels[inner[~internal]], outer[~internal]]), axis=1)
    _, sizes = runs_of(gap)
    gap, ends = gap[(sizes > 1).repeat(sizes)], ends[(sizes > 1).repeat(sizes)]
    if not 0 < len(ends) <= 2 * crowds.SKETCHES_AT_A_TIME:
        return ends  # type: ignore[no-any-return]
    sets, forest = reading.sets(session, ends), Forest(np.arange(len(ends)))
    buckets = Buckets.of_bands(settings.banding.hash_sets(sets.shingles), apart=gap)
    connect(Graph(sets, settings.threshold, settings.banding), buckets, forest)
    bulk.copy(session, "links", sketch=ends[forest.links[:, 0]], other=ends[forest.links[:, 1]])
    disconnected: Array = ends[changes(forest.labels) & ~changes(gap)]
    return disconnected


def _fragment(lock: Lock, split: Array) -> tuple[Array, Array]:
    """Give each linked fragment but a cluster's largest an id of its own. Return their sketches and those ids."""
    session = lock.session
    sketches, cluster = session.integers(SQL.members, ids=split)
    order = sketches.argsort()
    sketches, cluster = sketches[order], cluster[order]
    forest = Forest(np.arange(len(sketches)))
    forest.join(*sketches.searchsorted(session.integers(SQL.links, ids=split)))
    roots, fragment, sizes = np.unique(forest.labels, return_inverse=True, return_counts=True)
    by_size = np.lexsort((-sizes, cluster[roots]))
    moves = np.ones(len(roots), bool)
    moves[by_size[changes(cluster[roots][by_size])]] = False
    ids = np.zeros(len(roots), np.int64)
    ids[moves] = lock.new_ids(int(moves.sum()))
    loose = moves[fragment]
    session.run(SQL.move, sketches=sketches[loose], clusters=ids[fragment[loose]])
    return sketches[loose], ids[moves]
