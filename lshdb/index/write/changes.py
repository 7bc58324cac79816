"""How a batch differs from what is stored."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lshdb.index.generations import Generation, Lock
from lshdb.index.write.batches import Batch
from lshdb.index.write.cache import LoadCache
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements

SQL = Statements(__file__)


@dataclass
class Changes:
    batch: Batch
    rows: list[int]  # those that are not stored as they are
    replaced: list[str]  # the ids among them that have a stored version

    @classmethod
    def find(cls, session: Session, generation: Generation, batch: Batch, ids: list[str] | None = None) -> Changes:
        """``ids``, if given, are the only ones that may be stored."""
        if ids == []:
            return cls(batch, list(range(len(batch))), [])
        own = batch.column("id")
        stored = dict(session.rows(SQL.digests, generation=generation.id, ids=ids or own))
        rows = [row for row, key in enumerate(own) if stored.get(key) != batch.digests[row]]
        return cls(batch, rows, [own[row] for row in rows if own[row] in stored])

    @classmethod
    def to_write(cls, lock: Lock, batch: Batch, cache: LoadCache) -> Changes:
        """The first step of a write."""
        cache.written.begin(lock)
        ids = batch.column("id")
        may_exist = cache.written.check_and_add(np.fromiter(map(hash, ids), np.int64, len(ids)))
        return cls.find(lock.session, lock.generation, batch, [ids[row] for row in may_exist.nonzero()[0].tolist()])

    @property
    def unchanged(self) -> int:
        return len(self.batch) - len(self.rows)

    @cached_property
    def changed(self) -> Batch:
        return self.batch.take(self.rows)
