"""The first stage once more, for ``--paragraphs``: each task sketches the paragraphs of one piece's kept rows.

They are written as segments, just as rows are. So the same stages then link them, judge them and list those to cut.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lshdb.index.write.batches import LARGEST_BATCH, Batch
from lshdb.jobs.cleaning import paragraphs
from lshdb.jobs.cleaning.method import Method
from lshdb.jobs.cleaning.pieces import Part
from lshdb.jobs.cleaning.rows import Rows
from lshdb.jobs.cleaning.stages import segments
from lshdb.jobs.cleaning.stages.dropping import read_pages
from lshdb.jobs.cleaning.stages.segment_writer import PieceWriter
from lshdb.jobs.cleaning.stages.sketching import described
from lshdb.jobs.pipeline.read import Reader
from lshdb.jobs.tasks.running import Done, Task
from lshdb.records.entries import Entry
from lshdb.records.keeping import OLDEST
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import NOTHING, Array, among


def sketch(task: Task, method: Method, piece: int, parts: list[Part], drops_file: str, first_row: int) -> Array:
    """Return a ``SEGMENT`` for each that was written. ``drops_file`` lists the piece's dropped rows."""
    dropped = np.concatenate([NOTHING, *(page.drops["row"] for page in read_pages(drops_file))]) - first_row
    rows = Rows(method.files, parts)
    with task.folder.writing(segments.file_of(piece)) as file:
        writer = PieceWriter(file, method.settings, OLDEST, merges_copies=True)
        for page in Reader(rows, method.settings, skip_bad=method.skips_bad).pages(are_queries=False):
            is_dropped = among(np.array([entry.record for entry in page]), dropped)
            kept = [entry for entry, goes in zip(page, is_dropped.tolist(), strict=True) if not goes]
            _sketch_page(kept, method.settings, writer)
            task.report(Done(rows.count, rows.fraction_read()))
        return writer.finish()


def _sketch_page(page: list[Entry], settings: Settings, writer: PieceWriter) -> None:
    batch = Batch(page, digests=[])
    found = list(map(paragraphs.long_enough, batch.column("content")))
    counts = np.array([len(spans) for spans, _ in found], np.int64)
    if not counts.any():
        return
    texts = list(_texts(batch.column("content"), [spans for spans, _ in found]))

    rows = described(batch, writer)
    rows["paragraphs"] = counts * [not has_other_words for _, has_other_words in found]
    rows = rows.repeat(counts)
    rows["start"], rows["end"] = np.array([span for spans, _ in found for span in spans]).T
    rows["checksum"] = list(map(paragraphs.checksum, texts))
    scopes = batch.scopes(settings)
    sets = settings.shingle(texts).within(None if scopes is None else scopes.repeat(counts))

    # A paragraph may have no shingles, if it is a template's.
    compared = (sets.shingles.sizes > 0).nonzero()[0]
    for first in range(0, len(compared), LARGEST_BATCH):
        some = compared[first : first + LARGEST_BATCH]
        writer.add(rows[some], sets.take(some))


def _texts(contents: list[str], spans: list[list[tuple[int, int]]]) -> Iterator[str]:
    for content, own_spans in zip(contents, spans, strict=True):
        for start, end in own_spans:
            yield content[start:end]
