"""Python values as the text or JSON that PostgreSQL can hold."""

import dataclasses
import datetime
import decimal
import math
import numbers
import re
from base64 import b64encode
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import orjson

from lshdb.errors import BadRecordError

UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_PRINTED_COLLECTIONS = (bytes, bytearray, np.ndarray)
_JSON_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS


def is_missing(value: Any) -> bool:
    """None, and the ways in which data frames spell it."""
    return (
        value is None
        or (isinstance(value, float) and math.isnan(value))
        or type(value).__name__ in ("NAType", "NaTType")
    )


def storable(text: str) -> str:
    """PostgreSQL holds neither NUL nor lone surrogates. U+FFFD separates words as they do, and keeps offsets."""
    return UNSTORABLE.sub("\ufffd", text)


def _has_text(value: Any) -> bool:
    """Whether ``str`` gives the value itself, as for a UUID or a date, and not Python's description of it."""
    if isinstance(value, str | numbers.Number):
        return True
    return any("__str__" in vars(kind) for kind in type(value).__mro__[:-1]) and not isinstance(
        value, _PRINTED_COLLECTIONS
    )


def as_text(value: Any, what: str) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if not _has_text(value):
        raise BadRecordError(f"{what} must be text or a number, not {type(value).__name__}. Turn it into a string")
    return str(plain(value) if isinstance(value, decimal.Decimal) else value)


def to_json(value: Any) -> bytes:
    # Copied, because orjson's result keeps a buffer of several kilobytes however short it is.
    return memoryview(orjson.dumps(value, plain_metadata, _JSON_OPTIONS)).tobytes()


def plain_metadata(value: Any) -> Any:
    return plain(value, lambda other: as_text(other, "a metadata value that is no list or dictionary"))


def plain(value: Any, otherwise: Callable[[Any], str] = str) -> Any:
    """A JSON value for what JSON has no type for."""
    if is_missing(value):
        return None
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, decimal.Decimal) and value.is_finite():
        if value == value.to_integral_value() and value.adjusted() < 1000:
            return int(value)
        return float(value) if decimal.Decimal(repr(float(value))) == value else str(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes | bytearray | memoryview):
        return {"base64": b64encode(value).decode()}
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, decimal.Decimal):
        return str(value)
    return list(value) if isinstance(value, tuple) else otherwise(value)
