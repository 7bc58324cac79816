"""What one transaction does with a batch, or with ids to remove."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from lshdb.errors import LshdbError
from lshdb.postgres.session import Session
from lshdb.results import Duplicate
from lshdb.store import generations
from lshdb.store.batches import Batch
from lshdb.store.generations import Generation
from lshdb.store.screening import find_duplicates
from lshdb.store.writing import Changes, Writer

_REMOVALS_AT_A_TIME = 16_384


class Outcome(NamedTuple):
    batch: Batch
    added: int
    updated: list[str]
    unchanged: int
    duplicates: dict[int, Duplicate]  # by row


def refuse_if_followed(generation: Generation) -> None:
    if generation.follow is not None:
        raise LshdbError(
            f'The collection "{generation.name}" follows a table. Change the table, or run lshdb unfollow.'
        )


def upsert(writer: Writer, changes: Changes, skip_duplicates: bool = False) -> Outcome:
    batch, rows, replaced, changed, duplicates = changes.batch, changes.rows, changes.replaced, changes.changed, {}
    if skip_duplicates:
        found = find_duplicates(writer, changed, replaced)
        writer.screened = True
        duplicates = {rows[row]: found[row] for row in sorted(found)}
        refused = {duplicate.id for duplicate in found.values()}
        changed = changed.take([row for row in range(len(changed)) if row not in found])
        replaced = [key for key in replaced if key not in refused]
    writer.write(changed, replaced)
    return Outcome(batch, len(changed) - len(replaced), replaced, len(batch) - len(rows), duplicates)


def remove(session: Session, name: str, ids: Iterable[str]) -> int:
    """In batches, each in a transaction unless the caller holds one."""
    ids, removed = iter(ids), 0
    while batch := list(islice(ids, _REMOVALS_AT_A_TIME)):
        with generations.locked(session, name) as lock:
            refuse_if_followed(lock.generation)
            removed += Writer(lock).remove(batch)
    return removed
