"""Puts the result of ``clean`` together. Its list waits in a temporary file, as the tasks wrote it."""

from __future__ import annotations

import pickle
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from lshdb.jobs.cleaning.against import Against
from lshdb.jobs.cleaning.shards import Shards
from lshdb.jobs.cleaning.stages import dropping
from lshdb.jobs.cleaning.stages.dropping import CONTAMINATED, DUPLICATE, EMPTY, PARAGRAPH, REMEMBERED, Listed, Page
from lshdb.jobs.cleaning.stages.rewriting.edits import ClusterNames, Edits, PieceFiles
from lshdb.output.columns import Columns
from lshdb.results import Annotation, CleanResult, Dropped, LargestCluster, Paragraph, Place
from lshdb.sketch.arrays.ragged import Int64s
from lshdb.spool import Spool

_ANNOTATIONS_AT_A_TIME = 4096
_NOWHERE = Place(None, None, None)


class _Names:
    """Turns the numbers of rows and causes into what the user knows them by."""

    def __init__(self, shards: Shards, records: list[Place], remembered: Callable[[int], Place] | None) -> None:
        self._first_rows = np.array([shard.first_row for shard in shards.all], np.int64)
        self._files = np.array([shard.label for shard in shards.all], object)
        self._outside = {CONTAMINATED: records.__getitem__, REMEMBERED: remembered, EMPTY: lambda _: _NOWHERE}

    def places(self, rows: Int64s) -> tuple[list[Any], list[Any]]:
        """Their files, and their positions there."""
        shards = self._first_rows.searchsorted(rows, "right") - 1
        return self._files[shards].tolist(), (rows - self._first_rows[shards]).tolist()

    def columns(self, stored: bytes) -> Columns:
        """Those of ``Dropped``, from a stored ``Page``."""
        page: Page = pickle.loads(stored)
        drops = page.drops
        other_files, other_rows = self.places(drops["cause"])
        other_ids = [key or None for key in page.other_ids]
        similarities = drops["similarity"].tolist()
        for reason, place_of in self._outside.items():
            for at in (drops["reason"] == reason).nonzero()[0].tolist():
                assert place_of
                other_files[at], other_rows[at], other_ids[at] = place_of(int(drops["cause"][at]))
                if reason == EMPTY:
                    similarities[at] = None
        reasons = np.array(dropping.REASONS, object)[drops["reason"]].tolist()
        ids = [key or None for key in page.ids]
        return *self.places(drops["row"]), reasons, other_files, other_rows, similarities, ids, other_ids

    def dropped(self, stored: bytes) -> list[Dropped]:
        return list(map(Dropped._make, zip(*self.columns(stored), strict=True)))

    def paragraphs(self, stored: bytes) -> list[Paragraph]:
        cuts = np.frombuffer(stored, dropping.DROP)
        return list(map(Paragraph, *self.places(cuts["row"]), cuts["start"].tolist(), cuts["end"].tolist()))


class _DroppedRows(Spool[Dropped]):
    column_types = (str, int, str, str, int, float, str, str)

    def __init__(self, names: _Names) -> None:
        super().__init__(decode=names.dropped)
        self._names = names

    def column_pages(self) -> Iterator[Columns]:
        return map(self._names.columns, self.stored_pages())


def result(
    shards: Shards,
    rows: list[Listed],
    cuts: list[Listed],
    rejected: int,
    against: Against | None,
    remembered: Callable[[int], Place] | None,
    annotations: Spool[Annotation],
) -> CleanResult:
    """``rows`` has each piece's dropped rows, and ``cuts`` its paragraphs, if any were looked for."""
    names = _Names(shards, against.places if against else [], remembered)
    dropped = _DroppedRows(names)
    counts = np.zeros(len(dropping.REASONS), np.int64)
    leaks = Counter[int]()
    for listed in [*rows, *cuts]:
        counts += listed.counts
        leaks.update(dict(zip(listed.leaked_records.tolist(), listed.leaks.tolist(), strict=True)))
        with open(listed.drops_file, "rb") as file:
            for size, count in listed.pages:
                dropped.append_page(file.read(size), count)
    paragraphs = Spool(decode=names.paragraphs)
    for listed in cuts:
        for page in dropping.read_pages(listed.drops_file):
            own = page.drops[page.drops["reason"] == PARAGRAPH]
            paragraphs.append_page(own.tobytes(), len(own))

    largest = dropping.largest([listed.largest_cluster for listed in rows if listed.largest_cluster])
    largest_cluster = None
    if largest:
        (file_name,), (position,) = names.places(np.array([largest.first_row]))
        largest_cluster = LargestCluster(largest.size, file_name, position, largest.opening)
    return CleanResult(
        read=shards.rows,
        duplicates=int(counts[DUPLICATE] + counts[REMEMBERED]),
        contaminated=int(counts[CONTAMINATED]),
        paragraphs=int(counts[PARAGRAPH]),
        emptied=int(counts[EMPTY]),
        rejected=rejected,
        too_short=against.too_short if against else [],
        leaks=against.by_benchmark(leaks) if against else {},
        leaked_records=against.by_record(leaks) if against else [],
        largest_cluster=largest_cluster,
        dropped=dropped,
        annotations=annotations,
        cuts=paragraphs,
    )


def all_annotations(shards: Shards, files: list[PieceFiles]) -> Spool[Annotation]:
    """Those of all rows, for a run that writes no files."""
    edits = Edits(files, ClusterNames(shards.all))
    all_rows = (Annotation(*edit.note) for shard in shards.all for edit in edits.of(shard) if edit.note)
    spool = Spool[Annotation]()
    while some := list(islice(all_rows, _ANNOTATIONS_AT_A_TIME)):
        spool.extend(some)
    return spool
