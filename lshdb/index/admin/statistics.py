"""``stats``: a collection's counts and sizes.

Also the counts and the sample that ``survey`` and ``tune`` start from.
"""

from lshdb.index import deduplicating, generations
from lshdb.index.admin.vacuuming import INDEX_TABLES
from lshdb.index.follow import queue
from lshdb.index.generations import Generation
from lshdb.index.postings import store
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.results import Stats
from lshdb.sketch.arrays.ragged import Int64s

SQL = Statements(__file__)
_SAMPLE_BYTES = 1000  # for each sketch that is asked for


def stats(session: Session, generation: Generation) -> Stats:
    settings = generation.settings
    ((clusters, clustered, largest),) = session.rows(SQL.clusters, **generation.span)
    duplicates, is_estimate = deduplicating.count(session, generation)
    followed_table, backlog = queue.backlog(session, generation)
    # All collections share the tables, so the bytes of a document are an average over all of them.
    table_bytes = session.topology.table_bytes(INDEX_TABLES)
    all_documents = sum(other.documents for other in generations.find(session))
    return Stats(
        name=generation.name,
        documents=generation.documents,
        distinct_sets=generations.counters(session, generation).sketches,
        blank=session.value(SQL.blank, **generation.span),
        clusters=clusters,
        clustered=clustered,
        largest_cluster=largest,
        duplicates=duplicates,
        duplicates_estimated=is_estimate,
        duplicate_rate=duplicates / max(generation.documents, 1),
        recall=settings.banding.probability(settings.threshold),
        bytes_per_document=sum(table_bytes.values()) // all_documents if all_documents else 0,
        table_bytes=table_bytes,
        node_bytes=session.topology.node_bytes(),
        hottest_buckets=store.hottest_buckets(session, generation, 5),
        following=followed_table,
        backlog=backlog,
        advice=session.value(SQL.advice, name=generation.name),
        templates=len(settings.template),
        **{name: value for name, value in settings._asdict().items() if name != "template"},
    )


def cluster_sizes(session: Session, generation: Generation) -> dict[int, int]:
    """How many clusters there are of each size."""
    return dict(session.rows(SQL.cluster_sizes, **generation.span))


def largest_clusters(session: Session, generation: Generation, most: int) -> list[int]:
    return session.column(SQL.largest_clusters, most=most, **generation.span)


def sample(session: Session, generation: Generation, most: int) -> tuple[Int64s, bool]:
    """Up to ``most`` sketch ids in a random but repeatable order, and whether that is all of them.

    Long documents make a smaller sample, so that its sets fit the memory.
    """
    ids, set_bytes = session.integers(SQL.sample, most=most + 1, **generation.span)
    fitting = int(set_bytes.cumsum().searchsorted(most * _SAMPLE_BYTES))
    taken = min(most, max(2, fitting))
    return ids[:taken], taken >= len(ids)
