"""A document's content, checked against the limits: a text, a set of items, or bytes."""

import os
from base64 import b64decode, b64encode
from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from lshdb import limits
from lshdb.errors import BadRecordError
from lshdb.records.chats import Joined, Turn, join_list, role_of
from lshdb.records.items import plain_items, weighted_items
from lshdb.records.values import as_text, is_missing, storable, to_json
from lshdb.sketch.shingles import Content, Unit
from lshdb.sketch.text.code import Code
from lshdb.spelling import option

_ABOUT_A_PART = ("type", "id", "tool_call_id")
_ABOUT_A_MESSAGE = (*_ABOUT_A_PART, "role", "from", "name", "author", "speaker", "weight", "timestamp", "metadata")


def as_content(value: Any, unit: Unit) -> tuple[Content, bytes]:
    """What is sketched, and what is stored. A missing value is a blank document."""
    content: Content
    if unit == "item":
        content = plain_items(value)
        body = to_json(content)
    elif unit == "weighted item":
        content = weighted_items(value)
        body = to_json(content)
    elif unit == "byte":
        content = body = _bytes(value)
    else:
        content, body = _text(value)
    if len(body) > limits.DOCUMENT_BYTES:
        raise too_large()
    return content, body


def as_code(content: Any, language: str | None, path: str | None = None) -> Code:
    """Its language is the one given, else the one that it was read with, else that of the file at ``path``."""
    if language:
        return Code.of(content, language)
    if isinstance(content, Code):
        return content
    if path and (code := Code.of_file(content, path)) is not None:
        return code
    name = f' of "{os.path.basename(path)}"' if path else ""
    raise BadRecordError(f"the language{name} is not known. Name it with {option('language')}")


def joined(values: list[Any], unit: Unit) -> Any:
    """The content of a record with several text fields."""
    parts = [as_content(value, unit)[0] for value in values]
    if unit == "item":
        return [item for part in parts for item in part]
    if unit == "weighted item":
        return [pair for value in values for pair in weighted_items(value).items()]
    return b"".join(parts) if unit == "byte" else Joined.of(parts)  # type: ignore[arg-type]


def too_large() -> BadRecordError:
    return BadRecordError(f"the document is over the limit of {limits.DOCUMENT_BYTES >> 20} MiB. Split it into parts")


def _text(value: Any) -> tuple[str, bytes]:
    if not isinstance(value, str):
        if isinstance(value, bytes | bytearray | memoryview):
            raise BadRecordError(f"the text is bytes. Decode it, or use a collection with {option('unit', 'byte')}")
        if isinstance(value, list | tuple | np.ndarray):
            return _text(join_list(map(_part, value)))
        if isinstance(value, Mapping):
            inside = f"FIELD.{next(iter(value), 'KEY')}"
            raise BadRecordError(
                f"the text is an object. Name what is meant in it, as in {option('text_field', inside)}"
            )
        if isinstance(value, set | frozenset):
            raise _not_texts(f"a {type(value).__name__}")
        if hasattr(value, "__iter__"):
            raise BadRecordError(
                f"the text is a {type(value).__name__}. Give a string; a data frame can be passed whole"
            )
        if isinstance(value, os.PathLike):
            raise BadRecordError("the text is a path. Read the file, or pass the path alone in place of the records")
        value = "" if is_missing(value) else as_text(value, "the text")
    if len(value) > limits.DOCUMENT_BYTES:
        raise too_large()
    try:
        if "\0" not in value:
            return value, value.encode()
    except UnicodeEncodeError:
        pass
    value = Code.of(storable(value), value.language, value.path) if isinstance(value, Code) else storable(value)
    return value, value.encode()


def _part(part: Any) -> str:
    """One text of a list, or one message of a chat without its speaker."""
    if isinstance(part, Mapping):
        said = {key: value for key, value in part.items() if key not in _ABOUT_A_MESSAGE}
        return Turn.of(all_text(said, _ABOUT_A_PART), role_of(part))
    if not (isinstance(part, str | list | tuple | np.ndarray) or is_missing(part)):
        raise _not_texts(f"a list that holds {type(part).__name__}")
    return _text(part)[0]


def all_text(value: Any, left_out: Container[str] = ()) -> str:
    """Every value inside it, a line each in the order of the keys, but for those of some keys."""
    waiting, lines = [value], []
    while waiting:
        value = waiting.pop()
        if isinstance(value, Mapping):
            waiting += [value[key] for key in sorted(value, key=str, reverse=True) if key not in left_out]
        elif isinstance(value, list | tuple | np.ndarray):
            waiting += list(value)[::-1]
        elif not is_missing(value):
            lines.append(b64encode(value).decode() if isinstance(value, bytes) else _text(value)[0])
    return "\n".join(filter(None, lines))


def _not_texts(what: str) -> BadRecordError:
    return BadRecordError(f"the text is {what}. For sets use a collection with {option('unit', 'item')}")


def _bytes(value: Any) -> bytes:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if isinstance(value, Mapping) and isinstance(value.get("base64"), str):
        try:
            return b64decode(value["base64"], validate=True)
        except ValueError:
            raise BadRecordError("the content is not valid base64") from None
    return _text(value)[1]
