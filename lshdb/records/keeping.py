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

    def ranking(self, ages: Array, sizes: Array, values: Sequence[str | None] = ()) -> Array:
        """The documents, the most preferred first. Ties go by age. ``values`` are those of the key, as text."""
        merit = self._ranks(values) if self.key else {"oldest": ages, "newest": -ages, "longest": -sizes}[self.rule]
        return np.lexsort((ages, merit))

    def _ranks(self, values: Sequence[str | None]) -> Array:
        """Numbers go first, then times, then text, and missing values last."""
        meanings, places = {value: typed(value, is_order=True) for value in set(values) if value}, dict[Any, int]()
        if any(isinstance(meaning, datetime) for meaning in meanings.values()):
            meanings |= {value: typed(f"{value}-01", is_order=True) for value in meanings if _YEAR.fullmatch(value)}
        for value, meaning in meanings.items():
            if isinstance(meaning, str) and _OTHER_DATE.search(value):
                raise UsageError(
                    f'"{self.key}" holds "{value[:60]}", which has no sure place among dates. Write it as 2026-03-04.'
                )
        for kind in (Decimal, datetime, str):
            alike = {meaning for meaning in meanings.values() if isinstance(meaning, kind)}
            places |= {meaning: at for at, meaning in enumerate(sorted(alike, reverse=self.rule == "max"), len(places))}
        return np.array([places[meanings[value]] if value else len(places) for value in values])
