"""PostgreSQL's binary formats for arrays and COPY, built and read by NumPy rather than value by value."""

import struct
from collections.abc import Sequence
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from psycopg.adapt import AdaptersMap, Dumper
from psycopg.pq import Format

from lshdb.sketch.ragged import Array, Ragged

Column: TypeAlias = Array | Ragged | list[bytes]

_ELEMENT_OIDS = {4: 23, 8: 20}  # integer and bigint, by width
_TEXT_OID, _UUID_OID = 25, 2950
_ARRAY_HEADER = struct.Struct(">5i")  # dimensions, has NULLs, element type, length, lower bound
_ELEMENTS = {width: np.dtype([("length", ">i4"), ("value", f">i{width}")]) for width in _ELEMENT_OIDS}
_COPY_START = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_COPY_END = b"\xff\xff"


class Integers(bytes):
    oid = 1007


class Bigints(bytes):
    oid = 1016


class Texts(bytes):
    oid = 1009


class Uuids(bytes):
    oid = 2951


def _dumper(array_oid: int) -> type[Dumper]:
    class Encoded(Dumper):
        format = Format.BINARY
        oid = array_oid

        def dump(self, obj: bytes) -> bytes:
            return obj

    return Encoded


_DUMPERS = {kind: _dumper(kind.oid) for kind in (Integers, Bigints, Texts, Uuids)}


def register(adapters: AdaptersMap) -> None:
    for kind, dumper in _DUMPERS.items():
        adapters.register_dumper(kind, dumper)


def integer_array(values: Array) -> bytes:
    header = _ARRAY_HEADER.pack(1, 0, _ELEMENT_OIDS[values.itemsize], values.size, 1)
    return header + _elements(values).tobytes()


def parameter(value: Any) -> Any:
    """A NumPy array becomes ``integer[]`` or ``bigint[]``, and a list of strings ``text[]``."""
    if isinstance(value, np.ndarray):
        return (Integers if value.itemsize == 4 else Bigints)(integer_array(value))
    if isinstance(value, list):
        return Texts(_variable_array(_TEXT_OID, list(map(str.encode, value))))
    return value


def uuids(values: list[bytes]) -> Uuids:
    return Uuids(_variable_array(_UUID_OID, values))


def _variable_array(oid: int, values: list[bytes]) -> bytes:
    lengths = _lengths(values).astype(">i4").view("V4").tolist()
    return _ARRAY_HEADER.pack(1, 0, oid, len(values), 1) + b"".join(_interleave([lengths, values]))


def read_arrays(sent: Sequence[bytes], width: int = 4) -> Ragged:
    """Rows from the output of ``array_send``; ``b""`` stands for an empty one."""
    bodies = [array[_ARRAY_HEADER.size :] for array in sent]
    values = np.frombuffer(b"".join(bodies), _ELEMENTS[width])["value"].astype(f"i{width}")
    return Ragged.from_sizes(values, _lengths(bodies) // (4 + width))


def copy_data(columns: Sequence[Column]) -> bytes:
    """A whole binary COPY stream.

    A one-dimensional array gives fixed-width values; a Ragged, integer arrays; a list, bytes as they are.
    """
    count = len(columns[0])
    pieces: list[list[bytes]] = []
    fixed: list[tuple[Any, Any]] = [(">i2", len(columns))]
    for column in columns:
        if isinstance(column, np.ndarray):
            fixed += [(">i4", column.itemsize), (column.dtype.newbyteorder(">"), column)]
            continue
        if isinstance(column, Ragged):
            width = column.values.itemsize
            header = (
                _ARRAY_HEADER.size + column.sizes * (4 + width),
                1,
                0,
                _ELEMENT_OIDS[width],
                column.sizes,
                1,
            )
            fixed += [(">i4", value) for value in header]
            column = Ragged(_elements(column.values), column.offsets).as_bytes()
        else:
            fixed.append((">i4", _lengths(column)))
        pieces += [_rows(_pack(fixed, count)), column]
        fixed = []
    if not pieces:
        return b"".join([_COPY_START, _pack(fixed, count).data, _COPY_END])
    if fixed:
        pieces.append(_rows(_pack(fixed, count)))
    return b"".join(chain([_COPY_START], _interleave(pieces), [_COPY_END]))


def _elements(values: Array) -> Array:
    elements = np.empty(values.size, _ELEMENTS[values.itemsize])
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
