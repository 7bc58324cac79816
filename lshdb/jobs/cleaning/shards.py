"""The files of a data set, or a table in memory, as one series of numbered rows."""

from __future__ import annotations

import os
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from xxhash import xxh3_64

from lshdb.errors import LshdbError, UsageError
from lshdb.output.atomic import identity
from lshdb.records.entries import Entry, as_entry
from lshdb.records.values import storable
from lshdb.sketch.arrays.ragged import Array
from lshdb.sketch.shingles import Unit
from lshdb.sources.base import Source
from lshdb.sources.fields import Placed, Reject
from lshdb.sources.files import Files, is_table
from lshdb.sources.folders import File
from lshdb.sources.frames import Table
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


class Shards(Source):
    """Each entry's ``record`` is its row, counted through all the shards. A bad record has a row too."""

    may_stall = False

    def __init__(self, source: Source, unit: Unit, text_alone: bool) -> None:
        if source.fields.item or not isinstance(source, Files | Table):
            what = (
                f"Sets that {option('item_field')} gathers from many rows" if source.fields.item else "A query's rows"
            )
            raise UsageError(f"{what} cannot be written back. Add them to a collection, and use dedup.")
        self.source = copy(source)
        self.source.fields = self.fields = replace(source.fields, ids="ignore", text_alone=text_alone)
        self.all = [Shard(None, "table", "table")]
        if isinstance(self.source, Files):
            files = self.source.listed(unit)
            places = [
                os.path.abspath(path if os.path.isdir(path) else os.path.dirname(path)) for path in self.source.paths
            ]
            root = os.path.commonpath(places or ["."])
            named = {os.path.relpath(file.path, root): (file, kind) for file, kind in files}
            self.all = [Shard(file, kind, name) for name, (file, kind) in named.items()]
        self._numbers, self._recent, self.rows = Scratch(), array("q"), 0

    def entries(self, unit: Unit, reject: Reject) -> Iterator[Entry]:
        self._numbers, self.rows = Scratch(), 0
        for shard in self.all:
            shard.first_row = self.rows
            if isinstance(self.source, Files) and shard.file:
                entries = self.source.read_whole(shard.file, shard.kind, unit, reject, self._counted)
            else:
                assert isinstance(self.source, Table)
                entries = self.fields.entries(self.source.origin, self._counted(self.source.records()), unit, reject)
            for key, content, body, metadata, _, origin, number in entries:
                yield as_entry((key, content, body, metadata, self.rows - 1, origin, number))
            if not (is_table(shard.kind) or shard.file is None or self.rows > shard.first_row):
                next(self._counted(iter([(1, {})])))  # a document that could not be read
            shard.rows = self.rows - shard.first_row
        self._store_numbers()

    def fraction_read(self) -> float | None:
        return self.source.fraction_read()

    def place(self, row: int) -> tuple[Shard, int]:
        """A row's shard, and its position there."""
        shard = self.all[bisect_right(self.all, row, key=lambda shard: shard.first_row) - 1]
        return shard, row - shard.first_row

    def named(self, row: int) -> tuple[str | None, int]:
        shard, position = self.place(row)
        return shard.file.path if shard.file else None, position

    def line_numbers(self, shard: Shard) -> Array:
        """The line on which each of its rows begins."""
        return np.frombuffer(self._numbers.read(8 * shard.first_row, 8 * (shard.first_row + shard.rows)), np.int64)

    def marks(self, unit: Unit) -> list[str]:
        """For each shard, a name that changes with its content."""
        marks = []
        for shard in self.all:
            digest = xxh3_64()
            if shard.file:
                with shard.file.open() as stream:
                    while piece := stream.read(1 << 20):
                        digest.update(piece)
            elif isinstance(self.source, Table) and not self.source.may_stall:
                for entry in self.entries(unit, lambda _: None):
                    digest.update(b"%d:%b%b" % (len(entry.body), entry.body, entry.metadata))
            else:
                raise UsageError(f"With {option('collection')} the rows are read again. Give a list or a table.")
            marks.append(f"{storable(shard.name)}@{digest.hexdigest()}")
        return marks

    def check_readable(self) -> None:
        for shard in self.all:
            if shard.file and shard.file.size is None:
                raise UsageError(f"{shard.file.path} is a pipe, and cannot be read twice. Save it as a file first.")

    def check_output(self, folder: str, other_inputs: list[str]) -> None:
        """Before any work."""
        if not isinstance(self.source, Files):
            raise UsageError(f"A table in memory has no files to write. Leave out {option('output_dir')}.")
        for path in self.source.paths:
            if os.path.isdir(path) and _lies_in(folder, path):
                raise UsageError(f"{folder} lies in the source {path}, so a second run would read it. Choose another.")
        inputs = set(map(identity, [*other_inputs, *(shard.file.path for shard in self.all if shard.file)]))
        for shard in self.all:
            if shard.kind in ("xlsx", "unreadable") and shard.file:
                raise UsageError(f"{shard.file.path} cannot be written back. Save it as CSV or Parquet first.")
            if identity(target := os.path.join(folder, shard.name)) in inputs:
                raise UsageError(f"Writing {target} would overwrite a file that is read. Choose another folder.")
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError as error:
            raise LshdbError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from error
        if not os.access(folder, os.W_OK):
            raise LshdbError(f"Cannot write in {folder}. Choose another folder.")

    def _counted(self, records: Iterator[Placed]) -> Iterator[Placed]:
        for placed in records:
            self._recent.append(placed[0])
            self.rows += 1
            if not self.rows % _NUMBERS_AT_A_TIME:
                self._store_numbers()
            yield placed

    def _store_numbers(self) -> None:
        self._numbers.append(self._recent.tobytes())
        del self._recent[:]


def confirm_unchanged(file: File) -> None:
    if File.at(file.path, file.folder) != file:
        raise LshdbError(f"{file.path} changed while it was being cleaned. Run this again when it is whole.")


def _lies_in(path: str, folder: str) -> bool:
    """A folder's hidden parts are not read."""
    steps = os.path.relpath(os.path.realpath(path), os.path.realpath(folder)).split(os.sep)
    return steps == ["."] or not any(step.startswith(".") for step in steps)
