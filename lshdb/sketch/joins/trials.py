"""How thresholds would do on a sample, from the exact similarity of some of its sets with all the others."""

from typing import NamedTuple

import numpy as np

from lshdb.sketch.arrays.ragged import Array, among, distinct
from lshdb.sketch.banding import Banding
from lshdb.sketch.joins.counting import Inverted, Overlaps
from lshdb.sketch.joins.graph import Edges
from lshdb.sketch.joins.jaccard import jaccard
from lshdb.sketch.joins.matching import best_first
from lshdb.sketch.minhash import estimate, signatures
from lshdb.sketch.shingles import Sets

_MOST_HITS = 15 * 10**7
_MOST_PAIRS = 300_000
_PAIRS_SKETCHED = 1000  # for each threshold
_STEPS = 400  # of the histogram of similarities


class Score(NamedTuple):
    """For the pairs of different sets."""

    pairs: int
    recall: float | None
    candidates_per_pair: float | None
    estimate_error: float | None


class Sample:
    """The first sets, as many as a fixed amount of work allows, are each compared with every later one.

    With ``split`` they are compared only with those from it upwards. The sets must come in a random order.
    """

    def __init__(self, sets: Sets, lowest: float, most_queries: int, split: int | None = None) -> None:
        self.sets, self._split, rows = sets, split, np.arange(len(sets))
        overlaps = Overlaps(Inverted(sets.take(rows[:split][:most_queries])), sets.take(rows[split:]))
        found, hits, pairs, self.queries, self._histogram = [], 0, 0, 0, np.zeros(_STEPS + 1)
        for part in overlaps.pieces():
            edges = overlaps.unconfirmed(part, np.zeros(part.stop - part.start))
            edges = edges.keep(edges.first < edges.second) if split is None else edges
            self._histogram += np.bincount((edges.similarity * _STEPS + 0.5).astype(np.int64), minlength=_STEPS + 1)
            found.append(overlaps.confirmed(edges.keep(edges.similarity >= lowest)))
            self.queries, hits, pairs = part.stop, hits + overlaps.hits[part].sum(), pairs + len(found[-1].first)
            if hits >= _MOST_HITS or pairs >= _MOST_PAIRS:
                break
        edges = Edges.joined(found)
        self.edges = edges._replace(second=edges.second + (split or 0))

    @property
    def coverage(self) -> float:
        """The share of all pairs that have been compared."""
        left_out = 1 - self.queries / max(len(self.sets) if self._split is None else self._split, 1)
        return 1 - (left_out**2 if self._split is None else left_out)

    def scores(self, bandings: dict[float, Banding]) -> dict[float, Score]:
        """By threshold. The candidates are those that the S-curve expects of the similarities found."""
        edges = self.edges.keep(self.edges.similarity < 1)
        reaching = {threshold: (edges.similarity >= threshold).nonzero()[0] for threshold in bandings}
        chosen = {threshold: edges.keep(at[:: 1 + len(at) // _PAIRS_SKETCHED]) for threshold, at in reaching.items()}
        nodes = distinct(np.concatenate(Edges.joined(chosen.values())[:2]))
        sets = self.sets.take(nodes)
        sketched = signatures(sets.shingles, max(banding.num_perm for banding in bandings.values()), sets.weights)
        scores = dict.fromkeys(bandings, Score(0, None, None, None))
        for threshold, banding in bandings.items():
            if pairs := len(reaching[threshold]):
                a, b = (sketched[nodes.searchsorted(ends), : banding.num_perm] for ends in chosen[threshold][:2])
                recall = (a == b).reshape(len(a), *banding).all(axis=2).any(axis=1).mean()
                candidates = self._histogram[:-1] @ [banding.probability(step / _STEPS) for step in range(_STEPS)]
                error = np.abs(estimate(a, b) - chosen[threshold].similarity).mean()
                scores[threshold] = Score(pairs, float(recall), max(float(candidates) / pairs, 1), float(error))
        return scores


class Agreement:
    """Of a sample's pairs with known ones, of shape (pairs, 2). A set stands for ``copies`` documents."""

    def __init__(self, sample: Sample, known: Array, copies: Array, is_across: bool, one_to_one: bool) -> None:
        first, second = np.sort(known, axis=1).T
        others = sample.edges.keep(
            ~among(sample.edges.first << 32 | sample.edges.second, np.sort(first << 32 | second))
        )
        copied = ((copies > 1) & (sample.sets.shingles.sizes > 0) & (not is_across)).nonzero()[0]
        parts = [Edges(first, second, jaccard(sample.sets, first, second)), others]
        edges = Edges.joined([*parts, Edges(copied, copied, np.ones(len(copied)))])
        if one_to_one:
            taken, counts = best_first(edges, copies)
        else:
            taken, sizes = np.arange(len(edges.first)), copies[edges.first]
            counts = np.where(edges.first == edges.second, sizes * (sizes - 1) // 2, sizes * copies[edges.second])
        self._known, self._similarity, self._is_right = len(known), edges.similarity[taken], taken < len(known)
        is_sampled = ~self._is_right & (edges.first != edges.second)[taken]
        self._counts = np.where(is_sampled, counts / (sample.coverage or 1), counts)

    def at(self, threshold: float) -> tuple[float, float, float]:
        """Precision, recall and F1."""
        listed = self._similarity >= threshold
        right, reported = int(self._is_right[listed].sum()), float(self._counts[listed].sum())
        return right / reported if reported else 0.0, right / self._known, 2 * right / (reported + self._known)
