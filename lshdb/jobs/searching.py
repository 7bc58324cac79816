"""A caller's queries, checked and sketched on their way to the store: one, a list, or a source of them."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from lshdb.errors import UsageError
from lshdb.index import generations
from lshdb.index.generations import Generation
from lshdb.index.search import matches
from lshdb.index.search.matches import Search
from lshdb.index.snapshots import Snapshots
from lshdb.index.write.batches import in_batches
from lshdb.jobs.pipeline.read import Reader
from lshdb.postgres.session import Session
from lshdb.records import chats
from lshdb.records.contents import as_code, as_content
from lshdb.records.entries import Entry
from lshdb.records.filters import given_scope, scope_for
from lshdb.records.scopes import scope_of
from lshdb.results import Match, QueryMatch
from lshdb.settings import Settings
from lshdb.sketch.shingles import LONG, Content
from lshdb.sources.base import Source
from lshdb.sources.fields import Reject

_WORTH_TWO_THREADS = 512


def as_query(query: Any, settings: Settings) -> tuple[Content, bytes]:
    try:
        content, body = as_content(query, settings.form)
        content = chats.counted(content, settings)
        return as_code(content, settings.language) if settings.unit == "code" else content, body
    except ValueError as error:
        raise UsageError(f"The query does not fit this collection of {settings.kind}: {error}.") from error


def search(snapshots: Snapshots, query: Any, how: Search) -> list[Match]:
    if isinstance(query, str | bytes) and len(query) > LONG:  # its set is not sent: the candidates' are fetched
        return search_many(snapshots, [query], how)[0]
    return snapshots.attempt(_search_one, query, how)


def search_many(snapshots: Snapshots, queries: Iterable[Any], how: Search) -> list[list[Match]]:
    settings, answers = snapshots.live(how.conditions).settings, []
    checked = (as_query(query, settings) for query in queries)
    with snapshots.connections.background() as submit:
        for page in in_batches(checked, lambda query: len(query[1]), settings.unit):
            contents = [query[0] for query in page]
            if len(page) < _WORTH_TWO_THREADS:
                answers += _search_page(snapshots, contents, how)
                continue
            # While the server looks one half up, this process sketches or verifies the other.
            later = submit(_search_page, snapshots, contents[len(page) // 2 :], how)
            answers += _search_page(snapshots, contents[: len(page) // 2], how) + later.result()
    return answers


def search_from(snapshots: Snapshots, queries: Source, how: Search, skip_bad: bool | Reject) -> Iterator[QueryMatch]:
    settings = snapshots.live(how.conditions).settings
    return (
        QueryMatch(entry.label, *match)
        for page in Reader(queries, settings, skip_bad).pages(given_scope(how.conditions, settings.scope))
        for entry, matches in zip(page, _search_page(snapshots, [e.content for e in page], how, page), strict=True)
        for match in matches
    )


def _search_one(session: Session, generation: Generation, query: Any, how: Search) -> list[Match] | None:
    settings, scope = generation.settings, None
    if settings.scope:
        try:
            scope, how = scope_for(how.conditions, settings.scope), how.beyond_scope(settings.scope)
        except UsageError:
            # A rebuild may have dropped the scope.
            if generations.live(session, generation.name).token != generation.token:
                return None
            raise
    return matches.one(session, generation, settings.shingle_one(as_query(query, settings)[0]), scope, how)


def _search_page(
    snapshots: Snapshots, queries: list[Content], how: Search, entries: list[Entry] | None = None
) -> list[list[Match]]:
    """With ``entries``, each query's own metadata may name its scope."""
    with snapshots.take() as (session, generation):
        sets, keys = generation.settings.shingle(queries), generation.settings.scope
        if keys and entries:
            given = given_scope(how.conditions, keys)
            sets.scopes = np.array([scope_of(entry.metadata, keys, given) for entry in entries], np.int64)
        elif keys:
            sets.scopes = np.full(len(sets), scope_for(how.conditions, keys))
        return matches.many(session, generation, sets, how.beyond_scope(keys))
