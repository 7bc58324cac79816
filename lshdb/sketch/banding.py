"""Step three: each signature is cut into bands, and sets that agree on a whole band become candidates.

Leskovec, Rajaraman and Ullman, "Mining of Massive Datasets", section 3.4.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from lshdb.sketch.arrays.hashing import powers
from lshdb.sketch.arrays.ragged import Array
from lshdb.sketch.minhash import signatures
from lshdb.sketch.shingles import Sets

PROMISED_RECALL = 0.99
# Aiming higher keeps that on a real corpus too, whose pairs are few or come in families
# that the bands hit or miss together.
RECALL = 0.995
MAX_BANDS = 128
MAX_ROWS = 32
HASH_BITS = 48
# With one row to a band, sharing a single common shingle would make most documents candidates.
_MIN_ROWS = 2
# Signature values need no mixing, and with a base below 2**15 SQL can hash a band in plain bigint arithmetic.
_BASE = 32749
_HASH_MASK = np.array((1 << HASH_BITS) - 1)
_HALF = HASH_BITS // 2
_LOW_HALF = (1 << _HALF) - 1


class Banding(NamedTuple):
    bands: int
    rows: int

    @property
    def num_perm(self) -> int:
        return self.bands * self.rows

    def probability(self, similarity: float) -> float:
        """The S-curve: the chance that two sets of this similarity share a band."""
        return 1 - (1 - similarity**self.rows) ** self.bands

    def hash_signatures(self, signature: Array) -> Array:
        """Shape (sets, bands): a 48-bit hash of each band's number and values."""
        factors, numbers = _coefficients(self)
        sums: Array = signature.astype(np.int64).reshape(-1, self.rows).dot(factors).reshape(-1, self.bands)
        sums += numbers
        sums &= _HASH_MASK
        return sums

    def hash_sets(self, sets: Sets) -> Array:
        return in_scopes(self.hash_signatures(signatures(sets.shingles, self.num_perm, sets.weights)), sets.scopes)


def keys_of(hashes: Array) -> Array:
    """A hash's *key*, by which it is sorted, is its 48 bits with the well-mixed low half first."""
    keys: Array = (hashes & _LOW_HALF) << _HALF | hashes >> _HALF & _LOW_HALF
    return keys


def hashes_of(keys: Array) -> Array:
    """Without a generation's tag."""
    return keys_of(keys)


def in_scopes(hashes: Array, scopes: Array | None) -> Array:
    """Hashes as each row's scope has them, so that no two scopes share a bucket."""
    if scopes is None:
        return hashes
    moved: Array = (hashes.T ^ (scopes & _HASH_MASK)).T
    return moved


@cache
def _coefficients(banding: Banding) -> tuple[Array, Array]:
    """Horner's rule, from the band's number through its values, as a dot product."""
    factors = powers(_BASE, banding.rows + 1).view(np.int64)
    return factors[-2::-1].copy(), (np.arange(1, banding.bands + 1) << 24) * factors[-1:]


def choose(threshold: float) -> Banding | None:
    """The cheapest banding that finds a pair at the threshold with probability ``RECALL``, if any does.

    The cost of a document is its band rows plus its false candidates, in a model corpus where it has
    100,000 strangers at similarity 0.02 and 40 relatives at half the threshold.
    """
    options = []
    for rows in range(_MIN_ROWS, MAX_ROWS + 1):
        agree = threshold**rows
        if Banding(MAX_BANDS, rows).probability(threshold) >= RECALL:
            bands = 1 if agree >= RECALL else math.ceil(math.log(1 - RECALL) / math.log1p(-agree))
            options.append(Banding(bands, rows))
    return min(
        options,
        key=lambda option: option.bands + 1e5 * option.probability(0.02) + 40 * option.probability(threshold / 2),
        default=None,
    )


def lowest_threshold() -> float:
    return next(percent / 100 for percent in range(1, 101) if choose(percent / 100))
