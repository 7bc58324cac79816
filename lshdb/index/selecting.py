"""A filter against a stored collection: whether it can mean anything there, and its SQL for a pass over all records."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

from lshdb.errors import UsageError
from lshdb.index.generations import Generation
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.records.filters import TIME_KEYS, Condition, Filter
from lshdb.sketch.arrays.ragged import Array

SQL = Statements(__file__)
_KINDS = {Decimal: ("number", "a number"), datetime: ("object", "an ISO date or time"), str: ("string", "plain text")}
_MONTH = re.compile(r"\d{4}-\d\d")  # as text, it falls among the dates where it should
_DAYS_OF_SLACK = 2  # more than any time zone makes
_LAST_DAY = datetime.max.toordinal()


def check(session: Session, generations: Sequence[Generation], conditions: Filter | None) -> None:
    """Refuse a key that no document has, and a bound that none of its values can be compared with."""
    filled = [generation for generation in generations if generation.documents]
    for condition in conditions.conditions if conditions and filled else ():
        if condition.key not in TIME_KEYS:
            check_key(session, filled, condition.key)
            _check_kind(session, filled, condition)


def check_key(session: Session, generations: Sequence[Generation], key: str) -> None:
    if not _example(session, generations, key, "true"):
        keys = sorted({name for generation in generations for name in session.column(SQL.keys, **generation.span)})
        raise UsageError(
            f'No document of "{generations[0].name}" has the key "{key}". '
            f"The keys are {', '.join([*keys[:40], *TIME_KEYS])}."
        )


def _check_kind(session: Session, generations: Sequence[Generation], condition: Condition) -> None:
    key, value = condition.key, condition.values[0]
    if isinstance(value, list | dict):
        test, (kind, name) = SQL.is_json, ("array", "a list") if isinstance(value, list) else ("object", "an object")
    elif condition.is_order and not (isinstance(value, str) and _MONTH.fullmatch(value)):
        test, (kind, name) = SQL.is_typed, _KINDS[type(value)]
    else:
        return
    if not _example(session, generations, key, test, kind) and (
        other := _example(session, generations, key, SQL.is_filled)
    ):
        raise UsageError(
            f'No document\'s "{key}" is {name}, so the filter could pass none. One has {other}. '
            "Write the value in that form; a date must be stored as 2026-03-04."
        )


def _example(session: Session, generations: Sequence[Generation], key: str, test: str, kind: str = "") -> str | None:
    statement = SQL.example.format(test=test)
    found = (session.value(statement, key=key, lower=key.lower(), kind=kind, **g.span) for g in generations)
    return next(filter(None, found), None)


def clause(conditions: Filter | None) -> tuple[str, dict[str, Any]]:
    """SQL on the columns of ``lshdb.records``, and its parameters.

    ``lshdb.meets`` decides. Before it come plain comparisons that it implies: quick, and served by an index.
    """
    if not conditions:
        return "true", {}
    parts, parameters = list[str](), dict[str, Any](conditions=str(conditions))
    for at, condition in enumerate(conditions.conditions):
        for operator, test, bound in _implied(condition):
            name = f"bound_{len(parts)}"
            parts.append(test.format(key=f"%(key_{at})s::text", operator=operator, bound=f"%({name})s"))
            parameters |= {name: bound, f"key_{at}": condition.key}
    return " AND ".join([*parts, SQL.meets]), parameters


def _implied(condition: Condition) -> list[tuple[str, str, Any]]:
    key, (value, *others) = condition.key, condition.values
    if others or condition.operator == "!=" or key != key.lower() or "." in key:
        return []
    operators = [sign for sign in ("<=", ">=") if condition.operator[0] in sign]
    if key in TIME_KEYS:
        return [(sign, f"{key[1:]}_at {{operator}} {{bound}}", value) for sign in operators]
    if isinstance(value, str):
        return [(sign, SQL.text_bound, value) for sign in operators]
    if isinstance(value, Decimal):
        return [(sign, SQL.number_bound, f"{value:E}") for sign in operators]
    if isinstance(value, datetime):
        days = {
            "<=": min(value.toordinal() + _DAYS_OF_SLACK + 1, _LAST_DAY),
            ">=": max(value.toordinal() - _DAYS_OF_SLACK, 1),
        }
        return [
            (sign, SQL.text_bound, f"{datetime.fromordinal(days[sign]).date()}{'~' * (sign == '<=')}")
            for sign in operators
        ]
    return []


def values(session: Session, sketches: Array, key: str) -> dict[int, str | None]:
    """By ordinal, the key's value for each document of these sketches, as text."""
    value = f"extract(epoch FROM {key[1:]}_at)::text" if key in TIME_KEYS else SQL.value
    return dict(session.rows(SQL.values.format(value=value), ids=sketches, key=key, lower=key.lower()))
