"""A document on its way in: checked against the limits and put in the form that PostgreSQL stores."""

import dataclasses
import datetime
import decimal
import json
import math
import numbers
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import orjson

from lshdb import limits
from lshdb.errors import BadRecordError
from lshdb.sketch.shingles import Content, Unit

NO_METADATA = b"{}"
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_ITEM_PIECES = re.compile(r".{1,100000}[^\s,]*", re.DOTALL)
_PRINTED_COLLECTIONS = (bytes, bytearray, np.ndarray)
_SURELY_SHORT_ID = limits.ID_BYTES // 4
_JSON_OPTIONS = orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS


class Origin(NamedTuple):
    """The file, query or iterable that a record came from."""

    name: str  # for messages
    place: str  # what its numbers count: "line", "row" or "record"; empty for a file that is one document
    identity: str = ""  # part of made-up ids, so that the same text in two files is two documents

    def locate(self, number: int | None) -> str:
        return ", ".join(filter(None, [self.name, f"{self.place} {number}" if self.place and number else ""]))

    def error(self, number: int | None, problem: object, id: str | None = None) -> BadRecordError:
        return BadRecordError(f"{self.locate(number)}: {str(problem).rstrip('.')}.", id)


class MadeUpId(str):
    """The id of a record that came without one. Identical records are told apart later, by a suffix."""


class Entry(NamedTuple):
    id: str
    content: Content
    body: bytes  # the content as stored
    metadata: bytes  # JSON
    record: Any = None  # as it was read, for writing the kept records out again
    origin: Origin = Origin("", "")
    number: int = 0  # its line, row or record

    @property
    def names_its_file(self) -> bool:
        """Whether no record of another file could have this id."""
        identity = self.origin.identity
        return bool(identity) and (isinstance(self.id, MadeUpId) or f"{self.id}:".startswith(f"{identity}:"))


def as_id(value: Any) -> str:
    """Ids are text: 7, 7.0 and "7" are one id, and "007" is another."""
    if type(value) is int and value.bit_length() < 128:
        return str(value)
    text = _scalar(value, "an id")
    if _UNSTORABLE.search(text):
        raise BadRecordError(
            "the id holds a NUL or a character that is not valid Unicode. Rename the record or the file"
        )
    if len(text.encode()) > limits.ID_BYTES:
        raise BadRecordError(f"the id is longer than {limits.ID_BYTES} bytes. Use a shorter field with --id-field")
    return text


def given_id(value: Any) -> str | None:
    """None for a missing or blank id."""
    if type(value) is str and len(value) <= _SURELY_SHORT_ID and value.isprintable():
        return value if value.strip() else None
    return None if is_missing(value) or not (key := as_id(value)).strip() else key


def as_content(value: Any, unit: Unit) -> tuple[Content, bytes]:
    """What is sketched, and what is stored. A missing value is a blank document."""
    content: Content
    if unit == "item":
        content = _items(value)
        body = _dumps(content)
    elif unit == "byte":
        content = body = _bytes(value)
    else:
        content, body = _text(value)
    if len(body) > limits.DOCUMENT_BYTES:
        raise too_large()
    return content, body


def joined(values: list[Any], unit: Unit) -> Any:
    """The content of a record with several text fields."""
    parts = [as_content(value, unit)[0] for value in values]
    if unit == "item":
        return [item for part in parts for item in part]
    return (b"" if unit == "byte" else "\n").join(filter(None, parts))  # type: ignore[arg-type]


def too_large() -> BadRecordError:
    return BadRecordError(f"the document is over the limit of {limits.DOCUMENT_BYTES >> 20} MiB. Split it into parts")


def as_metadata(fields: Mapping[Any, Any]) -> bytes:
    try:
        encoded = _dumps(fields)
        # The rare record that may break a rule takes the slow, thorough way.
        suspect = b"\\u0000" in encoded or (len(encoded) > 2 * limits.METADATA_DEPTH and _brackets(encoded))
    except orjson.JSONEncodeError:
        suspect = True
    if suspect:
        encoded = json.dumps(_storable(fields, 1), ensure_ascii=False, sort_keys=True, separators=(",", ":")).encode()
    if len(encoded) > limits.METADATA_BYTES:
        raise BadRecordError(f"the metadata is over the limit of {limits.METADATA_BYTES >> 20} MiB. Drop some fields")
    return encoded


def is_missing(value: Any) -> bool:
    """None, and the ways in which data frames spell it."""
    return (
        value is None
        or (isinstance(value, float) and math.isnan(value))
        or type(value).__name__ in ("NAType", "NaTType")
    )


