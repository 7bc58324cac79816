"""``remove``: a few ids as a small write, and many, or those that a filter finds, in batches."""

from collections.abc import Iterator
from itertools import chain, islice

from lshdb.index import generations, reading, selecting
from lshdb.index.snapshots import Snapshots
from lshdb.index.write import singly, writing
from lshdb.jobs.pipeline.upkeep import flush_later
from lshdb.records.filters import Filter


def remove_ids(snapshots: Snapshots, ids: Iterator[str]) -> int:
    first = list(islice(ids, singly.MOST_DOCUMENTS + 1))
    with snapshots.connections.session() as session:
        if 0 < len(first) <= singly.MOST_DOCUMENTS and (erased := singly.erase(session, snapshots.generation, first)):
            snapshots.generation = erased.generation
            if erased.needs_flush:
                flush_later(snapshots.connections, erased.generation)
            return erased.documents
        return writing.remove_in_batches(session, snapshots.name, chain(first, ids))


def remove_where(snapshots: Snapshots, conditions: Filter) -> int:
    with snapshots.connections.session() as session, generations.locked(session, snapshots.name) as lock:
        writing.refuse_if_followed(lock.generation)
        selecting.check(session, [lock.generation], conditions)
        pages = reading.all_ids(session, lock.generation, conditions)
        return writing.remove_in_batches(session, snapshots.name, chain.from_iterable(pages))
