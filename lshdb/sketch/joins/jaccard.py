"""Exact Jaccard similarity of many pairs at once, and a bound that spares most of the work."""

import numpy as np

from lshdb.sketch.arrays.ragged import Array, Ragged, among, slices
from lshdb.sketch.shingles import Sets

_MERGED = 1 << 16  # shingles merged at a time
_BITMAP_BITS = 512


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
        both = rows.take(np.concatenate([first[part], second[part]]))
        count = part.stop - part.start
        keys = np.tile(np.arange(count) << 32, 2).repeat(both.sizes)
        keys += both.values
        keys.sort(kind="stable")  # two sorted runs, so this is one merge
        repeats = (keys[1:] == keys[:-1]).nonzero()[0]
        shared[part] = np.diff(repeats.searchsorted(totals[part].cumsum()), prepend=0)
    return shared


def jaccard(sets: Sets, first: Array, second: Array) -> Array:
    """The similarity of sets ``first[i]`` and ``second[i]``; 0 if either is empty, or their scopes differ."""
    similarity = _ratio(sets.shingles, first, second)
    confirmable = sets.confirm.sizes > 0
    small = (confirmable[first] & confirmable[second]).nonzero()[0]
    if len(small):
        similarity[small] = np.minimum(similarity[small], _ratio(sets.confirm, first[small], second[small]))
    if sets.scopes is not None:
        similarity[sets.scopes[first] != sets.scopes[second]] = 0
    return similarity


def _ratio(rows: Ragged, first: Array, second: Array) -> Array:
    shared, sizes = overlap(rows, first, second), rows.sizes
    ratio: Array = shared / np.maximum(sizes[first] + sizes[second] - shared, 1)
    return ratio


def bitmaps(shingles: Ragged) -> Array:
    """Shape (sets, 8): each shingle flips one of its set's 512 bits.

    Sandes, Teodoro and Melo, "Bitmap filter: speeding up exact set similarity joins with bitwise operations".
    """
    maps, sizes = np.empty((len(shingles), _BITMAP_BITS // 8), np.uint8), shingles.sizes
    for part in slices(sizes + _BITMAP_BITS // 8, _MERGED):
        places = (np.arange(part.stop - part.start) * _BITMAP_BITS).repeat(sizes[part])
        places += shingles.values[shingles.offsets[part.start] : shingles.offsets[part.stop]] & (_BITMAP_BITS - 1)
        flips = np.zeros((part.stop - part.start) * _BITMAP_BITS, np.uint8)
        np.add.at(flips, places, np.uint8(1))
        maps[part] = np.packbits(flips & 1).reshape(-1, _BITMAP_BITS // 8)
    return maps.view(np.uint64)


def may_match(maps: Array, sizes: Array, first: Array, second: Array, threshold: float) -> Array:
    """False only for pairs that are certainly below the threshold."""
    flipped = maps.take(first, axis=0)
    flipped ^= maps.take(second, axis=0)
    counts = np.bitwise_count(flipped).view(np.uint16)
    # Adding neighbouring bytes, then the four 16-bit lanes, is far quicker than a sum over a short axis.
    lanes = ((counts & 0xFF) + (counts >> 8)).view(np.uint64).ravel()
    differing = (lanes * np.uint64(0x0001000100010001) >> np.uint64(48)).view(np.int64)
    size_a, size_b = sizes[first], sizes[second]
    allowed = (size_a + size_b) * ((1 - threshold) / (1 + threshold)) + 1e-6
    possible: Array = np.maximum(differing, np.abs(size_a - size_b)) <= allowed
    return possible
