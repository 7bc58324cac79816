"""What every source has in common: it gives entries, and reports bad records in place."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any, Self

from lshdb.errors import BadRecordError, UsageError
from lshdb.records.entries import Entry
from lshdb.sketch.shingles import Unit
from lshdb.sources.fields import Fields, Reject
from lshdb.spelling import option


class Source(ABC):
    """Documents for ``add``, ``sync`` and the searches. ``lshdb.read`` and its siblings make one."""

    fields: Fields
    from_files = False  # files and pipes, whose ids may be mere row numbers
    is_piped = False
    may_stall = True  # whether the next record may be long in coming

    @abstractmethod
    def entries(self, unit: Unit, reject: Reject) -> Iterator[Entry]: ...

    def with_ids(self, ids: str) -> Self:
        other = copy(self)
        other.fields = replace(self.fields, ids=ids)
        return other

    def as_submissions(self) -> Source:
        """The same source, in which each entry at the top of a folder or a zip is one submission."""
        raise UsageError(f"{option('submissions', True)} is for a folder or a zip of documents, and not for records.")

    def submissions(self) -> dict[str, list[str]]:
        """Once it has been read: for each submission, the names by which errors know its files."""
        return {}

    def files(self) -> list[str]:
        """The paths that it reads, which no output may replace."""
        return []

    def openings(self, unit: Unit) -> list[Entry]:
        """The first records of several of its tables, if they can be read ahead."""
        return []

    def is_open_ended(self, entry: Entry) -> bool:
        """Whether this is the last line of a file, without a line break, in a format that would not show a cut."""
        return False

    def fraction_read(self) -> float | None:
        return None

    def confirm_whole(self, trust_empty: bool) -> None:  # noqa: B027
        """Before removing what it lacks: fail if it has changed since, or if one of its tables has no record."""

    def arrow_schema(self) -> Any:
        """The records' column types, if they came from Parquet or Arrow."""
        return None


def stop(error: BadRecordError) -> None:
    """The way to reject a record when none may be skipped."""
    raise error
