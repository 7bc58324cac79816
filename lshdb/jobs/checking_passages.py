"""``passages``: a source of texts, each checked against the stored ones."""

import logging
from collections.abc import Iterator
from itertools import chain

from lshdb.index.search import passages
from lshdb.index.search.passages import Request
from lshdb.index.snapshots import Snapshots
from lshdb.jobs.pipeline.intake import Intake
from lshdb.records.entries import Entry
from lshdb.records.filters import given_scope
from lshdb.records.scopes import scope_of
from lshdb.results import Passage
from lshdb.sketch.text.offsets import words_of
from lshdb.sources.base import Source
from lshdb.sources.fields import Reject


def check_each(
    snapshots: Snapshots, queries: Source, request: Request, skip_own_id: bool, skip_bad: bool | Reject
) -> Iterator[tuple[str, str, list[Passage]]]:
    """Each record's name, text and passages."""
    request.check(snapshots.live(request.conditions))
    settings = snapshots.generation.settings

    def check(page: list[Entry]) -> Iterator[tuple[str, str, list[Passage]]]:
        with snapshots.take() as (session, generation):
            keys = generation.settings.scope
            given = given_scope(request.conditions, keys)
            texts = [
                (
                    entry.content,
                    entry.id if skip_own_id or entry.names_its_file else None,
                    scope_of(entry.metadata, keys, given) if keys else None,
                )
                for entry in page
            ]
            for entry, found in zip(page, passages.find(session, generation, texts, request), strict=True):
                if not found and not len(words_of([entry.content], generation.settings.rules).tokens.values):
                    logging.getLogger("lshdb").warning('"%s" was not checked: it has no word.', entry.label)
                yield entry.label, str(entry.content), found

    pages = Intake(queries, settings, skip_bad).pages(given_scope(request.conditions, settings.scope))
    return chain.from_iterable(map(check, pages))
