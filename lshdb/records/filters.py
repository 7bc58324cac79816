"""``where``: conditions on metadata, parsed into the form that the SQL function ``lshdb._meets`` takes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import filterfalse
from typing import Any, NamedTuple, TypeAlias

import orjson

from lshdb.errors import BadRecordError, UsageError
from lshdb.records import dates, scopes
from lshdb.records.metadata import as_metadata
from lshdb.records.values import storable
from lshdb.spelling import either, option

Where: TypeAlias = str | Sequence[str] | Mapping[str, Any] | None

EVERY_DOCUMENT = "[]"  # a filter with no condition
TIME_KEYS = ("@added", "@updated")
_TIMES = "A time is written 2026-03-04, 2026-03-04T09:30Z or now-30d (s, m, h, d)."
_SYNTAX = (
    "Write KEY=V, KEY!=V, KEY<V, KEY<=V, KEY>V, KEY>=V, KEY in V1,V2 or KEY not in V1,V2, one condition at a time, "
    f"with V in quotes if it holds such signs. {_TIMES}"
)
_COMPARISON = re.compile(r"\s*([^<>=]*?)\s*(!=|<>|<=|>=|==|=|<|>)\s*(.*?)\s*", re.DOTALL)
_MEMBERSHIP = re.compile(r"\s*(\S.*?)\s+(not\s+)?in\s+[(\[]?(\S.*?)[)\]]?\s*", re.DOTALL | re.IGNORECASE)
_LISTED = re.compile(r"""\s*("[^"]*"|'[^']*'|[^,]*?)\s*,""")
_QUOTED = re.compile("\"[^\"]*\"|'[^']*'")
_MISTAKE = re.compile(r"""^[<>=]\s*\d|^\{\s*["']\$|^["']|\s(and|or|&&)\s+\S+(\s*[!<>=]|\s+(is|in)\s)""", re.IGNORECASE)
# A "!=" that was misunderstood would pass every document, so it takes nothing doubtful without quotes.
_DOUBTFUL = re.compile(r"[,;&|<>=]|\s(and|or)\s", re.IGNORECASE)
# These two admit what lshdb._typed does.
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?( ?(Z|UTC|[-+]\d\d(:?\d\d)?))?)?", re.ASCII)
_MONTH = re.compile(r"\d{4}-\d\d", re.ASCII)
_WHOLE = re.compile(r"0|-?[1-9]\d*", re.ASCII)
_FROM_NOW = re.compile(r"now(?:\s*([-+])\s*(\d{1,9})\s*([smhd]))?", re.ASCII)
_MEANT_AS_A_TIME = re.compile(r"now\s*[-+(]|\d{1,4}[-/.]\d\d?[-/.]\d", re.IGNORECASE)
_LONGEST_NUMBER = 500
_SIGNS = {"<": [-1], "<=": [-1, 0], ">": [1], ">=": [0, 1]}
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Condition(NamedTuple):
    """A value is None, a text, a ``Decimal``, a ``datetime``, a truth value, or a list or dictionary."""

    key: str
    operator: str  # "=", which takes any of several values; "!="; or an order such as "<="
    values: tuple[Any, ...]
    written: tuple[str | None, ...] = ()  # the values of "=" or "!=", as a scope would have them
    is_relative: bool = False  # to the time at which it was parsed
    is_scope: bool = False

    @property
    def names_one(self) -> str | None:
        return self.written[0] if self.operator == "=" and len(self.written) == 1 else None

    def for_a_scope(self) -> Condition:
        """There "1.10" is not 1.1, and only a whole number or a truth value has two spellings."""
        if not (written := tuple(filter(None, self.written))):
            return self
        values = tuple(Decimal(text) if _WHOLE.fullmatch(text) else text for text in written)
        return self._replace(values=values, written=written, is_scope=True)

    @property
    def is_order(self) -> bool:
        return self.operator not in ("=", "!=")

    def as_json(self) -> dict[str, Any]:
        """``lshdb._meets`` tests a flag by its presence."""
        flags = {
            "is_text": all(isinstance(value, str | None) for value in self.values),
            "is_negated": self.operator == "!=",
        }
        flags["is_scope"] = self.is_scope
        values = list(map(_as_json, self.values)) + list(self.written) * self.is_scope
        equality = {"json": values[0]} if isinstance(self.values[0], list | dict) else {"values": values}
        return {
            **({"time": self.key} if self.key in TIME_KEYS else {"key": self.key, "lower": self.key.lower()}),
            **({"bound": values[0], "signs": _SIGNS[self.operator]} if self.is_order else equality),
            **{name: True for name, is_set in flags.items() if is_set},
        }


class Filter(str):
    """Conditions that must all hold. As a string, and so as a statement's parameter, it is their JSON."""

    conditions: tuple[Condition, ...]

    @classmethod
    def of(cls, conditions: Iterable[Condition]) -> Filter | None:
        if not (conditions := tuple(conditions)):
            return None
        made = cls(orjson.dumps([condition.as_json() for condition in conditions]).decode())
        made.conditions = conditions
        return made

    def for_scope(self, keys: Sequence[str]) -> Filter | None:
        names = {scopes.spellings(key)[1] for key in keys}
        return Filter.of(c.for_a_scope() if scopes.spellings(c.key)[1] in names else c for c in self.conditions)

    def beyond_scope(self, keys: Sequence[str]) -> Filter | None:
        settled = {(scopes.spellings(key)[1], value) for key, value in given_scope(self, keys).items()}
        return Filter.of(c for c in self.conditions if (scopes.spellings(c.key)[1], c.names_one) not in settled)


