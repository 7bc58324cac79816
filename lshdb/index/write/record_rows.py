"""The rows of ``lshdb.records``: one for each document. An update deletes the row and inserts another."""

from typing import NamedTuple

import numpy as np

from lshdb.index.generations import Lock
from lshdb.index.write.batches import Batch, History
from lshdb.postgres import bulk, wire
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import Array

SQL = Statements(__file__)


class Deleted(NamedTuple):
    sketch: int
    ordinal: int
    added_at: bytes


def delete(lock: Lock, ids: list[str]) -> dict[str, Deleted]:
    rows = lock.session.rows(SQL.delete, generation=lock.generation.id, ids=ids) if ids else []
    lock.documents -= len(rows)
    return {row[0]: Deleted(*row[1:]) for row in rows}


def refuses_a_stored_id(lock: Lock) -> bool:
    """Whether an insert would. On Citus the index on ids cannot be unique."""
    return bool(lock.session.value(SQL.has_unique_ids))


class NewRecords:
    """A batch's rows, ready to insert. One that replaces a ``previous`` version keeps that version's age."""

    def __init__(self, lock: Lock, batch: Batch, previous: dict[str, Deleted]) -> None:
        self._lock, self._rows = lock, batch.prepared(lock.generation.settings).record_rows
        history = batch.history or _history(lock, batch, previous)
        self.ordinals = history.ordinal
        self._rows.fill(generation=np.full(len(batch), lock.generation.id, np.int32))
        self._rows.fill(**{name: values for name, values in history._asdict().items() if values is not None})

    def insert(self, sketch_ids: Array, chosen: Array) -> None:
        self._rows.fill(sketch=sketch_ids)
        bulk.copy_rows(self._lock.session, "records", self._rows, chosen)
        self._lock.documents += int(chosen.sum())


def tell_rebuild(lock: Lock, ids: list[str]) -> None:
    """If the collection is being rebuilt, these documents must be copied again."""
    if lock.generation.successor and ids:
        lock.session.run(SQL.tell_rebuild, generation=lock.generation.successor, ids=ids)


def _history(lock: Lock, batch: Batch, previous: dict[str, Deleted]) -> History:
    now = wire.read_times([lock.now]).repeat(len(batch))
    ordinals, added_at = lock.new_ordinals(len(batch)), now.copy()
    if previous:
        rows = {row: previous[key] for row, key in enumerate(batch.column("id")) if key in previous}
        ordinals[list(rows)] = [version.ordinal for version in rows.values()]
        added_at[list(rows)] = wire.read_times([version.added_at for version in rows.values()])
    return History(ordinals, added_at, now)
