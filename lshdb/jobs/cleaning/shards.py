"""The input of ``clean``: the files of a data set, called *shards*, or a table in memory, as one series of rows.

``clean`` decides on rows by their numbers, and then writes each file again without some. So this notes, as it reads,
which rows each shard has and on which lines they lie. It also checks, before any work, that the output can be written
without destroying an input.
"""

from __future__ import annotations

import os
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xxhash import xxh3_64

from lshdb import limits
from lshdb.errors import BadRecordError, LshdbError, UsageError
from lshdb.formats import refuse_url
from lshdb.output.atomic import identity
from lshdb.records.entries import Entry, Origin, as_entry
from lshdb.records.paths import EVERY_FIELD, plain_name
from lshdb.sketch.arrays.ragged import Int64s
from lshdb.sketch.shingles import Unit
from lshdb.sources import manifests
from lshdb.sources.base import Source
from lshdb.sources.fields import Fields, Placed, Reject
from lshdb.sources.files import Files, is_table
from lshdb.sources.folders import File
from lshdb.sources.frames import Table
from lshdb.sources.tables import parquet
from lshdb.sources.text import FirstLine
from lshdb.spelling import option
from lshdb.spool import Scratch

_NUMBERS_AT_A_TIME = 1 << 16


@dataclass
class Shard:
    file: File | None  # None for a table in memory
    kind: str
    name: str  # under the output folder
    first_row: int = 0
    rows: int = 0
    obstacle: str | None = None  # why it cannot be written back, in which case it is copied unread


