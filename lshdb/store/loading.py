"""A stream of batches into a collection, each in a transaction, with the next sketched meanwhile."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from itertools import islice
from typing import NamedTuple

import psycopg

from lshdb.errors import BadRecordError, LshdbError
from lshdb.results import Duplicate
from lshdb.store import generations
from lshdb.store.batches import Batch, Gathering
from lshdb.store.generations import Generation, Lock
from lshdb.store.maintenance import analyse_after
from lshdb.store.memory import Memory
from lshdb.store.screening import find_duplicates
from lshdb.store.session import Session
from lshdb.store.writing import Writer, changed_rows

# Smaller batches are written before a thread would have started.
_WORTH_A_THREAD = 1 << 16
_SWITCH_SECONDS = 0.0001
_HEAD_START_SECONDS = 0.02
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


def upsert(lock: Lock, batch: Batch, memory: Memory | None = None, skip_duplicates: bool = False) -> Outcome:
    writer = Writer(lock, memory)
    rows, replaced = writer.changes(batch)
    changed, duplicates = batch.take(rows), {}
    if skip_duplicates:
        found = find_duplicates(writer, changed, replaced)
        writer.screened = True
        duplicates = {rows[row]: found[row] for row in sorted(found)}
        refused = {duplicate.id for duplicate in found.values()}
        changed = changed.take([row for row in range(len(changed)) if row not in found])
        replaced = [key for key in replaced if key not in refused]
    writer.write(changed, replaced)
    return Outcome(batch, len(changed) - len(replaced), replaced, len(batch) - len(rows), duplicates)


def preview(session: Session, name: str, batch: Batch) -> tuple[list[int], list[str]]:
    """The rows that ``upsert`` would write, and the ids that they would replace."""
    with session.reading():
        return changed_rows(session, generations.live(session, name), batch, batch.column("id"))


def previews(
    session: Session, name: str, batches: Iterator[Batch]
) -> Generator[tuple[Batch, list[int], list[str], list[Batch]], None, None]:
    """Each batch with its preview, and with the next batch, if any, which was read meanwhile."""
    following = list(islice(batches, 1))
    with _prompt_switching(), ThreadPoolExecutor(1) as thread:
        while following:
            (batch,) = following
            pending = thread.submit(preview, session, name, batch)
            if session.lent:  # the source may be reading through it
                wait([pending])
            following = list(islice(batches, 1))
            yield batch, *pending.result(), following


def remove(session: Session, name: str, ids: Iterable[str]) -> int:
    """In batches, each in a transaction unless the caller holds one."""
    ids, removed = iter(ids), 0
    while batch := list(islice(ids, _REMOVALS_AT_A_TIME)):
        with generations.locked(session, name) as lock:
            refuse_if_followed(lock.generation)
            removed += Writer(lock).remove(batch)
    return removed


@contextmanager
def _prompt_switching() -> Iterator[None]:
    """The writer needs the GIL for each piece that it sends, and the database idles while it waits for it."""
    usual = sys.getswitchinterval()
    if usual < 2 * _SWITCH_SECONDS:  # another load has lowered it, and will put it back
        yield
        return
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


class Load:
    """``report`` is called in the caller's thread, in order, after each batch."""

    def __init__(
        self,
        session: Session,
        generation: Generation,
        report: Callable[[Outcome], None],
        skip_duplicates: bool = False,
        gather: bool = False,
    ) -> None:
        """With ``gather``, the few changes in mostly unchanged batches wait, to be written together."""
        self._gather, self._gathering, self._gathered = gather and not skip_duplicates, False, Gathering()
        self._session, self._generation, self._report = session, generation, report
        self._skip_duplicates, self._memory = skip_duplicates, Memory()
        self._mostly_changes, self._written = not generation.documents, 0

    def run(self, batches: Iterable[Batch]) -> None:
        """A bad record's error is raised once all that came before it is committed."""
        pending: Future[Outcome] | None = None
        with _prompt_switching(), ThreadPoolExecutor(1, "lshdb-writer") as thread:
            try:
                try:
                    for batch in batches:
                        # Sketching unchanged documents would be wasted; then the writer sketches the few that changed.
                        if self._mostly_changes:
                            _ = batch.prepared(self._generation.settings).sketches.links
                        previous, pending = pending, None
                        pending = self._submit(thread, previous, batch)
                except BadRecordError:
                    self._drain(pending)
                    raise
                self._drain(pending)
            except KeyboardInterrupt:
                self._interrupt(thread)
                raise
        analyse_after(self._session, self._generation, self._written)

    def _submit(
        self, thread: ThreadPoolExecutor, previous: Future[Outcome] | None, batch: Batch
    ) -> Future[Outcome] | None:
        start = time.monotonic()
        outcome = previous.result() if previous else None
        slack = time.monotonic() - start
        # The source of the batches may be reading through a lent connection.
        inline = self._session.lent or sum(map(len, batch.column("body"))) + 100 * len(batch) < _WORTH_A_THREAD
        pending = None if inline else thread.submit(self._write, batch)
        if outcome:
            self._finish(outcome)
        if pending:
            # A write begins with many small steps, and the server idles whenever one waits for the GIL.
            wait([pending], min(slack, _HEAD_START_SECONDS))
        else:
            self._finish(self._write(batch))
        return pending

    def _drain(self, pending: Future[Outcome] | None) -> None:
        if pending:
            self._finish(pending.result())
        if self._gathered.entries:
            self._finish(self._commit(self._gathered.take())._replace(batch=Batch.of([])))

    def _write(self, batch: Batch) -> Outcome:
        if not (self._gathering or self._gathered.entries):
            return self._commit(batch)
        ids, (rows, _) = batch.column("id"), preview(self._session, self._generation.name, batch)
        # A record that equals the stored version must still override an earlier one that is waiting.
        if not self._gathered.entries.keys().isdisjoint(ids):
            rows = sorted({*rows, *(row for row, key in enumerate(ids) if key in self._gathered.entries)})
        if not self._gathered.add([batch.entries[row] for row in rows]):
            return Outcome(batch, 0, [], len(batch) - len(rows), {})
        outcome = self._commit(self._gathered.take())
        return outcome._replace(batch=batch, unchanged=outcome.unchanged + len(batch) - len(rows))

    def _commit(self, batch: Batch) -> Outcome:
        with generations.locked(self._session, self._generation.name) as lock:
            refuse_if_followed(lock.generation)
            if lock.generation.settings.kind != self._generation.settings.kind:
                raise LshdbError(
                    f'The collection "{lock.generation.name}" was dropped and made again with another unit.'
                )
            self._generation = lock.generation
            return upsert(lock, batch, self._memory, self._skip_duplicates)

    def _finish(self, outcome: Outcome) -> None:
        self._mostly_changes = 2 * outcome.unchanged < len(outcome.batch)
        self._gathering = self._gather and not self._mostly_changes
        self._written += outcome.added + len(outcome.updated)
        self._report(outcome)

    def _interrupt(self, thread: ThreadPoolExecutor) -> None:
        """The writer may be waiting for another's lock, so its statement is cancelled rather than awaited."""
        drained = thread.submit(int)
        while not wait([drained], 0.05).done:
            with suppress(psycopg.Error):
                self._session.connection.cancel_safe()
