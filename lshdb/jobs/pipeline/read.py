"""The first stage of a load: it takes records from a source, checks each, and says where a page should end.

It runs in the caller's thread, since the source may be the caller's own generator. Searches for many queries read
their source through it too.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any

from lshdb.errors import BadRecordError
from lshdb.index.write.batches import LARGEST_BATCH, byte_budget
from lshdb.jobs.tasks.workers import Workers
from lshdb.records.contents import as_code
from lshdb.records.entries import Entry
from lshdb.records.scopes import scope_of
from lshdb.settings import Settings, check_count
from lshdb.sketch.shingles import Unit
from lshdb.sources.base import Source
from lshdb.sources.fields import USUAL_FIELDS, Reject
from lshdb.sources.frames import Table, read_table

_FIRST_PAGE = 1024  # entries

Progress = Callable[[int, float | None], None]
"""Called with the number of documents done, and the fraction of the work if that is known."""


def as_source(documents: Any, ids: str | None = None, submissions: bool = False) -> Source:
    """For anything that ``add`` takes. ``ids`` is the rule for ids that come twice."""
    source: Source
    if isinstance(documents, list):
        source = Table(documents, USUAL_FIELDS)
    elif isinstance(documents, os.PathLike) or (submissions and isinstance(documents, str)):
        from lshdb.sources.files import read

        source = read(documents)
    elif isinstance(documents, Source):
        source = documents
    else:
        source = read_table(documents)
    if submissions:
        source = source.as_submissions()
    return source.with_ids(ids) if ids else source


class PageSizer:
    """A page is full by its number of entries or by their bytes.

    Pages start small, so that the database is soon at work, and double up to the largest batch. A caller's
    ``batch_size`` fixes the number instead.
    """

    def __init__(self, unit: Unit, batch_size: int | None) -> None:
        self._unit = unit
        self._batch_size = batch_size
        self._begin_page(batch_size or _FIRST_PAGE)

    def is_filled_by(self, entry: Entry) -> bool:
        """Count the entry in. If it is the last of its page, the next page begins."""
        self._entries_left -= 1
        self._bytes_left -= len(entry.body) + len(entry.metadata)
        if self._entries_left > 0 and self._bytes_left > 0:
            return False
        self._begin_page(self._batch_size or min(2 * self._size, LARGEST_BATCH))
        return True

    def _begin_page(self, size: int) -> None:
        self._size = size
        self._entries_left = size
        self._bytes_left = byte_budget(self._unit, LARGEST_BATCH if self._batch_size else size)


class Reader:
    """Reads one source once. A bad record stops it, unless ``skip_bad`` is true, or is a function to tell."""

    def __init__(
        self,
        source: Source,
        settings: Settings,
        skip_bad: bool | Reject = False,
        batch_size: int | None = None,
        workers: int | None = 1,
    ) -> None:
        self.workers = Workers(workers)  # A load enters this, and so ends any processes that were started.
        self.source = source
        if source.from_files:
            from lshdb.jobs.tasks.documents import read_by  # Importing the file readers takes a tenth of a command.

            self.source = read_by(self.workers, source)
        self.settings = settings
        self.skip_bad = skip_bad
        self.batch_size = None if batch_size is None else check_count("batch_size", batch_size, 1)
        self.rejected = 0
        self.rejected_ids: set[str | None] = set()  # None stands for the records whose id could not be read

    def entries(self, given_scope: dict[str, str] | None = None, are_queries: bool = False) -> Iterator[Entry]:
        """The good records. A query's metadata may lack the parts of its scope that are in ``given_scope``."""
        settings = self.settings
        are_plain = settings.unit != "code" and not settings.scope
        for entry in self.source.entries(settings.form, self.reject):
            if are_plain and type(entry.content) is str:
                yield entry
                continue
            try:
                checked = self._checked(entry.counted(settings), given_scope, are_queries)
            except BadRecordError as error:
                self.reject(error)
            else:
                yield checked

    def pages(self, given_scope: dict[str, str] | None = None, are_queries: bool = True) -> Iterator[list[Entry]]:
        """The entries in pages, whatever their ids. Those before a bad record come out before its error does."""
        sizer = PageSizer(self.settings.form, self.batch_size)
        page: list[Entry] = []
        try:
            for entry in self.entries((given_scope or {}) if are_queries else None, are_queries):
                page.append(entry)
                if sizer.is_filled_by(entry):
                    yield page
                    page = []
        except BadRecordError:
            if page:
                yield page
            raise
        if page:
            yield page

    def reject(self, error: BadRecordError) -> None:
        if not self.skip_bad:
            raise error
        self.rejected += 1
        self.rejected_ids.add(error.id)
        if callable(self.skip_bad):
            self.skip_bad(error)

    def _checked(self, entry: Entry, given_scope: dict[str, str] | None, is_query: bool) -> Entry:
        """A program must have a known language, and a document of a collection with scopes must have its scope."""
        settings = self.settings
        try:
            if settings.unit == "code":
                # A query may carry its file's language. A stored document keeps only its id, so that must tell it.
                content = entry.content if is_query else str(entry.content)
                entry = entry._replace(content=as_code(content, settings.language, entry.id))
            if settings.scope:
                scope_of(entry.metadata, settings.scope, given_scope)
        except BadRecordError as error:
            raise entry.origin.error(entry.number, error, entry.id) from None
        return entry
