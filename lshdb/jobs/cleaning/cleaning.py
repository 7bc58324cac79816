"""One call of ``clean``: it decides which rows of a data set to drop, writes the rest, and lists what it dropped.

1. Each row is screened as it is read. It is dropped if it contains a benchmark's record (``against``), or duplicates a
   row that an earlier call has kept (``memory``).
2. The other rows are judged against each other (``spill_files``).
3. Each file is written again without its dropped rows (``rewriting``), and the kept rows are remembered.

A row is known by its number, which is counted through all the files.
"""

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
from lshdb.sketch.arrays.ragged import Int64s
from lshdb.sketch.joins.graph import Edges
from lshdb.sources.fields import Reject
from lshdb.spelling import option
from lshdb.spool import Spool

_KEYS_NAMED = 40
_ROWS_LISTED_AT_A_TIME = 1 << 16
# The shares of the time that have usually passed once the rows are read, and once they are judged.
_READ = 0.7
_JUDGED = 0.85


@dataclass
class Cleaning:
    shards: Shards
    settings: Settings
    keep: Keep
    against: Against | None
    memory: Memory | None
    skip_bad: bool | Reject
    progress: Progress | None
    # Each edge leads from a dropped row to its cause. That is another row's number; or ``~n``, which is negative, for
    # the n-th outside cause. The benchmarks' records are counted first among those, and then ``_remembered_ids``.
    _drops: list[Edges] = field(default_factory=list)
    _remembered_ids: Spool[str] = field(default_factory=Spool)
    _has_met_the_key: bool = False  # whether any row had the key that the ``keep`` rule names

    def run(self, folder: str | None) -> CleanResult:
        """Without a folder nothing is written."""
        reader = Reader(self.shards, self.settings, self.skip_bad)
        drops = self._judge(reader)

        if self.memory:
            is_kept = np.ones(self.shards.rows, bool)
            is_kept[drops.first] = False
            self.memory.before_writing(is_kept)
        if folder is not None:
            self._write(drops.first, folder)
        if self.memory:
            self.memory.after_writing(is_kept, self.progress)

        contaminated = int(((drops.second < 0) & (~drops.second < self._benchmark_records)).sum())
        duplicates = len(drops.first) - contaminated
        too_short = self.against.too_short if self.against else []
        return CleanResult(self.shards.rows, duplicates, contaminated, reader.rejected, too_short, self._listed(drops))

    def _judge(self, reader: Reader) -> Edges:
        """All the drops, by rising row."""
        spill_files = SpillFiles(self.settings, self.keep)
        for page in reader.pages(are_queries=False):
            self._screen(page, spill_files)
            self._report(_READ * (self.shards.fraction_read() or 0))
        if self.shards.rows > reader.rejected:
            self._refuse_misspelt_names()
        self._drops += spill_files.duplicates(lambda share: self._report(_READ + (_JUDGED - _READ) * share))
        drops = Edges.joined(self._drops)
        self._drops = []
        return drops.keep(drops.first.argsort())

    @property
    def _benchmark_records(self) -> int:
        return len(self.against.places) if self.against else 0

    def _screen(self, page: list[Entry], spill_files: SpillFiles) -> None:
        """Drop the rows that have an outside cause, and hand the others on. A blank row is always kept."""
        batch = Batch(page, digests=[])
        rows = np.array(batch.column("record"))
        sets = batch.sets(self.settings)
        is_open = sets.shingles.sizes > 0

        if self.against:
            found = self.against.benchmark.find(list(map(chats.whole, batch.column("content"))))
            self._drops.append(Edges(rows[found.texts], ~found.records, found.shares))
            is_open[found.texts] = False

        were_kept = self.memory.were_kept(rows) if self.memory else np.zeros(len(rows), bool)
        originals = list(self.memory.originals(sets, is_open & ~were_kept)) if self.memory else []
        if originals:
            places, ids, similarities = zip(*originals, strict=True)
            causes = self._benchmark_records + len(self._remembered_ids) + np.arange(len(ids))
            self._drops.append(Edges(rows[list(places)], ~causes, np.array(similarities)))
            self._remembered_ids.extend(ids)
            is_open[list(places)] = False

        values = [self._value_to_keep_by(entry) for entry in page] if self.keep.key else []
        sizes = np.fromiter(map(len, batch.column("content")), np.int64, len(page))
        left = is_open.nonzero()[0]
        spill_files.add(rows[left], sets.take(left), sizes[left], list(compress(values, is_open)), were_kept[left])

    def _value_to_keep_by(self, entry: Entry) -> bytes:
        value = scopes.decode(entry.metadata.decode()).get(self.keep.key)
        self._has_met_the_key |= value is not None
        return b"" if value is None else str(value).encode()

    def _refuse_misspelt_names(self) -> None:
        if self.shards.absent_fields:
            raise UsageError(f'No row has the field "{min(self.shards.absent_fields)}". Check {option("text_field")}.')
        if self.keep.key and not self._has_met_the_key:
            keys = ", ".join(self.shards.keys_of_a_row()[:_KEYS_NAMED]) or "none"
            raise UsageError(f'No row has the key "{self.keep.key}". The first row\'s keys are {keys}.')

    def _write(self, dropped: Int64s, folder: str) -> None:
        for shard in self.shards.all:
            end_row = shard.first_row + shard.rows
            first, end = dropped.searchsorted([shard.first_row, end_row])
            rewrite(self.shards, shard, dropped[first:end] - shard.first_row, folder)
            self._report(_JUDGED + (1 - _JUDGED) * end_row / max(self.shards.rows, 1))
        write_manifests(self.shards, dropped, folder)

    def _listed(self, drops: Edges) -> Spool[Dropped]:
        listed = Spool[Dropped]()
        for start in range(0, len(drops.first), _ROWS_LISTED_AT_A_TIME):
            columns = (column[start : start + _ROWS_LISTED_AT_A_TIME].tolist() for column in drops)
            listed.extend(list(map(self._dropped, *columns)))
        return listed

    def _dropped(self, row: int, cause: int, similarity: float) -> Dropped:
        own = self.shards.named(row)
        if cause >= 0:
            return Dropped(*own, "duplicate", *self.shards.named(cause), similarity)
        if self.against and ~cause < self._benchmark_records:
            return Dropped(*own, "contaminated", *self.against.places[~cause], similarity)
        remembered_id = self._remembered_ids[~cause - self._benchmark_records]
        return Dropped(*own, "duplicate", *place_of(remembered_id), similarity)

    def _report(self, fraction: float) -> None:
        if self.progress:
            self.progress(self.shards.rows, fraction)
