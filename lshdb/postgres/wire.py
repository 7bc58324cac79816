"""PostgreSQL's binary formats for arrays and COPY, built and read by NumPy rather than value by value."""

import struct
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from psycopg.adapt import AdaptersMap, Dumper
from psycopg.pq import Format
from psycopg.types.string import StrDumperUnknown

from lshdb.sketch.arrays.ragged import Array, Ragged, offsets_of

Column: TypeAlias = Array | Ragged | list[bytes]

_ELEMENT_OIDS: dict[np.dtype[Any], int] = {np.dtype("i4"): 23, np.dtype("i8"): 20, np.dtype("f8"): 701}
_TEXT_OID = 25
_ARRAY_HEADER = struct.Struct(">5i")  # dimensions, has NULLs, element type, length, lower bound
_PLAIN_ARRAY = struct.pack(">2i", 1, 0)
_ELEMENTS = {kind: np.dtype([("length", ">i4"), ("value", kind.newbyteorder(">"))]) for kind in _ELEMENT_OIDS}
_PIECE_BYTES = 4 << 20
_COPY_START = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_COPY_END = b"\xff\xff"


class Integers(bytes):
    oid = 1007


class Bigints(bytes):
    oid = 1016


class Doubles(bytes):
    oid = 1022


class Texts(bytes):
    oid = 1009


def _dumper(array_oid: int) -> type[Dumper]:
    class Encoded(Dumper):
        format = Format.BINARY
        oid = array_oid

        def dump(self, obj: bytes) -> bytes:
            return obj

    return Encoded


_DUMPERS = {kind: _dumper(kind.oid) for kind in (Integers, Bigints, Doubles, Texts)}
_UNTYPED = _dumper(0)
_ARRAYS: dict[np.dtype[Any], type[bytes]] = {np.dtype("i4"): Integers, np.dtype("i8"): Bigints, np.dtype("f8"): Doubles}


def register(adapters: AdaptersMap) -> None:
    for kind, dumper in _DUMPERS.items():
        adapters.register_dumper(kind, dumper)


def register_untyped(adapters: AdaptersMap) -> None:
    """Leave it to the statement to say of which type bytes and strings are."""
    adapters.register_dumper(bytes, _UNTYPED)
    adapters.register_dumper(str, StrDumperUnknown)


def binary_array(values: Array) -> bytes:
    header = _ARRAY_HEADER.pack(1, 0, _ELEMENT_OIDS[values.dtype], values.size, 1)
    return header + _elements(values).tobytes() if values.size else header


def parameter(value: Any) -> Any:
    """A NumPy array becomes an array of its type, and a list of strings ``text[]``."""
    if isinstance(value, np.ndarray):
        return _ARRAYS[value.dtype](binary_array(value))
    if isinstance(value, list):
        return Texts(_variable_array(_TEXT_OID, list(map(str.encode, value))))
    return value


def _variable_array(oid: int, values: list[bytes]) -> bytes:
    lengths = _lengths(values).astype(">i4").view("V4").tolist()
    return _ARRAY_HEADER.pack(1, 0, oid, len(values), 1) + b"".join(_interleave([lengths, values]))


def read_times(sent: Sequence[bytes]) -> Array:
    """From the output of ``timestamptz_send``."""
    return np.frombuffer(b"".join(sent), ">i8").astype(np.int64)


