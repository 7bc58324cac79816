"""The input of ``clean``: the files of a data set, called *shards*, or tables in memory.

This lists the shards, and names their outputs. It also checks, before any work, that those can be written without
destroying an input. Once the shards have been read, it knows which rows each one has.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from xxhash import xxh3_64

from lshdb import storage
from lshdb.errors import BadRecordError, LshdbError, UsageError
from lshdb.output.atomic import identity
from lshdb.records.entries import Origin
from lshdb.records.paths import plain_name
from lshdb.sketch.shingles import Unit
from lshdb.sources import kinds
from lshdb.sources.base import Source
from lshdb.sources.files import Files, is_table
from lshdb.sources.folders import manifests
from lshdb.sources.folders.listing import File, is_folder
from lshdb.sources.frames import Table
from lshdb.sources.tables import parquet
from lshdb.spelling import option

_WITH_FIELDS = ("jsonl", "json", "csv", "tsv", "parquet", "arrow")


@dataclass
class Shard:
    file: File | None  # None for a table in memory
    kind: str
    name: str  # under the output folder
    first_row: int = 0  # Rows are counted through all the shards.
    rows: int = 0
    obstacle: str | None = None  # why it cannot be written back, in which case it is copied unread
    table: Table | None = None
    label: str | None = None  # what the list calls it: a file's path, or the name of one of several tables
    was_skipped: bool = False  # as a whole, for ``skip_bad``


class Shards:
    """Of a row's metadata only the ``keys`` are read.

    If several text fields are named, a row uses those that it has.
    """

    def __init__(self, sources: Source | Mapping[str, Source], unit: Unit, keys: tuple[str, ...] = ()) -> None:
        named = {"table": sources} if isinstance(sources, Source) else sources
        readable = {name: _for_cleaning(source, keys) for name, source in named.items()}
        first = next(iter(readable.values()))
        self.fields = first.fields
        self.files = first if isinstance(first, Files) else None
        self.all = [
            Shard(None, "table", name, table=table, label=None if isinstance(sources, Source) else name)
            for name, table in readable.items()
            if isinstance(table, Table)
        ]
        self.descriptions: dict[str, str] = {}  # a Hugging Face data set's own files, by the names of their outputs
        self.input_files: list[str] = []
        if self.files:
            self._list(self.files, unit)
        self.size = sum(shard.file.size or 0 for shard in self.all if shard.file)  # in bytes
        self.rows = 0  # that have been counted
        self._last_counted: Shard | None = None

    def _list(self, source: Files, unit: Unit) -> None:
        """A shard's name is its path from the deepest folder that holds all the sources."""
        files = source.listed(unit)
        if len({path.partition("://")[0] if storage.is_url(path) else "" for path in source.paths}) > 1:
            raise UsageError(
                "The sources lie in different kinds of store, so their outputs cannot be named. Give one kind."
            )
        folders = [
            path if is_folder(path, source.enters_zips(unit)) else os.path.dirname(path) for path in source.paths
        ]
        root = os.path.commonpath(list(map(_tidied, folders or ["."]))).rstrip("/") + "/"
        by_name = {_tidied(file.location).removeprefix(root): (file, kind) for file, kind in files}
        self.all = [Shard(file, kind, name, label=file.path) for name, (file, kind) in by_name.items()]
        for folder in {os.path.dirname(file.location) for file, _ in files if file.folder}:
            paths = manifests.descriptions(folder if storage.is_url(folder) else _tidied(folder))
            self.descriptions |= {
                _tidied(path).removeprefix(root): path for path in paths if _tidied(path).startswith(root)
            }
        self.input_files = [*source.files_when_listed(), *self.descriptions.values()]

    @property
    def are_only_here(self) -> bool:
        """Whether no other process can read them."""
        return any(shard.file is None or shard.file.is_only_here for shard in self.all)

    @property
    def show_changes(self) -> bool:
        """Whether a later run could tell that they are still the same."""
        return not self.are_only_here and all(
            shard.file and shard.file.version != storage.UNKNOWN_VERSION for shard in self.all
        )

    def count(self, shard: Shard, rows: int) -> None:
        """Note the next rows of the input. A shard's may come in several parts."""
        if shard is not self._last_counted:
            shard.first_row = self.rows
            self._last_counted = shard
        shard.rows += rows
        self.rows += rows

    def keys_of_a_row(self, names_read: list[Any]) -> list[str]:
        """For a message. A file's first row is read again, since a column that was not needed has not been read."""
        names = names_read
        if self.files:
            whole = replace(self.files, fields=replace(self.fields, metadata_keys=None))
            listed = [(shard.file, shard.kind) for shard in self.all if shard.file and shard.rows]
            first = next(whole.read_one(*listed[0], "byte", reject=lambda _: None, watch=iter), None)
            names = list(first.record) if first else names
        return sorted(str(name) for name in names if not self.fields.are_named_by({plain_name(name)}))

    def digest(self, shard: Shard, unit: Unit) -> str:
        """It changes with the shard's content."""
        if shard.file:
            return shard.file.digest()
        if not shard.table or shard.table.may_stall:
            raise UsageError(f"With {option('collection')} the rows are read again. Give a list or a table.")
        digest = xxh3_64()
        fields = replace(self.fields, metadata_keys=None)
        for entry in fields.entries(shard.table.origin, shard.table.records(), unit, lambda _: None):
            digest.update(b"%d:%b%b" % (len(entry.body), entry.body, entry.metadata))
        return digest.hexdigest()

    def check_readable(self, work_dir: str | None, is_read_again: bool) -> None:
        if work_dir is not None:
            self._refuse_if_inside(work_dir)
        for shard in self.all:
            if is_read_again and shard.table and shard.table.may_stall:
                raise UsageError(f"With {option('paragraphs', True)} the rows are read again. Give a list or a table.")
            if shard.file and shard.file.size is None:
                raise UsageError(f"{shard.file.path} is a pipe, and cannot be read twice. Save it as a file first.")

    def check_output(
        self, folder: str, other_inputs: list[str], listing: str | None, skips_bad: bool, annotates: bool, cuts: bool
    ) -> None:
        """Before any work. ``listing`` is the file to which the dropped rows are to be written."""
        if not self.files:
            raise UsageError(f"A table in memory has no files to write. Leave out {option('output_dir')}.")
        self._refuse_if_inside(folder)
        self._refuse_overwriting(folder, other_inputs, listing)
        for shard in self.all:
            assert shard.file
            shard.obstacle = _obstacle(self.files, shard.file, shard.kind, annotates, cuts)
            # A file that the user has named is never skipped, but one that was found in a folder may be.
            if shard.obstacle and not (skips_bad and shard.file.folder):
                advice = f" With {option('skip_bad', True)} it is copied as it is." if shard.file.folder else ""
                raise UsageError(shard.obstacle + advice)
        try:
            storage.make_folder(folder)
        except OSError as error:
            raise LshdbError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from error
        if not (storage.is_url(folder) or os.access(folder, os.W_OK)):
            raise LshdbError(f"Cannot write in {folder}. Choose another folder.")

    def _refuse_overwriting(self, folder: str, other_inputs: list[str], listing: str | None) -> None:
        names = [*(shard.name for shard in self.all), *self.descriptions]
        if not (storage.is_url(folder) or os.path.exists(storage.real(folder))):
            # A new folder holds no input. Only the list could still get in the way, and only of a file of its name.
            last_name = os.path.basename(storage.real(listing)).casefold() if listing else None
            names = [name for name in names if last_name and name.casefold().endswith(last_name)]
        inputs = set(map(identity, [*other_inputs, *self.input_files])) if names else set()
        the_listing = identity(listing) if listing else None
        for name in names:
            target = os.path.join(folder, name)
            written = identity(target)
            if written in inputs:
                raise UsageError(f"Writing {target} would overwrite a file that is read. Choose another folder.")
            if written == the_listing:
                raise UsageError(f"The list would overwrite the cleaned file {target}. Give the list another name.")

    def _refuse_if_inside(self, folder: str) -> None:
        for path in self.files.paths if self.files else ():
            if storage.is_folder(path) and _lies_in(folder, path):
                raise UsageError(f"{folder} lies in the source {path}, so a second run would read it. Choose another.")


