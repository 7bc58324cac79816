"""Takes checked batches from ``intake``, sketches each while the one before is being written, and writes it.

A batch's changes are held back while a guard is in doubt, and while they are too few to be worth a commit.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import psycopg
from psycopg import errors

from lshdb.index import generations, hot_buckets
from lshdb.index.admin.vacuuming import analyse_after, shrink_after_merging
from lshdb.index.generations import Generation, Lock
from lshdb.index.load_cache import LoadCache
from lshdb.index.postings import probing, runs
from lshdb.index.postings.run_cache import RunCache
from lshdb.index.write import record_rows, singly, writing
from lshdb.index.write.batches import Batch
from lshdb.index.write.changes import Changes
from lshdb.index.write.writing import Outcome
from lshdb.jobs.pipeline import small
from lshdb.jobs.pipeline.guards import Guard
from lshdb.jobs.pipeline.held import HeldChanges
from lshdb.jobs.pipeline.intake import Intake, Progress
from lshdb.jobs.pipeline.new_ids import NewIds
from lshdb.jobs.pipeline.upkeep import Upkeep
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session
from lshdb.sketch.arrays import ragged
from lshdb.threads import Submit, run_at_once

_HEAD_START_SECONDS = 0.02
# A lone batch with fewer entries is written before a thread would have started.
_WORTH_A_THREAD = 64


@dataclass
class Totals:
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    done: int = 0  # how many of the source's first records are all committed


@dataclass
class Load:
    """One run of ``add`` or ``sync``. ``on_commit`` is told of each batch that was written."""

    connections: Connections
    generation: Generation
    intake: Intake
    progress: Progress | None = None
    guards: list[Guard] = field(default_factory=list)
    spare_caches: list[RunCache] = field(default_factory=list)  # a load takes one, and leaves it if it succeeds
    originals: str | None = None  # to skip duplicates: the filter that an original must pass
    on_commit: Callable[[Outcome], None] | None = None

    def __post_init__(self) -> None:
        self.totals, self._cache, self._new_ids = Totals(), LoadCache(), NewIds()
        with suppress(IndexError):
            self._cache.runs = self.spare_caches.pop()
        self._upkeep = Upkeep(self.connections, self._cache.runs)
        self._held = HeldChanges(self.generation.settings.unit)
        self._mostly_changes = not self.generation.documents
        self._pending: tuple[Future[Outcome | Changes], int] | None = None
        self._unreported, self._broken, self._has_third_connection = False, False, True

    def run(self) -> None:
        """If the source fails, what came before is committed first, unless a guard objects."""
        with self._writing():
            try:
                self.intake.pour(self, self.connections.allows_threads)
            except Exception:
                if not self._broken:
                    self._settle()
                    if all(guard.allows_part() for guard in self.guards):
                        self._release()
                    self._settle()
                    self.report()
                raise
            self._settle()
            for guard in self.guards:
                guard.conclude()
            self._release()

    def write(self, batches: Iterable[Batch]) -> None:
        """After ``run``: write further batches, which stand for no new records."""
        with self._writing():
            for batch in batches:
                self._start(batch, records=0, may_hold=False)

    def finish(self) -> Totals:
        written = self.totals.added + self.totals.updated
        may_have_merged = self._upkeep.finish(self.generation, written)
        self._cache.runs.keep_only_filters()
        self.spare_caches[:] = [self._cache.runs]
        if written > singly.MOST_DOCUMENTS:
            with self.connections.session() as session:
                if may_have_merged:
                    self._cache.runs.forget_dead(self.generation, runs.live(session, self.generation.id))
                    shrink_after_merging(session)
                analyse_after(session, self.generation, written)
        return self.totals

    def accept(self, batch: Batch) -> None:
        # Sketching unchanged documents would be wasted; then the writer sketches the few that changed.
        if self._mostly_changes and not self._held and not self._is_small(batch):
            batch.sketch(self.generation.settings)
            self._look_ahead(batch)
        waited = self._settle()
        if self._held and self._held.are_due and not self._in_doubt:
            self._release()
        if len(batch):
            self._start(batch, len(batch), may_hold=True, head_start=waited)

    def pause(self) -> None:
        self._settle()
        for guard in self.guards:
            guard.pause()
        if not self._in_doubt:
            self._release()
            self._settle()

    def report(self) -> None:
        if self.progress and self._unreported:
            self._unreported = False
            self.progress(self.totals.done, self.intake.source.fraction_read())

    @property
    def _in_doubt(self) -> bool:
        return any(guard.in_doubt for guard in self.guards)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self.connections.background() as self._submit_merge, self.connections.background() as self._submit:
            yield
            self._settle()
        self.report()

    def _look_ahead(self, batch: Batch) -> None:
        """On another connection, if the writer is still busy with the batch before. Without one, the writer does it."""
        is_busy, generation = self._pending and not self._pending[0].done(), self.generation
        if len(batch) and is_busy and self._has_third_connection and self._cache.runs.filters:
            keys = batch.prepared(generation.settings).postings.bands.keys
            with self.connections.spare() as session:
                self._has_third_connection = session is not None
                if session:
                    with suppress(psycopg.Error), session.transactions.reading():
                        hot_buckets.look_ahead(session, generation, keys[ragged.changes(keys)], self._cache.runs)

    def _release(self) -> None:
        held, self._held = self._held, HeldChanges(self.generation.settings.unit)
        for batch, records in held.batches(merge=self.intake.batch_size is None):
            batch.sketch(self.generation.settings)
            self._start(batch, records, may_hold=False)

    def _start(self, batch: Batch, records: int, may_hold: bool, head_start: float = 0) -> None:
        head_start += self._settle()
        is_brief = len(batch) < _WORTH_A_THREAD and self.intake.in_callers_thread
        submit: Submit = run_at_once if is_brief else self._submit
        self._broken = True
        self._pending = submit(self._attempt, batch, may_hold), records
        self._broken = False
        if self._pending[0].done():
            self._settle()
        else:  # a write begins with many small steps, and the server idles whenever one waits for the GIL
            wait([self._pending[0]], min(head_start, _HEAD_START_SECONDS))
        if self.intake.in_callers_thread:
            self.report()

    def _attempt(self, batch: Batch, may_hold: bool) -> Outcome | Changes:
        """One transaction, which may run in the background: write the batch, or return its changes to be held."""
        if self._is_small(batch) and (written := small.write(self.connections, self.generation, batch, self.originals)):
            self.generation = written.generation
            return written.outcome
        return self._attempt_alone(batch, may_hold)

    def _attempt_alone(self, batch: Batch, may_hold: bool) -> Outcome | Changes:
        with self.connections.session() as session:
            probing.prepare(session, self.generation, self._cache.runs, len(batch), batch.fraction_read)
            guess = may_hold and session.transactions.independent and self._may_guess
            try:
                lock, result = self._write(session, batch, may_hold, guess)
            except errors.UniqueViolation:
                if not guess:
                    raise
                self._new_ids.note_wrong_guess()
                lock, result = self._write(session, batch, may_hold, guess=False)
        self._upkeep.after_commit(lock, self._submit_merge)
        return result

    def _write(self, session: Session, batch: Batch, may_hold: bool, guess: bool) -> tuple[Lock, Outcome | Changes]:
        """``guess`` takes every id for new, and fails if one is not."""
        with generations.locked(session, self.generation.name) as lock:
            writing.refuse_if_followed(lock.generation)
            writing.refuse_other_kind(lock.generation, self.generation)
            self.generation, is_alone = lock.generation, self._new_ids.are_certain(lock)
            guess = guess and record_rows.refuses_a_stored_id(lock)
            if guess or (is_alone and may_hold and not self.intake.ids.overridden):
                changes = Changes.all_new(batch)
            else:
                changes = Changes.find(session, lock.generation, batch)
            if may_hold and not guess:
                self._show_guards(lock, changes)
                if self._held or self._in_doubt or self._are_few(changes):
                    return lock, changes
            outcome = writing.write(lock, changes, self._cache, self.originals)
            if guess:
                self._show_guards(lock, changes)
            self._new_ids.note_write(lock, changes, is_alone)
            return lock, outcome

    @property
    def _may_guess(self) -> bool:
        """Only if the whole batch would be inserted now, for nothing else puts a guess to the test."""
        return self._new_ids.are_likely and not (self.originals or self._held or self._in_doubt)

    def _show_guards(self, lock: Lock, changes: Changes) -> None:
        for guard in self.guards:
            guard.observe(lock.session, lock.generation, changes)

    def _is_small(self, batch: Batch) -> bool:
        return not (self.guards or self._held) and singly.suits(batch.entries)

    def _are_few(self, changes: Changes) -> bool:
        gathers = self.intake.batch_size is None and not self.originals and len(changes.batch) >= _WORTH_A_THREAD
        return gathers and 0 < len(changes.rows) < changes.unchanged

    def _settle(self) -> float:
        """Wait for the batch that is being written, take in its result, and return the seconds waited."""
        if self._pending is None:
            return 0
        (future, records), self._pending, started = self._pending, None, time.monotonic()
        self._broken = True
        result = future.result()
        self._broken, self._unreported, waited = False, True, time.monotonic() - started
        self._mostly_changes = 2 * result.unchanged < len(result.batch)
        if isinstance(result, Changes):
            self._hold(result)
            return waited
        self.totals.added += result.added
        self.totals.updated += len(result.updated)
        self.totals.unchanged += result.unchanged
        self.totals.done += records
        if self.on_commit:
            self.on_commit(result)
        return waited

    def _hold(self, changes: Changes) -> None:
        entries, overridden = changes.batch.entries, self.intake.ids.overridden
        if not self.originals:  # which has a verdict to give on every record
            # A record that equals the stored version must still override an earlier one that is waiting.
            repeats = [row for row, entry in enumerate(entries) if entry.id in overridden] if overridden else []
            entries = [entries[row]._replace(record=None) for row in sorted({*changes.rows, *repeats})]
        self.totals.unchanged += len(changes.batch) - len(entries)
        if entries or self._held:
            self._held.add(list(entries), len(changes.batch))
        else:
            self.totals.done += len(changes.batch)
