"""One check for passages, in each of the forms that its result can take."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from typing import Any, TypedDict

from lshdb.errors import BadRecordError, UsageError
from lshdb.index.search.passages import Request
from lshdb.index.snapshots import Snapshots
from lshdb.jobs.passages.texts import Texts
from lshdb.jobs.passages.works import Class
from lshdb.records import filters
from lshdb.records.filters import Where
from lshdb.results import Passage, PassageSummary, QueryPassage, SourceShare
from lshdb.settings import Settings
from lshdb.sketch.passages.runs import USUAL_GAP
from lshdb.sources.base import Source
from lshdb.sources.fields import Reject
from lshdb.sources.templates import read_templates


class PassageOptions(TypedDict, total=False):
    """The keyword arguments that the methods for passages share."""

    min_containment: float  # leaves out the sources that hold less of a text
    template: Any  # text that counts for nothing in this call: a file, a folder, a text, or a list of them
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
        self._texts = Texts(snapshots, queries, request, skip_own_id)
        self._request = request

    def rows(self, skip_bad: bool | Reject) -> Iterator[QueryPassage]:
        pages = self._texts.read(self._lenient(skip_bad))
        for text, (query, sources) in self._texts.checked(pages):
            if not len(query.tokens):
                logging.getLogger("lshdb").warning('"%s" was not checked: it has no word.', text.label)
            for source in sorted(sources, key=lambda source: (-source.evidence.containment, source.ordinal)):
                evidence = source.evidence
                if evidence.containment >= self._request.min_containment:
                    for passage in Passage.of(source.id, query.text, evidence.containment, evidence.passages):
                        yield QueryPassage(text.label, *passage)

    def summaries(self, skip_bad: bool | Reject) -> Iterator[PassageSummary]:
        """What cannot be read stops nothing, and gets a row at the end."""
        checked = Class(self._texts, skip_bad if callable(skip_bad) else _warn)
        for work in checked.works(only_what_adds=not self._request.min_containment):
            credited = work.credited()
            if credited:
                yield PassageSummary(work.label, "copied", work.words, work.share, len(credited), credited[0].name)
            else:
                yield PassageSummary(work.label, "clean" if work.words else "empty", work.words, 0.0, 0, None)
        for label in checked.empty():
            yield PassageSummary(label, "empty", 0, 0.0, 0, None)
        for label in checked.unreadable():
            yield PassageSummary(label, "unreadable", None, None, None, None)

    def shares(self, skip_bad: bool | Reject) -> Iterator[SourceShare]:
        rows = [
            (-share, work.label, origin.name)
            for work in Class(self._texts, self._lenient(skip_bad)).works()
            for origin, share in work.shares().items()
        ]
        rows.sort()
        for negated, label, name in rows:
            yield SourceShare(label, name, -negated)

    def report(self, file: str | os.PathLike[str], skip_bad: bool | Reject) -> None:
        from lshdb.jobs.passages.reporting import write_report

        write_report(file, Class(self._texts, self._lenient(skip_bad)))

    def _lenient(self, skip_bad: bool | Reject) -> bool | Reject:
        """Students hand in pictures and compiled files too. Those are named, and do not stop the check of a class."""
        return _warn if self._texts.are_submissions and not callable(skip_bad) else skip_bad


def _warn(error: BadRecordError) -> None:
    logging.getLogger("lshdb").warning("Not checked: %s", error)
