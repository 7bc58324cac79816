"""Writes one shard again with its edits, in the way that suits its format. One without edits is only copied."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

from lshdb import storage
from lshdb.errors import LshdbError
from lshdb.jobs.cleaning import paragraphs
from lshdb.jobs.cleaning.shards import Shard, confirm_unchanged
from lshdb.jobs.cleaning.stages.rewriting import columnar, csv_records, json_records, lines
from lshdb.jobs.cleaning.stages.rewriting.edits import Edits, dropping
from lshdb.output.atomic import atomic_file
from lshdb.records.entries import Origin
from lshdb.sketch.arrays.ragged import ranges
from lshdb.sources.files import Files, compression_of, is_table
from lshdb.sources.folders.listing import File
from lshdb.sources.tables import delimited
from lshdb.sources.tables.json_files import json_values
from lshdb.sources.text import Input
from lshdb.threads import Worker, run_at_once

_COLUMNAR = ("parquet", "arrow")


class Rewrite:
    """Of one shard. ``report`` is told how many of its bytes have been read."""

    def __init__(
        self, files: Files, shard: Shard, edits: Edits, report: Callable[[int], None], has_spare_core: bool
    ) -> None:
        assert shard.file
        self._files = files
        self._file = shard.file
        self._shard = shard
        self._report = report
        self._has_spare_core = has_spare_core
        self._drops = edits.drops(shard) if edits.only_drop else None
        later = edits.of(shard) if self._drops is None else dropping(self._drops, shard)
        self._first_edit = next(later, None)
        self._edits = chain(filter(None, [self._first_edit]), later)
        # A table without rows still gets the new columns, but a file that was skipped is only copied.
        self._annotates = edits.annotates and not shard.was_skipped

    def to(self, target: str) -> str | None:
        """A file that is one document is left out if it is dropped. This returns a warning, if there is one."""
        shard = self._shard
        if self._first_edit and self._first_edit.is_dropped and not is_table(shard.kind):
            return self._remove_earlier_copy(target)
        if shard.was_skipped and not _can_be_read(self._file):
            return f"{shard.label} could not be copied, so the output lacks it."
        self._copy_with_edits(target)
        return None

    def _remove_earlier_copy(self, target: str) -> str | None:
        """Any other file of that name may be the user's own."""
        if not storage.is_file(target):
            return None
        if File.at(target).digest() != self._file.digest():
            return f"{self._shard.label} was dropped. {storage.shown(target)} is no copy of it, and was left as it is."
        storage.remove(target)
        return None

    def _copy_with_edits(self, target: str) -> None:
        shard = self._shard
        make_folder_of(target)
        confirm_unchanged(self._file)
        changes = (self._first_edit is not None and not shard.was_skipped) or (
            self._annotates and bool(self._file.size)
        )
        # A Parquet or Arrow file that came inside gzip comes out without it, so that any reader opens it.
        is_columnar = shard.kind in _COLUMNAR and (shard.rows > 0 or changes)
        with ExitStack() as stack:
            as_stored = stack.enter_context(self._file.open())
            compression = compression_of(as_stored) if changes and not is_columnar else None
            output = stack.enter_context(atomic_file(target, compression, sole_writer=True))
            if changes:
                self._write(self._open(stack), output)
            else:
                shutil.copyfileobj(self._open(stack).stream if is_columnar else as_stored, output, 1 << 20)
            confirm_unchanged(self._file)

    def _open(self, stack: ExitStack) -> Input:
        return self._files.open(self._file, self._shard.kind, Origin(self._file.path, "record"), "word", stack)

    def _write(self, source: Input, output: BinaryIO) -> None:
        kind = self._shard.kind
        fields = self._files.fields
        if kind in _COLUMNAR:
            editor = columnar.BatchEditor(self._edits, fields, self._annotates)
            if kind == "parquet":
                columnar.write_parquet(source, output, editor, self._pour)
            else:
                columnar.write_arrow(source, output, editor)
            return
        codec = source.known_encoding = lines.exact_codec(source)
        if kind == "json":
            pieces = json_records.edited_array(json_values(source), self._edits, fields)
            output.writelines(piece.encode(codec) for piece in pieces)
        elif not is_table(kind):
            output.write(self._cut_document(source.stream.read().decode(codec)).encode(codec))
        elif self._drops is not None:
            dropped_lines = ranges(self._drops["line"] - 1, self._drops["lines"])
            self._pour(lines.without(source.stream, codec, dropped_lines), output.write)
        elif kind in ("csv", "tsv"):
            self._pour(self._edited_csv(source.stream, codec), output.write)
        else:  # A line of plain text is one paragraph, so it is dropped or kept whole.
            change = partial(json_records.edited, fields=fields) if kind == "jsonl" else lambda written, _: written
            self._pour(lines.edited(source.stream, codec, self._edits, change), output.write)

    def _cut_document(self, text: str) -> str:
        assert self._first_edit
        body = text.removeprefix("\ufeff")
        return text[: len(text) - len(body)] + str(paragraphs.cut_fields([body], self._first_edit.cuts)[0])

    def _edited_csv(self, stream: BinaryIO, codec: str) -> Iterator[bytes]:
        with ExitStack() as stack:
            again = replace(self._files).open(
                self._file, self._shard.kind, Origin(self._file.path, "line"), "word", stack
            )
            dialect = delimited.dialect_of(again, "\t" if self._shard.kind == "tsv" else ",")
        if dialect is None:  # It has only blank lines.
            return lines.edited(stream, codec, iter(()), lambda written, _: written)
        editor = csv_records.RowEditor(dialect, self._files.fields, codec)
        return lines.edited(stream, codec, chain([editor.header_edit] * self._annotates, self._edits), editor.edited)

    def _pour(self, parts: Iterator[Any], write: Callable[[Any], object]) -> None:
        """With a spare core, a thread writes while this one reads. That saves a tenth on one large Parquet file."""
        submit = Worker().submit if self._has_spare_core else run_at_once
        writing = run_at_once(lambda: None)
        try:
            for part in parts:
                writing.result()
                writing = submit(write, part)
                self._report(self._files.bytes_read)
        finally:
            writing.result()


def _can_be_read(file: File) -> bool:
    """A link may lead nowhere, and a file in a zip may be damaged."""
    try:
        file.digest()
    except OSError:
        return False
    return True


def make_folder_of(target: str) -> None:
    try:
        storage.make_folder(os.path.dirname(target))
    except OSError as error:
        raise LshdbError(f"Cannot write {target}: {error.strerror}. Choose another folder.") from error
