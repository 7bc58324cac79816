"""Runs that follow each other closely in both texts form a chain: a passage with small edits."""

import numpy as np

from lshdb.sketch.arrays.ragged import Array, is_group_start, ranges, slices
from lshdb.sketch.joins.components import Forest
from lshdb.sketch.joins.graph import Edges
from lshdb.sketch.passages.seeds import Runs
from lshdb.sketch.text.offsets import WHOLE_WORD

_MOST_OVERLAP = 8  # words that two runs may share, as when an inserted word repeats its neighbour
_MOST_TRIED = 32
_PAIRS_AT_A_TIME = 1 << 16


def chains(runs: Runs, reach: Array, max_gap: int) -> Array:
    """For runs in order, the first run of each one's chain. ``reach`` is the query's length up to each word."""
    forest, ends = Forest(np.arange(len(runs.at))), runs.at + runs.size
    by_end = (end_keys := runs.source << 32 | ends).argsort(kind="stable")
    earliest = reach.searchsorted(reach[runs.at] - max_gap * WHOLE_WORD)
    first = end_keys[by_end].searchsorted(runs.source << 32 | earliest)
    last = end_keys[by_end].searchsorted(runs.source << 32 | np.minimum(runs.at + _MOST_OVERLAP, ends - 1), "right")
    counts = np.minimum(last - first, _MOST_TRIED)
    # In a script without spaces, a word is several characters.
    widest = max_gap * WHOLE_WORD * runs.size // (reach[ends] - reach[runs.at])
    source_ends, links = runs.source_at + runs.size, []
    for some in slices(counts, _PAIRS_AT_A_TIME):
        later = np.arange(some.start, some.stop).repeat(counts[some])
        earlier = by_end[ranges(first[some], counts[some])]
        gap, source_gap = runs.at[later] - ends[earlier], runs.source_at[later] - source_ends[earlier]
        follows = (source_gap <= widest[later]) & (source_gap >= -_MOST_OVERLAP) & (source_gap + runs.size[later] > 0)
        follows &= (runs.at[earlier] < runs.at[later]) & (runs.source_at[earlier] < runs.source_at[later])
        links.append(np.stack([later, earlier, np.abs(gap) + np.abs(source_gap)])[:, follows])
    later, earlier, cost = np.hstack(links)
    for side in range(2):  # each run keeps its nearest neighbour on either side
        order = np.lexsort((cost, own := (later, earlier)[side]))
        nearest = order[is_group_start(own[order])]
        later, earlier, cost = later[nearest], earlier[nearest], cost[nearest]
    forest.join(Edges.unscored(earlier, later))
    return forest.labels
