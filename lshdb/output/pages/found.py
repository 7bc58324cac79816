"""The page of ``find``: the clusters, with each duplicate beside the document that is kept in its place."""

from typing import NamedTuple

from lshdb.output.found import more_pairs_text, unreadable_by_reason
from lshdb.output.pages.overview import sides_of
from lshdb.output.pages.rendering import write_page
from lshdb.results import Document, FindResult
from lshdb.settings import Settings


class Member(NamedTuple):
    name: str
    opening: str
    similarity: float | None
    pair: list[Document]  # itself, and the one that is kept in its place; empty if it is kept


class Cluster(NamedTuple):
    number: int
    size: int
    is_unread: bool
    members: list[Member]  # the first


def write_found(
    file: str,
    result: FindResult,
    settings: Settings,
    clusters: list[Cluster],
    near_misses: list[tuple[float, list[Document]]],
) -> None:
    write_page(
        file,
        "found.html",
        title="Near-duplicates",
        result=result,
        settings=settings,
        clusters=clusters,
        near_misses=near_misses,
        sides_of=lambda documents: sides_of(documents, settings),
        unreadable=unreadable_by_reason(result),
        advice=[*more_pairs_text(result), *result.advice],
    )