def storable(text: str) -> str:
    """PostgreSQL holds neither NUL nor lone surrogates. U+FFFD separates words as they do, and keeps offsets."""
    return _UNSTORABLE.sub("\ufffd", text)


def split_items(text: str) -> list[Any]:
    """The items of a typed argument, a line or a text file: a JSON list, or what commas and spaces separate."""
    if text.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            return list(json.loads(text))
    # A long text is split in pieces, so that its repeated items are not all held at once.
    return list({item: None for piece in _ITEM_PIECES.finditer(text) for item in piece[0].replace(",", " ").split()})


def _has_text(value: Any) -> bool:
    """Whether ``str`` gives the value itself, as for a UUID or a date, and not Python's description of it."""
    if isinstance(value, str | numbers.Number):
        return True
    return any("__str__" in vars(kind) for kind in type(value).__mro__[:-1]) and not isinstance(
        value, _PRINTED_COLLECTIONS
    )


def _scalar(value: Any, what: str) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if not _has_text(value):
        raise BadRecordError(f"{what} must be text or a number, not {type(value).__name__}. Turn it into a string")
    return str(plain(value) if isinstance(value, decimal.Decimal) else value)


def _text(value: Any) -> tuple[str, bytes]:
    if not isinstance(value, str):
        if isinstance(value, bytes | bytearray | memoryview):
            raise BadRecordError("the text is bytes. Decode it, or use a collection with --unit byte")
        if isinstance(value, Mapping | list | tuple | set | frozenset | np.ndarray):
            raise BadRecordError(f"the text is a {type(value).__name__}. For sets use a collection with --unit item")
        if hasattr(value, "__iter__"):
            raise BadRecordError(
                f"the text is a {type(value).__name__}. Give a string; a data frame can be passed whole"
            )
        if isinstance(value, os.PathLike):
            raise BadRecordError("the text is a path. Read the file, or pass the path alone in place of the records")
        value = "" if is_missing(value) else _scalar(value, "the text")
    if len(value) > limits.DOCUMENT_BYTES:
        raise too_large()
    try:
        if "\0" not in value:
            return value, value.encode()
    except UnicodeEncodeError:
        pass
    value = storable(value)
    return value, value.encode()


def _items(value: Any) -> list[str]:
    if is_missing(value) or (isinstance(value, str) and not value.strip()):
        return []
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            raise BadRecordError('the items are not a JSON list such as ["milk", "tea"]') from None
    if isinstance(value, str | bytes | Mapping) or not hasattr(value, "__iter__"):
        raise BadRecordError(
            'an item collection needs a list such as ["milk", "tea"], or one item a row with --item-field'
        )
    items = [text for item in value if (text := item if type(item) is str else _item(item)) is not None]
    if _UNSTORABLE.search("".join(items)):
        items = list(map(storable, items))
    items.sort()
    return [item for item, _ in groupby(items)]  # a set of millions would take as much memory again


def _item(item: Any) -> str | None:
    if type(item) is int:
        return str(item)
    return None if is_missing(item) else _scalar(item, "an item")


def _bytes(value: Any) -> bytes:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Mapping) and isinstance(value.get("base64"), str):
        try:
            return b64decode(value["base64"], validate=True)
        except ValueError:
            raise BadRecordError("the content is not valid base64") from None
    return _text(value)[1]


def _dumps(value: Any) -> bytes:
    # Copied, because orjson's result keeps a buffer of several kilobytes however short it is.
    return memoryview(orjson.dumps(value, _plain_metadata, _JSON_OPTIONS)).tobytes()


def _brackets(encoded: bytes) -> bool:
    return encoded.count(b"{") + encoded.count(b"[") > limits.METADATA_DEPTH


def _plain_metadata(value: Any) -> Any:
    return plain(value, lambda other: _scalar(other, "a metadata value that is no list or dictionary"))


def plain(value: Any, as_text: Callable[[Any], str] = str) -> Any:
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
    return list(value) if isinstance(value, tuple) else as_text(value)


def _storable(value: Any, depth: int) -> Any:
    if isinstance(value, dict | list) and depth > limits.METADATA_DEPTH:
        raise BadRecordError(f"the metadata nests deeper than {limits.METADATA_DEPTH} levels. Flatten it")
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, dict):
        return {
            storable("null" if key is None else _scalar(key, "a metadata key")): _storable(item, depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_storable(item, depth + 1) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else _storable(_plain_metadata(value), depth)
