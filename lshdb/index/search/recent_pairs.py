"""``pairs`` with ``since``: those with a *recent* document, which is one that was written since then."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import numpy as np

from lshdb.index import ownership, reading
from lshdb.index.generations import Generation
from lshdb.index.ownership import Clusters
from lshdb.index.search.pair_rows import Matched
from lshdb.index.search.reviewed_pairs import pages
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.records.filters import Condition, Filter
from lshdb.results import Pair
from lshdb.sketch.arrays.ragged import Int64s
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.edges import banded_edges
from lshdb.sketch.joins.graph import Graph

SQL = Statements(__file__)


def within_clusters(
    session: Session, generation: Generation, threshold: float, conditions: Filter | None, since: datetime
) -> Iterator[Matched]:
    """Only the clusters with a recent document are read, and two older documents are never compared."""
    given = conditions.conditions if conditions else ()
    is_recent = Filter.of([*given, Condition("@updated", ">=", (since,))])
    is_older = Filter.of([*given, Condition("@updated", "<", (since,))])
    with session.transactions.scanning():
        (cluster_ids,) = session.integers(SQL.clusters, since=since, **generation.span)

    for group in ownership.cluster_groups(session, generation, among=np.sort(cluster_ids)):
        recent = _passing(session, group, is_recent)
        older = _passing(session, group, is_older)
        yield Matched.copies(recent.owners)

        banding = generation.settings.banding
        split = len(recent.sketches)  # The graph's nodes are the recent sketches, and then the older ones.
        sets = reading.sets(session, np.append(recent.sketches, older.sketches))
        buckets = Buckets.of_bands(banding.hash_sets(sets), apart=np.append(recent.clusters, older.clusters))
        for edges in banded_edges(Graph(sets, threshold, banding), buckets.keep(buckets.nodes < split)):
            yield Matched(edges, recent.owners, recent.owners)
        for edges in banded_edges(Graph(sets, threshold, banding, split), buckets):
            yield Matched(edges._replace(second=edges.second - split), recent.owners, older.owners)


def _passing(session: Session, group: Clusters, conditions: Filter | None) -> Clusters:
    """The sketches that have a document which passes, with only those documents."""
    owners = ownership.owners_of(session, group.sketches, conditions)
    rows: Int64s = owners.ordinals.sizes.nonzero()[0]
    return Clusters(group.sketches[rows], group.clusters[rows], owners.take(rows))


def chosen_from(
    session: Session, ours: Generation, theirs: Generation, pairs: Iterable[Pair], since: datetime
) -> Iterator[Pair]:
    """For the listings that must work out every pair anyway. Each pair's first document is ours."""

    def recent(generation: Generation, ids: set[str]) -> set[str]:
        return set(session.column(SQL.among, ids=list(ids), generation=generation.id, since=since))

    for page in pages(pairs):
        recent_a = recent(ours, {pair.id_a for pair in page})
        recent_b = recent(theirs, {pair.id_b for pair in page})
        yield from (pair for pair in page if pair.id_a in recent_a or pair.id_b in recent_b)
