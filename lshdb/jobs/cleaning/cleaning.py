"""One run of ``clean``: screen each row as it is read, judge the rest against each other, write, and remember."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from lshdb.errors import UsageError
from lshdb.index.write.batches import Batch
from lshdb.jobs.cleaning.against import Against
from lshdb.jobs.cleaning.memory import Memory, place_of
from lshdb.jobs.cleaning.rewriting import rewrite, write_manifests
from lshdb.jobs.cleaning.shards import Shards
from lshdb.jobs.cleaning.spill_files import SpillFiles
from lshdb.jobs.pipeline.read import Progress, Reader
from lshdb.records import chats, scopes
from lshdb.records.entries import Entry
from lshdb.records.keeping import Keep
from lshdb.results import CleanResult, Dropped
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import Array
from lshdb.sketch.joins.graph import Edges
from lshdb.sources.fields import Reject
from lshdb.spelling import option
from lshdb.spool import Spool

_KEYS_NAMED = 40
# The shares of the time that reading, judging and writing usually take.
_READ, _JUDGED = 0.7, 0.85


@dataclass
class Cleaning:
    shards: Shards
    settings: Settings
    keep: Keep
    against: Against | None
    memory: Memory | None
    skip_bad: bool | Reject
    progress: Progress | None
    # An edge leads to a row; or if negative, to the benchmarks' records and then on to the remembered documents.
    _edges: list[Edges] = field(default_factory=list)
    _remembered: Spool[str] = field(default_factory=Spool)
    _has_met_the_key: bool = False  # whether any row had the key that --keep names

    def run(self, folder: str | None) -> CleanResult:
        spill_files, reader = SpillFiles(self.settings, self.keep), Reader(self.shards, self.settings, self.skip_bad)
        for page in reader.pages(are_queries=False):
            self._screen(page, spill_files)
            self._report(_READ * (self.shards.fraction_read() or 0))
        if self.shards.rows > reader.rejected:
            self._refuse_misspelt_names()
        self._edges += spill_files.duplicates(lambda share: self._report(_READ + (_JUDGED - _READ) * share))
        edges = Edges.joined(self._edges)
        edges, self._edges = edges.keep(edges.first.argsort()), []
        if self.memory:
            is_kept = np.ones(self.shards.rows, bool)
            is_kept[edges.first] = False
            self.memory.before_writing(is_kept)
        if folder is not None:
            self._write(edges.first, folder)
        if self.memory:
            self.memory.after_writing(is_kept, self.progress)
        contaminated = int(((edges.second < 0) & (~edges.second < self._records)).sum())
        too_short = self.against.too_short if self.against else []
        return CleanResult(
            self.shards.rows,
            len(edges.first) - contaminated,
            contaminated,
            reader.rejected,
            too_short,
            self._spelled(edges),
        )

    def _refuse_misspelt_names(self) -> None:
        if self.shards.absent_fields:
            raise UsageError(f'No row has the field "{min(self.shards.absent_fields)}". Check {option("text_field")}.')
        if self.keep.key and not self._has_met_the_key:
            keys = ", ".join(self.shards.keys_of_a_row()[:_KEYS_NAMED]) or "none"
            raise UsageError(f'No row has the key "{self.keep.key}". The first row\'s keys are {keys}.')

    def _write(self, dropped: Array, folder: str) -> None:
        for shard in self.shards.all:
            first, end = dropped.searchsorted([shard.first_row, shard.first_row + shard.rows])
            rewrite(self.shards, shard, dropped[first:end] - shard.first_row, folder)
            self._report(_JUDGED + (1 - _JUDGED) * (shard.first_row + shard.rows) / max(self.shards.rows, 1))
        write_manifests(self.shards, dropped, folder)

    @property
    def _records(self) -> int:
        return len(self.against.places) if self.against else 0

    def _screen(self, page: list[Entry], spill_files: SpillFiles) -> None:
        batch = Batch(page, [])
        rows, sets = np.array(batch.column("record")), batch.sets(self.settings)
        wanted = sets.shingles.sizes > 0
        if self.against:
            found = self.against.benchmark.find(list(map(chats.whole, batch.column("content"))))
            self._edges.append(Edges(rows[found.texts], ~found.records, found.shares))
            wanted[found.texts] = False
        were_kept = self.memory.were_kept(rows) if self.memory else np.zeros(len(rows), bool)
        if self.memory and (originals := list(self.memory.originals(sets, wanted & ~were_kept))):
            at, keys, similarity = zip(*originals, strict=True)
            wanted[list(at)] = False
            others = self._records + len(self._remembered) + np.arange(len(keys))
            self._edges.append(Edges(rows[list(at)], ~others, np.array(similarity)))
            self._remembered.extend(keys)
        values = [self._value(entry) for entry in page] if self.keep.key else []
        chosen, sizes = wanted.nonzero()[0], np.fromiter(map(len, batch.column("content")), np.int64, len(page))
        spill_files.add(
            rows[chosen], sets.take(chosen), sizes[chosen], list(compress(values, wanted)), were_kept[chosen]
        )

    def _value(self, entry: Entry) -> bytes:
        value = scopes.decode(entry.metadata.decode()).get(self.keep.key)
        self._has_met_the_key |= value is not None
        return b"" if value is None else str(value).encode()

    def _spelled(self, edges: Edges) -> Spool[Dropped]:
        dropped = Spool[Dropped]()
        for start in range(0, len(edges.first), 1 << 16):
            part = edges.keep(np.arange(start, min(start + (1 << 16), len(edges.first))))
            dropped.extend(list(map(self._dropped, *(column.tolist() for column in part))))
        return dropped

    def _dropped(self, row: int, other: int, similarity: float) -> Dropped:
        if other >= 0:
            return Dropped(*self.shards.named(row), "duplicate", *self.shards.named(other), similarity)
        if self.against and ~other < self._records:
            return Dropped(*self.shards.named(row), "contaminated", *self.against.places[~other], similarity)
        return Dropped(
            *self.shards.named(row), "duplicate", *place_of(self._remembered[~other - self._records]), similarity
        )

    def _report(self, fraction: float) -> None:
        if self.progress:
            self.progress(self.shards.rows, fraction)
