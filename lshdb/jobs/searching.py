"""``search``: checks a caller's queries, turns them into shingle sets, and hands them to the index.

They come as one query, as a list, or as a source such as a file. A collection may have *scopes*, which are values of
some metadata keys that two documents must share to match. A query's scope then comes from the search's filter, or from
the query's own metadata.
"""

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

_WORTH_TWO_THREADS = 512  # queries


def as_query(query: Any, settings: Settings) -> tuple[Content, bytes]:
    """Its content as the collection would read it, and its bytes."""
    try:
        content, body = as_content(query, settings.form)
        content = chats.counted(content, settings)
        if settings.unit == "code":
            content = as_code(content, settings.language)
        return content, body
    except ValueError as error:
        raise UsageError(f"The query does not fit this collection of {settings.kind}: {error}.") from error


def search(snapshots: Snapshots, query: Any, how: Search) -> list[Match]:
    if isinstance(query, str | bytes) and len(query) > LONG:
        # One search sends its set to the server. This one is too large, so the candidates' sets are fetched instead.
        return search_many(snapshots, [query], how)[0]
    return snapshots.attempt(_search_one, query, how)


def search_many(snapshots: Snapshots, queries: Iterable[Any], how: Search) -> list[list[Match]]:
    settings = snapshots.live(how.conditions).settings
    checked = (as_query(query, settings) for query in queries)
    answers = []
    with snapshots.connections.background() as submit:
        for page in in_batches(checked, lambda query: len(query[1]), settings.unit):
            contents = [content for content, _ in page]
            if len(contents) < _WORTH_TWO_THREADS:
                answers += _search_page(snapshots, contents, how)
                continue
            # While the server looks one half up, this process works on the other. Without that it takes 36% longer.
            middle = len(contents) // 2
            second_half = submit(_search_page, snapshots, contents[middle:], how)
            answers += _search_page(snapshots, contents[:middle], how)
            answers += second_half.result()
    return answers


def search_from(snapshots: Snapshots, queries: Source, how: Search, skip_bad: bool | Reject) -> Iterator[QueryMatch]:
    """A bad filter fails at once. The source is read only as the matches are asked for."""
    settings = snapshots.live(how.conditions).settings
    pages = Reader(queries, settings, skip_bad).pages(given_scope(how.conditions, settings.scope))

    def rows() -> Iterator[QueryMatch]:
        for page in pages:
            answers = _search_page(snapshots, [entry.content for entry in page], how, page)
            for entry, found in zip(page, answers, strict=True):
                for match in found:
                    yield QueryMatch(entry.label, *match)

    return rows()


def _search_one(session: Session, generation: Generation, query: Any, how: Search) -> list[Match] | None:
    """None if the generation is no longer live, so that the caller tries again with the new one's settings."""
    settings = generation.settings
    scope = None
    if settings.scope:
        try:
            scope = scope_for(how.conditions, settings.scope)
        except UsageError:
            # The filter names no scope. That is no mistake if a rebuild has dropped the scopes.
            if generations.live(session, generation.name).token != generation.token:
                return None
            raise
        how = how.beyond_scope(settings.scope)
    content, _ = as_query(query, settings)
    return matches.one(session, generation, settings.shingle_one(content), scope, how)


def _search_page(
    snapshots: Snapshots, queries: list[Content], how: Search, entries: list[Entry] | None = None
) -> list[list[Match]]:
    """With ``entries``, each query's own metadata may name its scope."""
    with snapshots.take() as (session, generation):
        sets = generation.settings.shingle(queries)
        scope_keys = generation.settings.scope
        if scope_keys and entries:
            given = given_scope(how.conditions, scope_keys)
            sets.scopes = np.array([scope_of(entry.metadata, scope_keys, given) for entry in entries], np.int64)
        elif scope_keys:
            sets.scopes = np.full(len(sets), scope_for(how.conditions, scope_keys))
        return matches.many(session, generation, sets, how.beyond_scope(scope_keys))
