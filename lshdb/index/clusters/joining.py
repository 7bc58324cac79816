"""What a batch's arriving documents do to the clusters: they join one, start one, or merge several.

Clusters are made of sketches, which are distinct shingle sets. A write first calls ``link`` to find what its new
sketches match, and then ``join`` to store the result. A document that comes to a sketch which is stored already needs
no link: it only makes that sketch's cluster larger, or starts a cluster of copies.
"""

from typing import NamedTuple

import numpy as np

from lshdb.index import hot_buckets
from lshdb.index.clusters import membership
from lshdb.index.clusters.linking import Linkable, Linker
from lshdb.index.clusters.membership import Component
from lshdb.index.generations import Lock
from lshdb.index.load_cache import LoadCache
from lshdb.sketch.arrays.ragged import Bools, Int64s, among, is_group_start
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.sketches import Sketches


class Inserted(NamedTuple):
    """A batch's sketches, once they are stored."""

    ids: Int64s
    is_new: Bools  # False for those that were stored before
    buckets: Buckets  # the bands of the new ones, in key order


class Arrivals(NamedTuple):
    """The documents of a batch that come to a sketch which they did not have. The arrays have a value for each."""

    batch_ids: list[str]  # the ids of all the batch's documents
    rows: Int64s  # in the batch
    sketches: Int64s  # places among the batch's sketches
    ordinals: Int64s


def link(lock: Lock, sketches: Sketches, inserted: Inserted, cache: LoadCache, match_nothing: bool) -> Linker:
    """Find what the new sketches match, among themselves and among the older ones.

    If they are known to ``match_nothing``, they are only counted into the hot buckets.
    """
    ids, is_new, buckets = inserted
    labels = ids.copy()
    labels[~is_new] = membership.labels(lock.session, ids[~is_new])
    linker = Linker(lock.session, lock.generation, Linkable(ids, labels, sketches.sets, buckets), cache)
    linker.merges.join(sketches.links, ids, labels)  # The matches within the batch were found before the write.

    last_older_id = int(ids[is_new].min()) - 1 if is_new.any() else lock.generation.last_id
    band_keys = buckets.keys[is_group_start(buckets.keys)]
    visit = linker.count if match_nothing else linker.link
    hot_buckets.save(lock.session, lock.generation, visit(band_keys, last_older_id))
    return linker


def join(lock: Lock, linker: Linker, is_new: Bools, arrivals: Arrivals) -> None:
    """Store the clusters that the links and the arriving documents make."""
    ids = linker.ours.ids
    # Most documents are alone with a new sketch that matches nothing. They are in no cluster, and are left out.
    has_copies = np.bincount(arrivals.sketches, minlength=len(ids)) > 1
    is_linked = among(ids, np.array(sorted(linker.merges.label_of), np.int64))
    is_clustered = ~is_new | has_copies | is_linked
    clustered = is_clustered[arrivals.sketches].nonzero()[0]
    oldest_first = clustered[arrivals.ordinals[clustered].argsort()]

    copies = oldest_first[~is_new[arrivals.sketches[oldest_first]]]
    membership.lower_ordinals(lock.session, ids[arrivals.sketches[copies]], arrivals.ordinals[copies])

    document_labels = linker.ours.labels[arrivals.sketches[oldest_first]]
    labels, firsts, counts = np.unique(document_labels, return_index=True, return_counts=True)
    oldest = oldest_first[firsts]
    names = [arrivals.batch_ids[row] for row in arrivals.rows[oldest].tolist()]
    summaries = map(Component, counts.tolist(), arrivals.ordinals[oldest].tolist(), names)
    membership.save(lock.session, linker.merges, dict(zip(labels.tolist(), summaries, strict=True)))
