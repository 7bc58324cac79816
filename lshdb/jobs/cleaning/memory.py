"""The collection that remembers what earlier runs kept.

A row's id is its shard's name, a digest of the shard, and its position. So a run knows its own rows when it is
repeated, and does not take them for earlier copies.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lshdb.errors import BadRecordError, LshdbError, UsageError
from lshdb.index.load_cache import LoadCache
from lshdb.index.postings import probing
from lshdb.index.snapshots import Snapshots
from lshdb.index.write import screening, writing
from lshdb.index.write.batches import Batch
from lshdb.jobs import adding
from lshdb.jobs.cleaning.shards import Shard, Shards, confirm_unchanged
from lshdb.jobs.pipeline.intake import Intake, Progress
from lshdb.postgres.statements import Statements
from lshdb.records.entries import Entry
from lshdb.records.values import storable
from lshdb.sketch.arrays.ragged import Array
from lshdb.sketch.shingles import Sets, Unit
from lshdb.sources.base import Source
from lshdb.sources.fields import Fields, Reject
from lshdb.sources.files import Files

SQL = Statements(__file__)
_ID = re.compile(r"(.*)@[0-9a-f]{16}:(\d+)", re.DOTALL)


class Memory:
    def __init__(self, snapshots: Snapshots, shards: Shards) -> None:
        self._snapshots, self._shards, self._cache = snapshots, shards, LoadCache()
        self.settings = snapshots.live().settings
        writing.refuse_if_followed(snapshots.generation)
        self._marks = dict(zip((shard.name for shard in shards.all), shards.marks(self.settings.form), strict=True))
        with snapshots.take() as (session, generation):
            marks = self._marks.values() if generation.documents else ()
            self._repeated = [mark for mark in marks if session.value(SQL.stored, mark=mark, generation=generation.id)]

    def originals(self, sets: Sets, wanted: Array) -> Iterator[tuple[int, str, float]]:
        """For the wanted sets that match a document of another run: the row, that document and their similarity."""
        if not self._snapshots.generation.documents:
            return
        with self._snapshots.take() as (session, generation):
            if generation.settings != self.settings:
                raise LshdbError(f'The collection "{generation.name}" was rebuilt meanwhile. Run this again.')

            def oldest(sketches: Array) -> dict[int, str]:
                return dict(session.rows(SQL.oldest, ids=sketches, own=self._repeated))

            probing.prepare(session, generation, self._cache.runs, int(wanted.sum()), None)
            yield from screening.first_originals(session, generation, sets, wanted, oldest, self._cache)

    def check_output(self, folder: str) -> None:
        """An earlier run's file holds the only written copy of the rows that this run would drop as seen."""
        for shard in self._shards.all:
            if os.path.isfile(target := os.path.join(folder, shard.name)) and self._is_of_another_run(target, shard):
                raise UsageError(
                    f"{target} is what an earlier run kept of another file of that name, and would be lost. "
                    "Give each batch an output folder of its own."
                )

    def _is_of_another_run(self, path: str, shard: Shard) -> bool:
        """By its first rows. What this run has written before being killed matches no other run's."""
        assert isinstance(self._shards.source, Files)
        source = replace(self._shards.source, paths=[path], input_format=shard.kind)
        try:
            page = next(Intake(source, self.settings, skip_bad=True).pages(are_queries=False), [])
        except BadRecordError:
            return False
        sets = Batch(page, []).sets(self.settings)
        return storable(shard.name) in [place_of(key)[0] for _, key, _ in self.originals(sets, sets.shingles.sizes > 0)]

    def remember(self, dropped: Array, progress: Progress | None) -> None:
        """``dropped`` has sorted rows. A repeat under other options may drop some that were kept before."""
        if self._repeated:
            with self._snapshots.connections.session() as session:
                writing.remove_in_batches(session, self._snapshots.name, map(self.id_of, map(int, dropped)))
        is_kept = np.ones(self._shards.rows, bool)
        is_kept[dropped] = False
        for shard in self._shards.all:
            if shard.file:
                confirm_unchanged(shard.file)
        intake = Intake(_Kept(self, self._shards, is_kept), self.settings, skip_bad=True)
        adding.add(self._snapshots, intake, None, progress=progress)

    def id_of(self, row: int) -> str:
        shard, position = self._shards.place(row)
        return f"{self._marks[shard.name]}:{position}"


class _Kept(Source):
    """Any bad record has been named already."""

    may_stall, fields = False, Fields()

    def __init__(self, memory: Memory, shards: Shards, is_kept: Array) -> None:
        self._memory, self._shards, self._is_kept = memory, shards, is_kept

    def entries(self, unit: Unit, reject: Reject) -> Iterator[Entry]:
        for entry in self._shards.entries(unit, reject):
            if self._is_kept[entry.record]:
                yield Entry(self._memory.id_of(entry.record), *entry[1:])


def place_of(key: str) -> tuple[str, int | None]:
    """A remembered row's file and position. A document that came another way has only its id."""
    return (found[1], int(found[2])) if (found := _ID.fullmatch(key)) else (key, None)
