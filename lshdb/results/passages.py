"""The passages that a text shares with its sources."""

from typing import NamedTuple, Self


class Passage(NamedTuple):
    id: str
    containment: float
    query_start: int
    query_end: int
    source_start: int
    source_end: int
    text: str

    @classmethod
    def of(cls, id: str, query: str, containment: float, runs: list[list[int]]) -> list[Self]:
        return [cls._make((id, containment, *run, query[run[0] : run[1]])) for run in runs]


class QueryPassage(NamedTuple):
    query: str
    id: str
    containment: float
    query_start: int
    query_end: int
    source_start: int
    source_end: int
    text: str


class PassageSummary(NamedTuple):
    """``status`` is copied, clean, empty or unreadable.

    ``sources`` counts those that it takes to explain the ``copied`` share of its words.
    """

    query: str
    status: str
    words: int | None
    copied: float | None
    sources: int | None
    best_source: str | None


class SourceShare(NamedTuple):
    """The share of a text's words, or of a submission's, that lie in passages which this source has too."""

    query: str
    source: str
    share: float
