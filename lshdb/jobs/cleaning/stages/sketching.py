"""The first stage of ``clean``. Each task reads one piece of the input, and writes its rows' sketches as segments.

It also finds the rows that contain a benchmark's record. Those are dropped, and so take no part in what follows.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from itertools import compress
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from lshdb.errors import BadRecordError
from lshdb.index.write.batches import Batch
from lshdb.jobs.cleaning.pieces import Part
from lshdb.jobs.cleaning.rows import PartRead, Rows, check_limit
from lshdb.jobs.cleaning.stages import segments
from lshdb.jobs.cleaning.stages.segment_writer import SegmentWriter
from lshdb.jobs.pipeline.read import Reader
from lshdb.jobs.tasks.running import Done, Task
from lshdb.jobs.tasks.work_folder import WorkFolder
from lshdb.records import chats, scopes
from lshdb.records.entries import Entry
from lshdb.records.keeping import Keep
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import Array
from lshdb.sketch.passages.contamination import Benchmark
from lshdb.sources.fields import Reject
from lshdb.sources.files import Files
from lshdb.sources.frames import Table
from lshdb.sources.text import FirstLine

BENCHMARK = "benchmark"  # the name of its file in the work folder


class Method(NamedTuple):
    """What every sketching task is told."""

    source: Files | Table  # It says how to read. The task's parts say what.
    settings: Settings
    keep: Keep
    has_benchmark: bool
    skips_bad: bool
    merges_copies: bool


class Sketched(NamedTuple):
    segments: Array  # a ``SEGMENT`` for each
    parts: list[PartRead]
    rejected: int  # ``rejections`` has their errors.
    absent_fields: set[str]
    first_fields: list[Any]
    has_met_the_key: bool  # whether any row had the key that the ``keep`` rule names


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
    rows = Rows(method.source, parts)
    reader = Reader(rows, method.settings, method.skips_bad and reject)
    writer = SegmentWriter(file, method.settings, method.keep, method.merges_copies)
    written = [np.empty(0, segments.SEGMENT)]
    has_met_the_key = False
    for page in reader.pages(are_queries=False):
        check_limit(rows.count)
        values = [_value_to_keep_by(entry, method.keep.key) for entry in page] if method.keep.key else []
        has_met_the_key |= values.count(None) < len(values)
        _sketch_page(page, [value or "" for value in values], method.settings, benchmark, writer)
        if writer.is_full:
            written.append(writer.finish())
            writer = SegmentWriter(file, method.settings, method.keep, method.merges_copies)
        task.report(Done(rows.count, rows.fraction_read()))
    if not writer.is_empty:
        written.append(writer.finish())
    task.report(Done(rows.count, 1.0))
    return Sketched(
        np.concatenate(written), rows.finished, reader.rejected, rows.absent_fields, rows.first_fields, has_met_the_key
    )


def rejections(folder: WorkFolder, piece: int) -> Iterator[BadRecordError]:
    """The errors of the bad records that a piece's task has skipped."""
    with open(folder.file(_rejections_of(piece)), "rb") as stream:
        while stream.peek(1):
            yield pickle.load(stream)


def _rejections_of(piece: int) -> str:
    return f"sketch-{piece}.rejections"


def _value_to_keep_by(entry: Entry, key: str) -> str | None:
    value = scopes.decode(entry.metadata.decode()).get(key)
    return None if value is None else str(value)


def _sketch_page(
    page: list[Entry], values: list[str], settings: Settings, benchmark: Benchmark | None, writer: SegmentWriter
) -> None:
    batch = Batch(page, digests=[])
    contents = batch.column("content")
    first_lines = batch.column("number")
    rows = np.zeros(len(page), segments.ROW)
    rows["row"] = batch.column("record")
    rows["line"] = first_lines
    rows["lines"] = [line.count if type(line) is FirstLine else 1 for line in first_lines]

    sets = batch.sets(settings)
    is_open = sets.shingles.sizes > 0  # A blank row is always kept.
    if benchmark:
        found = benchmark.find(list(map(chats.whole, contents)))
        leaks = rows[found.texts]
        leaks["node"] = ~found.records
        leaks["share"] = found.shares
        writer.add_leaks(leaks)
        is_open[found.texts] = False

    left = is_open.nonzero()[0]
    sizes = np.fromiter(map(len, contents), np.int64, len(page))
    writer.add(rows[left], sets.take(left), sizes[left], list(compress(values, is_open)))
