"""How a batch differs from what is stored, so that only its new and changed documents are written.

Each stored document has a digest of 16 bytes: eight of its content, and eight of its metadata. Equal digests mean an
unchanged document. But a document that was written through SQL has a digest made with another hash. So when the
digests differ and the content is the same by either hash, the server compares the metadata itself.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from lshdb.index.generations import Generation
from lshdb.index.write.batches import Batch, sql_digest
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements

SQL = Statements(__file__)


@dataclass
class Changes:
    batch: Batch = field(compare=False)
    rows: list[int]  # those of the batch that are new or changed
    replaced: list[str]  # the ids of the changed ones

    @classmethod
    def all_new(cls, batch: Batch) -> Changes:
        return cls(batch, list(range(len(batch))), [])

    @classmethod
    def find(cls, session: Session, generation: Generation, batch: Batch) -> Changes:
        ids = batch.column("id")
        stored = dict(session.rows(SQL.digests, generation=generation.id, ids=ids))
        if not stored:
            return cls.all_new(batch)
        rows = [row for row, key in enumerate(ids) if stored.get(key) != batch.digests[row]]
        other_digests = {row: stored[ids[row]] for row in rows if ids[row] in stored}
        same = _same_despite_digest(session, generation, batch, other_digests)
        rows = [row for row in rows if ids[row] not in same]
        return cls(batch, rows, [ids[row] for row in rows if ids[row] in stored])

    @property
    def unchanged(self) -> int:
        return len(self.batch) - len(self.rows)

    @property
    def stored(self) -> int:
        """How many of the batch's ids are stored."""
        return self.unchanged + len(self.replaced)

    @cached_property
    def changed(self) -> Batch:
        """The new and changed documents."""
        return self.batch.take(self.rows)


def _same_despite_digest(session: Session, generation: Generation, batch: Batch, stored: dict[int, bytes]) -> set[str]:
    """Of some rows, each with its stored digest: the ids whose content and metadata are stored as they are here."""
    same_content = [
        batch.entries[row]
        for row, digest in stored.items()
        if digest[:8] in (batch.digests[row][:8], sql_digest(batch.entries[row].body))
    ]
    if not same_content:
        return set()
    ids = [entry.id for entry in same_content]
    metadata = [entry.metadata.decode() for entry in same_content]
    return set(session.column(SQL.same_metadata, generation=generation.id, ids=ids, metadata=metadata))
