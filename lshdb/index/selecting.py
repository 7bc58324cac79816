"""A filter against a stored collection: whether it can mean anything there, and its SQL for a pass over all records."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import chain
from typing import Any, NamedTuple

from lshdb.errors import UsageError
from lshdb.index.generations import Generation
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.records import dates
from lshdb.records.filters import TIME_KEYS, Condition, Filter
from lshdb.sketch.arrays.ragged import Array

SQL = Statements(__file__)
_KINDS = {Decimal: ("number", "a number"), datetime: ("object", "a date or a time"), str: ("string", "plain text")}
_DAYS_OF_SLACK = 2  # more than any time zone makes


class Holder(NamedTuple):
    """Where a filter's keys are looked for. Each source is a query of ``metadata``, with its parameters."""

    what: str  # as in "No document of news"
    sources: list[tuple[str, dict[str, Any]]]

    @classmethod
    def of(cls, generations: Sequence[Generation]) -> Holder:
        sources = [(SQL.documents, generation.span) for generation in generations if generation.documents]
        return cls(f'document of "{generations[0].name}"', sources)


def check(session: Session, generations: Sequence[Generation], conditions: Filter | None) -> None:
    if conditions:
        check_in(session, Holder.of(generations), conditions)


def check_in(session: Session, holder: Holder, conditions: Filter) -> None:
    """Refuse a key that nothing has, and a bound that none of its values can be compared with."""
    for condition in conditions.conditions:
        check_key(session, holder, condition.key)
        _check_kind(session, holder, condition)


def check_key(session: Session, holder: Holder, key: str) -> None:
    if holder.sources and key not in TIME_KEYS and not _example(session, holder, key, "true"):
        found = (session.column(SQL.keys.format(rows=rows), **given) for rows, given in holder.sources)
        keys = sorted(set(chain.from_iterable(found)))
        raise UsageError(f'No {holder.what} has the key "{key}". The keys are {", ".join([*keys[:40], *TIME_KEYS])}.')


def _check_kind(session: Session, holder: Holder, condition: Condition) -> None:
    key, value = condition.key, condition.values[0]
    if isinstance(value, list | dict):
        test, (kind, name) = SQL.is_json, ("array", "a list") if isinstance(value, list) else ("object", "an object")
    elif condition.is_order and key not in TIME_KEYS:
        test, (kind, name) = SQL.is_typed, _KINDS[type(value)]
    else:
        return
    if not _example(session, holder, key, test, kind) and (other := _example(session, holder, key, SQL.is_filled)):
        raise UsageError(
            f'In no {holder.what} is "{key}" {name}, so the filter could pass none. One has {other}. '
            "Write the value in that form; a stored date must begin with its year, or name its month."
        )
    if isinstance(value, str) and (one := _example(session, holder, key, SQL.is_typed, "object")):
        raise UsageError(f'"{key}" holds dates such as {one}, and "{value}" is none. Write 2026-03-04, or now-30d.')


def _example(session: Session, holder: Holder, key: str, test: str, kind: str = "") -> str | None:
    found = (
        session.value(SQL.example.format(test=test, rows=rows), key=key, lower=key.lower(), kind=kind, **given)
        for rows, given in holder.sources
    )
    return next(filter(None, found), None)


def clause(conditions: Filter | None) -> tuple[str, dict[str, Any]]:
    """SQL on the columns of ``lshdb.records``, and its parameters.

    ``lshdb._meets`` decides. Before it come plain comparisons that it implies: quick, and served by an index.
    """
    if not conditions:
        return "true", {}
    parts, parameters = list[str](), dict[str, Any](conditions=str(conditions))
    for at, condition in enumerate(conditions.conditions):
        for test, bounds in _implied(condition):
            names = [f"bound_{len(parts)}_{place}" for place in range(len(bounds))]
            parts.append(test.format(*(f"%({name})s" for name in names), key=f"%(key_{at})s::text"))
            parameters |= dict(zip(names, bounds, strict=True)) | {f"key_{at}": condition.key}
    return " AND ".join([*parts, SQL.meets]), parameters


def _implied(condition: Condition) -> list[tuple[str, list[Any]]]:
    """Tests, each with the values that fill its ``{}``."""
    key, (value, *others) = condition.key, condition.values
    if others or condition.operator == "!=" or key != key.lower() or "." in key:
        return []
    operators = [sign for sign in ("<=", ">=") if condition.operator[0] in sign]
    if key in TIME_KEYS:
        return [(f"{key[1:]}_at {sign} {{}}", [value]) for sign in operators]
    if isinstance(value, str):
        return [(f"{SQL.as_text} {sign} {{}}::text", [value]) for sign in operators]
    if isinstance(value, Decimal):
        return [(SQL.number_bound.replace("{operator}", sign), [f"{value:E}"]) for sign in operators]
    if isinstance(value, datetime):
        return [_date_bound(sign, value) for sign in operators]
    return []


def _date_bound(operator: str, bound: datetime) -> tuple[str, list[Any]]:
    slack = _DAYS_OF_SLACK if operator == "<=" else -_DAYS_OF_SLACK
    day = date.fromordinal(min(max(bound.toordinal() + slack, 1), date.max.toordinal()))
    ranges = dates.ranges_holding(operator, day.year, day.month)
    test = " OR ".join([f"{SQL.as_text} BETWEEN {{}}::text AND {{}}::text"] * len(ranges))
    return f"({test})", list(chain.from_iterable(ranges))


def values(session: Session, sketches: Array, key: str) -> dict[int, str | None]:
    """By ordinal, the key's value for each document of these sketches, as text."""
    value = f"extract(epoch FROM {key[1:]}_at)::text" if key in TIME_KEYS else SQL.value
    return dict(session.rows(SQL.values.format(value=value), ids=sketches, key=key, lower=key.lower()))
