"""``remove`` and ``update``: changes to stored documents that need no source.

A few documents go as a small write, which is one statement and shares the collection with other such writers. Many go
as batches, which lock it. A small write may answer that many postings are pending, which are then flushed beside it.
"""

from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any

from lshdb.errors import UsageError
from lshdb.index import generations, reading, selecting
from lshdb.index.postings import merging
from lshdb.index.snapshots import Snapshots
from lshdb.index.write import singly, writing
from lshdb.records.filters import Filter
from lshdb.records.metadata import as_metadata


def remove_ids(snapshots: Snapshots, ids: Iterator[str]) -> int:
    """Return how many of them were stored."""
    first_ids = list(islice(ids, singly.MOST_DOCUMENTS + 1))
    are_few = 0 < len(first_ids) <= singly.MOST_DOCUMENTS
    with snapshots.connections.session() as session:
        erased = singly.erase(session, snapshots.generation, first_ids) if are_few else None
        if erased is None:  # They are many, or the server has found that a batch would be quicker.
            return writing.remove_in_batches(session, snapshots.name, chain(first_ids, ids))
    _after_small_write(snapshots, erased)
    return erased.documents


def remove_where(snapshots: Snapshots, conditions: Filter) -> int:
    """In one transaction, under the collection's lock, so that no document changes between being found and removed."""
    with snapshots.connections.session() as session, generations.locked(session, snapshots.name) as lock:
        writing.refuse_if_followed(lock.generation)
        selecting.check(session, [lock.generation], conditions)
        pages = reading.all_ids(session, lock.generation, conditions)
        return writing.remove_in_batches(session, snapshots.name, chain.from_iterable(pages))


def update(snapshots: Snapshots, key: str, metadata: Any) -> bool:
    """Merge values into one document's metadata, and return whether that changed it."""
    if not isinstance(metadata, Mapping):
        raise UsageError(f'The metadata must be a dictionary such as {{"status": "closed"}}, not {metadata!r}.')
    with snapshots.connections.session() as session:
        amended = singly.amend(session, snapshots.generation, key, as_metadata(metadata))
    _after_small_write(snapshots, amended)
    return bool(amended.documents)


def _after_small_write(snapshots: Snapshots, changed: singly.Changed) -> None:
    snapshots.generation = changed.generation
    if changed.needs_flush:
        merging.flush_later(snapshots.connections, changed.generation)
