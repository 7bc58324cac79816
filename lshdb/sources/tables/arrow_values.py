"""Arrow's values as Python's, including the times that Python has no type for."""

from collections.abc import Iterator
from typing import Any

import numpy as np


class ExactTime(str):
    """A time as ISO text, with the number that Arrow holds, so that it can be written out again unchanged."""

    ticks: int


def rows_at_a_time(rows: int, size: int) -> int:
    """How many rows of a table of this size in bytes to turn into Python objects at once."""
    return max(1, min(1024, (4 << 20) * rows // max(size, 1)))


def batch_records(batch: Any) -> Iterator[dict[str, Any]]:
    step = rows_at_a_time(len(batch), batch.nbytes + len(batch) * sum(map(longest_in_dictionary, batch.columns)))
    for start in range(0, len(batch), step):
        yield from arrow_records(batch.slice(start, step))


def leaves(column: Any) -> Iterator[Any]:
    """The arrays of plain values inside a column of structs, lists or maps."""
    from pyarrow import types

    if types.is_struct(column.type):
        for inner in column.flatten():
            yield from leaves(inner)
    elif types.is_nested(column.type) and hasattr(column, "values"):
        yield from leaves(column.values)
    else:
        yield column


def longest_in_dictionary(column: Any) -> int:
    """In bytes. A dictionary holds a value once, but in Python each row has a copy of its own."""
    from pyarrow import types

    longest = 0
    for leaf in leaves(column):
        if types.is_dictionary(leaf.type) and str(leaf.type.value_type).endswith(("string", "binary")):
            from pyarrow import compute

            longest += compute.max(compute.binary_length(leaf.dictionary)).as_py() or 0
    return longest


def arrow_records(batch: Any) -> list[dict[str, Any]]:
    columns = map(_values, batch.columns)
    return [dict(zip(batch.schema.names, row, strict=True)) for row in zip(*columns, strict=True)]


def _values(column: Any) -> list[Any]:
    # Nanoseconds need pandas, and no library holds a year past 9999.
    if "[ns" not in str(column.type):
        try:
            return list(column.to_pylist())
        except (OverflowError, ValueError):
            pass
    return list(map(_value, column))


def _value(scalar: Any) -> Any:
    from pyarrow import types

    kind = scalar.type
    if not scalar.is_valid:
        return None
    if types.is_dictionary(kind):
        return _value(scalar.value)
    if types.is_struct(kind):
        return {name: _value(scalar[name]) for name in scalar}
    if types.is_map(kind):
        return [(_value(entry[0]), _value(entry[1])) for entry in scalar.values]
    if types.is_nested(kind):
        return list(map(_value, scalar.values))
    if not types.is_temporal(kind) or types.is_interval(kind):
        return scalar.as_py()
    unit: Any = getattr(kind, "unit", "D" if types.is_date32(kind) else "ms")
    text = str(np.datetime64(scalar.value, unit))
    if "." in text:  # as Python prints it: with no fraction, or six digits unless nine are needed
        whole, fraction = text.split(".")
        text = whole + f".{fraction:0<9}".removesuffix("000").removesuffix(".000000")
    if types.is_duration(kind):
        text = str(np.timedelta64(scalar.value, unit))
    exact = ExactTime(
        text.partition("T")[2] if types.is_time(kind) else text + "+00:00" * bool(getattr(kind, "tz", None))
    )
    exact.ticks = scalar.value
    return exact