class Shards(Source):
    """Each entry's ``record`` is its row's number, counted through all the shards. A bad record has a number too.

    Of a row's metadata only the ``keys`` are read. If several text fields are named, a row uses those that it has.
    """

    may_stall = False

    def __init__(self, source: Source, unit: Unit, keys: tuple[str, ...] = ()) -> None:
        if source.fields.item or not isinstance(source, Files | Table):
            what = (
                f"Sets that {option('item_field')} gathers from many rows" if source.fields.item else "A query's rows"
            )
            raise UsageError(f"{what} cannot be written back. Add them to a collection, and use dedup.")
        self.source = copy(source)
        self.fields = replace(source.fields, ids="ignore", metadata_keys=keys, uses_those_present=True)
        self.source.fields = self.fields
        self.all = [Shard(None, "table", "table")]
        self.descriptions: dict[
            str, str
        ] = {}  # the paths of a Hugging Face data set's own files, by their output names
        if isinstance(self.source, Files):
            self._list(self.source, unit)
        # Those of several named text fields that no row has had so far. One that stays here is misspelt.
        self.absent_fields = set(self.fields.texts) - {EVERY_FIELD} if len(self.fields.texts) > 1 else set()
        self._first_fields: list[Any] = []
        self._first_rows: list[int] = []  # of the shards that have been begun
        self.rows = 0  # that have been read
        # For each row, the line on which it begins and its number of lines. The latest are not in the file yet.
        self._lines = Scratch()
        self._recent_lines = array("q")

    def _list(self, source: Files, unit: Unit) -> None:
        """A shard's name is its path from the deepest folder that holds all the sources."""
        files = source.listed(unit)
        folders = [os.path.abspath(path if os.path.isdir(path) else os.path.dirname(path)) for path in source.paths]
        root = os.path.commonpath(folders or ["."])
        by_name = {os.path.relpath(file.path, root): (file, kind) for file, kind in files}
        self.all = [Shard(file, kind, name) for name, (file, kind) in by_name.items()]
        for folder in {os.path.dirname(file.path) for file, _ in files if file.folder}:
            self.descriptions |= manifests.descriptions(folder, root)

    def entries(self, unit: Unit, reject: Reject) -> Iterator[Entry]:
        self._lines = Scratch()
        self._first_rows = []
        self.rows = 0
        for shard in self.all:
            shard.first_row = self.rows
            self._first_rows.append(self.rows)
            for key, content, body, metadata, _, origin, number in self._entries_of(shard, unit, reject):
                yield as_entry((key, content, body, metadata, self.rows - 1, origin, number))
            is_one_document = shard.file is not None and not is_table(shard.kind)
            if is_one_document and self.rows == shard.first_row:  # It could not be read, and still counts as a row.
                self._recent_lines.extend((1, 1))
                self.rows += 1
            shard.rows = self.rows - shard.first_row
        self._store_lines()

    def _entries_of(self, shard: Shard, unit: Unit, reject: Reject) -> Iterator[Entry]:
        if shard.obstacle:
            reject(BadRecordError(shard.obstacle))
            return iter(())
        if isinstance(self.source, Files) and shard.file:
            return self.source.read_one(shard.file, shard.kind, unit, reject, self._counted)
        assert isinstance(self.source, Table)
        return self.fields.entries(self.source.origin, self._counted(self.source.records()), unit, reject)

    def keys_of_a_row(self) -> list[str]:
        """For a message. The first row is read again, since a column that was not needed has not been read."""
        names = self._first_fields
        if isinstance(self.source, Files):
            whole = replace(self.source, fields=replace(self.fields, metadata_keys=None))
            listed = [(shard.file, shard.kind) for shard in self.all if shard.file and shard.rows]
            first = next(whole.read_one(*listed[0], "byte", reject=lambda _: None, watch=iter), None)
            names = list(first.record) if first else names
        return sorted(str(name) for name in names if not self.fields.are_named_by({plain_name(name)}))

    def fraction_read(self) -> float | None:
        return self.source.fraction_read()

    def place(self, row: int) -> tuple[Shard, int]:
        """A row's shard, and its position there."""
        shard = self.all[bisect_right(self._first_rows, row) - 1]
        return shard, row - shard.first_row

    def named(self, row: int) -> tuple[str | None, int]:
        """A row as the user is told of it: by its file's path, and its position there."""
        shard, position = self.place(row)
        return shard.file.path if shard.file else None, position

    def lines(self, shard: Shard) -> tuple[Int64s, Int64s]:
        """For each of its rows, the line on which it begins and how many lines it has."""
        stored = self._lines.read(16 * shard.first_row, 16 * (shard.first_row + shard.rows))
        numbers = np.frombuffer(stored, np.int64)
        return numbers[0::2], numbers[1::2]

    def digest(self, shard: Shard, unit: Unit) -> str:
        """It changes with the shard's content."""
        digest = xxh3_64()
        if shard.file:
            with shard.file.open() as stream:
                while piece := stream.read(1 << 20):
                    digest.update(piece)
        elif isinstance(self.source, Table) and not self.source.may_stall:
            fields = replace(self.fields, metadata_keys=None)
            for entry in fields.entries(self.source.origin, self.source.records(), unit, lambda _: None):
                digest.update(b"%d:%b%b" % (len(entry.body), entry.body, entry.metadata))
        else:
            raise UsageError(f"With {option('collection')} the rows are read again. Give a list or a table.")
        return digest.hexdigest()

    def check_readable(self) -> None:
        for shard in self.all:
            if shard.file and shard.file.size is None:
                raise UsageError(f"{shard.file.path} is a pipe, and cannot be read twice. Save it as a file first.")

    def check_output(self, folder: str, other_inputs: list[str], listing: str | None, skips_bad: bool) -> None:
        """Before any work. ``listing`` is the file to which the dropped rows are to be written."""
        if not isinstance(self.source, Files):
            raise UsageError(f"A table in memory has no files to write. Leave out {option('output_dir')}.")
        refuse_url(folder)
        for path in self.source.paths:
            if os.path.isdir(path) and _lies_in(folder, path):
                raise UsageError(f"{folder} lies in the source {path}, so a second run would read it. Choose another.")
        inputs = set(map(identity, [*other_inputs, *self.source.files(), *self.descriptions.values()]))
        for name in [*(shard.name for shard in self.all), *self.descriptions]:
            target = os.path.join(folder, name)
            written = identity(target)
            if written in inputs:
                raise UsageError(f"Writing {target} would overwrite a file that is read. Choose another folder.")
            if listing and written == identity(listing):
                raise UsageError(f"The list would overwrite the cleaned file {target}. Give the list another name.")
        for shard in self.all:
            assert shard.file
            shard.obstacle = _obstacle(self.source, shard.file, shard.kind)
            # A file that the user has named is never skipped, but one that was found in a folder may be.
            if shard.obstacle and not (skips_bad and shard.file.folder):
                raise UsageError(shard.obstacle)
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError as error:
            raise LshdbError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from error
        if not os.access(folder, os.W_OK):
            raise LshdbError(f"Cannot write in {folder}. Choose another folder.")

    def _counted(self, records: Iterator[Placed]) -> Iterator[Placed]:
        """Every record passes through here as it is read, before it is checked."""
        for placed in records:
            line, record = placed
            self._recent_lines.extend((line, line.count if type(line) is FirstLine else 1))
            if (self.absent_fields or not self._first_fields) and not isinstance(record, BadRecordError):
                self._note_fields(record)
            self.rows += 1
            if not self.rows % _NUMBERS_AT_A_TIME:
                self._store_lines()
            yield placed

    def _note_fields(self, record: Mapping[Any, Any]) -> None:
        self._first_fields = self._first_fields or list(record)
        names = set(map(plain_name, record))
        self.absent_fields = {name for name in self.absent_fields if not Fields(texts=(name,)).are_named_by(names)}

    def _store_lines(self) -> None:
        if self.rows > limits.ROWS_CLEANED:
            raise UsageError(f"The sources are over the limit of {limits.ROWS_CLEANED:,} rows. Clean them in batches.")
        self._lines.append(self._recent_lines.tobytes())
        del self._recent_lines[:]


def _obstacle(files: Files, file: File, kind: str) -> str | None:
    """Why a file could not be written back as it is, less some rows."""
    if kind == "xlsx":
        return f"{file.path}: a workbook cannot be written back. Save it as CSV or Parquet first."
    if kind == "parquet":
        try:
            with suppress(BadRecordError, OSError), ExitStack() as stack:  # reading it will name any damage
                source = files.open(file, kind, Origin(file.path, "row"), "word", stack)
                parquet.check_writable(source)
        except UsageError as error:
            return str(error)
    return None


def confirm_unchanged(file: File) -> None:
    if File.at(file.path, file.folder) != file:
        raise LshdbError(f"{file.path} changed while it was being cleaned. Run this again when it is whole.")


def _lies_in(path: str, folder: str) -> bool:
    """Whether reading the folder would meet the path. Its hidden parts are not read."""
    steps = os.path.relpath(os.path.realpath(path), os.path.realpath(folder)).split(os.sep)
    return steps == ["."] or not any(step.startswith(".") for step in steps)
