"""Step two: each set becomes a signature, its minimum under each of several hash functions.

Broder, "On the resemblance and containment of documents" (1997). Function ``j`` multiplies by an odd
constant modulo 2**32. Shingles are already well mixed, so adding a second constant buys nothing.
"""

from functools import cache

import numpy as np

from lshdb.sketch.arrays.hashing import mix
from lshdb.sketch.arrays.ragged import Array, Ragged, slices
from lshdb.sketch.weighted import samples

EMPTY = np.iinfo(np.int32).max
_CELLS = 1 << 18  # products held at a time


@cache
def multipliers(num_perm: int) -> Array:
    """Shape (num_perm, 1). Position ``j`` is the same function for every ``num_perm``."""
    seeds = mix(np.arange(1, num_perm + 1, dtype=np.uint64))
    return (seeds.view(np.int32)[1::2] | 1)[:, None]


def signature(shingles: Array, num_perm: int, weights: Array | None = None) -> Array:
    """Shape (num_perm,), for one set."""
    if weights is not None or not 0 < len(shingles) * num_perm <= _CELLS:
        return signatures(Ragged.single(shingles), num_perm, weights).ravel()
    products = multipliers(num_perm) * shingles
    return np.minimum.reduceat(products.ravel(), np.arange(0, products.size, len(shingles)))


def signatures(shingles: Ragged, num_perm: int, weights: Array | None = None) -> Array:
    """Shape (sets, num_perm), ``int32``. An empty set has ``EMPTY`` everywhere."""
    factors = multipliers(num_perm)
    result = np.full((len(shingles), num_perm), EMPTY, np.int32)
    sizes, cells = shingles.sizes, np.empty(min(_CELLS, len(shingles.values) * num_perm), np.int32)
    filled = sizes.nonzero()[0]
    if weights is not None:
        result[filled] = samples(Ragged.from_sizes(shingles.values, sizes[filled]), weights, num_perm)
        return result
    for part in slices(sizes[filled], _CELLS // 16):
        rows = filled[part]
        starts = shingles.offsets[rows]
        values = shingles.values[starts[0] : shingles.offsets[rows[-1] + 1]]
        if len(values) > _CELLS:  # one long set, whose signature is the least of its pieces'
            bounds = np.append(np.arange(0, len(values), _CELLS // 16), len(values))
            result[rows] = signatures(Ragged(values, bounds), num_perm).min(axis=0)
            continue
        step = _CELLS // len(values)
        for first in range(0, num_perm, step):
            some = factors[first : first + step]
            products = np.multiply(some, values, out=cells[: len(some) * len(values)].reshape(len(some), -1))
            result[rows, first : first + step] = np.minimum.reduceat(products, starts - starts[0], axis=1).T
    return result


def as_features(values: Array) -> Array:
    """The low 24 bits, which a ``float32`` holds exactly.

    The least of many values lies near -2**31, where a ``float32`` cannot tell 128 neighbours apart. So a model that
    casts a plain signature would take those of two large and unrelated files for partly the same.
    """
    return values & ((1 << 24) - 1)


def estimate(first: Array, second: Array) -> Array:
    """The share of agreeing positions along the last axis: an unbiased estimate of the similarity."""
    agreeing: Array = ((first == second) & (first != EMPTY)).mean(axis=-1)
    return agreeing