def read_arrays(sent: Sequence[bytes], kind: type = np.int32) -> Ragged:
    """Rows from the output of ``array_send``; one with NULLs, which only damage makes, is empty."""
    bodies = [array[_ARRAY_HEADER.size :] if array.startswith(_PLAIN_ARRAY) else b"" for array in sent]
    elements = np.frombuffer(b"".join(bodies), _ELEMENTS[np.dtype(kind)])
    return Ragged.from_sizes(elements["value"].astype(kind), _lengths(bodies) // elements.itemsize)


class Rows:
    """Rows encoded for binary COPY. The leading fixed-width columns can still be filled in afterwards.

    A one-dimensional array gives fixed-width values; a Ragged, arrays; a list, bytes as they are.
    """

    def __init__(self, **columns: Column) -> None:
        self.names, self._count = list(columns), len(next(iter(columns.values())))
        self._places: dict[str, int] = {}
        pieces: list[list[bytes]] = []
        fixed: list[tuple[Any, Any]] = [(">i2", len(columns))]
        sizes = np.zeros(self._count, np.int64)
        long_cells: list[tuple[int, int, Array | bytes]] = []  # row, place in the row, and value
        for name, column in columns.items():
            if isinstance(column, np.ndarray):
                fixed += [(">i4", column.itemsize), (column.dtype.newbyteorder(">"), column)]
                if not pieces:
                    self._places[name] = _width(fixed[:-1])
                continue
            if isinstance(column, Ragged):
                width = column.values.itemsize
                lengths = column.sizes * (4 + width)
                header = (_ARRAY_HEADER.size + lengths, 1, 0, _ELEMENT_OIDS[column.values.dtype], column.sizes, 1)
                fixed += [(">i4", value) for value in header]
            else:
                fixed.append((">i4", lengths := _lengths(column)))
            is_long, sizes = lengths > _PIECE_BYTES, sizes + _width(fixed)
            long_cells += [(row, int(sizes[row]), column[row]) for row in is_long.nonzero()[0].tolist()]
            pieces += [_rows(_pack(fixed, self._count)), _short_cells(column, is_long)]
            sizes, fixed = sizes + np.where(is_long, 0, lengths), []
        # These are encoded only as they are sent.
        self._long_cells = sorted(long_cells, key=lambda cell: cell[:2])
        self._offsets = offsets_of(sizes + _width(fixed))
        if pieces and fixed:
            pieces.append(_rows(_pack(fixed, self._count)))
        self._data = np.frombuffer(
            bytearray().join(_interleave(pieces)) if pieces else _pack(fixed, self._count), np.uint8
        )

    def fill(self, **columns: Array) -> None:
        for name, values in columns.items():
            # A view with a value at every byte, since rows start anywhere.
            kind = values.dtype.newbyteorder(">")
            everywhere = np.ndarray(max(len(self._data) - kind.itemsize + 1, 0), kind, self._data, strides=(1,))
            everywhere[self._offsets[:-1] + self._places[name]] = values

    def stream(self, chosen: Array | None = None) -> Iterator[memoryview]:
        """The whole COPY stream, or that of the rows which a mask marks."""
        body, offsets = self._data.data, self._offsets
        if chosen is not None and not chosen.all():
            bounds = offsets[np.diff(chosen, prepend=False, append=False).nonzero()[0]].reshape(-1, 2)
            body = memoryview(b"".join([body[start:end] for start, end in bounds.tolist()]))
            offsets = offsets_of(np.diff(offsets) * chosen)
        yield memoryview(_COPY_START)
        done = 0
        for row, place, value in self._long_cells:
            if chosen is None or chosen[row]:
                yield body[done : (done := int(offsets[row]) + place)]
                for at in range(0, len(value), _PIECE_BYTES // 16):
                    piece = value[at : at + _PIECE_BYTES // 16]
                    yield memoryview(piece) if isinstance(piece, bytes) else _elements(piece).view(np.uint8).data
        yield body[done:]
        yield memoryview(_COPY_END)


def _short_cells(column: Ragged | list[bytes], is_long: Array) -> list[bytes]:
    """Each cell's bytes, and none for a long one."""
    if isinstance(column, list):
        return [b"" if long else cell for cell, long in zip(column, is_long, strict=True)] if is_long.any() else column
    if is_long.any():
        column = Ragged.from_sizes(column.take((~is_long).nonzero()[0]).values, column.sizes * ~is_long)
    return Ragged(_elements(column.values), column.offsets).as_bytes()


def _width(fields: list[tuple[Any, Any]]) -> int:
    return sum(np.dtype(kind).itemsize for kind, _ in fields)


def _elements(values: Array) -> Array:
    elements = np.empty(values.size, _ELEMENTS[values.dtype])
    elements["length"] = values.itemsize
    elements["value"] = values.ravel()
    return elements


def _lengths(values: Sequence[bytes]) -> Array:
    return np.fromiter(map(len, values), np.int64, len(values))


def _pack(fields: list[tuple[Any, Any]], count: int) -> Array:
    packed = np.empty(count, [(f"f{number}", kind) for number, (kind, _) in enumerate(fields)])
    for number, (_, values) in enumerate(fields):
        packed[f"f{number}"] = values
    return packed


def _rows(packed: Array) -> list[bytes]:
    return list(packed.view(f"V{packed.itemsize}").tolist())


def _interleave(columns: list[list[bytes]]) -> list[bytes]:
    mixed = [b""] * (len(columns) * len(columns[0]))
    for number, column in enumerate(columns):
        mixed[number :: len(columns)] = column
    return mixed
