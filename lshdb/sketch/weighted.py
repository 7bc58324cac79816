"""Signatures of weighted sets: two agree at a position with the probability of their weighted similarity.

Ioffe, "Improved consistent sampling, weighted minhash and L1 sketching" (2010). For each position, an item's random
numbers cut the logarithm of its weight into steps, and give each step a rank. The value is a hash of the item and step
with the least rank. Those numbers come from the item's hash, so no vocabulary is needed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lshdb.sketch.arrays.hashing import mix
from lshdb.sketch.arrays.ragged import Array, Ragged, groups_of

_DRAWS = 1 << 20  # held at a time, for the distinct items
_CELLS = 1 << 16  # ranks worked out at a time


class _Draws(NamedTuple):
    """Each has the shape (items, positions). In the paper they are r, beta, and ln c - r(1 - beta)."""

    step: Array
    offset: Array
    rank: Array


def samples(shingles: Ragged, weights: Array, num_perm: int) -> Array:
    """Shape (sets, num_perm), ``int32``, for sets that are not empty."""
    result = np.empty((len(shingles), num_perm), np.int32)
    items, item_at = np.unique(shingles.values, return_inverse=True)
    logarithms, width = np.log(weights).astype(np.float32), max(1, _DRAWS // max(len(items), 1))
    for first in range(0, num_perm, width):
        positions = np.arange(first, min(first + width, num_perm))
        draws = _draw(items, positions)
        for rows, cells in _of_equal_size(shingles, _CELLS // len(positions)):
            chosen, steps = _least(draws, item_at[cells], logarithms[cells])
            named = _seeds(shingles.values[chosen + cells[:, :1]], positions)
            named += mix(steps.astype(np.int64).view(np.uint64))
            result[rows, first : first + width] = mix(named).view(np.int32)[:, 1::2]
    return result


def _of_equal_size(shingles: Ragged, most_items: int) -> Iterator[tuple[Array, Array]]:
    """Some sets at a time, and a table of where their items are."""
    order = shingles.sizes.argsort(kind="stable")
    sizes = shingles.sizes[order]
    for start, count in zip(*groups_of(sizes), strict=True):
        step = max(1, most_items // sizes[start])
        for at in range(start, start + count, step):
            rows = order[at : min(at + step, start + count)]
            yield rows, shingles.offsets[rows, None] + np.arange(sizes[start])


def _seeds(items: Array, positions: Array) -> Array:
    seeds: Array = mix(((positions + 1) << 32 | items.view(np.uint32)).view(np.uint64))
    return seeds


def _draw(items: Array, positions: Array) -> _Draws:
    first = _seeds(items[:, None], positions)
    second = mix(first + np.uint64(1))
    offset = (mix(second + np.uint64(1)) >> np.uint64(11)) * 2.0**-53
    step = _gamma(first)
    # Single precision is twice as quick, and hides the last bits in which processors' logarithms differ.
    return _Draws(*(part.astype(np.float32) for part in (step, offset, np.log(_gamma(second)) - step * (1 - offset))))


def _gamma(bits: Array) -> Array:
    """Gamma(2, 1), from two uniform halves."""
    halves = bits.view(np.uint32) + 0.5
    drawn: Array = -np.log(halves[:, 0::2] * halves[:, 1::2] * 2.0**-64)
    return drawn


def _least(draws: _Draws, items: Array, logarithms: Array) -> tuple[Array, Array]:
    """For each set and position, the place of the item with the least rank, and its step."""
    step, steps, ranks = (column.take(items, axis=0, mode="clip") for column in draws)
    steps += logarithms[..., None] / step
    np.floor(steps, out=steps)
    ranks -= np.multiply(step, steps, out=step)
    chosen = ranks.argmin(axis=1)
    return chosen, np.take_along_axis(steps, chosen[:, None], axis=1)[:, 0]
