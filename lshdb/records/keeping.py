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


class Keep(NamedTuple):
    rule: str
    key: str  # for min and max

    @classmethod
    def checked(cls, keep: Any) -> "Keep":
        rule, _, key = keep.partition(":") if isinstance(keep, str) else ("", "", "")
        if rule.lower() not in (("min", "max") if key.strip() else ("oldest", "newest", "longest")):
            raise UsageError(f"Keep the oldest, newest, longest, min:KEY or max:KEY, not {keep!r}.")
        return cls(rule.lower(), storable(key.strip()))

    def ranking(self, ages: Array, sizes: Array, values: Sequence[str | None], clusters: Array) -> Array:
        """The documents, the most preferred first. Ties go by age. ``values`` are those of the key, as text.

        Only the order within each cluster has a meaning, and it does not depend on the other clusters.
        """
        if self.key:
            return np.lexsort((ages, self._ranks(values, clusters)))
        return np.lexsort((ages, {"oldest": ages, "newest": -ages, "longest": -sizes}[self.rule]))

    def kinds(self, values: Sequence[str | None]) -> Array:
        """A small number for each value's kind. The order of values of one kind is the same in any company."""
        kind_of = {value: tuple(map(type, self._meanings(value))) for value in set(values)}
        numbers = {kind: number for number, kind in enumerate(set(kind_of.values()))}
        return np.array([numbers[kind_of[value]] for value in values], np.int64)

    def _ranks(self, values: Sequence[str | None], clusters: Array) -> Array:
        """Numbers go first, then times, then text, and missing values last."""
        meanings = {value: self._meanings(value) for value in dict.fromkeys(values)}
        places: dict[Any, int] = {}
        for kind in (Decimal, datetime, str):
            alike = {meaning for both in meanings.values() for meaning in both if isinstance(meaning, kind)}
            places |= {meaning: at for at, meaning in enumerate(sorted(alike, reverse=self.rule == "max"), len(places))}
        places[None] = len(places)
        is_time = np.array([isinstance(meanings[value][0], datetime) for value in values], bool)
        among_times = np.isin(clusters, clusters[is_time]).tolist()
        return np.array([places[meanings[value][which]] for value, which in zip(values, among_times, strict=True)])

    def _meanings(self, value: str | None) -> tuple[Any, Any]:
        """What it means by itself, and what it means among times. There a number of four digits is a year."""
        if not value:
            return None, None
        meaning = typed(value, is_order=True)
        if isinstance(meaning, str) and _OTHER_DATE.search(value):
            raise UsageError(
                f'"{self.key}" holds "{value[:60]}", which has no sure place among dates. Write it as 2026-03-04.'
            )
        return meaning, typed(f"{value}-01", is_order=True) if _YEAR.fullmatch(value) else meaning
