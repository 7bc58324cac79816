"""The list of dropped rows that ``clean`` returns. It stays as numbers in a temporary file until it is read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from xxhash import xxh3_64

from lshdb.jobs.cleaning.shards import Shard
from lshdb.jobs.cleaning.stages.dropping import DROP
from lshdb.output.columns import Columns
from lshdb.results import Dropped
from lshdb.sketch.arrays.ragged import Array, Int64s
from lshdb.spool import Spool

Place = tuple[str | None, int | None]  # a file, and a position in it
_ROWS_IN_A_PAGE = 1024


class Names:
    """Turns the numbers of rows and causes into what the user knows them by.

    ``records`` has the place of each benchmark record, and ``remembered`` gives that of the n-th remembered row.
    """

    def __init__(self, shards: list[Shard], records: Sequence[Place], remembered: Callable[[int], Place]) -> None:
        self.records = records
        self._remembered = remembered
        self._first_rows = np.array([shard.first_row for shard in shards], np.int64)
        self._files = np.array([shard.file.path if shard.file else None for shard in shards], object)

    def dropped(self, page: bytes) -> list[Dropped]:
        return list(map(Dropped._make, zip(*self.columns(page), strict=True)))

    def columns(self, page: bytes) -> Columns:
        """Those of ``Dropped``, from ``DROP``s."""
        drops = np.frombuffer(page, DROP)
        other_files, other_rows = self._places(np.maximum(drops["cause"], 0))
        reasons = ["duplicate"] * len(drops)
        for at in (drops["cause"] < 0).nonzero()[0].tolist():
            outside = ~int(drops["cause"][at])
            if outside < len(self.records):
                reasons[at] = "contaminated"
                other_files[at], other_rows[at] = self.records[outside]
            else:
                other_files[at], other_rows[at] = self._remembered(outside - len(self.records))
        return *self._places(drops["row"]), reasons, other_files, other_rows, drops["similarity"].tolist()

    def _places(self, rows: Int64s) -> tuple[list[Any], list[Any]]:
        shards = self._first_rows.searchsorted(rows, "right") - 1
        return self._files[shards].tolist(), (rows - self._first_rows[shards]).tolist()


class _DroppedRows(Spool[Dropped]):
    def __init__(self, names: Names) -> None:
        super().__init__(decode=names.dropped)
        self._names = names

    def column_pages(self) -> Iterator[Columns]:
        return map(self._names.columns, self.stored_pages())


class Listing:
    def __init__(self, names: Names) -> None:
        self.dropped = _DroppedRows(names)
        self.contaminated = 0
        self._records = len(names.records)
        self._digest = xxh3_64()

    @property
    def digest(self) -> str:
        """It changes with the rows that are dropped."""
        return self._digest.hexdigest()

    def extend(self, drops: Array) -> None:
        for first in range(0, len(drops), _ROWS_IN_A_PAGE):
            page = drops[first : first + _ROWS_IN_A_PAGE]
            self.dropped.append_page(page.tobytes(), len(page))
        self.contaminated += int(((drops["cause"] < 0) & (~drops["cause"] < self._records)).sum())
        self._digest.update(drops["row"].tobytes())
