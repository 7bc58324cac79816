"""Which source is credited with which words of a query."""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush

import numpy as np

from lshdb.sketch.arrays.ragged import Array
from lshdb.sketch.passages.runs import Evidence


def credit(length: int, sources: Sequence[Evidence]) -> Iterator[tuple[int, Array]]:
    """For sources with the best first: in turn, the one that explains the most of what is left, and those words."""
    explained = np.zeros(length, bool)
    # What a source adds only ever shrinks, so it is counted again only when it comes to the top.
    waiting = [(-length, place) for place in range(len(sources))]
    while waiting:
        _, place = heappop(waiting)
        words = sources[place].words
        words = words[~explained[words]]
        if len(words) and waiting and (-len(words), place) > waiting[0]:
            heappush(waiting, (-len(words), place))
        elif len(words):
            explained[words] = True
            yield place, words
