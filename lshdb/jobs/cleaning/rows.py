"""Reads some parts of the input as one series of numbered rows.

``clean`` decides on rows by their numbers, and then writes each file again without some. So a bad record has a number
too, and so has a document that cannot be read.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from lshdb import limits
from lshdb.errors import BadRecordError, UsageError
from lshdb.jobs.cleaning.pieces import Part
from lshdb.records.entries import Entry, as_entry
from lshdb.records.paths import EVERY_FIELD, plain_name
from lshdb.sketch.shingles import Unit
from lshdb.sources.base import Source
from lshdb.sources.fields import Fields, Placed, Reject
from lshdb.sources.files import Files, is_table
from lshdb.sources.frames import Table


class PartRead(NamedTuple):
    rows: int
    lines: int  # only for a file of lines


class Rows(Source):
    """Each entry's ``record`` is its row's number. It is read once."""

    may_stall = False

    def __init__(self, source: Files | Table, parts: list[Part]) -> None:
        self.fields = source.fields
        self.count = 0  # of the rows that have been read
        self.finished: list[PartRead] = []
        # Those of several named text fields that no row has had so far. One that stays here is misspelt.
        self.absent_fields = set(self.fields.texts) - {EVERY_FIELD} if len(self.fields.texts) > 1 else set()
        self.first_fields: list[Any] = []  # the names in the first record
        self._source = replace(source) if isinstance(source, Files) else source  # A copy has a position of its own.
        self._parts = parts
        self._size = sum(part.size for part in parts)
        self._finished_size = 0

    def entries(self, unit: Unit, reject: Reject) -> Iterator[Entry]:
        for part in self._parts:
            first_row = self.count
            for key, content, body, metadata, _, origin, number in self._entries_of(part, unit, reject):
                yield as_entry((key, content, body, metadata, self.count - 1, origin, number))
            if part.shard.file and not is_table(part.shard.kind):
                self.count = first_row + 1
            lines = self._source.lines_read if isinstance(self._source, Files) else 0
            self.finished.append(PartRead(self.count - first_row, lines))
            self._finished_size += part.size

    def fraction_read(self) -> float:
        if not (isinstance(self._source, Files) and self._size and len(self.finished) < len(self._parts)):
            return 1.0 if self.finished else 0.0
        within = min(self._source.bytes_read, self._parts[len(self.finished)].size)
        return (self._finished_size + within) / self._size

    def _entries_of(self, part: Part, unit: Unit, reject: Reject) -> Iterator[Entry]:
        shard = part.shard
        if shard.obstacle:
            reject(BadRecordError(shard.obstacle))
            return iter(())
        if isinstance(self._source, Table):
            return self.fields.entries(self._source.origin, self._counted(self._source.records()), unit, reject)
        assert shard.file
        return self._source.read_one(shard.file, shard.kind, unit, reject, self._counted, part.span)

    def _counted(self, records: Iterator[Placed]) -> Iterator[Placed]:
        """Every record passes through here as it is read, before it is checked."""
        for placed in records:
            if (self.absent_fields or not self.first_fields) and not isinstance(placed[1], BadRecordError):
                self._note_fields(placed[1])
            self.count += 1
            yield placed

    def _note_fields(self, record: Mapping[Any, Any]) -> None:
        self.first_fields = self.first_fields or list(record)
        names = set(map(plain_name, record))
        self.absent_fields = {name for name in self.absent_fields if not Fields(texts=(name,)).are_named_by(names)}


def check_limit(rows: int) -> None:
    if rows > limits.ROWS_CLEANED:
        raise UsageError(f"The sources are over the limit of {limits.ROWS_CLEANED:,} rows. Clean them in batches.")
