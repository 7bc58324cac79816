"""``keep``: which of several copies stays."""

import re
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from lshdb.errors import UsageError
from lshdb.records.filters import typed
from lshdb.records.values import storable
from lshdb.sketch.arrays.ragged import Array

_YEAR = re.compile(r"[0-9]{4}")
_OTHER_DATE = re.compile(
    r"^(\d\d?[-/.]\d\d?[-/.]\d{4}|\d{4}[-/.]\d\d?[-/.]\d|\d\d?/\d\d?/\d\d)"
    r"|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?[ -](\d\d?\w*,? )?\d{4}\b",
    re.IGNORECASE,
)


Values = Sequence[str | None]  # of one key, for each document, as text


class _Rule(NamedTuple):
    name: str
    key: str = ""  # for min and max

    def merits(self, ages: Array, sizes: Array, values: dict[str, Values], clusters: Array) -> Array:
        """The lower, the more preferred."""
        if self.key:
            return self._ranks(values[self.key], clusters)
        return {"oldest": ages, "newest": -ages, "longest": -sizes}[self.name]

    def _ranks(self, values: Values, clusters: Array) -> Array:
        """Numbers go first, then times, then text, and missing values last."""
        meanings = {value: self.meanings(value) for value in dict.fromkeys(values)}
        places: dict[Any, int] = {}
        for kind in (Decimal, datetime, str):
            alike = {meaning for both in meanings.values() for meaning in both if isinstance(meaning, kind)}
            places |= {meaning: at for at, meaning in enumerate(sorted(alike, reverse=self.name == "max"), len(places))}
        places[None] = len(places)
        is_time = np.array([isinstance(meanings[value][0], datetime) for value in values], bool)
        among_times = np.isin(clusters, clusters[is_time]).tolist()
        return np.array([places[meanings[value][which]] for value, which in zip(values, among_times, strict=True)])

    def meanings(self, value: str | None) -> tuple[Any, Any]:
        """What it means by itself, and what it means among times. There a number of four digits is a year."""
        if not value:
            return None, None
        meaning = typed(value, is_order=True)
        if isinstance(meaning, str) and _OTHER_DATE.search(value):
            raise UsageError(
                f'"{self.key}" holds "{value[:60]}", which has no sure place among dates. Write it as 2026-03-04.'
            )
        return meaning, typed(f"{value}-01", is_order=True) if _YEAR.fullmatch(value) else meaning


class Keep(NamedTuple):
    """Each later rule breaks the ties of those before it, and age breaks the rest. With no rule, every copy stays."""

    rules: tuple[_Rule, ...]

    @classmethod
    def checked(cls, keep: Any, may_keep_all: bool = False) -> "Keep":
        given = list(keep) if isinstance(keep, list | tuple) and keep else [keep]
        if may_keep_all and any(str(one).lower() == "all" for one in given):
            if len(given) > 1:
                raise UsageError("To keep all leaves nothing for another rule to choose. Give one or the other.")
            return cls(())
        rules = []
        for one in given:
            name, _, key = one.partition(":") if isinstance(one, str) else ("", "", "")
            if name.lower() not in (("min", "max") if key.strip() else ("oldest", "newest", "longest")):
                raise UsageError(f"Keep the oldest, newest, longest, min:KEY or max:KEY, not {one!r}.")
            rules.append(_Rule(name.lower(), storable(key.strip())))
        return cls(tuple(rules))

    def __str__(self) -> str:
        """It is stored with each output that a collection remembers."""
        return " ".join(map(":".join, self.rules)) or "all"

    @property
    def keeps_all(self) -> bool:
        return not self.rules

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(rule.key for rule in self.rules if rule.key))

    def ranking(self, ages: Array, sizes: Array, values: Sequence[Values], clusters: Array) -> Array:
        """The documents, the most preferred first. ``values`` has those of each of the ``keys``.

        Only the order within each cluster has a meaning, and it does not depend on the other clusters.
        """
        by_key = dict(zip(self.keys, values, strict=True))
        return np.lexsort([ages, *(rule.merits(ages, sizes, by_key, clusters) for rule in reversed(self.rules))])

    def kinds(self, values: Sequence[Values]) -> Array:
        """A small number for each document. Those with the same number have the same order in any company."""
        kinds = []
        for key, own_values in zip(self.keys, values, strict=True):
            kind_of = {value: tuple(map(type, _Rule("", key).meanings(value))) for value in set(own_values)}
            kinds.append([kind_of[value] for value in own_values])
        numbers: dict[Any, int] = {}
        return np.array([numbers.setdefault(kind, len(numbers)) for kind in zip(*kinds, strict=True)], np.int64)


OLDEST = Keep((_Rule("oldest"),))
