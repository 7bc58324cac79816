"""Which source is credited with which words of a query."""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush

import numpy as np

from lshdb.sketch.arrays.ragged import Array, groups_of, ranges
from lshdb.sketch.passages.runs import Evidence

_FEWEST_ADDED = 3  # words. A later source with fewer only happens to share an edge of a passage.


def copied(length: int, sources: Sequence[Evidence]) -> int:
    """How many of the query's words match in any source."""
    matches = np.zeros(length, bool)
    for source in sources:
        matches[source.words] = True
    return int(matches.sum())


def credit(length: int, sources: Sequence[Evidence]) -> Iterator[tuple[int, Array]]:
    """For sources with the best first: in turn, the one that explains the most of what is left, and those words.

    A passage explains its changed words too, or whoever made the same small change would be a source.
    """
    explained, fewest = np.zeros(length, bool), 1
    # What a source adds only ever shrinks, so it is counted again only when it comes to the top.
    waiting = sorted((-len(source.words), place) for place, source in enumerate(sources))
    while waiting:
        _, place = heappop(waiting)
        words, runs = sources[place].words, sources[place].runs
        if len(words := words[~explained[words]]) < fewest:
            continue
        if waiting and (-len(words), place) > waiting[0]:
            heappush(waiting, (-len(words), place))
            continue
        firsts, counts = groups_of(runs[:, 0])
        explained[ranges(runs[firsts, 1], runs[firsts + counts - 1, 2] - runs[firsts, 1])], fewest = True, _FEWEST_ADDED
        yield place, words
