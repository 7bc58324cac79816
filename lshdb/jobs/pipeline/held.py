"""The one buffer for changes that are held back."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from lshdb.index.write.batches import LARGEST_BATCH, Batch, byte_budget, entry_size
from lshdb.records.entries import Entry
from lshdb.sketch.shingles import Unit
from lshdb.spool import Spool

_LONGEST_HOLD_SECONDS = 0.5


class _Held(NamedTuple):
    entries: list[Entry]
    records: int  # of the source, including the unchanged ones among these


class HeldChanges:
    """Changes that wait, in their order, in a temporary file if they are many."""

    def __init__(self, unit: Unit) -> None:
        self._unit, self._pages, self._since = unit, Spool[_Held](page_size=1), time.monotonic()
        self._entries = self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self._pages)

    def add(self, entries: list[Entry], records: int) -> None:
        held = _Held(entries, records)
        if not self:
            self._since = time.monotonic()
        self._pages.extend([held])
        self._entries += len(held.entries)
        self._bytes += sum(map(entry_size, held.entries))

    @property
    def are_due(self) -> bool:
        return self._fill_a_batch(self._entries, self._bytes) or time.monotonic() > self._since + _LONGEST_HOLD_SECONDS

    def batches(self, merge: bool) -> Iterator[tuple[Batch, int]]:
        """Each with the number of records that it stands for. Of two entries with one id, the later wins."""
        entries: dict[str, Entry] = {}
        records = size = 0
        for left, held in zip(range(len(self._pages), 0, -1), self._pages, strict=True):
            entries.update((entry.id, entry) for entry in held.entries)
            records, size = records + held.records, size + sum(map(entry_size, held.entries))
            if left == 1 or not merge or self._fill_a_batch(len(entries), size):
                yield Batch.of(list(entries.values())), records
                entries, records, size = {}, 0, 0

    def _fill_a_batch(self, entries: int, size: int) -> bool:
        return 2 * entries >= LARGEST_BATCH or 2 * size >= byte_budget(self._unit)
