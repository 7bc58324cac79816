"""PostgreSQL's binary formats for arrays and for COPY, built and read by NumPy rather than value by value.

An array is a header, and then each element's length and value. A row of COPY is its number of columns, and then each
cell's length and value. All numbers are big-endian.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lshdb.sketch.arrays.ragged import Array, Bools, Int64s, Ragged, offsets_of

# A one-dimensional array gives cells of a fixed width. A Ragged gives arrays, and a list gives its bytes as they are.
Column: TypeAlias = Array | Ragged | list[bytes]

_ELEMENT_OIDS: dict[np.dtype[Any], int] = {np.dtype(np.int32): 23, np.dtype(np.int64): 20, np.dtype(np.float64): 701}
_TEXT_OID = 25
_ARRAY_HEADER = struct.Struct(">5i")  # dimensions, has NULLs, element type, length, lower bound
_PLAIN_ARRAY = struct.pack(">2i", 1, 0)  # how a header begins if the array has one dimension and no NULL
_ELEMENTS = {kind: np.dtype([("length", ">i4"), ("value", kind.newbyteorder(">"))]) for kind in _ELEMENT_OIDS}
_PIECE_BYTES = 4 << 20  # A longer cell is encoded only as it is sent, so that it is never held twice.
_COPY_START = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_COPY_END = b"\xff\xff"


# Arrays


def binary_array(values: Array) -> bytes:
    header = _ARRAY_HEADER.pack(1, 0, _ELEMENT_OIDS[values.dtype], values.size, 1)
    return header + _elements(values).tobytes() if values.size else header


def text_array(texts: list[str]) -> bytes:
    values = list(map(str.encode, texts))
    lengths = _lengths(values).astype(">i4").view("V4").tolist()
    return _ARRAY_HEADER.pack(1, 0, _TEXT_OID, len(values), 1) + b"".join(_interleave([lengths, values]))


def read_arrays(sent: Sequence[bytes], kind: type = np.int32) -> Ragged:
    """A row for each output of ``array_send``. An array with NULLs, which only damage makes, is read as empty."""
    bodies = [array[_ARRAY_HEADER.size :] if array.startswith(_PLAIN_ARRAY) else b"" for array in sent]
    elements = np.frombuffer(b"".join(bodies), _ELEMENTS[np.dtype(kind)])
    return Ragged.from_sizes(elements["value"].astype(kind), _lengths(bodies) // elements.itemsize)


def read_times(sent: Sequence[bytes]) -> Int64s:
    """Microseconds since 2000, from the outputs of ``timestamptz_send``."""
    return np.frombuffer(b"".join(sent), ">i8").astype(np.int64)


def _elements(values: Array) -> Array:
    elements = np.empty(values.size, _ELEMENTS[values.dtype])
    elements["length"] = values.itemsize
    elements["value"] = values.ravel()
    return elements


# COPY


class _LongCell(NamedTuple):
    row: int
    place: int  # in the row's encoded bytes, where it belongs
    value: Array | bytes


class _FixedFields:
    """Consecutive fields of a row that each have a fixed width. NumPy packs them for all rows at once."""

    def __init__(self, rows: int) -> None:
        self.width = 0
        self._rows = rows
        self._fields: list[tuple[np.dtype[Any], Any]] = []

    def add(self, kind: Any, values: Any) -> None:
        """``values`` is one for all rows, or one for each."""
        self._fields.append((np.dtype(kind), values))
        self.width += np.dtype(kind).itemsize

    def packed(self) -> Array:
        packed = np.empty(self._rows, [(f"f{number}", kind) for number, (kind, _) in enumerate(self._fields)])
        for number, (_, values) in enumerate(self._fields):
            packed[f"f{number}"] = values
        return packed

    def for_each_row(self) -> list[bytes]:
        return list(self.packed().view(f"V{self.width}").tolist())


class Rows:
    """Rows encoded for binary COPY. The fixed-width columns before the first other one can be filled in afterwards.

    So a batch can be encoded before it has the lock, under which it gets its ids.
    """

    def __init__(self, **columns: Column) -> None:
        self.names = list(columns)
        self._places: dict[str, int] = {}  # in a row, of the columns that can be filled in
        self._long_cells: list[_LongCell] = []
        count = len(next(iter(columns.values())))

        # A row alternates between some fields of a fixed width and one value that varies in length. ``pieces`` has a
        # list for each of those, with its bytes in every row.
        pieces: list[list[bytes]] = []
        row_sizes = np.zeros(count, np.int64)
        fixed = _FixedFields(count)
        fixed.add(">i2", len(columns))
        for name, column in columns.items():
            if isinstance(column, np.ndarray):
                fixed.add(">i4", column.itemsize)
                if not pieces:
                    self._places[name] = fixed.width
                fixed.add(column.dtype.newbyteorder(">"), column)
                continue
            lengths = _add_header(fixed, column)
            is_long = lengths > _PIECE_BYTES
            row_sizes += fixed.width
            self._long_cells += [
                _LongCell(row, int(row_sizes[row]), column[row]) for row in is_long.nonzero()[0].tolist()
            ]
            row_sizes += np.where(is_long, 0, lengths)
            pieces += [fixed.for_each_row(), _short_cells(column, is_long)]
            fixed = _FixedFields(count)

        self._long_cells.sort(key=lambda cell: (cell.row, cell.place))
        self._offsets = offsets_of(row_sizes + fixed.width)
        if pieces and fixed.width:
            pieces.append(fixed.for_each_row())
        self._data = np.frombuffer(bytearray().join(_interleave(pieces)) if pieces else fixed.packed(), np.uint8)

    def fill(self, **columns: Array) -> None:
        for name, values in columns.items():
            # A row may start at any byte, so this view has a value at every byte.
            kind = values.dtype.newbyteorder(">")
            everywhere = np.ndarray(max(len(self._data) - kind.itemsize + 1, 0), kind, self._data, strides=(1,))
            everywhere[self._offsets[:-1] + self._places[name]] = values

    def stream(self, chosen: Bools | None = None) -> Iterator[memoryview]:
        """The whole COPY stream, or that of the rows which the mask marks."""
        body = self._data.data
        offsets = self._offsets
        if chosen is not None and not chosen.all():
            # Where each stretch of chosen rows starts and ends.
            bounds = offsets[np.diff(chosen, prepend=False, append=False).nonzero()[0]].reshape(-1, 2)
            body = memoryview(b"".join([body[start:end] for start, end in bounds.tolist()]))
            offsets = offsets_of(np.diff(offsets) * chosen)

        yield memoryview(_COPY_START)
        sent = 0
        for row, place, value in self._long_cells:
            if chosen is None or chosen[row]:
                cell_start = int(offsets[row]) + place
                yield body[sent:cell_start]
                yield from _in_pieces(value)
                sent = cell_start
        yield body[sent:]
        yield memoryview(_COPY_END)


def _add_header(fixed: _FixedFields, column: Ragged | list[bytes]) -> Int64s:
    """Add what comes before a cell's varying bytes, and return the number of those in each row."""
    if isinstance(column, list):
        lengths = _lengths(column)
        fixed.add(">i4", lengths)
        return lengths
    lengths = column.sizes * _ELEMENTS[column.values.dtype].itemsize
    fixed.add(">i4", _ARRAY_HEADER.size + lengths)
    for value in (1, 0, _ELEMENT_OIDS[column.values.dtype], column.sizes, 1):
        fixed.add(">i4", value)
    return lengths


def _short_cells(column: Ragged | list[bytes], is_long: Bools) -> list[bytes]:
    """Each cell's varying bytes, and none for a long cell."""
    if isinstance(column, list):
        return [b"" if long else cell for cell, long in zip(column, is_long, strict=True)] if is_long.any() else column
    if is_long.any():
        column = Ragged.from_sizes(column.take((~is_long).nonzero()[0]).values, column.sizes * ~is_long)
    return Ragged(_elements(column.values), column.offsets).as_bytes()


def _in_pieces(value: Array | bytes) -> Iterator[memoryview]:
    step = _PIECE_BYTES // 16  # An element takes up to twelve bytes.
    for start in range(0, len(value), step):
        piece = value[start : start + step]
        yield memoryview(piece) if isinstance(piece, bytes) else _elements(piece).view(np.uint8).data


def _lengths(values: Sequence[bytes]) -> Int64s:
    return np.fromiter(map(len, values), np.int64, len(values))


def _interleave(columns: list[list[bytes]]) -> list[bytes]:
    """The first of each, then the second of each, and so on."""
    mixed = [b""] * (len(columns) * len(columns[0]))
    for number, column in enumerate(columns):
        mixed[number :: len(columns)] = column
    return mixed
