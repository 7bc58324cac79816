"""What lshdb changes in psycopg's conversion between Python's values and PostgreSQL's.

psycopg converts a list value by value. lshdb sends arrays of many thousands, so it encodes them whole (see ``wire``),
and has psycopg pass those bytes on under the right type. In the other direction, PostgreSQL has dates that Python
lacks: infinity, years BC, and years past 9999. A user's query may return them, and gets them as text.
"""

from typing import Any

import numpy as np
import psycopg
from psycopg import abc
from psycopg.adapt import AdaptersMap, Dumper, Loader
from psycopg.pq import Format
from psycopg.types.string import StrDumperUnknown

from lshdb.postgres import wire


class _Encoded(bytes):
    """An array in PostgreSQL's binary format. psycopg chooses a dumper by a value's class, so each type has its own."""

    oid: int


class _Integers(_Encoded):
    oid = 1007


class _Bigints(_Encoded):
    oid = 1016


class _Doubles(_Encoded):
    oid = 1022


class _Texts(_Encoded):
    oid = 1009


def _passing_bytes_as(type_oid: int) -> type[Dumper]:
    class AsItIs(Dumper):
        format = Format.BINARY
        oid = type_oid

        def dump(self, obj: bytes) -> bytes:
            return obj

    return AsItIs


_DUMPERS = {kind: _passing_bytes_as(kind.oid) for kind in (_Integers, _Bigints, _Doubles, _Texts)}
_UNTYPED = _passing_bytes_as(0)
_BY_DTYPE: dict[np.dtype[Any], type[_Encoded]] = {
    np.dtype(np.int32): _Integers,
    np.dtype(np.int64): _Bigints,
    np.dtype(np.float64): _Doubles,
}


def parameter(value: Any) -> Any:
    """A NumPy array becomes an array of its type, and a list of strings ``text[]``. The cursor needs ``register``."""
    if isinstance(value, np.ndarray):
        return _BY_DTYPE[value.dtype](wire.binary_array(value))
    if isinstance(value, list):
        return _Texts(wire.text_array(value))
    return value


def register(adapters: AdaptersMap) -> None:
    for kind, dumper in _DUMPERS.items():
        adapters.register_dumper(kind, dumper)


def register_untyped(adapters: AdaptersMap) -> None:
    """Leave it to the statement to say of which type bytes and strings are."""
    adapters.register_dumper(bytes, _UNTYPED)
    adapters.register_dumper(str, StrDumperUnknown)


class _DateOrText(Loader):
    def __init__(self, oid: int, context: abc.AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        usual: Any = psycopg.adapters.get_loader(oid, Format.TEXT)
        self._usual = usual(oid, context)

    def load(self, data: abc.Buffer) -> Any:
        try:
            return self._usual.load(data)
        except psycopg.DataError:
            return bytes(data).decode()


def keep_out_of_range_as_text(adapters: AdaptersMap) -> None:
    for name in ("date", "timestamp", "timestamptz"):
        adapters.register_loader(name, _DateOrText)
