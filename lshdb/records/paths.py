"""Finding a record's content by the names that people give: in any case, dotted, or all fields at once."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from lshdb.errors import BadRecordError
from lshdb.records.chats import Joined, Turn, join_list, role_of
from lshdb.records.contents import all_text
from lshdb.records.values import is_missing, storable
from lshdb.sketch.shingles import ITEMS, Unit
from lshdb.spelling import option

EVERY_FIELD = "*"


class FieldPath(NamedTuple):
    """A dotted name, such as ``doc.body``: a field of the record, and the keys inside it."""

    field: Any
    keys: tuple[str, ...]
    named_by: str


def plain_name(name: Any) -> str:
    """Field names match whatever their case and the spaces around and inside them."""
    return " ".join(str(name).replace("\ufeff", "").replace("_", " ").split()).lower()


def absent(wanted: str, what: str, names: Iterable[Any], named_by: str) -> BadRecordError:
    listed = ", ".join(str(name)[:40] for name in islice(names, 20)) or "none"
    return BadRecordError(f'no "{wanted}" {what} (found: {listed}). Name it with {option(named_by)}')


def inside(value: Any, path: FieldPath, depth: int = 0) -> Any:
    """In a list, a number chooses an element, and a key is looked up in each."""
    if depth == len(path.keys) or is_missing(value):
        return value
    if isinstance(value, str) and value[:1] in ("{", "["):  # JSON in a cell
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    key = path.keys[depth]
    if isinstance(value, list | tuple | np.ndarray):
        if not key.removeprefix("-").isdecimal():
            # An element without the key, such as a call of a tool, is passed over if another has it.
            having = [
                element
                for element in value
                if not isinstance(element, Mapping) or plain_name(key) in map(plain_name, element)
            ]
            return [_said_by(role_of(element), inside(element, path, depth)) for element in having or value]
        return inside(value[int(key)] if -len(value) <= int(key) < len(value) else None, path, depth + 1)
    names = value if isinstance(value, Mapping) else {}
    for name in [key] if key in names else names:
        if plain_name(name) == plain_name(key):
            return inside(names[name], path, depth + 1)
    raise absent(".".join([str(path.field), *path.keys]), "field", names, path.named_by)


def _said_by(role: str | None, value: Any) -> Any:
    """What a path takes out of a chat's message still belongs to that message's role."""
    if role is None:
        return value
    if isinstance(value, list | tuple | np.ndarray):
        return [_said_by(role, element) for element in value]
    if isinstance(value, Mapping):
        return {**value, "role": role}
    return Turn.of(storable(value), role) if isinstance(value, str) else value


def without(record: Mapping[Any, Any], used: list[Any]) -> Mapping[Any, Any]:
    """The record less what these paths lead to, so that the text is not stored again as metadata."""

    def pruned(value: Any, keys: tuple[Any, ...]) -> Any:
        if isinstance(value, list | tuple | np.ndarray):
            return list(value) if keys[0].removeprefix("-").isdecimal() else [pruned(inner, keys) for inner in value]
        if not isinstance(value, Mapping):
            return None
        rest = {
            name: inner if plain_name(name) != plain_name(keys[0]) else pruned(inner, keys[1:])
            for name, inner in value.items()
            if plain_name(name) != plain_name(keys[0]) or keys[1:]
        }
        return {name: inner for name, inner in rest.items() if inner or plain_name(name) != plain_name(keys[0])}

    for path in used:
        if type(path) is FieldPath:
            record = pruned(record, (path.field, *path.keys))
    return record


def every_field(names: Sequence[Any], values: list[Any], unit: Unit) -> Any:
    if unit in ITEMS:  # the same value in another column is another item
        return [f"{name}={text}" for name, value in zip(names, values, strict=True) if (text := all_text(value))]
    return Joined.of(map(_field_as_text, values))


def _field_as_text(value: Any) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return join_list(Turn.of(all_text(element), role_of(element)) for element in value)
    return all_text(value)
