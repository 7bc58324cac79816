"""The 64-bit arithmetic under every stored hash. Changing anything here changes the stored format.

Both halves of each multiplier are below 2**31, so that SQL can multiply by it in ``bigint``.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from lshdb.sketch.arrays.ragged import Array, offsets_of

MULTIPLIER = 0x5851F42D4C957F2D
_FEW_TOKENS = 512
_MOST_POINTS = 1 << 19  # hashed at a time
_INVERSE = pow(MULTIPLIER, -1, 2**64)
# The constants of Pelle Evensen's Moremur mixer.
_FIRST, _SECOND, _SHORT_SHIFT, _LONG_SHIFT = (
    np.array(n, np.uint64) for n in (0x3C79AC492BA7B653, 0x1C69B3F74AC4AE35, 27, 33)
)


def mix(values: Array) -> Array:
    """Scramble ``uint64`` values in place, one to one."""
    values ^= values >> _SHORT_SHIFT
    values *= _FIRST
    values ^= values >> _LONG_SHIFT
    values *= _SECOND
    values ^= values >> _SHORT_SHIFT
    return values


def powers(base: int, count: int) -> Array:
    """``base**0 … base**(count - 1)`` modulo 2**64."""
    return _powers(base, 1 << (count - 1).bit_length())[:count]


@cache
def _powers(base: int, count: int) -> Array:
    factors = np.full(count, base, np.uint64)
    factors[0] = 1
    return np.multiply.accumulate(factors, out=factors)


def hash_spans(points: Array, starts: Array) -> Array:
    """One token for each span of code points, from its start to the next; trailing zeros do not count.

    A token is ``mix(sum(point[i] * MULTIPLIER**i))``, with ``i`` counted from the span's start.
    """
    sums = _span_sums(
        points[:_MOST_POINTS], starts[: starts.searchsorted(_MOST_POINTS)] if len(points) > _MOST_POINTS else starts
    )
    for at in range(_MOST_POINTS, len(points), _MOST_POINTS):  # only a text without spaces comes in so long a piece
        inside = starts[len(sums) : starts.searchsorted(at + _MOST_POINTS)] - at
        more = _span_sums(points[at : at + _MOST_POINTS], np.append(0, inside))
        if len(sums) and not (len(inside) and inside[0] == 0):
            sums[-1:] += more[:1] * np.uint64(pow(MULTIPLIER, at - int(starts[len(sums) - 1]), 2**64))
        sums = np.concatenate([sums, more[1:]])
    return mix(sums)


def hash_strings(strings: Sequence[str]) -> Array:
    """A token for each, taken as it is. The leading U+0001 tells an empty string, and keeps these apart from words."""
    points = np.frombuffer("\x01".join(["", *strings]).encode("utf-32-le", "surrogatepass"), np.uint32)
    return hash_spans(points, offsets_of([len(string) + 1 for string in strings])[:-1])


def _span_sums(points: Array, starts: Array) -> Array:
    sums: Array = np.add.reduceat(points * powers(MULTIPLIER, len(points)), starts)
    sums *= powers(_INVERSE, len(points))[starts]
    return sums


def hash_windows(tokens: Array, size: int) -> Array:
    """The unmixed hash of the ``size`` tokens from each position. Zeros stand in past the end."""
    factors = powers(MULTIPLIER, size)
    if size <= len(tokens) <= _FEW_TOKENS:  # slower for each token, but one call of NumPy in place of several
        return np.correlate(tokens, factors, "full")[size - 1 :]
    sums = tokens.copy()
    for step in range(1, size):
        sums[:-step] += tokens[step:] * factors[step : step + 1]
    return sums


class Stretches:
    """The unmixed hash of any stretch of some code points, each in constant time."""

    def __init__(self, points: Array) -> None:
        self._sums = np.zeros(len(points) + 1, np.uint64)
        np.multiply(points, powers(MULTIPLIER, len(points) + 1)[:-1], out=self._sums[1:])
        np.add.accumulate(self._sums, out=self._sums)

    def __call__(self, starts: Array, ends: Array) -> Array:
        """Zeros stand in past the end."""
        hashes: Array = self._sums.take(ends, mode="clip") - self._sums.take(starts)
        hashes *= powers(_INVERSE, len(self._sums)).take(starts)
        return hashes.view(np.int64)
