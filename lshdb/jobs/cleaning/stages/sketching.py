"""The first stage of ``clean``. Each task reads one piece of the input, and writes its rows' sketches as segments.

It also finds the rows that contain a benchmark's record.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from lshdb.errors import BadRecordError, UsageError
from lshdb.index.write.batches import Batch
from lshdb.jobs.cleaning.method import Method
from lshdb.jobs.cleaning.pieces import Part
from lshdb.jobs.cleaning.rows import PartRead, Rows, check_limit
from lshdb.jobs.cleaning.stages import segments
from lshdb.jobs.cleaning.stages.segment_writer import PieceWriter
from lshdb.jobs.pipeline.read import Reader
from lshdb.jobs.tasks.running import Done, Task
from lshdb.jobs.tasks.work_folder import WorkFolder
from lshdb.records import chats, scopes
from lshdb.records.entries import Entry
from lshdb.records.metadata import NO_METADATA
from lshdb.results import Annotation
from lshdb.sketch.arrays.ragged import Array
from lshdb.sketch.passages.contamination import Benchmark
from lshdb.sources.fields import Reject
from lshdb.sources.text import FirstLine

BENCHMARK = "benchmark"  # the name of its file in the work folder


class Sketched(NamedTuple):
    segments: Array  # a ``SEGMENT`` for each
    parts: list[PartRead]
    rejected: int  # ``rejections`` has their errors.
    absent_fields: set[str]
    first_fields: list[Any]
    keys_met: set[str]  # those of the ``keep`` rules' keys that any row had


def sketch(task: Task, method: Method, piece: int, parts: list[Part]) -> Sketched:
    with task.folder.writing(_rejections_of(piece)) as errors:
        try:
            with task.folder.writing(segments.file_of(piece)) as file:
                return _sketch(task, method, parts, file, reject=lambda error: pickle.dump(error, errors))
        except BadRecordError as error:
            failure = error  # The records that were skipped before it are still to be reported.
    raise failure


def _sketch(task: Task, method: Method, parts: list[Part], file: BinaryIO, reject: Reject) -> Sketched:
    benchmark = task.folder.load(BENCHMARK) if method.has_benchmark else None
    rows = Rows(method.files, parts, only_plain_texts=method.cuts_paragraphs)
    reader = Reader(rows, method.settings, method.skips_bad and reject)
    writer = PieceWriter(file, method.settings, method.keep, method.merges_copies)
    keys_met: set[str] = set()
    for page in reader.pages(are_queries=False):
        check_limit(rows.count)
        if method.annotates:
            _refuse_if_annotated(page, rows.first_fields)
        values = [_values_to_keep_by(entry, method.keep.keys, keys_met) for entry in page] if method.keep.keys else []
        _sketch_page(Batch(page, digests=[]), values, method, benchmark, writer)
        task.report(Done(rows.count, rows.fraction_read()))
    task.report(Done(rows.count, 1.0))
    return Sketched(writer.finish(), rows.finished, reader.rejected, rows.absent_fields, rows.first_fields, keys_met)


def rejections(folder: WorkFolder, piece: int) -> Iterator[BadRecordError]:
    """The errors of the bad records that a piece's task has skipped."""
    with open(folder.file(_rejections_of(piece)), "rb") as stream:
        while stream.peek(1):
            yield pickle.load(stream)


def _rejections_of(piece: int) -> str:
    return f"sketch-{piece}.rejections"


def described(batch: Batch, writer: PieceWriter) -> Array:
    """A ``ROW`` for each entry, with its number, its lines and its id."""
    first_lines = batch.column("number")
    rows = np.zeros(len(batch), segments.ROW)
    rows["row"] = batch.column("record")
    rows["node"] = rows["record"] = segments.NONE
    rows["line"] = first_lines
    rows["lines"] = [line.count if type(line) is FirstLine else 1 for line in first_lines]
    rows["id_start"], rows["id_size"] = writer.store(batch.column("id"))
    return rows


def _values_to_keep_by(entry: Entry, keys: tuple[str, ...], keys_met: set[str]) -> str:
    metadata = scopes.decode(entry.metadata.decode())
    keys_met.update(metadata)
    return segments.as_one(str(metadata[key]) if key in metadata else None for key in keys)


def _refuse_if_annotated(page: list[Entry], first_fields: list[str]) -> None:
    """A field that is null is not among a row's metadata, but shows among the first row's fields."""
    taken = set(first_fields).intersection(Annotation._fields)
    for entry in page:
        if entry.metadata != NO_METADATA:
            taken |= scopes.decode(entry.metadata.decode()).keys() & Annotation._fields
        if taken:
            raise UsageError(
                f'{entry.origin.locate(entry.number)}: it has the field "{min(taken)}" already. '
                "Annotate the original, or remove lshdb's fields first."
            )


def _sketch_page(
    batch: Batch, values: list[str], method: Method, benchmark: Benchmark | None, writer: PieceWriter
) -> None:
    contents = batch.column("content")
    rows = described(batch, writer)
    if benchmark:
        found = benchmark.find(list(map(chats.whole, contents)))
        is_enough = found.shares >= method.least_share
        rows["record"][found.texts[is_enough]] = found.records[is_enough]
        rows["share"][found.texts] = found.shares
    writer.add(rows, batch.sets(method.settings) if method.compares_rows else None, contents, values)
