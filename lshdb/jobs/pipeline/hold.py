"""The stage of a load that holds changes back, in their order, instead of passing them on to be written.

It does so for two reasons. While a guard is in doubt, nothing may be written, since the guard may yet refuse the whole
load. And when a page has only a few changes, as in a daily ``sync``, they wait for others to share a commit with.
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from lshdb.index.write.batches import LARGEST_BATCH, Batch, byte_budget, entry_size
from lshdb.index.write.changes import Changes
from lshdb.jobs.pipeline.guards import Guard
from lshdb.jobs.pipeline.messages import Page, Then
from lshdb.postgres.connecting.connections import Connections
from lshdb.records.entries import Entry
from lshdb.sketch.shingles import Unit
from lshdb.spool import Spool

_LONGEST_WAIT_SECONDS = 0.5  # of a change for others


class Holder:
    """With ``every_record``, unchanged records are passed on too. With ``fixed_pages``, no two pages are joined."""

    def __init__(
        self, connections: Connections, guards: list[Guard], unit: Unit, every_record: bool, fixed_pages: bool
    ) -> None:
        self._connections = connections
        self._guards = guards
        self._unit = unit
        self._every_record = every_record
        self._fixed_pages = fixed_pages
        self._held = _HeldPages(unit)

    def __call__(self, page: Page) -> Iterator[Page]:
        found = page.found_ids
        if found and self._guards:
            with self._connections.session() as session, session.transactions.reading():
                for guard in self._guards:
                    guard.observe(session, page, found)
        may_write = self._may_write_after(page)

        if found and (not may_write or self._has_few_changes(found.changes)):
            yield self._hold(page, found.changes)
        elif len(page.batch) or page.skipped:
            if len(page.batch):
                yield from self._release()
            yield page

        if may_write and (page.then is not Then.MORE or self._held.are_due):
            yield from self._release()

    def _may_write_after(self, page: Page) -> bool:
        """Tell the guards what the source does next. One of them may refuse the load, by raising an error."""
        if page.then is Then.FAILURE:
            return all(guard.allows_part() for guard in self._guards)
        for guard in self._guards:
            if page.then is Then.PAUSE:
                guard.pause()
            elif page.then is Then.END:
                guard.conclude()
        return not any(guard.in_doubt for guard in self._guards)

    def _has_few_changes(self, changes: Changes) -> bool:
        return not (self._every_record or self._fixed_pages) and len(changes.rows) < changes.unchanged

    def _hold(self, page: Page, changes: Changes) -> Page:
        """Keep the page's changes, and return what is left of it to report."""
        entries = list(page.batch.entries)
        if not self._every_record:
            # A record that equals the stored document must still replace an earlier record that is on its way.
            repeats = [row for row, entry in enumerate(entries) if entry.id in page.repeated_ids]
            entries = [entries[row]._replace(record=None) for row in sorted({*changes.rows, *repeats})]
        unchanged = len(page.batch) - len(entries)

        rest = Page(Batch.of([]), 0, repeated_ids=page.repeated_ids, skipped=page.skipped)
        if not (entries or self._held):
            return replace(rest, records=page.records, unchanged=unchanged)
        self._held.add(_HeldPage(entries, page.records, unchanged))
        return rest

    def _release(self) -> Iterator[Page]:
        if self._held:
            held = self._held
            self._held = _HeldPages(self._unit)
            yield from held.pages(join=not self._fixed_pages)


class _HeldPage(NamedTuple):
    entries: list[Entry]
    records: int
    unchanged: int


class _HeldPages:
    """They wait in a temporary file if they are many."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._pages = Spool[_HeldPage](page_size=1)
        self._entries = 0
        self._bytes = 0
        self._first_came = 0.0

    def __bool__(self) -> bool:
        return bool(self._pages)

    def add(self, page: _HeldPage) -> None:
        if not self._pages:
            self._first_came = time.monotonic()
        self._pages.extend([page])
        self._entries += len(page.entries)
        self._bytes += sum(map(entry_size, page.entries))

    @property
    def are_due(self) -> bool:
        have_waited = time.monotonic() > self._first_came + _LONGEST_WAIT_SECONDS
        return have_waited or self._are_half_a_batch(self._entries, self._bytes)

    def pages(self, join: bool) -> Iterator[Page]:
        """When pages are joined, the later of two entries with one id wins."""
        entries: dict[str, Entry] = {}
        records = unchanged = size = 0
        for number, held in enumerate(self._pages, start=1):
            entries.update((entry.id, entry) for entry in held.entries)
            records += held.records
            unchanged += held.unchanged
            size += sum(map(entry_size, held.entries))
            if number == len(self._pages) or not join or self._are_half_a_batch(len(entries), size):
                yield Page(Batch.of(list(entries.values())), records, unchanged=unchanged)
                entries = {}
                records = unchanged = size = 0

    def _are_half_a_batch(self, entries: int, size: int) -> bool:
        return 2 * entries >= LARGEST_BATCH or 2 * size >= byte_budget(self._unit)
