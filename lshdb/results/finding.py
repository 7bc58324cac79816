"""What ``find`` has found in some files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Found(NamedTuple):
    """A document or a row that has a near-duplicate. The clusters are numbered from 1, the largest first.

    ``kept`` says whether ``clean`` would keep it. ``similarity`` is to the one that is kept in its place.
    """

    cluster: int
    file: str | None
    row: int
    id: str | None
    kept: bool
    similarity: float | None


class Caption(NamedTuple):
    """How a ``Found`` is shown to people: by a short name, and for a table's row by how its text begins."""

    name: str
    opening: str
    cluster_size: int
    is_unread: bool  # whether it could not be read, and is identical to the others of its cluster


class Unreadable(NamedTuple):
    file: str
    name: str  # from the folder that holds all the sources
    reason: str


class MorePairs(NamedTuple):
    """How many more pairs this lower threshold would give."""

    threshold: float
    pairs: int
    is_estimate: bool


@dataclass(frozen=True)
class FindResult(Sequence[Found]):
    """The rows, a cluster at a time; and what else ``find`` has learnt. ``captions`` has one for each row."""

    threshold: float
    read: int  # the documents and rows that were compared
    clusters: int
    duplicates: int  # that ``clean`` would drop
    unreadable: list[Unreadable]  # whole files
    rejected: int  # the bad records of the other files
    first_rejected: list[str]  # the messages of a few of those
    more_pairs: list[MorePairs]
    advice: list[str]
    rows: Sequence[Found]
    captions: Sequence[Caption] = field(repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Found]:
        return iter(self.rows)

    def __getitem__(self, index: Any) -> Any:
        return self.rows[index]
