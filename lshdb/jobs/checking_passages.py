"""``passages``: checks each text of a source for passages that it shares with the stored documents.

The result comes in one of three forms: a row for each passage, a summary for each text, or an HTML page. A stored
document that shares a passage is called a *source* of the text.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from typing import Any, TypedDict

from lshdb.errors import BadRecordError, UsageError
from lshdb.index import reading
from lshdb.index.search import passages
from lshdb.index.search.passages import Asked, Found, Request
from lshdb.index.snapshots import Snapshots
from lshdb.jobs.pipeline.read import Reader
from lshdb.records import filters
from lshdb.records.entries import Entry
from lshdb.records.filters import Where, given_scope
from lshdb.records.scopes import scope_of
from lshdb.results import Passage, PassageSummary, QueryPassage
from lshdb.settings import Settings
from lshdb.sketch.passages.credit import copied, credit
from lshdb.sketch.passages.runs import USUAL_GAP
from lshdb.sources.base import Source
from lshdb.sources.fields import Reject
from lshdb.sources.templates import read_templates


class PassageOptions(TypedDict, total=False):
    """The keyword arguments that the methods for passages share."""

    min_containment: float  # leaves out the sources that hold less of a text
    template: Any  # text that counts for nothing in this call: a file, a text, or a list of them
    where: Where
    max_gap: int | None  # the most changed words that a passage bridges
    max_sources: int | None  # leaves out text that more documents share
    ignore_quotes: bool


def as_request(how: PassageOptions, settings: Settings) -> Request:
    """Check the options, and fill in the defaults."""
    names = PassageOptions.__annotations__.keys()
    unknown = how.keys() - names
    if unknown:
        raise UsageError(f'There is no option "{min(unknown)}". Choose from {", ".join(names)}.')
    conditions = filters.parse(how.get("where"))
    max_gap = how.get("max_gap")
    return Request(
        min_containment=how.get("min_containment", 0),
        template=read_templates(how.get("template"), settings.unit) or [],
        conditions=conditions.for_scope(settings.scope) if conditions else None,
        max_gap=USUAL_GAP if max_gap is None else max_gap,
        max_sources=how.get("max_sources"),
        ignore_quotes=how.get("ignore_quotes", False),
    )


class Checking:
    """A request that cannot be met fails at once. With ``skip_own_id``, a text is no source of itself."""

    def __init__(self, snapshots: Snapshots, queries: Source, request: Request, skip_own_id: bool) -> None:
        request.check(snapshots.live(request.conditions))
        self._snapshots = snapshots
        self._queries = queries
        self._request = request
        self._skip_own_id = skip_own_id

    def rows(self, skip_bad: bool | Reject) -> Iterator[QueryPassage]:
        for label, (query, sources) in self._each(skip_bad, every=True):
            if not len(query.tokens):
                logging.getLogger("lshdb").warning('"%s" was not checked: it has no word.', label)
            for source in sources:
                evidence = source.evidence
                if evidence.containment >= self._request.min_containment:
                    for passage in Passage.of(source.id, query.text, evidence.containment, evidence.passages):
                        yield QueryPassage(label, *passage)

    def summaries(self, skip_bad: bool | Reject) -> Iterator[PassageSummary]:
        """A record that cannot be read stops nothing, and gets a row at the end."""
        failures: list[BadRecordError] = []
        for label, found in self._each(failures.append, every=False):
            yield self._summary(label, found)
        for error in failures:
            if callable(skip_bad):
                skip_bad(error)
            else:
                logging.getLogger("lshdb").warning("Not checked: %s", error)
            place, _, _ = str(error).partition(": ")  # A message begins with the file and the line.
            yield PassageSummary(error.id or place, "unreadable", None, None, None, None)

    def report(self, file: str | os.PathLike[str], skip_bad: bool | Reject) -> None:
        from lshdb.output.pages.essays import essay
        from lshdb.output.pages.evidence import Method, write_evidence

        request = self._request
        failures: list[str] = []

        def note(error: BadRecordError) -> None:
            failures.append(str(error))
            if callable(skip_bad):
                skip_bad(error)

        def texts(ids: list[str]) -> dict[str, str]:
            with self._snapshots.take() as (session, generation):
                return {record.id: record.text or "" for record in reading.records(session, generation, ids)}

        essays = []
        for label, (query, sources) in self._each(note if skip_bad else False, every=True):
            found = [(source.id, source.evidence) for source in sources]
            essays.append(essay(label, query, found, request.min_containment, texts))
        generation = self._snapshots.generation
        method = Method(
            generation.name,
            generation.documents,
            generation.settings,
            request.max_gap,
            request.max_sources,
            request.ignore_quotes,
            request.min_containment,
            bool(request.template or generation.settings.template),
            bool(request.conditions),
        )
        write_evidence(file, method, essays, failures)

    def _summary(self, label: str, found: Found) -> PassageSummary:
        length = len(found.query.tokens)
        words = found.query.counted  # without templates and quotations
        sources = [source for source in found.sources if source.evidence.containment >= self._request.min_containment]
        if not sources:
            return PassageSummary(label, "clean" if words else "empty", words, 0.0, 0, None)
        evidence = [source.evidence for source in sources]
        share = copied(length, evidence) / words
        credited = sum(1 for _ in credit(length, evidence))  # the sources that it takes to explain the copied words
        return PassageSummary(label, "copied", words, share, credited, sources[0].id)

    def _each(self, skip_bad: bool | Reject, every: bool) -> Iterator[tuple[str, Found]]:
        """Each text's label and sources. Without ``every``, only enough sources are found for a summary."""
        settings = self._snapshots.generation.settings
        scope = given_scope(self._request.conditions, settings.scope)
        for page in Reader(self._queries, settings, skip_bad).pages(scope):
            with self._snapshots.take() as (session, generation):
                asked = [self._asked(entry, generation.settings.scope) for entry in page]
                found = passages.find(session, generation, asked, self._request, every)
                yield from zip((entry.label for entry in page), found, strict=True)

    def _asked(self, entry: Entry, keys: tuple[str, ...]) -> Asked:
        scope = scope_of(entry.metadata, keys, given_scope(self._request.conditions, keys)) if keys else None
        # An id that names its file cannot be another document's, so such a text never matches its own stored version.
        own_id = entry.id if self._skip_own_id or entry.names_its_file else None
        return Asked(entry.content, own_id, scope)
