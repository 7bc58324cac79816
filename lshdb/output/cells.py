"""Values as text that stays text: in JSON, in a spreadsheet and on a terminal."""

import json
from typing import Any

import orjson

from lshdb.records.values import plain, storable


def to_json(value: Any) -> bytes:
    try:
        return orjson.dumps(value, plain, orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError:  # integers beyond 64 bits, and lone surrogates
        return storable(json.dumps(value, default=plain, ensure_ascii=False, separators=(",", ":"))).encode()


def to_text(value: Any) -> str:
    if isinstance(value, str):
        return str(value)
    if value is None:
        return ""
    if isinstance(value, bool | dict | list | tuple | bytes):
        return to_json(value).decode()
    return str(value)
