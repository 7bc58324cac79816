"""What searches find, and the pairs and clusters of a collection."""

from typing import Any, NamedTuple


class Match(NamedTuple):
    id: str
    similarity: float
    metadata: dict[str, Any]


class QueryMatch(NamedTuple):
    query: str
    id: str
    similarity: float
    metadata: dict[str, Any]


class Pair(NamedTuple):
    id_a: str
    id_b: str
    similarity: float


class PairWithText(NamedTuple):
    """A text is None for bytes, or if it is not stored. The ``verdict`` is "same" or None."""

    id_a: str
    id_b: str
    similarity: float
    text_a: Any
    text_b: Any
    verdict: str | None


class ReviewResult(NamedTuple):
    """The pairs that were given each verdict, and those whose stored verdict an empty one withdrew."""

    same: int
    different: int
    withdrawn: int


class Member(NamedTuple):
    cluster: str
    id: str
    size: int
