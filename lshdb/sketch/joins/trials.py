"""How bandings do on a sample, against the exact similarity of its queries with every other set."""

from typing import NamedTuple

import numpy as np

from lshdb.sketch.arrays.ragged import NOTHING, Array, distinct, equal_ranges, ranges
from lshdb.sketch.banding import Banding, in_scopes
from lshdb.sketch.joins.buckets import Buckets, Join
from lshdb.sketch.joins.graph import Edges
from lshdb.sketch.minhash import estimate, signatures
from lshdb.sketch.shingles import Sets

_MOST_QUERIES = 4000
_MOST_WORK = 10**8
_MOST_PAIRS = 300_000


class Score(NamedTuple):
    pairs: int
    found: int
    candidates: int
    estimate_error: float | None


class Sample:
    """The first sets, as many as a fixed amount of work allows, are each compared with every later one."""

    def __init__(self, sets: Sets, lowest: float, num_perm: int) -> None:
        shingles, self._scopes = sets.shingles, sets.scopes
        self._signatures = signatures(shingles, num_perm)
        order, sizes = shingles.values.argsort(), shingles.sizes
        values, owners = shingles.values[order], shingles.owners()[order]
        found, work, pairs, self.queries = [Edges(NOTHING, NOTHING, np.empty(0))], 0, 0, 0
        while self.queries < min(len(shingles), _MOST_QUERIES) and work < _MOST_WORK and pairs < _MOST_PAIRS:
            query = self.queries
            hits = owners[ranges(*equal_ranges(values, shingles[query]))]
            shared = np.bincount(hits, minlength=len(shingles))
            others = query + 1 + (shared[query + 1 :] >= lowest * sizes[query] - 1e-9).nonzero()[0]
            if sets.scopes is not None:
                others = others[sets.scopes[others] == sets.scopes[query]]
            found.append(
                Edges(
                    np.full(len(others), query),
                    others,
                    shared[others] / (sizes[query] + sizes[others] - shared[others]),
                )
            )
            self.queries, work, pairs = query + 1, work + len(hits), pairs + len(others)
        self._truth = Edges(*map(np.concatenate, zip(*found, strict=True)))

    def hashes(self, banding: Banding) -> Array:
        return in_scopes(banding.hash_signatures(self._signatures[:, : banding.num_perm]), self._scopes)

    def score(self, threshold: float, banding: Banding) -> Score:
        truth, hashes = self._truth.keep(self._truth.similarity >= threshold), self.hashes(banding)
        found = (hashes[truth.first] == hashes[truth.second]).any(axis=1)
        join = Join.between(Buckets.of_bands(hashes[: self.queries]), Buckets.of_bands(hashes))
        candidates = sum(len(distinct((first << 32 | second)[first < second])) for first, second in join.chunks())
        some = truth.keep(np.arange(0, len(found), 1 + len(found) // 10_000))
        own = self._signatures[:, : banding.num_perm]
        errors = np.abs(estimate(own[some.first], own[some.second]) - some.similarity)
        return Score(len(found), int(found.sum()), candidates, float(errors.mean()) if len(errors) else None)
