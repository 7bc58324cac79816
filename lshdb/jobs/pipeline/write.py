"""The stage of a load that commits a page, either as a small write or as a batch under the collection's lock.

A batch uses what ``look_up`` found without the lock, as far as that is still true:

- What it found of the ids holds if only this load has written since. The load's earlier pages had other ids, unless
  the page says that it repeats one. Otherwise the ids are looked up again.
- What it found of the bands holds for the sketches that were stored then, unless the database has been replaced. Only
  the newer sketches are looked up, and those of this load's last batch are still in memory.
"""

from collections.abc import Iterator

from lshdb.index.generations import Generation, Lock, State
from lshdb.index.load_cache import LoadCache
from lshdb.index.postings import merging
from lshdb.index.write import singly, writing
from lshdb.index.write.changes import Changes
from lshdb.index.write.writing import Outcome
from lshdb.jobs.pipeline import turns
from lshdb.jobs.pipeline.messages import Commit, Page, Then
from lshdb.postgres.connecting.connections import Connections


class Writer:
    """``originals`` is a filter on metadata. If it is given, a record that duplicates a passing document is skipped."""

    def __init__(self, connections: Connections, generation: Generation, originals: str | None) -> None:
        self._connections = connections
        self._generation = generation
        self._originals = originals
        self._cache = LoadCache()
        self._batches = 0
        # The states that the collection has been in since another writer last changed it, oldest first.
        self._own_states: list[State] = []

    def __call__(self, page: Page) -> Iterator[Commit]:
        yield self.write(page)

    def write(self, page: Page) -> Commit:
        outcome = self._write_small(page) if page.is_small else None
        may_need_merge = False
        if outcome is None:
            outcome, may_need_merge = self._write_batch(page)
        return Commit(
            records=page.records,
            added=outcome.added,
            updated=len(outcome.updated),
            unchanged=page.unchanged + outcome.unchanged,
            skipped=page.skipped,
            repeated_ids=page.repeated_ids,
            generation=self._generation,
            verdicts=outcome if self._originals else None,
            may_need_merge=may_need_merge,
            is_last=page.then is Then.END,
        )

    def _write_small(self, page: Page) -> Outcome | None:
        """None if the server found it to be more work than a batch, and has written nothing."""
        with self._connections.session() as session:
            written = singly.write(session, self._generation, page.batch, self._originals)
        if written is None:
            return None
        self._generation = written.generation
        if written.needs_flush:
            merging.flush_later(self._connections, written.generation)
        return written.outcome

    def _write_batch(self, page: Page) -> tuple[Outcome, bool]:
        """Return what was written, and whether that may have made a merge due."""
        if not len(page.batch):
            return Outcome(entries=[], added=0, updated=[], unchanged=0, duplicates={}), False
        if page.is_small:
            page.batch.sketch(self._generation.settings)  # No earlier stage has, and it need not be under the lock.
        if not self._batches:
            with self._connections.session() as session:
                merging.flush_a_long_backlog(session, self._generation)
        left_at = self._own_states[-1] if self._own_states else None
        with (
            self._connections.session() as session,
            turns.locked(session, self._generation, self._batches, left_at) as lock,
        ):
            self._batches += 1
            writing.refuse_if_followed(lock.generation)
            writing.refuse_other_kind(lock.generation, self._generation)
            self._generation = lock.generation
            if self._own_states[-1:] != [lock.state]:
                self._own_states = [lock.state]

            self._cache.begin_write(lock)
            if page.found_bands and page.found_bands.state.epoch == lock.state.epoch:
                self._cache.postings.use_found_ahead(page.found_bands.postings)
            outcome = writing.write(lock, self._changes(lock, page), self._cache, self._originals)
            self._own_states.append(lock.state)
        return outcome, merging.may_be_due(lock)

    def _changes(self, lock: Lock, page: Page) -> Changes:
        earlier = page.found_ids
        if earlier and earlier.state in self._own_states and not page.repeated_ids:
            return earlier.changes
        now = Changes.find(lock.session, lock.generation, page.batch)
        # If they are equal, the earlier ones have the sketches of the changed records already.
        return earlier.changes if earlier and earlier.changes == now else now