def _tidied(path: str) -> str:
    """An absolute path without ``..``. A URL becomes one that begins with its bucket or its host."""
    if storage.is_url(path):
        host, _, rest = path.partition("://")[2].partition("/")
        path = f"/{host.rpartition('@')[2]}/{rest}"
    return "/" + os.path.normpath(storage.absolute(path)).lstrip("/")  # POSIX would keep two leading slashes.


def _for_cleaning(source: Source, keys: tuple[str, ...]) -> Files | Table:
    if source.fields.item or not isinstance(source, Files | Table):
        what = f"Sets that {option('item_field')} gathers from many rows" if source.fields.item else "A query's rows"
        raise UsageError(f"{what} cannot be written back. Add them to a collection, and use dedup.")
    readable = copy(source)
    readable.fields = replace(source.fields, ids="ignore", metadata_keys=keys, uses_those_present=True)
    return readable


def _obstacle(files: Files, file: File, kind: str, annotates: bool, cuts: bool) -> str | None:
    """Why a file could not be written back as it is, but for its edits."""
    if annotates and kind not in _WITH_FIELDS and kind != "xlsx":
        return (
            f"{file.path} is not a table, so {option('annotate', True)} cannot add fields to it. Save the texts as one."
        )
    if cuts and not (is_table(kind) or kind in ("text", kinds.UNKNOWN)):
        return (
            f"{file.path} is not plain text, so {option('paragraphs', True)} cannot cut from it. Save its text first."
        )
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
    if file.has_changed():
        raise LshdbError(f"{file.path} changed while it was being cleaned. Run this again when it is whole.")


def _lies_in(path: str, folder: str) -> bool:
    """Whether reading the folder would meet the path. Its hidden parts are not read."""
    if storage.is_url(path) != storage.is_url(folder):
        return False
    steps = os.path.relpath(storage.real(path), storage.real(folder)).split(os.sep)
    return steps == ["."] or not any(step.startswith(".") for step in steps)
