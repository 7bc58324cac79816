"""PostgreSQL has dates that Python lacks: infinity, years BC, and years past 9999."""

from typing import Any

import psycopg
from psycopg import abc
from psycopg.adapt import AdaptersMap, Loader
from psycopg.pq import Format


class _DateOrText(Loader):
    def __init__(self, oid: int, context: abc.AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        usual: Any = psycopg.adapters.get_loader(oid, Format.TEXT)
        self._usual = usual(oid, context)

    def load(self, data: abc.Buffer) -> Any:
        try:
            return self._usual.load(data)
        except psycopg.DataError:
            return bytes(data).decode()


def keep_out_of_range_as_text(adapters: AdaptersMap) -> None:
    for name in ("date", "timestamp", "timestamptz"):
        adapters.register_loader(name, _DateOrText)
