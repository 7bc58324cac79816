"""A document's scope: a hash of its values for some keys. The SQL function ``lshdb._scope_of`` gives the same."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from hashlib import sha256
from typing import Any

import numpy as np

from lshdb.errors import BadRecordError
from lshdb.records.entries import Entry
from lshdb.sketch.arrays.ragged import Array
from lshdb.spelling import option

decode = json.JSONDecoder(parse_float=Decimal).decode


def hash_values(values: Iterable[str]) -> int:
    return int.from_bytes(
        sha256("".join(f"{len(value)}:{value}" for value in values).encode()).digest()[:8], signed=True
    )


def scope_of(metadata: bytes, keys: Sequence[str], given: dict[str, str] | None = None) -> int:
    """``given`` is for a query, and overrides its metadata."""
    fields = decode(metadata.decode())
    advice = "Give every document one" if given is None else f"Give the query one, or name it with {option('where')}"
    return hash_values(given[key] if given and key in given else _value(fields, key, advice) for key in keys)


def scopes_of(entries: Sequence[Entry], keys: Sequence[str], or_own: bool = False) -> Array | None:
    if not keys:
        return None
    scopes = np.empty(len(entries), np.int64)
    for row, entry in enumerate(entries):
        try:
            scopes[row] = scope_of(entry.metadata, keys)
        except BadRecordError as error:
            if not or_own:
                raise BadRecordError(f'The document "{entry.id}": {error}.', entry.id) from None
            scopes[row] = hash_values(["", entry.id])
    return scopes


def spellings(key: str) -> tuple[str, str]:
    """Only ASCII letters are lowered, as SQL can do in any locale."""
    return key, key.encode().lower().decode()


def as_scope_value(value: Any) -> str | None:
    """As with ids, 7, 7.0 and "7" are one. None for what cannot be a scope."""
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, int | Decimal):
        return str(int(value)) if value == int(value) else None
    return value if isinstance(value, str) and value else None


def _value(fields: Any, key: str, advice: str) -> str:
    found = find(fields, key)
    if (value := as_scope_value(found)) is None:
        problem = "has no value" if found in (None, "") else "must be a text or a whole number"
        listed = ", ".join(list(fields)[:20] if isinstance(fields, dict) else []) or "none"
        raise BadRecordError(f'the scope "{key}" {problem} (metadata found: {listed}). {advice}')
    return value


def find(fields: Any, key: str) -> Any:
    """As ``lshdb._field`` does. None if it is absent."""
    if isinstance(fields, dict) and key in fields:
        return fields[key]
    for path in [[spellings(key)[1]], *(name.split(".") for name in spellings(key))]:
        with suppress(LookupError, TypeError, ValueError):
            value = fields
            for step in path:
                value = value[int(step) if isinstance(value, list) else step]
            return value
    return None
