"""Values as text that stays text: in JSON, in a spreadsheet and on a terminal."""

import json
import re
from typing import Any

import orjson

from lshdb.entries import plain, storable

_FORMULA_START = frozenset("=+-@\t\r\n ")
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?", re.ASCII)


def to_json(value: Any) -> bytes:
    try:
        return orjson.dumps(value, plain, orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError:  # integers beyond 64 bits, and lone surrogates
        return storable(json.dumps(value, default=plain, ensure_ascii=False, separators=(",", ":"))).encode()


def to_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool | dict | list | tuple | bytes):
        return to_json(value).decode()
    return str(value)


def to_cell(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running a text as a formula."""
    if type(value) is float or type(value) is int:
        return value
    text = value if type(value) is str else to_text(value)
    return f"'{text}" if text[:1] in _FORMULA_START and _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
