"""Rows of different lengths in one flat array, and the index arithmetic that goes with them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# These have one dimension, unless a docstring or a comment gives another shape.
Array: TypeAlias = NDArray[Any]  # for code that takes any type
Bools: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Int32s: TypeAlias = NDArray[np.int32]
Int64s: TypeAlias = NDArray[np.int64]
UInt32s: TypeAlias = NDArray[np.uint32]

NOTHING: Array = np.empty(0, np.int64)


@dataclass(slots=True)
class Ragged:
    """Row ``i`` is ``values[offsets[i]:offsets[i + 1]]``."""

    values: Array
    offsets: Array

    @classmethod
    def from_sizes(cls, values: Array, sizes: Array | Sequence[int]) -> Ragged:
        return cls(values, offsets_of(sizes))

    @classmethod
    def single(cls, values: Array) -> Ragged:
        return cls(values, np.array([0, len(values)]))

    @classmethod
    def empty(cls, rows: int, dtype: type = np.int32) -> Ragged:
        return cls(np.empty(0, dtype), np.zeros(rows + 1, np.int64))

    @classmethod
    def stack(cls, parts: Sequence[Ragged]) -> Ragged:
        if len(parts) == 1:
            return parts[0]
        values = np.concatenate([part.values for part in parts])
        return cls.from_sizes(values, np.concatenate([part.sizes for part in parts]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Array:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @property
    def sizes(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    def owners(self) -> Array:
        """The row of each value."""
        return np.arange(len(self)).repeat(self.sizes)

    def take(self, rows: Array) -> Ragged:
        starts = self.offsets[rows]
        sizes = self.offsets[rows + 1] - starts
        if len(rows) > 1 and (np.diff(rows) == 1).all():
            return Ragged.from_sizes(self.values[starts[0] : starts[-1] + sizes[-1]], sizes)
        if sizes.sum() > 128 * len(rows):  # long rows: slices spare an index array twice their size
            return Ragged.from_sizes(
                np.concatenate(
                    [self.values[a:b] for a, b in zip(starts.tolist(), (starts + sizes).tolist(), strict=True)]
                ),
                sizes,
            )
        return Ragged.from_sizes(self.values[ranges(starts, sizes)], sizes)

    def keep(self, mask: Array) -> Ragged:
        """The same rows, with only the values that ``mask`` marks."""
        kept = mask.nonzero()[0]
        return Ragged(self.values[kept], kept.searchsorted(self.offsets))

    def as_sets(self) -> Ragged:
        """Each row's distinct values, sorted."""
        values, filled = self.values.copy(), self.sizes.nonzero()[0]
        starts = self.offsets[filled]
        # From 15 values a row up, this beats one sort of them all with the row in the key.
        for start, end in pairwise([*starts.tolist(), len(values)]):
            values[start:end].sort()
        differs = is_group_start(values)
        differs[starts] = True
        return Ragged(values, self.offsets).keep(differs)

    def as_views(self) -> list[memoryview]:
        """Each row's bytes, without a copy."""
        data = np.ascontiguousarray(self.values).view(np.uint8).data
        return [data[start:end] for start, end in pairwise((self.offsets * self.values.itemsize).tolist())]

    def as_bytes(self) -> list[bytes]:
        data, bounds = self.values.tobytes(), (self.offsets * self.values.itemsize).tolist()
        return [data[start:end] for start, end in pairwise(bounds)]


class Growing:
    """Collects values in one array, which is resized in place. Joining pieces would hold them all twice."""

    def __init__(self, dtype: type) -> None:
        self.values: Array = np.empty(0, dtype)

    def extend(self, values: Array) -> None:
        self.values.resize(len(self.values) + len(values), refcheck=False)
        self.values[len(self.values) - len(values) :] = values

    def as_set(self) -> Array:
        """The distinct values, sorted. Nothing can be added afterwards."""
        values, size = self.values, 0
        values.sort()
        differs = is_group_start(values)
        for start in range(0, len(values), 1 << 20):
            kept = values[start : start + (1 << 20)][differs[start : start + (1 << 20)]]
            values[size : size + len(kept)], size = kept, size + len(kept)
        values.resize(size, refcheck=False)
        return values


def offsets_of(sizes: Array | Sequence[int]) -> Array:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=offsets[1:])
    return offsets


def ranges(starts: Array, sizes: Array) -> Array:
    """``arange(start, start + size)`` for each start and size, end to end."""
    offsets = offsets_of(sizes)
    indexes: Array = (starts - offsets[:-1]).repeat(sizes)
    indexes += np.arange(offsets[-1])
    return indexes


def slices(sizes: Array | Sequence[int], budget: int) -> Iterator[slice]:
    """Consecutive slices whose sizes add up to at most ``budget``, or that hold a single row."""
    offsets, start = offsets_of(sizes), 0
    while start < len(sizes):
        stop = max(start + 1, int(offsets.searchsorted(offsets[start] + budget, "right")) - 1)
        yield slice(start, stop)
        start = stop


def is_group_start(values: Array) -> Array:
    """True where a value differs from the one before it, and at the first."""
    differs = np.empty(len(values), bool)
    differs[:1] = True
    np.not_equal(values[1:], values[:-1], out=differs[1:])
    return differs


def groups_of(values: Array) -> tuple[Array, Array]:
    """The start and the length of each group of equal neighbours."""
    starts = is_group_start(values).nonzero()[0]
    return starts, np.append(starts[1:], len(values)) - starts


def among_first(groups: Array, most: int | None) -> Array:
    """True for the first ``most`` of each group of equal neighbours."""
    starts, sizes = groups_of(groups)
    first: Array = np.arange(len(groups)) - starts.repeat(sizes) < (len(groups) if most is None else most)
    return first


def distinct(values: Array) -> Array:
    """The sorted distinct values: on integers, several times faster than ``np.unique``."""
    ordered = values.flatten()
    ordered.sort()
    unique: Array = ordered[is_group_start(ordered)]
    return unique


def sorted_as_one(keys: Array, values: Array, is_merge: bool = False) -> tuple[Array, Array] | None:
    """Two ``int64`` columns, by key and then by value, if both fit one number. That is twice as quick as ``argsort``.

    ``is_merge`` says that they are a few sorted stretches, which a stable sort joins five times as quickly again.
    """
    if not len(keys):
        return keys, values
    lowest_key, lowest_value = int(keys.min()), int(values.min())
    width = (int(values.max()) - lowest_value).bit_length()
    if (int(keys.max()) - lowest_key).bit_length() + width > 63:
        return None
    both = keys - lowest_key
    both <<= width
    both |= values - lowest_value
    both.sort(kind="stable" if is_merge else None)
    return (both >> width) + lowest_key, (both & (1 << width) - 1) + lowest_value


def equal_ranges(ordered: Array, values: Array) -> tuple[Array, Array]:
    """Where each value's group starts in the sorted array, and its length."""
    starts = ordered.searchsorted(values)
    return starts, ordered.searchsorted(values, "right") - starts


def among(values: Array, ordered: Array) -> Array:
    """True for each value that the sorted array holds."""
    if not len(ordered):
        return np.zeros(values.shape, bool)
    found: Array = ordered.take(ordered.searchsorted(values), mode="clip") == values
    return found


def gains(groups: Array, starts: Array, ends: Array) -> Array:
    """For intervals in order of their group and then of their start: how much each adds to those before it."""
    reach = np.maximum.accumulate(groups << 32 | ends)
    added: Array = reach - np.maximum(groups << 32 | starts, np.append(0, reach[:-1])[: len(reach)])
    return added
