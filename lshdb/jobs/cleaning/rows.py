"""Reads some parts of the input as one series of numbered rows.

``clean`` decides on rows by their numbers, and then writes each file again without some. So a bad record has a number
too, and so has a document that cannot be read.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from lshdb import limits
from lshdb.errors import BadRecordError, UsageError
from lshdb.jobs.cleaning.pieces import Part
from lshdb.records.entries import Entry, as_entry
from lshdb.records.paths import EVERY_FIELD, FieldPath, plain_name
from lshdb.sketch.shingles import Unit
from lshdb.sources.base import Source
from lshdb.sources.fields import Fields, Placed, Reject, is_plain_text
from lshdb.sources.files import Files, is_table
from lshdb.spelling import option


class PartRead(NamedTuple):
    rows: int
    lines: int  # only for a file of lines
    was_skipped: bool  # whether it was rejected as a whole


class Rows(Source):
    """Each entry's ``record`` is its row's number. It is read once.

    ``files`` says how to read, and is None for tables in memory.
    """

    may_stall = False

    def __init__(self, files: Files | None, parts: list[Part], only_plain_texts: bool = False) -> None:
        tables = [part.shard.table for part in parts if part.shard.table]
        self.fields = (files or tables[0]).fields
        self.count = 0  # of the rows that have been read
        self.finished: list[PartRead] = []
        # Those of several named text fields that no row has had so far. One that stays here is misspelt.
        self.absent_fields = set(self.fields.texts) - {EVERY_FIELD} if len(self.fields.texts) > 1 else set()
        self.first_fields: list[Any] = []  # the names in the first record
        self._files = files and replace(files)  # A copy has a position of its own.
        self._only_plain_texts = only_plain_texts
        self._parts = parts
        self._size = sum(part.size for part in parts)
        self._finished_size = 0

    def entries(self, unit: Unit, reject: Reject) -> Iterator[Entry]:
        errors = 0

        def counting(error: BadRecordError) -> None:
            nonlocal errors
            errors += 1
            reject(error)

        for part in self._parts:
            first_row = self.count
            errors_before = errors
            for key, content, body, metadata, _, origin, number in self._entries_of(part, unit, counting):
                yield as_entry((key, content, body, metadata, self.count - 1, origin, number))
            was_skipped = errors > errors_before and self.count == first_row
            if part.shard.file and not is_table(part.shard.kind):
                self.count = first_row + 1
            self.finished.append(
                PartRead(self.count - first_row, self._files.lines_read if self._files else 0, was_skipped)
            )
            self._finished_size += part.size

    def fraction_read(self) -> float:
        if not (self._files and self._size and len(self.finished) < len(self._parts)):
            return 1.0 if self.finished else 0.0
        within = min(self._files.bytes_read, self._parts[len(self.finished)].size)
        return (self._finished_size + within) / self._size

    def _entries_of(self, part: Part, unit: Unit, reject: Reject) -> Iterator[Entry]:
        shard = part.shard
        if shard.obstacle:
            reject(BadRecordError(shard.obstacle))
            return iter(())
        watch = self._counted
        if self._only_plain_texts and (shard.table or is_table(shard.kind)):
            watch = partial(self._checked, shard.label or "The table")
        if shard.table:
            return shard.table.fields.entries(shard.table.origin, watch(shard.table.records()), unit, reject)
        assert shard.file
        assert self._files
        return self._files.read_one(shard.file, shard.kind, unit, reject, watch, part.span)

    def _checked(self, name: str, records: Iterator[Placed]) -> Iterator[Placed]:
        """Paragraphs can be cut only from a field that is one plain text."""
        for placed in self._counted(records):
            record = placed[1]
            for field in () if isinstance(record, BadRecordError) else self.fields.text_names(tuple(record)):
                if type(field) is FieldPath or not is_plain_text(field, record[field]):  # type: ignore[index]
                    shown = getattr(field, "field", field)
                    raise UsageError(
                        f'{name}: "{shown}" is not one plain text, so {option("paragraphs", True)} '
                        "cannot cut from it. Chats, lists and nested fields can only be dropped whole."
                    )
            yield placed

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
