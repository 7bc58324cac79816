"""The clusters that a collection would have if it held only the documents that pass a filter.

Each lies inside a stored cluster, so only those are read.
"""

from collections.abc import Iterator

import numpy as np

from lshdb.index import reading
from lshdb.index.generations import Generation
from lshdb.postgres.session import Session
from lshdb.records.filters import Filter
from lshdb.results import Member
from lshdb.sketch.arrays.ragged import Array, groups_of, ranges
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.components import Forest, connect
from lshdb.sketch.joins.graph import Graph
from lshdb.spool import Spool


def members(session: Session, generation: Generation, conditions: Filter) -> Iterator[Member]:
    """The largest cluster first, and its oldest member first."""
    settings, ids, found = generation.settings, Spool[str](page_size=32), [np.empty((3, 0), np.int64)]
    for sketches, clusters, owners in reading.cluster_groups(session, generation, conditions):
        if not len(nodes := owners.ordinals.sizes.nonzero()[0]):
            continue
        sets, forest = reading.sets(session, sketches[nodes]), Forest(np.arange(len(nodes)))
        buckets = Buckets.of_bands(settings.banding.hash_sets(sets), apart=clusters[nodes])
        connect(Graph(sets, settings.threshold, settings.banding), buckets, forest)
        labels, ordinals = forest.labels.repeat(owners.ordinals.sizes[nodes]), owners.ordinals.values
        order = np.lexsort((ordinals, labels))
        starts, sizes = groups_of(labels[order])
        starts, sizes = starts[sizes > 1], sizes[sizes > 1]
        found.append(np.stack([sizes, ordinals[order[starts]], len(ids) + sizes.cumsum() - sizes]))
        ids.extend(owners.ids[order[ranges(starts, sizes)]].tolist())
    summary: Array = np.hstack(found)
    for size, _, start in summary[:, np.lexsort((summary[1], -summary[0]))].T.tolist():
        name = ids[start]
        yield from (Member(name, ids[at], size) for at in range(start, start + size))
