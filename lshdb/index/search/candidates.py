"""The stored sketches that match each of many shingle sets: the batch counterpart of ``lshdb._matches``.

The result is always edges from a row of the sets to a stored sketch's id, with their exact similarity.
"""

from collections.abc import Iterator

import numpy as np

from lshdb.index import hot_buckets, reading
from lshdb.index.generations import Generation
from lshdb.index.load_cache import LoadCache
from lshdb.postgres.session import Session
from lshdb.sketch.arrays.ragged import Bools, Int64s, distinct, equal_ranges, ranges
from lshdb.sketch.banding import keys_of
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.edges import banded_edges, exact_edges_to
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.shingles import Sets

# Each exact join sorts both of its blocks, so large blocks make for few joins.
EXACT_BLOCK_BYTES = 8 << 20


def by_bands(
    session: Session,
    generation: Generation,
    sets: Sets,
    threshold: float,
    wanted: Bools | None = None,
    cache: LoadCache | None = None,
) -> Iterator[Edges]:
    """The matches that share a band, each once, those of the oldest sketches first.

    A caller that needs just one match for a row passes the mask ``wanted``, and clears rows in it as it goes. The
    stored sketches then come a few at a time, so that a family of near-copies is not compared with every row.
    """
    return _BandSearch(session, generation, sets, threshold, wanted, cache or LoadCache()).edges()


def exactly(session: Session, generation: Generation, sets: Sets, threshold: float, start: int = 0) -> Iterator[Edges]:
    """All the matches, whether or not they share a band, among the sketches from the id ``start`` up."""
    blocks = reading.all_sets(session, generation, EXACT_BLOCK_BYTES, start)
    return exact_edges_to(sets, blocks, threshold, generation.settings.banding)


class _BandSearch:
    def __init__(
        self,
        session: Session,
        generation: Generation,
        sets: Sets,
        threshold: float,
        wanted: Bools | None,
        cache: LoadCache,
    ) -> None:
        self._session = session
        self._generation = generation
        self._sets = sets
        self._threshold = threshold
        self._wanted = wanted
        self._cache = cache
        self._step = hot_buckets.SKETCHES_AT_A_TIME if wanted is None else 1  # stored sketches compared at a time
        ours = Buckets.of_bands(generation.settings.banding.hash_sets(sets) | generation.tag)
        self._ours = ours.keep(sets.shingles.sizes[ours.nodes] > 0).by_key()

    def edges(self) -> Iterator[Edges]:
        """The members of ordinary buckets are looked up at once, and those of hot buckets by windows of rising ids."""
        last = self._generation.last_id
        band_keys = distinct(keys_of(self._ours.keys))
        ordinary, hot = hot_buckets.look_up(self._session, self._generation, band_keys, last, self._cache.postings)
        hot_hashes = np.array(sorted(hot), np.int64)

        def still_wanted() -> Int64s:
            return distinct(self._wanted_in(hot_hashes).keys)

        width = min(128 * self._step, hot_buckets.SKETCHES_AT_A_TIME)
        for window in hot_buckets.scan(self._session, self._generation, still_wanted, width, last):
            # A sketch may be in both kinds of bucket. It is compared in one go, or its pair would come twice.
            is_due = ordinary.nodes <= window.nodes.max()
            yield from self._compare(Buckets(*np.hstack([window, ordinary.keep(is_due)])))
            ordinary = ordinary.keep(~is_due)
        yield from self._compare(ordinary)

    def _wanted_in(self, hashes: Int64s) -> Buckets:
        """Our rows in these buckets that still want a match."""
        inside = self._ours.keep(ranges(*equal_ranges(self._ours.keys, hashes)))
        return inside if self._wanted is None else inside.keep(self._wanted[inside.nodes])

    def _compare(self, stored: Buckets) -> Iterator[Edges]:
        for ids, theirs in hot_buckets.by_sketch(stored, lambda: self._step):
            ours = self._wanted_in(distinct(theirs.keys))
            rows = distinct(ours.nodes)
            matched = 0
            if len(rows):
                # In this graph our rows are the first nodes, and their sketches follow.
                both = Sets.stack([self._sets.take(rows), self._cache.sets.get(self._session, ids)])
                graph = Graph(both, self._threshold, self._generation.settings.banding, split=len(rows))
                nodes = np.append(rows.searchsorted(ours.nodes), len(rows) + theirs.nodes)
                for edges in banded_edges(graph, Buckets(np.append(ours.keys, theirs.keys), nodes)):
                    matched += len(edges.first)
                    yield Edges(rows[edges.first], ids[edges.second - len(rows)], edges.similarity)
            # While small steps still settle many rows, they stay small.
            growth = 4 if 8 * matched > len(rows) else 128
            self._step = min(growth * self._step, hot_buckets.SKETCHES_AT_A_TIME)
