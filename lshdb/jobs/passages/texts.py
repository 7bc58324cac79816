"""Reads the texts that are to be checked, and finds each one's sources."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from lshdb.index.search import passages
from lshdb.index.search.document_cache import Memory
from lshdb.index.search.passages import Asked, Found, Request
from lshdb.index.snapshots import Snapshots
from lshdb.jobs.pipeline.read import Reader
from lshdb.records.entries import Entry
from lshdb.records.filters import given_scope
from lshdb.records.scopes import scope_of
from lshdb.sources.base import Source
from lshdb.sources.fields import Reject
from lshdb.sources.files import Files
from lshdb.sources.folders import submissions
from lshdb.spelling import option


class Text(NamedTuple):
    label: str
    asked: Asked


class Texts:
    def __init__(self, snapshots: Snapshots, source: Source, request: Request, skip_own_id: bool) -> None:
        self.snapshots = snapshots
        self.source = source
        self.request = request
        self.are_submissions = isinstance(source, Files) and source.has_submissions
        self._skip_own_id = skip_own_id
        self._has_warned = False
        self._given_scope = given_scope(request.conditions, snapshots.generation.settings.scope)

    def read(self, skip_bad: bool | Reject) -> Iterator[list[Text]]:
        """In pages."""
        for page in Reader(self.source, self.snapshots.generation.settings, skip_bad).pages(self._given_scope):
            yield [Text(entry.label, self._asked(entry)) for entry in page]

    def checked(
        self,
        pages: Iterable[list[Text]],
        is_classmate: Callable[[passages.Source], bool] | None = None,
        spans: bool = True,
    ) -> Iterator[tuple[Text, Found]]:
        """``passages.find`` says what the last two arguments mean."""
        memory = Memory()
        for page in pages:
            with self.snapshots.take() as (session, generation):
                asked = [text.asked for text in page]
                found = passages.find(session, generation, asked, self.request, memory, is_classmate, spans)
                for text, own in zip(page, found, strict=True):
                    self._warn_if_it_finds_itself(text, own)
                    yield text, own

    def _warn_if_it_finds_itself(self, text: Text, found: Found) -> None:
        """A plain id cannot tell a text from a copy in another table that counts its rows alike, so both are listed."""
        if self._has_warned or text.asked.except_id is not None:
            return
        if any(source.id == text.label and source.evidence.containment == 1 for source in found.sources):
            self._has_warned = True
            logging.getLogger("lshdb").warning(
                'All of "%s" was found in the stored document with the same id. If that is this very text, add and '
                "check the table with %s, so that no text counts as its own source.",
                text.label,
                option("ids", "by-file"),
            )

    def _asked(self, entry: Entry) -> Asked:
        keys = self.snapshots.generation.settings.scope
        scope = scope_of(entry.metadata, keys, self._given_scope) if keys else None
        # An id that names its file cannot be another document's, so such a text never matches its own stored version.
        own_id = entry.id if self._skip_own_id or entry.names_its_file else None
        return Asked(entry.content, own_id, scope, entry.record[submissions.KEY] if self.are_submissions else None)
