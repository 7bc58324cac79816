"""The first two steps of a write: a source is read in pages of bounded size, and their ids are checked."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Protocol

from lshdb.errors import BadRecordError
from lshdb.index.write.batches import LARGEST_BATCH, Batch, byte_budget
from lshdb.jobs.pipeline.ids import Ids
from lshdb.records.contents import as_code
from lshdb.records.entries import Entry
from lshdb.records.scopes import scope_of
from lshdb.settings import Settings, check_count
from lshdb.sources.base import Source
from lshdb.sources.fields import USUAL_FIELDS, Reject
from lshdb.sources.frames import Table, read_table
from lshdb.threads import try_to_start

# Pages start small, so that the database is soon at work, and double up to the largest batch.
_FIRST_PAGE = 1024
_STALL_SECONDS = 0.25

Progress = Callable[[int, float | None], None]
"""Called with the number of documents done, and the fraction of the work if that is known."""


class Sink(Protocol):
    def accept(self, batch: Batch) -> None: ...

    def pause(self) -> None:
        """No more is coming for now, so store what can be stored."""

    def report(self) -> None:
        """Called in the caller's thread only, so this is the place for the caller's callbacks."""


def as_source(documents: Any, ids: str | None = None) -> Source:
    if isinstance(documents, list):
        source: Source = Table(documents, USUAL_FIELDS)
    elif isinstance(documents, os.PathLike):
        from lshdb.sources.files import read

        source = read(documents)
    else:
        source = documents if isinstance(documents, Source) else read_table(documents)
    return source.with_ids(ids) if ids else source


class Intake:
    def __init__(
        self, source: Source, settings: Settings, skip_bad: bool | Reject = False, batch_size: int | None = None
    ) -> None:
        self.source, self._unit, self._skip_bad = source, settings.form, skip_bad
        self.batch_size = None if batch_size is None else check_count("batch_size", batch_size, 1)
        self.ids = Ids(source.fields.ids == "last", source.from_files)
        self.rejected = 0
        self.rejected_ids: set[str | None] = set()  # None stands for those that could not be read
        self._entries = self._counted(source.entries(settings.form, self._reject), settings)
        if settings.unit == "code":
            self._entries = self._as_code(self._entries, settings.language)
        if settings.scope:
            self._entries = self._with_scope(self._entries, settings.scope)
        # While the caller's thread waits for the source, a watcher takes the page from it. They take turns.
        self._page: list[Entry] = []
        self._turns, self._pages_cut, self._interrupt = threading.Lock(), 0, False
        self._conflicts: deque[BadRecordError] = deque()
        self._failure: BaseException | None = None
        self._given_scope: dict[str, str] | None = None
        self._caller, self._for_queries = threading.get_ident(), False

    @property
    def in_callers_thread(self) -> bool:
        return threading.get_ident() == self._caller

    def pages(self, given_scope: dict[str, str] | None = None, are_queries: bool = True) -> Iterator[list[Entry]]:
        """The entries as they are, whatever their ids. Those before a bad record come out before its error does."""
        self._for_queries, self._given_scope = are_queries, (given_scope or {}) if are_queries else None
        try:
            for _ in self._fill():
                yield self._take_page()
        except BadRecordError:
            if self._page:
                yield self._take_page()
            raise

    def pour(self, sink: Sink, may_use_threads: bool) -> None:
        """Give the sink every record. If the source fails, that is all the records before the failure."""
        if not (self._skip_bad or self.source.fields.ids):
            self._refuse_shards_that_count_alike()
        watch = may_use_threads and self.source.may_stall and not self.batch_size
        pages = self._fill()
        with self._watching(sink) if watch else nullcontext():
            while True:
                try:
                    more = next(pages, False)
                except Exception:
                    self._hand_over(sink)
                    raise
                self._hand_over(sink)
                if not more:
                    return

    def _refuse_shards_that_count_alike(self) -> None:
        """Before the first is stored under plain ids, where a second run with other ids would take it for a copy."""
        if openings := self.source.openings(self._unit):
            for conflict in Ids(last_wins=False, from_files=True).admit(openings)[1]:
                raise conflict.error

    def _counted(self, entries: Iterator[Entry], settings: Settings) -> Iterator[Entry]:
        for entry in entries:
            try:
                yield entry if type(entry.content) is str else entry.counted(settings)
            except BadRecordError as error:
                self._reject(error)

    def _as_code(self, entries: Iterator[Entry], language: str | None) -> Iterator[Entry]:
        """Only its id can tell a stored document's language, if the settings do not. A query may know its own."""
        for entry in entries:
            try:
                yield entry._replace(
                    content=as_code(entry.content if self._for_queries else str(entry.content), language, entry.id)
                )
            except BadRecordError as error:
                self._reject(entry.origin.error(entry.number, error, entry.id))

    def _with_scope(self, entries: Iterator[Entry], keys: tuple[str, ...]) -> Iterator[Entry]:
        """A query may leave its scope to the search's filter."""
        for entry in entries:
            try:
                scope_of(entry.metadata, keys, self._given_scope)
            except BadRecordError as error:
                self._reject(entry.origin.error(entry.number, error, entry.id))
            else:
                yield entry

    def _fill(self) -> Iterator[bool]:
        """Read into ``_page``, and stop whenever it is full, the watcher has been at work, or the source has ended."""
        page, size = self._page, self.batch_size or _FIRST_PAGE
        while True:
            room = byte_budget(self._unit, LARGEST_BATCH if self.batch_size else size)
            for entry in self._entries:
                page.append(entry)
                room -= len(entry.body) + len(entry.metadata)
                if room <= 0 or len(page) >= size or self._interrupt:
                    break
            else:
                if page:
                    yield True
                return
            yield True
            size = self.batch_size or min(2 * size, LARGEST_BATCH)

    def _take_page(self) -> list[Entry]:
        page = self._page[:]
        del self._page[: len(page)]  # the caller's thread may have added one meanwhile
        self._pages_cut += 1
        return page

    def _hand_over(self, sink: Sink) -> None:
        """In the caller's thread."""
        with self._turns:
            self._interrupt = False
            if self._failure:
                raise self._failure
            try:
                self._admit(sink)
            except BaseException as error:
                self._failure = error  # so that the watcher does no more
                raise
            while self._conflicts:
                self._reject(self._conflicts.popleft())
            sink.report()

    def _admit(self, sink: Sink) -> None:
        if page := self._take_page():
            batch, conflicts = self.ids.admit(page)
            batch.fraction_read = self.source.fraction_read()
            if conflicts and not self._skip_bad:
                sink.accept(batch.take(list(range(conflicts[0].batch_row))))
                error = conflicts[0].error
                caution = "Earlier records may be stored already; under other ids, add would store them again."
                raise BadRecordError(f"{error} {caution}", error.id)
            self._conflicts += (conflict.error for conflict in conflicts)
            sink.accept(batch)

    @contextmanager
    def _watching(self, sink: Sink) -> Iterator[None]:
        """While the source stalls, another thread stores what it has sent."""
        ended = threading.Event()

        def watch() -> None:
            last_seen = self._pages_cut
            while not ended.wait(_STALL_SECONDS):
                with self._turns:
                    if self._pages_cut == last_seen and not (self._failure or ended.is_set()):
                        try:
                            try:
                                self._admit(sink)
                            finally:
                                sink.pause()
                        except BaseException as error:
                            self._failure = error
                        self._interrupt = True
                    last_seen = self._pages_cut

        watcher = threading.Thread(target=watch, name="lshdb-watcher", daemon=True)
        if not try_to_start(watcher):
            yield
            return
        try:
            yield
        except Exception:
            ended.set()
            watcher.join()
            raise
        finally:
            ended.set()  # after Ctrl-C it is not waited for, since it may itself be waiting for a lock
        watcher.join()
        if self._failure:
            raise self._failure

    def _reject(self, error: BadRecordError) -> None:
        if not self._skip_bad:
            raise error
        self.rejected += 1
        self.rejected_ids.add(error.id)
        if callable(self._skip_bad):
            self._skip_bad(error)
