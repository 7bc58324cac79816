"""The stored duplicates, cluster by cluster."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from lshdb.index import clusters_of_two, reading, selecting
from lshdb.index.generations import Generation
from lshdb.index.postings import merging
from lshdb.index.reading import Clusters
from lshdb.index.write import writing
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.records.filters import Filter
from lshdb.records.keeping import Keep
from lshdb.results import Duplicate
from lshdb.sketch.arrays.ragged import slices
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.duplicates import KEPT, first_kept_match
from lshdb.sketch.joins.graph import Graph
from lshdb.spool import Spool

SQL = Statements(__file__)
OLDEST = Keep("oldest", "")
_MOST_COUNTED, _JUDGED_FOR_AN_ESTIMATE, _JUDGED_AT_A_TIME = 40_000, 10_000, 4096  # documents


def check(session: Session, generation: Generation, keep: Keep, conditions: Filter | None) -> None:
    selecting.check(session, [generation], conditions)
    if keep.key:
        selecting.check_key(session, selecting.Holder.of([generation]), keep.key)


def duplicates(
    session: Session, generation: Generation, keep: Keep, conditions: Filter | None
) -> Iterator[list[Duplicate]]:
    """Each list covers whole clusters, so it can be deleted before the next is read."""
    if lists_twos_apart := keep == OLDEST and clusters_of_two.can_serve(session, conditions):
        for page in clusters_of_two.pages(session, generation, generation.settings.threshold):
            yield [Duplicate(newer, older, similarity) for older, newer, similarity in page]
    for group in reading.cluster_groups(session, generation, conditions, only_larger=lists_twos_apart):
        yield within(session, generation, group, keep)


def within(session: Session, generation: Generation, group: Clusters, keep: Keep = OLDEST) -> list[Duplicate]:
    settings, (sketches, clusters, owners) = generation.settings, group
    ordinals, node = owners.ordinals.values, owners.ordinals.owners()
    if not len(ordinals):
        return []
    values = selecting.values(session, sketches, keep.key) if keep.key else {}
    ranking = keep.ranking(ordinals, owners.sizes, list(map(values.get, ordinals.tolist())) if keep.key else ())
    # A sketch stands in line where its most preferred document does.
    leaders = ranking[np.sort(np.unique(node[ranking], return_index=True)[1])]
    order = node[leaders]
    sets = reading.sets(session, sketches[order])
    buckets = Buckets.of_bands(settings.banding.hash_sets(sets), apart=clusters[order])
    original, similarity = first_kept_match(Graph(sets, settings.threshold, settings.banding), buckets)
    kept = original == KEPT
    keeper, score = np.empty(len(sketches), np.int64), np.empty(len(sketches))
    keeper[order], score[order] = (
        np.where(kept, leaders, leaders[original]),
        np.where(kept, 1.0, similarity),
    )
    dropped = ranking[keeper[node[ranking]] != ranking]
    columns = owners.ids[dropped], owners.ids[keeper[node[dropped]]], score[node[dropped]]
    return list(map(Duplicate, *(column.tolist() for column in columns)))


def count(session: Session, generation: Generation) -> tuple[int, bool]:
    """How many documents ``dedup`` would drop, and whether that is an estimate. Of a cluster of two it drops one."""
    pairs, spare = session.rows(SQL.sizes, **generation.span)[0]
    step, dropped, sampled = 1 if spare <= _MOST_COUNTED else spare // _JUDGED_FOR_AN_ESTIMATE, 0, 0
    ids, sizes = session.integers(SQL.larger, step=step, **generation.span)
    for part in slices(sizes, _JUDGED_AT_A_TIME):
        dropped += len(within(session, generation, Clusters.of(session, *session.integers(SQL.members, ids=ids[part]))))
        sampled += int((sizes[part] - 1).sum())
    return pairs + round(dropped * spare / max(sampled, 1)), sampled < spare


def delete(
    session: Session,
    name: str,
    keep: Keep,
    conditions: Filter | None,
    before_commit: Callable[[Sequence[Duplicate]], None] | None,
) -> Spool[Duplicate]:
    """Under the lock, so that no document goes for a keeper that someone has just changed."""
    deleted = Spool[Duplicate]()
    with merging.locked(session, name) as lock:
        writing.refuse_if_followed(lock.generation)
        check(session, lock.generation, keep, conditions)
        for found in duplicates(session, lock.generation, keep, conditions):
            # All at once: removed in parts, a cluster would be split and relinked again and again.
            writing.remove(lock, [duplicate.id for duplicate in found])
            deleted.extend(found)
        if before_commit:
            before_commit(deleted)
    return deleted
