"""What removals do to clusters.

Each cluster is held together by stored links, which form a spanning tree of its sketches. A removed sketch leaves a
gap in that tree. Usually its neighbours match each other, which closes the gap. Only otherwise is the cluster cut
into the fragments that its links still hold together, and the smaller ones are linked again through the bands.
"""

from typing import NamedTuple

import numpy as np

from lshdb.index import hot_buckets, reading
from lshdb.index.clusters import membership
from lshdb.index.clusters.keys import Remnants
from lshdb.index.clusters.linking import Linker
from lshdb.index.generations import Lock
from lshdb.postgres import wire
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import NOTHING, Bools, Int64s, among, distinct, groups_of, is_group_start
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.components import Forest, connect
from lshdb.sketch.joins.graph import Edges, Graph

SQL = Statements(__file__)


class Departure(NamedTuple):
    unused: Int64s  # the sketches that went with the documents
    was_clustered: Bools  # for each document
    keys: Int64s  # of the clusters of those that were
    remnants: Remnants  # The write must end by passing their keys on.


def depart(lock: Lock, sketches: Int64s, ordinals: Int64s, unused: Int64s) -> Departure:
    """Mend the clusters after documents were deleted.

    ``sketches`` and ``ordinals`` have a value for each of those documents. ``unused`` are the sorted ids of the
    sketches that were deleted with them.
    """
    session = lock.session
    labels = membership.labels(session, sketches)
    was_clustered = labels != sketches  # A cluster's id is never that of a sketch in it.
    if not was_clustered.any():
        return Departure(unused, was_clustered, NOTHING, Remnants())
    beside_open_gaps = _unlink(lock, distinct(sketches[was_clustered & among(sketches, unused)]))

    # The server recounts the clusters. It cuts up those with an open gap, and returns the smaller fragments' sketches.
    split = distinct(membership.labels(session, beside_open_gaps))
    keys = labels[was_clustered]
    ((*sent, last_drawn),) = session.rows(SQL.leave, clusters=keys, ordinals=ordinals[was_clustered], split=split)
    detached, outside, their_keys = (wire.read_arrays([array], np.int64).values for array in sent)
    detached = np.sort(detached)

    # Every match between two fragments has an end outside the largest, so linking these finds them all.
    for start in range(0, len(detached), hot_buckets.SKETCHES_AT_A_TIME):
        part = detached[start : start + hot_buckets.SKETCHES_AT_A_TIME]
        linker = Linker.of_stored(session, lock.generation, part, reading.sets(session, part))
        hot_buckets.save(session, lock.generation, linker.relink(distinct(linker.ours.buckets.keys)))
        membership.save(session, linker.merges, arrived={})
    return Departure(unused, was_clustered, keys, Remnants(outside, their_keys, last_drawn))


def _unlink(lock: Lock, removed: Int64s) -> Int64s:
    """Take sorted sketches out of their clusters, and bridge the gaps. Return neighbours of the gaps that stay open."""
    if not len(removed):
        return NOTHING
    gaps, neighbours = _cut_links(lock, removed)
    if not 0 < len(neighbours) <= 2 * hot_buckets.SKETCHES_AT_A_TIME:
        return neighbours  # There are none, or too many to compare at once.

    settings = lock.generation.settings
    sets = reading.sets(lock.session, neighbours)
    forest = Forest(np.arange(len(neighbours)))
    buckets = Buckets.of_bands(settings.banding.hash_sets(sets), apart=gaps)
    connect(Graph(sets, settings.threshold, settings.banding), buckets, forest)
    bridges = forest.links
    lock.session.run(SQL.bridge, sketches=neighbours[bridges.first], others=neighbours[bridges.second])
    # A gap stays open where two of its neighbours, which lie side by side here, have not been joined.
    return neighbours[is_group_start(forest.labels) & ~is_group_start(gaps)]


def _cut_links(lock: Lock, removed: Int64s) -> tuple[Int64s, Int64s]:
    """Delete the links of these sketches. Return two columns, sorted by the first: a gap's number, and a neighbour.

    Removed sketches that were linked to each other leave one gap together. A gap with one neighbour is left out,
    since it was at the edge of the tree and parts nothing.
    """
    removed_ends, other_ends = lock.session.integers(SQL.cut, ids=removed)
    places = removed.searchsorted(removed_ends)
    is_inside = among(other_ends, removed)
    together = Forest(np.arange(len(removed)))
    together.join(Edges.unscored(places[is_inside], removed.searchsorted(other_ends[is_inside])))

    gaps, neighbours = np.unique(np.stack([together.labels[places[~is_inside]], other_ends[~is_inside]]), axis=1)
    _, sizes = groups_of(gaps)
    has_several = (sizes > 1).repeat(sizes)
    return gaps[has_several], neighbours[has_several]
