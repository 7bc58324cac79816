"""A document's metadata as JSON, checked against the limits."""

import json
import math
from collections.abc import Mapping
from typing import Any

import orjson

from lshdb import limits
from lshdb.errors import BadRecordError
from lshdb.records.values import as_text, plain_metadata, storable, to_json

NO_METADATA = b"{}"


def as_metadata(fields: Mapping[Any, Any]) -> bytes:
    try:
        encoded = to_json(fields)
        # The rare record that may break a rule takes the slow, thorough way.
        suspect = b"\\u0000" in encoded or (len(encoded) > 2 * limits.METADATA_DEPTH and _brackets(encoded))
    except orjson.JSONEncodeError:
        suspect = True
    if suspect:
        encoded = json.dumps(_storable(fields, 1), ensure_ascii=False, sort_keys=True, separators=(",", ":")).encode()
    if len(encoded) > limits.METADATA_BYTES:
        raise BadRecordError(f"the metadata is over the limit of {limits.METADATA_BYTES >> 20} MiB. Drop some fields")
    return encoded


def _brackets(encoded: bytes) -> bool:
    return encoded.count(b"{") + encoded.count(b"[") > limits.METADATA_DEPTH


def _storable(value: Any, depth: int) -> Any:
    if isinstance(value, dict | list) and depth > limits.METADATA_DEPTH:
        raise BadRecordError(f"the metadata nests deeper than {limits.METADATA_DEPTH} levels. Flatten it")
    if isinstance(value, str):
        return storable(value)
    if isinstance(value, dict):
        return {
            storable("null" if key is None else as_text(key, "a metadata key")): _storable(item, depth + 1)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_storable(item, depth + 1) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else _storable(plain_metadata(value), depth)
