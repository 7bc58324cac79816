"""One run of ``clean``: screen each row as it is read, judge the rest against each other, write, and remember."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from lshdb.errors import UsageError
from lshdb.index.write.batches import Batch
from lshdb.jobs.cleaning.against import Against
from lshdb.jobs.cleaning.ledger import Ledger
from lshdb.jobs.cleaning.memory import Memory, place_of
from lshdb.jobs.cleaning.rewriting import rewrite
from lshdb.jobs.cleaning.shards import Shards
from lshdb.jobs.pipeline.intake import Intake, Progress
from lshdb.records import scopes
from lshdb.records.entries import Entry
from lshdb.records.keeping import Keep
from lshdb.results import CleanResult, Dropped
from lshdb.settings import Settings
from lshdb.sketch.joins.graph import Edges
from lshdb.sources.fields import Reject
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
    _keys_seen: set[str] | None = field(default_factory=set)  # None once the key to keep by has been met

    def run(self, folder: str | None) -> CleanResult:
        ledger, intake = Ledger(self.settings, self.keep), Intake(self.shards, self.settings, self.skip_bad)
        for page in intake.pages(are_queries=False):
            self._screen(page, ledger)
            self._report(_READ * (self.shards.fraction_read() or 0))
        if self.keep.key and self._keys_seen is not None and self.shards.rows > intake.rejected:
            raise UsageError(
                f'No row has the key "{self.keep.key}". The keys are {", ".join(sorted(self._keys_seen))}.'
            )
        self._edges += ledger.duplicates(lambda share: self._report(_READ + (_JUDGED - _READ) * share))
        edges = Edges.joined(self._edges)
        edges, self._edges = edges.keep(edges.first.argsort()), []
        for shard in self.shards.all if folder is not None else ():
            first, end = edges.first.searchsorted([shard.first_row, shard.first_row + shard.rows])
            rewrite(self.shards, shard, edges.first[first:end] - shard.first_row, str(folder))
            self._report(_JUDGED + (1 - _JUDGED) * (shard.first_row + shard.rows) / max(self.shards.rows, 1))
        if self.memory:
            self.memory.remember(edges.first, self.progress)
        contaminated = int(((edges.second < 0) & (~edges.second < self._records)).sum())
        too_short = self.against.too_short if self.against else []
        return CleanResult(
            self.shards.rows,
            len(edges.first) - contaminated,
            contaminated,
            intake.rejected,
            too_short,
            self._spelled(edges),
        )

    @property
    def _records(self) -> int:
        return len(self.against.places) if self.against else 0

    def _screen(self, page: list[Entry], ledger: Ledger) -> None:
        batch = Batch(page, [])
        rows, sets = np.array(batch.column("record")), batch.sets(self.settings)
        wanted = sets.shingles.sizes > 0
        if self.against:
            found = self.against.benchmark.find(batch.column("content"))
            self._edges.append(Edges(rows[found.texts], ~found.records, found.shares))
            wanted[found.texts] = False
        if self.memory and (originals := list(self.memory.originals(sets, wanted))):
            at, keys, similarity = zip(*originals, strict=True)
            others = self._records + len(self._remembered) + np.arange(len(keys))
            self._edges.append(Edges(rows[list(at)], ~others, np.array(similarity)))
            self._remembered.extend(keys)
        values = [self._value(entry) for entry in page] if self.keep.key else []
        chosen, sizes = wanted.nonzero()[0], np.fromiter(map(len, batch.column("content")), np.int64, len(page))
        ledger.add(rows[chosen], sets.take(chosen), sizes[chosen], list(compress(values, wanted)))

    def _value(self, entry: Entry) -> bytes:
        fields = scopes.decode(entry.metadata.decode())
        if (value := scopes.find(fields, self.keep.key)) is None:
            if self._keys_seen is not None and len(self._keys_seen) < _KEYS_NAMED:
                self._keys_seen.update(fields)
            return b""
        self._keys_seen = None
        return str(value).encode()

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