def parse(where: Where) -> Filter | None:
    """
    >>> [(c.key, c.operator, c.values) for c in parse(["year >= 2020", "source in wire,blog"]).conditions]
    [('year', '>=', (Decimal('2020'),)), ('source', '=', ('wire', 'blog'))]
    """
    if where is None:
        return None
    if isinstance(where, Mapping):
        return Filter.of(_equality(key, value) for key, value in where.items())
    texts = [where] if isinstance(where, str) else where
    if not (isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts)):
        raise UsageError(f"where takes a condition, a list of them or a dictionary, not {where!r}. {_SYNTAX}")
    return Filter.of((_condition.__wrapped__ if "now" in text else _condition)(storable(text)) for text in texts)


def moment(name: str, given: Any) -> datetime:
    """The value of an option that is a time. One without a zone is in UTC."""
    text = given.isoformat() if isinstance(given, date) else str(given).strip()
    with suppress(UsageError):
        value = _condition.__wrapped__(f"@updated>={text}").values[0]
        if isinstance(value, datetime):
            return value
    raise UsageError(f"{option(name)} cannot read {given!r}. {_TIMES}")


def given_scope(conditions: Filter | None, keys: Sequence[str]) -> dict[str, str]:
    """The value that a filter gives to each of a scope's keys, for those that it does."""
    written = {
        scopes.spellings(c.key)[1]: c.names_one for c in (conditions.conditions if conditions else ()) if c.names_one
    }
    return {key: written[name] for key in keys if (name := scopes.spellings(key)[1]) in written}


def scope_for(conditions: Filter | None, keys: Sequence[str]) -> int | None:
    """The scope that a search names. None if the collection has none."""
    if not keys:
        return None
    values = given_scope(conditions, keys)
    for key in keys:
        if key not in values:
            example = either(f'where={{"{key}": ...}}', f"--where {key}=VALUE")
            raise UsageError(f'This collection has the scope "{key}". Say which one to look in, with {example}.')
    return scopes.hash_values(values[key] for key in keys)


@lru_cache(256)
def _condition(text: str) -> Condition:
    if found := _COMPARISON.fullmatch(text):
        key, operator, texts = found[1], {"==": "=", "<>": "!="}.get(found[2], found[2]), [found[3]]
    elif found := _MEMBERSHIP.fullmatch(text):
        key, operator, texts = found[1], "!=" if found[2] else "=", _LISTED.findall(found[3].rstrip(",") + ",")
    if not found or not key:
        raise _unreadable(text)
    for value in filterfalse(_QUOTED.fullmatch, texts):
        if _MISTAKE.search(value) or (operator == "!=" and _DOUBTFUL.search(value)):
            raise _unreadable(text)
    is_order, values = operator not in ("=", "!="), list[Any]()
    for value in texts:
        if value != _unquoted(value):
            values.append(_unquoted(value))
        elif value.lower() in ("", "null") and not is_order:
            values += [None, "", value]
        elif (relative := _FROM_NOW.fullmatch(value.lower())) and is_order:
            return Condition(key, operator, (_from_now(text, *relative.groups()),), is_relative=True)
        else:
            values.append(typed(value, is_order))
            if is_order and isinstance(values[0], str) and (not value or _MEANT_AS_A_TIME.match(value)):
                raise _unreadable(text)
    written = () if is_order else tuple(map(_unquoted, texts))
    return _checked(Condition(key, operator, tuple(values), written), text)


def _equality(key: Any, given: Any) -> Condition:
    try:
        if type(given) in (str, int):
            value = storable(given) if isinstance(given, str) else given
        else:
            value = json.loads(as_metadata({"": given}), parse_float=Decimal)[""]
    except BadRecordError:
        raise _unreadable({key: given}) from None
    if not isinstance(key, str) or key[:1] == "$" or (isinstance(value, dict) and any(k[:1] == "$" for k in value)):
        raise _unreadable({key: given})
    meaning = typed(value, False) if isinstance(value, str) else Decimal(value) if type(value) is int else value
    return _checked(Condition(storable(key), "=", (meaning,), (scopes.as_scope_value(value),)), {key: given})


def _checked(condition: Condition, given: Any) -> Condition:
    if condition.key in TIME_KEYS and not all(isinstance(value, datetime) for value in condition.values):
        raise _unreadable(given)
    return condition


def typed(text: str, is_order: bool) -> Any:
    plain = text.strip(" ")
    if len(text) <= _LONGEST_NUMBER and _NUMBER.fullmatch(plain):
        return Decimal(plain) if is_order or not re.match(r"[-+]?0\d", plain) else text
    iso = f"{text}-01" if is_order and _MONTH.fullmatch(text) else text
    if not _TIME.fullmatch(iso):
        iso = dates.as_iso(text) or ""
    with suppress(ValueError):
        moment = datetime.fromisoformat(re.sub(r" (?=[-+Z])", "", iso.replace("UTC", "Z")))
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return text if is_order else {"true": True, "false": False}.get(plain.lower(), text)


def _unquoted(text: str) -> str:
    return text[1:-1] if _QUOTED.fullmatch(text) else text


def _from_now(text: str, sign: str | None, count: str | None, unit: str | None) -> datetime:
    try:
        return datetime.now(UTC) + timedelta(**({_UNITS[unit]: int(f"{sign}{count}")} if unit else {}))
    except OverflowError:
        raise _unreadable(text) from None


def _as_json(value: Any) -> Any:
    if isinstance(value, datetime):
        return {"microseconds": (value - _EPOCH) // timedelta(microseconds=1)}
    if isinstance(value, list | dict):
        return orjson.Fragment(as_metadata({"": value})[4:-1])
    return orjson.Fragment(f"{value:E}") if isinstance(value, Decimal) else value


def _unreadable(given: Any) -> UsageError:
    return UsageError(f"{option('where')} cannot read {given!r}. {_SYNTAX}")
