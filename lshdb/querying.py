"""A caller's queries, checked and sketched on their way to the store: one, a list, or a source of them."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from lshdb.entries import Entry, MadeUpId, as_content
from lshdb.errors import UsageError
from lshdb.intake import Intake
from lshdb.postgres.session import Session
from lshdb.results import Match, Passage, QueryMatch
from lshdb.settings import Settings
from lshdb.sketch.shingles import LONG, Content, shingle, shingle_one
from lshdb.sources.base import Reject, Source
from lshdb.store import searching
from lshdb.store.batches import in_batches
from lshdb.store.generations import Generation
from lshdb.store.handle import Handle
from lshdb.store.searching import Search

_WORTH_TWO_THREADS = 512


def as_query(query: Any, settings: Settings) -> tuple[Content, bytes]:
    try:
        return as_content(query, settings.unit)
    except ValueError as error:
        raise UsageError(f"The query does not fit this collection of {settings.kind}: {error}.") from error


def search(handle: Handle, query: Any, how: Search) -> list[Match]:
    if isinstance(query, str | bytes) and len(query) > LONG:  # its set is not sent: the candidates' are fetched
        return search_many(handle, [query], how)[0]
    return handle.attempt(_search_one, query, how)


def search_many(handle: Handle, queries: Iterable[Any], how: Search) -> list[list[Match]]:
    settings, answers = handle.live().settings, []
    checked = (as_query(query, settings) for query in queries)
    with handle.connections.background() as submit:
        for page in in_batches(checked, lambda query: len(query[1]), settings.unit):
            contents = [query[0] for query in page]
            if len(page) < _WORTH_TWO_THREADS:
                answers += _search_page(handle, contents, how)
                continue
            # While the server looks one half up, this process sketches or verifies the other.
            later = submit(_search_page, handle, contents[len(page) // 2 :], how)
            answers += _search_page(handle, contents[: len(page) // 2], how) + later.result()
    return answers


def search_from(handle: Handle, queries: Source, how: Search, skip_bad: bool | Reject) -> Iterator[QueryMatch]:
    return (
        QueryMatch(_label(entry), *match)
        for page in Intake(queries, handle.live().settings.unit, skip_bad).pages()
        for entry, matches in zip(page, _search_page(handle, [entry.content for entry in page], how), strict=True)
        for match in matches
    )


def passages_from(
    handle: Handle, queries: Source, min_containment: float, skip_own_id: bool, skip_bad: bool | Reject
) -> Iterator[tuple[str, str, list[Passage]]]:
    """Each record's name, text and passages."""
    from lshdb.store import passages

    passages.check(handle.live(), min_containment)

    def check(page: list[Entry]) -> Iterator[tuple[str, str, list[Passage]]]:
        texts = [(str(entry.content), entry.id if skip_own_id or entry.names_its_file else None) for entry in page]
        with handle.snapshot() as (session, generation):
            for entry, found in zip(page, passages.find(session, generation, texts, min_containment), strict=True):
                yield _label(entry), str(entry.content), found

    return chain.from_iterable(map(check, Intake(queries, handle.generation.settings.unit, skip_bad).pages()))


def _search_one(session: Session, generation: Generation, query: Any, how: Search) -> list[Match] | None:
    settings = generation.settings
    shingles, confirm = shingle_one(as_query(query, settings)[0], settings.unit, settings.shingle_size)
    return searching.one(session, generation, shingles, confirm, how)


def _search_page(handle: Handle, queries: list[Content], how: Search) -> list[list[Match]]:
    with handle.snapshot() as (session, generation):
        settings = generation.settings
        sets = shingle(queries, settings.unit, settings.shingle_size)
        return searching.many(session, generation, sets, how)


def _label(entry: Entry) -> str:
    return str(entry.number) if isinstance(entry.id, MadeUpId) else entry.id
