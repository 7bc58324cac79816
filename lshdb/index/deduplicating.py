"""``dedup``: which stored documents are duplicates, and deleting them.

The documents take turns in the order that the user's ``keep`` rule prefers. One that matches a document which was kept
before it is a duplicate of that one, and any other is kept. So every dropped document has a kept near-copy, although a
cluster may keep several. Two documents that a person has judged different count as no match.
Matches never leave a cluster, so the clusters are judged a few at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lshdb.index import clusters_of_two, ownership, reading, reviews, selecting
from lshdb.index.generations import Generation
from lshdb.index.ownership import Clusters
from lshdb.index.postings import merging
from lshdb.index.reviews import Apart, Different
from lshdb.index.write import writing
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.records.filters import Filter
from lshdb.records.keeping import OLDEST, Keep
from lshdb.results import Duplicate
from lshdb.sketch.arrays.ragged import Int64s, slices
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.duplicates import KEPT, first_kept_match
from lshdb.sketch.joins.graph import Graph
from lshdb.spool import Spool

SQL = Statements(__file__)
# These are numbers of documents.
_MOST_COUNTED_EXACTLY = 40_000
_JUDGED_FOR_AN_ESTIMATE = 10_000
_JUDGED_AT_A_TIME = 4096


def check(session: Session, generation: Generation, keep: Keep, conditions: Filter | None) -> None:
    """Refuse a filter or a rule that names a key which no document has."""
    selecting.check(session, [generation], conditions)
    for key in keep.keys:
        selecting.check_key(session, selecting.Population.of([generation]), key)


def duplicates(
    session: Session, generation: Generation, keep: Keep, conditions: Filter | None
) -> Iterator[list[Duplicate]]:
    """Each list covers whole clusters, so it can be deleted before the next is read."""
    lists_twos_apart = keep == OLDEST and clusters_of_two.can_serve(session, conditions)
    different = reviews.different(session, generation)
    if lists_twos_apart:
        for page in clusters_of_two.pages(session, generation, generation.settings.threshold):
            twos = reviews.without_different(different, iter(page))
            yield [Duplicate(newer, older, similarity) for older, newer, similarity in twos]
    for group in ownership.cluster_groups(session, generation, conditions, only_larger=lists_twos_apart):
        yield within(session, generation, group, different, keep)


def within(
    session: Session, generation: Generation, group: Clusters, different: Different, keep: Keep = OLDEST
) -> list[Duplicate]:
    """The duplicates in some clusters. A document is known here by its place among the group's owners."""
    if not len(group.owners.ids):
        return []
    different_rows = None
    if different:
        apart = Apart.of(group.owners, different)
        group = Clusters(group.sketches[apart.sketch_rows], group.clusters[apart.sketch_rows], apart.owners)
        different_rows = apart.different_rows(apart)
    owners = group.owners
    sketch_of = owners.ordinals.owners()  # for each document, the row of its sketch
    ranking = _ranking(session, group, keep)

    # Copies share a sketch, so the sketches are judged. Each takes its turn where its best document, its leader, does.
    _, first_places = np.unique(sketch_of[ranking], return_index=True)
    leaders = ranking[np.sort(first_places)]
    turns = sketch_of[leaders]
    settings = generation.settings
    sets = reading.sets(session, group.sketches[turns])
    buckets = Buckets.of_bands(settings.banding.hash_sets(sets), apart=group.clusters[turns])
    different_turns = None
    if different_rows:
        turn_of = turns.argsort()  # Every row has a document here, and so a turn.
        different_turns = (turn_of[different_rows[0]], turn_of[different_rows[1]])
    graph = Graph(sets, settings.threshold, settings.banding)
    original, similarity = first_kept_match(graph, buckets, different=different_turns)

    # For each sketch: the document that its own give way to. That of a kept sketch is its leader.
    is_kept = original == KEPT
    keeper = np.empty(len(group.sketches), np.int64)
    keeper[turns] = np.where(is_kept, leaders, leaders[original])
    score = np.empty(len(group.sketches))
    score[turns] = np.where(is_kept, 1.0, similarity)

    dropped = ranking[keeper[sketch_of[ranking]] != ranking]
    keeper_ids = owners.ids[keeper[sketch_of[dropped]]]
    return list(map(Duplicate, owners.ids[dropped].tolist(), keeper_ids.tolist(), score[sketch_of[dropped]].tolist()))


def _ranking(session: Session, group: Clusters, keep: Keep) -> Int64s:
    """The documents, the most preferred first."""
    ordinals = group.owners.ordinals.values
    values = [list(map(selecting.values(session, group.sketches, key).get, ordinals.tolist())) for key in keep.keys]
    return keep.ranking(ordinals, group.owners.sizes, values, group.clusters[group.owners.ordinals.owners()])


def count(session: Session, generation: Generation) -> tuple[int, bool]:
    """How many documents ``dedup`` would drop, and whether that is an estimate.

    Of a cluster of two it drops one, unless a verdict forbids that. The other clusters must be judged, so if they
    are many, only every n-th is.
    """
    different = reviews.different(session, generation)
    values: dict[str, Any] = {"has_verdicts": bool(different), "name": generation.name, **generation.span}
    # A cluster may drop all but one.
    ((twos, droppable),) = session.rows(SQL.sizes.format(drops_one=SQL.drops_one), **values)
    step = 1 if droppable <= _MOST_COUNTED_EXACTLY else droppable // _JUDGED_FOR_AN_ESTIMATE
    ids, sizes = session.integers(SQL.larger.format(drops_one=SQL.drops_one), step=step, **values)
    dropped = 0
    for part in slices(sizes, _JUDGED_AT_A_TIME):
        dropped += len(within(session, generation, Clusters.read(session, ids[part]), different))
    droppable_in_sample = int((sizes - 1).sum())
    return twos + round(dropped * droppable / max(droppable_in_sample, 1)), droppable_in_sample < droppable


def delete(
    session: Session,
    name: str,
    keep: Keep,
    conditions: Filter | None,
    before_commit: Callable[[Sequence[Duplicate]], None] | None,
) -> Spool[Duplicate]:
    """In one transaction under the lock, so that no document goes for a keeper that someone has just changed."""
    deleted = Spool[Duplicate]()
    with merging.locked(session, name) as lock:
        writing.refuse_if_followed(lock.generation)
        check(session, lock.generation, keep, conditions)
        for found in duplicates(session, lock.generation, keep, conditions):
            # They go all at once. Removed in parts, a cluster would be split and linked again and again.
            writing.remove(lock, [duplicate.id for duplicate in found])
            deleted.extend(found)
        if before_commit:
            before_commit(deleted)
    return deleted
