"""How many more pairs a lower threshold would give.

The bands cannot tell, since they were chosen for the present threshold. So a few of the sets, the *queries*, are
compared exactly with a larger sample, and the count is scaled up. In a small input both are all the sets, and the
count is exact.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lshdb.jobs.cleaning.stages.segments import Segments
from lshdb.results import MorePairs
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import Array, Int64s, slices
from lshdb.sketch.banding import lowest_threshold
from lshdb.sketch.joins.edges import exact_edges_to
from lshdb.sketch.joins.graph import Edges
from lshdb.sketch.shingles import Sets

_STEPS_DOWN = (0.1, 0.3)
_MOST_COUNTED_EXACTLY = 2000  # sets
_QUERIES_FOR_AN_ESTIMATE = 600
_MOST_SAMPLED = 30_000
_MOST_SHINGLES = 4 << 20  # in the sample
_SETS_AT_A_TIME = 5000
_PAIRS_ENOUGH = 10_000  # for a good estimate, after which the rest of the sample is left
_CLOSEST_KEPT = 5


class Below(NamedTuple):
    counts: list[MorePairs]
    closest: list[tuple[float, int, int]]  # a similarity and two rows. No row comes twice.


class Sample:
    """``nodes`` has a ``NODE`` for each of its sets, in a random order that is the same in every run."""

    def __init__(self, segments: Segments, settings: Settings) -> None:
        self._segments = segments
        self._settings = settings
        count = min(segments.node_count, _MOST_SAMPLED)
        numbers = np.random.default_rng(0).choice(segments.node_count, count, replace=False)
        order = numbers.argsort()
        nodes = segments.nodes(numbers[order])[order.argsort()]
        fitting = max(2, int(nodes["shingles"].cumsum().searchsorted(_MOST_SHINGLES)))
        self._numbers = numbers[:fitting]
        self.nodes = nodes[:fitting]
        is_small = len(self.nodes) == segments.node_count <= _MOST_COUNTED_EXACTLY
        self._queries = len(self.nodes) if is_small else min(len(self.nodes), _QUERIES_FOR_AN_ESTIMATE)

    def openings(self) -> list[str]:
        """How the queries' texts begin."""
        nodes = self.nodes[: self._queries]
        segments = self._segments.segment_of(self._numbers[: self._queries])
        order = np.lexsort((nodes["opening_start"], segments))
        return self._segments.texts(segments[order], nodes["opening_start"][order], nodes["opening_size"][order])

    def pairs_below_the_threshold(self) -> Below:
        threshold = self._settings.threshold
        lower = [round(threshold - step, 6) for step in _STEPS_DOWN if threshold - step >= lowest_threshold()]
        if not lower or len(self.nodes) < 2:
            return Below([], [])
        edges, compared = self._edges(min(lower))

        everything = self._segments.node_count
        is_estimate = self._queries < everything
        # Were all sets compared with all, each pair would be met from both sides.
        scale = everything * (everything - 1) / (self._queries * (compared - 1)) / 2
        copies = self.nodes["copies"].astype(float)
        pairs = copies[edges.first] * copies[edges.second] * scale
        counts = [MorePairs(one, round(pairs[edges.similarity >= one].sum()), is_estimate) for one in lower]
        return Below(counts, self._closest(edges))

    def _edges(self, lowest: float) -> tuple[Edges, int]:
        """From the queries, between ``lowest`` and the threshold; and with how many sets they were compared."""
        places = np.arange(len(self.nodes))
        queries = self._sets(places[: self._queries])
        found = []
        for block in slices(np.ones(len(places), np.int64), _SETS_AT_A_TIME):
            others = [(places[block], self._sets(places[block]))]
            for edges in exact_edges_to(queries, others, lowest, self._settings.banding):
                found.append(edges.keep(edges.similarity < self._settings.threshold))
            if sum(len(edges.first) for edges in found) >= _PAIRS_ENOUGH:
                break
        return Edges.joined(found), block.stop

    def _sets(self, places: Int64s) -> Sets:
        return self._segments.sets(self._numbers[places], self.nodes[places])

    def _closest(self, edges: Edges) -> list[tuple[float, int, int]]:
        rows: Array = self.nodes["row"]
        closest: list[tuple[float, int, int]] = []
        while len(edges.first) and len(closest) < _CLOSEST_KEPT:
            best = edges.similarity.argmax()
            two = [edges.first[best], edges.second[best]]
            closest.append((float(edges.similarity[best]), int(rows[two].min()), int(rows[two].max())))
            edges = edges.keep(~(np.isin(edges.first, two) | np.isin(edges.second, two)))
        return closest
