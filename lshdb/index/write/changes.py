"""How a batch differs from what is stored."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from lshdb.index.generations import Generation
from lshdb.index.write.batches import Batch, sql_digest
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements

SQL = Statements(__file__)


@dataclass
class Changes:
    batch: Batch
    rows: list[int]  # those that are not stored as they are
    replaced: list[str]  # the ids among them that have a stored version

    @classmethod
    def all_new(cls, batch: Batch) -> Changes:
        return cls(batch, list(range(len(batch))), [])

    @classmethod
    def find(cls, session: Session, generation: Generation, batch: Batch) -> Changes:
        ids = batch.column("id")
        if not (stored := dict(session.rows(SQL.digests, generation=generation.id, ids=ids))):
            return cls.all_new(batch)
        rows = [row for row, key in enumerate(ids) if stored.get(key) != batch.digests[row]]
        if same := _same_but_for_digest(
            session, generation, batch, {row: stored[ids[row]] for row in rows if ids[row] in stored}
        ):
            rows = [row for row in rows if ids[row] not in same]
        return cls(batch, rows, [ids[row] for row in rows if ids[row] in stored])

    @property
    def unchanged(self) -> int:
        return len(self.batch) - len(self.rows)

    @cached_property
    def changed(self) -> Batch:
        return self.batch.take(self.rows)


def _same_but_for_digest(session: Session, generation: Generation, batch: Batch, stored: dict[int, bytes]) -> set[str]:
    """The ids that SQL has stored as they are here. Only the server knows how it would print their metadata."""
    entries = [
        batch.entries[row]
        for row, digest in stored.items()
        if digest[:8] in (batch.digests[row][:8], sql_digest(batch.entries[row].body))
    ]
    if not entries:
        return set()
    ids, metadata = [entry.id for entry in entries], [entry.metadata.decode() for entry in entries]
    return set(session.column(SQL.same_metadata, generation=generation.id, ids=ids, metadata=metadata))
