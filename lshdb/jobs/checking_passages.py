"""``passages``: a source of texts, each checked against the stored ones."""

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
    if unknown := how.keys() - PassageOptions.__annotations__.keys():
        raise UsageError(
            f'There is no option "{min(unknown)}". Choose from {", ".join(PassageOptions.__annotations__)}.'
        )
    conditions = filters.parse(how.get("where"))
    return Request(
        how.get("min_containment", 0),
        read_templates(how.get("template"), settings.unit) or [],
        conditions.for_scope(settings.scope) if conditions else None,
        USUAL_GAP if (max_gap := how.get("max_gap")) is None else max_gap,
        how.get("max_sources"),
        how.get("ignore_quotes", False),
    )


class Checking:
    """A request that cannot be met fails at once."""

    def __init__(self, snapshots: Snapshots, queries: Source, request: Request, skip_own_id: bool) -> None:
        request.check(snapshots.live(request.conditions))
        self._snapshots, self._queries, self._request, self._skip_own_id = snapshots, queries, request, skip_own_id

    def rows(self, skip_bad: bool | Reject) -> Iterator[QueryPassage]:
        for label, (query, sources) in self._each(skip_bad, every=True):
            if not len(query.tokens):
                logging.getLogger("lshdb").warning('"%s" was not checked: it has no word.', label)
            for source in sources:
                if (share := source.evidence.containment) >= self._request.min_containment:
                    yield from (
                        QueryPassage(label, *row)
                        for row in Passage.of(source.id, query.text, share, source.evidence.passages)
                    )

    def summaries(self, skip_bad: bool | Reject) -> Iterator[PassageSummary]:
        """A record that cannot be read stops nothing, and gets a row at the end."""
        failures: list[BadRecordError] = []
        for label, found in self._each(failures.append, every=False):
            yield self._summary(label, found)
        for error in failures:
            (skip_bad if callable(skip_bad) else _mention)(error)
            yield PassageSummary(error.id or str(error).partition(": ")[0], "unreadable", None, None, None, None)

    def report(self, file: str | os.PathLike[str], skip_bad: bool | Reject) -> None:
        from lshdb.output.pages.essays import essay
        from lshdb.output.pages.evidence import Method, write_evidence

        failures, request = list[str](), self._request

        def note(error: BadRecordError) -> None:
            failures.append(str(error))
            if callable(skip_bad):
                skip_bad(error)

        def texts(ids: list[str]) -> dict[str, str]:
            with self._snapshots.take() as (session, generation):
                return {record.id: record.text or "" for record in reading.records(session, generation, ids)}

        essays = []
        for label, (query, sources) in self._each(skip_bad and note, every=True):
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
        words, length = found.query.counted, len(found.query.tokens)
        sources = [source for source in found.sources if source.evidence.containment >= self._request.min_containment]
        if not sources:
            return PassageSummary(label, "clean" if words else "empty", words, 0.0, 0, None)
        evidence = [source.evidence for source in sources]
        share, credited = copied(length, evidence) / words, sum(1 for _ in credit(length, evidence))
        return PassageSummary(label, "copied", words, share, credited, sources[0].id)

    def _each(self, skip_bad: bool | Reject, every: bool) -> Iterator[tuple[str, Found]]:
        settings, conditions = self._snapshots.generation.settings, self._request.conditions
        for page in Reader(self._queries, settings, skip_bad).pages(given_scope(conditions, settings.scope)):
            with self._snapshots.take() as (session, generation):
                asked = [self._asked(entry, generation.settings.scope) for entry in page]
                found = passages.find(session, generation, asked, self._request, every)
                yield from zip((entry.label for entry in page), found, strict=True)

    def _asked(self, entry: Entry, keys: tuple[str, ...]) -> Asked:
        scope = scope_of(entry.metadata, keys, given_scope(self._request.conditions, keys)) if keys else None
        return Asked(entry.content, entry.id if self._skip_own_id or entry.names_its_file else None, scope)


def _mention(error: BadRecordError) -> None:
    logging.getLogger("lshdb").warning("Not checked: %s", error)
