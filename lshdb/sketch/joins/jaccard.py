"""Exact scores of many pairs at once, and a bound that spares most of the work.

For weighted sets, the overlap is the sum of the lesser weights, and a set's size the sum of its own.
"""

import numpy as np

from lshdb.sketch.arrays.ragged import Array, Ragged, among, is_group_start, slices
from lshdb.sketch.shingles import Sets

_MERGED = 1 << 16  # shingles merged at a time
_FEWEST_BITS, _BITS_FOR_A_DIFFERENCE = 512, 8
_LANES = 32


def overlap(rows: Ragged, first: Array, second: Array) -> Array:
    """How many values rows ``first[i]`` and ``second[i]`` share. Rows are sorted sets of ``int32``."""
    sizes = rows.sizes
    totals = sizes[first] + sizes[second]
    shared = np.empty(len(first), np.int64)
    for part in slices(totals, _MERGED):
        if totals[part.start] > _MERGED:  # one pair of long sets
            a, b = rows[first[part.start]], rows[second[part.start]]
            shared[part] = sum(int(among(a[at : at + _MERGED], b).sum()) for at in range(0, len(a), _MERGED))
            continue
        keys = _by_pair(rows, first[part], second[part])
        keys.sort(kind="stable")  # two sorted runs, so this is one merge
        repeats = (keys[1:] == keys[:-1]).nonzero()[0]
        shared[part] = np.diff(repeats.searchsorted(totals[part].cumsum()), prepend=0)
    return shared


def _weighted_overlap(rows: Ragged, weights: Ragged, first: Array, second: Array) -> Array:
    sizes = rows.sizes
    totals, shared = sizes[first] + sizes[second], np.empty(len(first))
    for part in slices(totals, _MERGED):
        keys = _by_pair(rows, first[part], second[part])
        order = keys.argsort(kind="stable")
        repeats = (~is_group_start(keys[order])).nonzero()[0]
        own = weights.take(np.concatenate([first[part], second[part]])).values
        lesser = np.minimum(own[order[repeats]], own[order[repeats - 1]])
        shared[part] = np.bincount(totals[part].cumsum().searchsorted(repeats, "right"), lesser, len(totals[part]))
    return shared


def _by_pair(rows: Ragged, first: Array, second: Array) -> Array:
    """The values of all first rows and then of all second ones, each below its pair's number."""
    both = rows.take(np.concatenate([first, second]))
    keys: Array = np.tile(np.arange(len(first)) << 32, 2).repeat(both.sizes)
    keys += both.values
    return keys


def jaccard(sets: Sets, first: Array, second: Array) -> Array:
    """The similarity of sets ``first[i]`` and ``second[i]``; 0 if either is empty, or their scopes differ."""
    return scores(sets, first, second, by_containment=False)


def scores(sets: Sets, first: Array, second: Array, by_containment: bool) -> Array:
    """The same; or by containment, the share of the first set that the second holds."""
    if (weights := sets.weight_rows) is None:
        shared = overlap(sets.shingles, first, second)
    else:
        shared = _weighted_overlap(sets.shingles, weights, first, second)
    totals = sets.totals()
    return _confirmed(sets, first, second, ratio(shared, totals[first], totals[second], by_containment), by_containment)


def ratio(shared: Array, first_size: Array, second_size: Array, by_containment: bool) -> Array:
    whole = first_size if by_containment else first_size + second_size - shared
    result: Array = shared / np.where(whole > 0, whole, 1)
    return result


def _confirmed(sets: Sets, first: Array, second: Array, found: Array, by_containment: bool) -> Array:
    """Scores by the shingles alone, lowered in place where the second hashes of small sets, or the scopes, disagree."""
    sizes = sets.confirm.sizes
    if len(small := ((sizes[first] > 0) & (sizes[second] > 0)).nonzero()[0]):
        a, b = first[small], second[small]
        shared = overlap(sets.confirm, a, b)
        if sets.weights is None:
            found[small] = np.minimum(found[small], ratio(shared, sizes[a], sizes[b], by_containment))
        else:
            found[small] *= np.minimum(shared / np.maximum(overlap(sets.shingles, a, b), 1), 1)
    if sets.scopes is not None:
        found[sets.scopes[first] != sets.scopes[second]] = 0
    return found


def bitmaps(shingles: Ragged, threshold: float) -> Array:
    """A row of 64-bit words for each set, in which each shingle flips one bit.

    It is several times as wide as the difference that the threshold allows, or differences would cancel out.
    Sandes, Teodoro and Melo, "Bitmap filter: speeding up exact set similarity joins with bitwise operations".
    """
    allowed = 2 * len(shingles.values) / max(len(shingles), 1) * (1 - threshold) / (1 + threshold)
    bits = max(_FEWEST_BITS, 1 << int(_BITS_FOR_A_DIFFERENCE * allowed).bit_length())
    maps, sizes = np.empty((len(shingles), bits // 8), np.uint8), shingles.sizes
    for part in slices(sizes + bits // 8, _MERGED):
        places = (np.arange(part.stop - part.start) * bits).repeat(sizes[part])
        places += shingles.values[shingles.offsets[part.start] : shingles.offsets[part.stop]] & (bits - 1)
        flips = np.zeros((part.stop - part.start) * bits, np.uint8)
        np.add.at(flips, places, np.uint8(1))
        maps[part] = np.packbits(flips & 1).reshape(-1, bits // 8)
    return maps.view(np.uint64)


def may_match(maps: Array, sizes: Array, first: Array, second: Array, threshold: float) -> Array:
    """False only for pairs that are certainly below the threshold."""
    size_a, size_b = sizes[first], sizes[second]
    allowed = (size_a + size_b) * ((1 - threshold) / (1 + threshold)) + 1e-6
    possible: Array = np.abs(size_a - size_b) <= allowed
    places, step = possible.nonzero()[0], max(1, _MERGED // 2 // maps.shape[1])
    for start in range(0, len(places), step):
        part = places[start : start + step]
        flipped = maps.take(first[part], axis=0)
        flipped ^= maps.take(second[part], axis=0)
        counts = np.bitwise_count(flipped).view(np.uint16)
        # Adding neighbouring bytes, then four 16-bit lanes, is far quicker than a sum over a short axis.
        pooled = ((counts & 0xFF) + (counts >> 8)).view(np.uint64)
        differing = (pooled * np.uint64(0x0001000100010001) >> np.uint64(48)).view(np.int64)
        possible[part] = np.einsum("ij->i", differing) <= allowed[part]
    return possible


def lanes(sets: Sets) -> Array:
    """Shape (sets, 32): for weighted sets, what ``bitmaps`` is for plain ones. Each item's weight goes to one lane."""
    places = sets.shingles.owners() * _LANES + (sets.shingles.values & _LANES - 1)
    return np.bincount(places, sets.weights, len(sets) * _LANES).reshape(-1, _LANES)


def may_match_weighted(sums: Array, totals: Array, first: Array, second: Array, threshold: float) -> Array:
    """False only for pairs that are certainly below the threshold: pooling weights can only raise the overlap."""
    shared = np.empty(len(first))
    for at in range(0, len(first), _MERGED // _LANES):
        part = slice(at, at + _MERGED // _LANES)
        shared[part] = np.minimum(sums[first[part]], sums[second[part]]).sum(axis=1)
    possible: Array = ratio(shared, totals[first], totals[second], by_containment=False) >= threshold - 1e-6
    return possible
