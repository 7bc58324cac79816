"""A caller's queries, checked and sketched on their way to the store: one, a list, or a source of them."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from lshdb.entries import MadeUpId, as_content
from lshdb.errors import UsageError
from lshdb.intake import Intake
from lshdb.results import Match, Passage, QueryMatch
from lshdb.settings import Settings
from lshdb.sketch.shingles import Content, shingle, shingle_one
from lshdb.sources.base import Reject
from lshdb.store import searching
from lshdb.store.generations import Generation
from lshdb.store.handle import Handle
from lshdb.store.searching import Search
from lshdb.store.session import Session

_WORTH_TWO_THREADS = 512
_QUERIES_AT_A_TIME = 4096


def content(query: Any, settings: Settings) -> Content:
    try:
        return as_content(query, settings.unit)[0]
    except ValueError as error:
        raise UsageError(f"The query does not fit this collection of {settings.kind}: {error}.") from error


def search(handle: Handle, query: Any, how: Search) -> list[Match]:
    return handle.attempt(_search_one, query, how)


def search_many(handle: Handle, queries: Iterable[Any], how: Search) -> list[list[Match]]:
    queries, answers = iter(queries), []
    while page := list(islice(queries, _QUERIES_AT_A_TIME)):
        if len(page) < _WORTH_TWO_THREADS or handle.connections.lent:
            answers += _search_page(handle, page, how)
            continue
        from concurrent.futures import ThreadPoolExecutor

        # While the server looks one half up, this process sketches or verifies the other.
        with ThreadPoolExecutor(1) as thread:
            later = thread.submit(_search_page, handle, page[len(page) // 2 :], how)
            answers += _search_page(handle, page[: len(page) // 2], how) + later.result()
    return answers


def search_from(handle: Handle, queries: Any, how: Search, skip_bad: bool | Reject) -> Iterator[QueryMatch]:
    return (
        QueryMatch(_label(entry.id), *match)
        for page in Intake(queries, handle.live().settings.unit, skip_bad).pages()
        for entry, matches in zip(page, _search_page(handle, [entry.content for entry in page], how), strict=True)
        for match in matches
    )


def passages_from(
    handle: Handle, queries: Any, min_containment: float, skip_bad: bool | Reject
) -> Iterator[tuple[str, str, list[Passage]]]:
    """Each record's name, text and passages."""
    from lshdb.store import passages

    passages.check(handle.live(), min_containment)

    def found(own: str, text: str) -> tuple[str, str, list[Passage]]:
        with handle.snapshot() as (session, generation):
            return _label(own), text, passages.find(session, generation, text, min_containment, own)

    pages = Intake(queries, handle.generation.settings.unit, skip_bad).pages()
    return (found(entry.id, str(entry.content)) for page in pages for entry in page)


def _search_one(session: Session, generation: Generation, query: Any, how: Search) -> list[Match] | None:
    settings = generation.settings
    shingles, confirm = shingle_one(content(query, settings), settings.unit, settings.shingle_size)
    return searching.one(session, generation, shingles, confirm, how)


def _search_page(handle: Handle, queries: list[Any], how: Search) -> list[list[Match]]:
    with handle.snapshot() as (session, generation):
        settings = generation.settings
        sets = shingle([content(query, settings) for query in queries], settings.unit, settings.shingle_size)
        return searching.many(session, generation, sets, how)


def _label(key: str) -> str:
    return str(key.place) if isinstance(key, MadeUpId) else key
