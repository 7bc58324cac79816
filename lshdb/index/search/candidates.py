"""Many sets against a stored collection at once: the batch counterpart of ``lshdb._matches``."""

from collections.abc import Iterator

import numpy as np

from lshdb.index import hot_buckets, reading
from lshdb.index.generations import Generation
from lshdb.index.load_cache import LoadCache
from lshdb.postgres.session import Session
from lshdb.sketch.arrays.ragged import Array, distinct, equal_ranges, ranges
from lshdb.sketch.banding import keys_of
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.edges import banded_edges, exact_edges_to
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.shingles import Sets

# Each exact join sorts both blocks, so large blocks make for few joins.
EXACT_BLOCK_BYTES = 8 << 20


def by_bands(
    session: Session,
    generation: Generation,
    sets: Sets,
    threshold: float,
    wanted: Array | None = None,
    cache: LoadCache | None = None,
) -> Iterator[Edges]:
    """Edges from rows of ``sets`` to stored sketch ids, each once.

    A caller that needs just one match a row passes a mask, ``wanted``, and clears rows as it goes. Stored
    sketches then come a few at a time, so that a family of near-copies is not compared with every row.
    """
    banding = generation.settings.banding
    ours = Buckets.of_bands(banding.hash_sets(sets) | generation.tag)
    ours = ours.keep(sets.shingles.sizes[ours.nodes] > 0).by_key()
    last, cache = generation.span["last"], cache or LoadCache()
    ordinary, hot = hot_buckets.look_up(session, generation, distinct(keys_of(ours.keys)), last, cache.postings)
    size = hot_buckets.SKETCHES_AT_A_TIME if wanted is None else 1

    def open_buckets(hashes: Array) -> Buckets:
        inside = ours.keep(ranges(*equal_ranges(ours.keys, hashes)))
        return inside if wanted is None else inside.keep(wanted[inside.nodes])

    def next_size() -> int:
        return size

    def compare(found: Buckets) -> Iterator[Edges]:
        nonlocal size
        for ids, theirs in hot_buckets.by_sketch(found, next_size):
            probes, matched = open_buckets(distinct(theirs.keys)), 0
            if len(rows := distinct(probes.nodes)):
                graph = Graph(
                    Sets.stack([sets.take(rows), cache.sets.get(session, ids)]), threshold, banding, len(rows)
                )
                nodes = np.append(rows.searchsorted(probes.nodes), len(rows) + theirs.nodes)
                for edges in banded_edges(graph, Buckets(np.append(probes.keys, theirs.keys), nodes)):
                    matched += len(edges.first)
                    yield Edges(rows[edges.first], ids[edges.second - len(rows)], edges.similarity)
            size = min(size * (4 if 8 * matched > len(rows) else 128), hot_buckets.SKETCHES_AT_A_TIME)

    scanned = np.array(sorted(hot), np.int64)
    for window in hot_buckets.scan(
        session,
        generation,
        lambda: distinct(open_buckets(scanned).keys),
        min(size * 128, hot_buckets.SKETCHES_AT_A_TIME),
        last,
    ):
        # Ordinary buckets join the window that holds their sketches, or a pair in both would come twice.
        inside = ordinary.nodes <= window.nodes.max()
        yield from compare(Buckets(*np.hstack([window, ordinary.keep(inside)])))
        ordinary = ordinary.keep(~inside)
    yield from compare(ordinary)


def exactly(session: Session, generation: Generation, sets: Sets, threshold: float, start: int = 0) -> Iterator[Edges]:
    """The same without bands, against the sketches from id ``start`` up."""
    blocks = reading.all_sets(session, generation, EXACT_BLOCK_BYTES, start)
    return exact_edges_to(sets, blocks, threshold, generation.settings.banding)
