"""A caller's queries, checked and sketched on their way to the store: one, a list, or a source of them."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from lshdb.errors import UsageError
from lshdb.index.generations import Generation
from lshdb.index.search import matches
from lshdb.index.search.matches import Search
from lshdb.index.snapshots import Snapshots
from lshdb.index.write.batches import in_batches
from lshdb.jobs.pipeline.intake import Intake
from lshdb.postgres.session import Session
from lshdb.records.contents import as_content
from lshdb.records.entries import Entry, MadeUpId
from lshdb.results import Match, Passage, QueryMatch
from lshdb.settings import Settings
from lshdb.sketch.shingles import LONG, Content, shingle, shingle_one
from lshdb.sources.base import Reject, Source

_WORTH_TWO_THREADS = 512


def as_query(query: Any, settings: Settings) -> tuple[Content, bytes]:
    try:
        return as_content(query, settings.unit)
    except ValueError as error:
        raise UsageError(f"The query does not fit this collection of {settings.kind}: {error}.") from error


def search(snapshots: Snapshots, query: Any, how: Search) -> list[Match]:
    if isinstance(query, str | bytes) and len(query) > LONG:  # its set is not sent: the candidates' are fetched
        return search_many(snapshots, [query], how)[0]
    return snapshots.attempt(_search_one, query, how)


def search_many(snapshots: Snapshots, queries: Iterable[Any], how: Search) -> list[list[Match]]:
    settings, answers = snapshots.live().settings, []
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
    return (
        QueryMatch(_label(entry), *match)
        for page in Intake(queries, snapshots.live().settings.unit, skip_bad).pages()
        for entry, matches in zip(page, _search_page(snapshots, [entry.content for entry in page], how), strict=True)
        for match in matches
    )


def passages_from(
    snapshots: Snapshots, queries: Source, min_containment: float, skip_own_id: bool, skip_bad: bool | Reject
) -> Iterator[tuple[str, str, list[Passage]]]:
    """Each record's name, text and passages."""
    from lshdb.index.search import passages

    passages.check(snapshots.live(), min_containment)

    def check(page: list[Entry]) -> Iterator[tuple[str, str, list[Passage]]]:
        texts = [(str(entry.content), entry.id if skip_own_id or entry.names_its_file else None) for entry in page]
        with snapshots.take() as (session, generation):
            for entry, found in zip(page, passages.find(session, generation, texts, min_containment), strict=True):
                yield _label(entry), str(entry.content), found

    return chain.from_iterable(map(check, Intake(queries, snapshots.generation.settings.unit, skip_bad).pages()))


def _search_one(session: Session, generation: Generation, query: Any, how: Search) -> list[Match] | None:
    settings = generation.settings
    shingles, confirm = shingle_one(as_query(query, settings)[0], settings.unit, settings.shingle_size)
    return matches.one(session, generation, shingles, confirm, how)


def _search_page(snapshots: Snapshots, queries: list[Content], how: Search) -> list[list[Match]]:
    with snapshots.take() as (session, generation):
        settings = generation.settings
        sets = shingle(queries, settings.unit, settings.shingle_size)
        return matches.many(session, generation, sets, how)


def _label(entry: Entry) -> str:
    return str(entry.number) if isinstance(entry.id, MadeUpId) else entry.id
