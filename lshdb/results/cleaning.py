"""What ``clean`` has dropped or cut, and how far it has come."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Place(NamedTuple):
    file: str | None
    row: int | None
    id: str | None


class Dropped(NamedTuple):
    """``row`` counts a file's records from 0. The other is the row that stays, or the benchmark's record.

    For the reason ``paragraph`` the row stays, less one paragraph. For ``empty`` it goes, having lost them all.
    """

    file: str | None
    row: int
    reason: str
    other_file: str | None
    other_row: int | None
    similarity: float | None
    id: str | None
    other_id: str | None


class Annotation(NamedTuple):
    lshdb_cluster: str
    lshdb_cluster_size: int
    lshdb_drop: str | None


class Paragraph(NamedTuple):
    """One that was cut. Its ``start`` and ``end`` count the characters of the row's text."""

    file: str | None
    row: int
    start: int
    end: int


class LeakedRecord(NamedTuple):
    """A benchmark's record, and how many ``rows`` were dropped for it."""

    rows: int
    file: str | None
    row: int | None
    id: str | None
    text: str


class LargestCluster(NamedTuple):
    """With its first row, and how that row's text begins."""

    size: int
    file: str | None
    row: int
    opening: str


@dataclass(frozen=True)
class CleanResult(Sequence[Dropped]):
    """The dropped rows in order, then the paragraphs that were cut; and the counts.

    ``too_short`` has each unchecked record's file, row and text. ``leaks`` counts the rows of each benchmark.
    ``annotations`` has one for every row, if they were asked for and no files were written.
    """

    read: int
    duplicates: int
    contaminated: int
    paragraphs: int
    emptied: int  # rows that were dropped since cuts left them no words
    rejected: int
    too_short: list[tuple[str | None, int | None, str]]
    leaks: dict[str, int]
    leaked_records: list[LeakedRecord] = field(repr=False)
    largest_cluster: LargestCluster | None
    dropped: Sequence[Dropped]
    annotations: Sequence[Annotation] = field(repr=False)
    cuts: Sequence[Paragraph] = field(repr=False)

    @property
    def kept(self) -> int:
        return self.read - self.duplicates - self.contaminated - self.emptied

    @property
    def positions(self) -> list[int]:
        """For one table: the rows to drop."""
        return sorted(row.row for row in self if row.reason != "paragraph")

    def positions_in(self, file: object) -> list[int]:
        """The rows to drop from one file; or from the table of that name, or at that place in a list."""
        return sorted(row.row for row in self if row.reason != "paragraph" and row.file == str(file))

    def to_dict(self) -> dict[str, list[Any]]:
        """The list by columns, for a data frame. It has them all even if it is empty."""
        columns = list(zip(*self, strict=True)) or [()] * len(Dropped._fields)
        return {name: list(column) for name, column in zip(Dropped._fields, columns, strict=True)}

    def __len__(self) -> int:
        return len(self.dropped)

    def __iter__(self) -> Iterator[Dropped]:
        return iter(self.dropped)

    def __getitem__(self, index: Any) -> Any:
        return self.dropped[index]


class Status(NamedTuple):
    """How far ``clean`` or ``find`` has come. Each stage goes through the input. ``fraction`` is that of them all."""

    stage: str
    bytes_done: int
    bytes: int
    fraction: float
