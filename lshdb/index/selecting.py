"""A user's filter on metadata (``where``), against what is stored.

``check`` refuses a filter that could never pass a document, since a typing mistake would otherwise look like an empty
answer. ``clause`` gives the filter's SQL for a pass over all documents. ``values`` reads one key as a filter would,
for ``dedup``, which can keep the document with its lowest or highest value.
"""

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
from lshdb.sketch.arrays.ragged import Int64s

SQL = Statements(__file__)
_KEYS_SHOWN = 40
_DAYS_OF_SLACK = 2  # more than any time zone makes


class _Kind(NamedTuple):
    """A kind of value that a condition can compare with."""

    test: str  # SQL for whether a stored value is of the ``json_type``
    json_type: str
    name: str  # for messages


_LIST = _Kind(SQL.is_json, "array", "a list")
_OBJECT = _Kind(SQL.is_json, "object", "an object")
# For < and >, a stored text counts as the number or the date that it spells. The server gives a date as an object.
_ORDERED_KINDS = {
    Decimal: _Kind(SQL.is_typed, "number", "a number"),
    datetime: _Kind(SQL.is_typed, "object", "a date or a time"),
    str: _Kind(SQL.is_typed, "string", "plain text"),
}


class Population(NamedTuple):
    """What a filter is checked against: the documents of some collections, or the rows of a table."""

    what: str  # as in 'No document of "news" has ...'
    queries: list[tuple[str, dict[str, Any]]]  # each gives a column ``metadata``, and comes with its parameters

    @classmethod
    def of(cls, generations: Sequence[Generation]) -> Population:
        queries = [(SQL.documents, generation.span) for generation in generations if generation.documents]
        return cls(f'document of "{generations[0].name}"', queries)


def check(session: Session, generations: Sequence[Generation], conditions: Filter | None) -> None:
    if conditions:
        check_in(session, Population.of(generations), conditions)


def check_in(session: Session, population: Population, conditions: Filter) -> None:
    """Refuse a key that nothing has, and a value that none of the key's values can be compared with."""
    for condition in conditions.conditions:
        check_key(session, population, condition.key)
        _check_kind(session, population, condition)


def check_key(session: Session, population: Population, key: str) -> None:
    if not population.queries or key in TIME_KEYS or _example(session, population, key, "true"):
        return
    keys = set()
    for rows, parameters in population.queries:
        keys.update(session.column(SQL.keys.format(rows=rows), **parameters))
    shown = ", ".join([*sorted(keys)[:_KEYS_SHOWN], *TIME_KEYS])
    raise UsageError(f'No {population.what} has the key "{key}". The keys are {shown}.')


def _check_kind(session: Session, population: Population, condition: Condition) -> None:
    key = condition.key
    value = condition.values[0]
    if isinstance(value, list):
        kind = _LIST
    elif isinstance(value, dict):
        kind = _OBJECT
    elif condition.is_order and key not in TIME_KEYS:
        kind = _ORDERED_KINDS[type(value)]
    else:
        return

    if not _example(session, population, key, kind.test, kind.json_type):
        other = _example(session, population, key, SQL.is_filled)
        if other:
            raise UsageError(
                f'In no {population.what} is "{key}" {kind.name}, so the filter could pass none. One has {other}. '
                "Write the value in that form; a stored date must begin with its year, or name its month."
            )
    if isinstance(value, str):
        dated = _ORDERED_KINDS[datetime]
        stored_date = _example(session, population, key, dated.test, dated.json_type)
        if stored_date:
            raise UsageError(
                f'"{key}" holds dates such as {stored_date}, and "{value}" is none. Write 2026-03-04, or now-30d.'
            )


def _example(session: Session, population: Population, key: str, test: str, json_type: str = "") -> str | None:
    """The beginning of one stored value of the key that passes the SQL test."""
    for rows, parameters in population.queries:
        statement = SQL.example.format(test=test, rows=rows)
        found: str | None = session.value(statement, key=key, lower=key.lower(), kind=json_type, **parameters)
        if found:
            return found
    return None


def clause(conditions: Filter | None) -> tuple[str, dict[str, Any]]:
    """SQL on the columns of ``lshdb.records``, and its parameters.

    The function ``lshdb._meets`` decides, but it is slow. So before it come plain comparisons that every passing
    document also passes. They are quick, and an index that the user has made can serve them.
    """
    if not conditions:
        return "true", {}
    tests: list[str] = []
    parameters: dict[str, Any] = {"conditions": str(conditions)}
    for number, condition in enumerate(conditions.conditions):
        for test, bounds in _implied(condition):
            names = [f"bound_{len(tests)}_{place}" for place in range(len(bounds))]
            tests.append(test.format(*(f"%({name})s" for name in names), key=f"%(key_{number})s::text"))
            parameters.update(zip(names, bounds, strict=True))
            parameters[f"key_{number}"] = condition.key
    return " AND ".join([*tests, SQL.meets]), parameters


def _implied(condition: Condition) -> list[tuple[str, list[Any]]]:
    """Plain comparisons, each with the values that fill its ``{}``. A condition that is not simple implies none."""
    key = condition.key
    value = condition.values[0]
    is_plain_key = key == key.lower() and "." not in key
    if len(condition.values) > 1 or condition.operator == "!=" or not is_plain_key:
        return []
    # "<" implies "<=", ">" implies ">=", and "=" implies both.
    operators = [operator for operator in ("<=", ">=") if condition.operator[0] in operator]
    if key in TIME_KEYS:
        return [(f"{_time_column(key)} {operator} {{}}", [value]) for operator in operators]
    if isinstance(value, str):
        return [(f"{SQL.as_text} {operator} {{}}::text", [value]) for operator in operators]
    if isinstance(value, Decimal):
        return [(SQL.number_bound.replace("{operator}", operator), [f"{value:E}"]) for operator in operators]
    if isinstance(value, datetime):
        return [_date_bound(operator, value) for operator in operators]
    return []


def _date_bound(operator: str, bound: datetime) -> tuple[str, list[Any]]:
    """A date may be stored in several spellings. This tests for the ranges of text that hold any of them."""
    slack = _DAYS_OF_SLACK if operator == "<=" else -_DAYS_OF_SLACK
    day = date.fromordinal(min(max(bound.toordinal() + slack, 1), date.max.toordinal()))
    ranges = dates.ranges_holding(operator, day.year, day.month)
    test = " OR ".join([f"{SQL.as_text} BETWEEN {{}}::text AND {{}}::text"] * len(ranges))
    return f"({test})", list(chain.from_iterable(ranges))


def _time_column(key: str) -> str:
    """The column of ``@added`` is ``added_at``."""
    return f"{key.removeprefix('@')}_at"


def values(session: Session, sketches: Int64s, key: str) -> dict[int, str | None]:
    """The key's value, as text, for each document that has one of these sketches, which are stored shingle sets.

    The documents are known by their ordinals, which number them in the order in which they were added.
    """
    value = f"extract(epoch FROM {_time_column(key)})::text" if key in TIME_KEYS else SQL.value
    return dict(session.rows(SQL.values.format(value=value), ids=sketches, key=key, lower=key.lower()))
