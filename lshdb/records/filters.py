"""``where``: conditions on metadata, in the form that the SQL function ``lshdb.meets`` takes."""

import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from lshdb.errors import UsageError
from lshdb.records.metadata import as_metadata
from lshdb.records.values import storable


def conditions_for(where: Mapping[str, Any] | None) -> str | None:
    """The argument of ``lshdb.meets``. Values compare as text, so 2020 finds "2020" too."""
    if not where:
        return None
    if not (isinstance(where, Mapping) and all(isinstance(key, str) for key in where)):
        raise UsageError(f'where takes a dictionary such as {{"year": 2020}}, not {where!r}.')
    return json.dumps([[storable(key), storable(key.lower()), _as_stored(value)] for key, value in where.items()])


def _as_stored(value: Any) -> str | None:
    """As PostgreSQL would print the value if it were in the metadata. None finds a null or absent key."""
    value = json.loads(as_metadata({"": value}))[""]
    if isinstance(value, float):
        return format(Decimal(repr(value)), "f")
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
