"""The clusters that a collection would have if it held only the documents that pass a filter on their metadata.

Each of them lies inside a stored cluster, so only the stored clusters are read. They are then clustered again without
the other documents, which may have been all that held them together.
"""

from collections.abc import Iterator

import numpy as np

from lshdb.index import ownership, reading
from lshdb.index.generations import Generation
from lshdb.index.ownership import Clusters
from lshdb.postgres.session import Session
from lshdb.records.filters import Filter
from lshdb.results import Member
from lshdb.sketch.arrays.ragged import NOTHING, Int64s, groups_of, ranges
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.components import Forest, connect
from lshdb.sketch.joins.graph import Graph
from lshdb.spool import Spool


def members(session: Session, generation: Generation, conditions: Filter) -> Iterator[Member]:
    """The largest cluster first, and its oldest member first. The ids wait in a temporary file until all are known."""
    ids = Spool[str](page_size=32)  # cluster after cluster
    all_sizes = [NOTHING]
    all_oldest = [NOTHING]
    for group in ownership.cluster_groups(session, generation, conditions):
        if not len(group.owners.ids):
            continue
        ordinals = group.owners.ordinals.values
        labels = _new_labels(session, generation, group)
        order = np.lexsort((ordinals, labels))
        starts, sizes = groups_of(labels[order])
        is_cluster = sizes > 1
        ids.extend(group.owners.ids[order[ranges(starts[is_cluster], sizes[is_cluster])]].tolist())
        all_sizes.append(sizes[is_cluster])
        all_oldest.append(ordinals[order[starts[is_cluster]]])

    sizes = np.concatenate(all_sizes)
    starts = sizes.cumsum() - sizes
    order = np.lexsort((np.concatenate(all_oldest), -sizes))
    for start, size in zip(starts[order].tolist(), sizes[order].tolist(), strict=True):
        name = ids[start]
        for place in range(start, start + size):
            yield Member(name, ids[place], size)


def _new_labels(session: Session, generation: Generation, group: Clusters) -> Int64s:
    """For each document that passes, a number that it shares with the others of its new cluster."""
    settings = generation.settings
    documents = group.owners.ordinals.sizes  # for each sketch
    in_use = documents.nonzero()[0]
    sets = reading.sets(session, group.sketches[in_use])
    forest = Forest(np.arange(len(in_use)))
    buckets = Buckets.of_bands(settings.banding.hash_sets(sets), apart=group.clusters[in_use])
    connect(Graph(sets, settings.threshold, settings.banding), buckets, forest)
    return forest.labels.repeat(documents[in_use])
