"""A collection's counts and sizes."""

from lshdb.index import deduplicating, generations
from lshdb.index.admin.vacuuming import INDEX_TABLES
from lshdb.index.follow import queue
from lshdb.index.generations import Generation
from lshdb.index.postings import store
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.results import Stats
from lshdb.sketch.arrays.ragged import Array

SQL = Statements(__file__)
_SAMPLE_BYTES = 1000  # for each sketch asked for, so that long documents make a smaller sample


def stats(session: Session, generation: Generation) -> Stats:
    settings, span = generation.settings, generation.span
    clusters, clustered, largest = session.rows(SQL.clusters, **span)[0]
    table_bytes, node_bytes = session.topology.table_bytes(INDEX_TABLES), session.topology.node_bytes()
    everything = sum(other.documents for other in generations.find(session))
    table, backlog = queue.backlog(session, generation)
    duplicates, is_estimate = deduplicating.count(session, generation)
    return Stats(
        name=generation.name,
        documents=generation.documents,
        distinct_sets=generations.counters(session, generation).sketches,
        blank=session.value(SQL.blank, **span),
        clusters=clusters,
        clustered=clustered,
        largest_cluster=largest,
        duplicates=duplicates,
        duplicates_estimated=is_estimate,
        duplicate_rate=duplicates / max(generation.documents, 1),
        recall=settings.banding.probability(settings.threshold),
        bytes_per_document=sum(table_bytes.values()) // everything if everything else 0,
        table_bytes=table_bytes,
        node_bytes=node_bytes,
        hottest_buckets=store.hottest_buckets(session, generation, 5),
        following=table,
        backlog=backlog,
        templates=len(settings.template),
        **{name: value for name, value in settings._asdict().items() if name != "template"},
    )


def cluster_sizes(session: Session, generation: Generation) -> dict[int, int]:
    """How many clusters there are of each size."""
    return dict(session.rows(SQL.cluster_sizes, **generation.span))


def largest_clusters(session: Session, generation: Generation, most: int) -> list[int]:
    return session.column(SQL.largest_clusters, most=most, **generation.span)


def sample(session: Session, generation: Generation, most: int) -> tuple[Array, bool]:
    """Sketch ids in a random but repeatable order, and whether that is all of them."""
    ids, weights = session.integers(SQL.sample, most=most + 1, **generation.span)
    taken = min(most, max(2, int(weights.cumsum().searchsorted(most * _SAMPLE_BYTES))))
    return ids[:taken], taken >= len(ids)
