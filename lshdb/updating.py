"""``add`` and ``sync``: a source's batches go to the store, and the outcomes are summed."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import chain

from lshdb.entries import Entry
from lshdb.errors import LshdbError
from lshdb.gate import Gate
from lshdb.intake import Intake, Progress
from lshdb.results import AddResult, SyncResult
from lshdb.spool import Spool
from lshdb.store import generations, loading, reading
from lshdb.store.batches import Batch, Gathering
from lshdb.store.generations import Generation
from lshdb.store.loading import Load, Outcome
from lshdb.store.session import Session


class _Totals:
    def __init__(self, intake: Intake, progress: Progress | None) -> None:
        self._intake, self._progress = intake, progress
        self.added = self.updated = self.unchanged = self._done = 0

    def count(self, outcome: Outcome) -> None:
        self.advance(len(outcome.batch), outcome.added, len(outcome.updated), outcome.unchanged)

    def advance(self, done: int, added: int, updated: int, unchanged: int) -> None:
        self.added, self.updated, self.unchanged = (
            self.added + added,
            self.updated + updated,
            self.unchanged + unchanged,
        )
        self._done += done
        if self._progress:
            self._progress(self._done, self._intake.source.fraction_read())


def add(session: Session, generation: Generation, intake: Intake, progress: Progress | None) -> AddResult:
    loading.refuse_if_followed(generation)
    totals = _Totals(intake, progress)
    Load(session, generation, totals.count, gather=intake.batch_size is None).run(intake.batches())
    return AddResult(totals.added, totals.updated, totals.unchanged, intake.rejected, intake.repeated)


def add_skipping_duplicates(
    session: Session,
    generation: Generation,
    intake: Intake,
    kept: str | os.PathLike[str] | None,
    progress: Progress | None,
) -> AddResult:
    loading.refuse_if_followed(generation)
    totals, gate = _Totals(intake, progress), Gate(intake.repeated_ids, remember_survivors=kept is not None)

    def first_verdicts(outcome: Outcome) -> None:
        gate.note(outcome)
        totals.count(outcome)

    def later_verdicts(outcome: Outcome) -> None:
        gate.revise(outcome)
        totals.advance(0, outcome.added, len(outcome.updated), outcome.unchanged)

    with ExitStack() as stack:
        if kept is not None:
            from lshdb.output.kept import kept_file

            stack.enter_context(kept_file(kept, gate.survivors, intake.source.arrow_schema))
        Load(session, generation, first_verdicts, skip_duplicates=True).run(intake.batches())
        for appeals in gate.appeals():
            Load(session, generation, later_verdicts, skip_duplicates=True).run(appeals)
    return AddResult(
        totals.added, totals.updated, totals.unchanged, intake.rejected, intake.repeated, gate.duplicates()
    )


def sync(
    session: Session, generation: Generation, intake: Intake, dry_run: bool, force: bool, progress: Progress | None
) -> SyncResult:
    loading.refuse_if_followed(generation)
    totals, batches = _Totals(intake, progress), intake.batches()
    if dry_run:
        for batch in batches:
            rows, replaced = loading.preview(session, generation.name, batch)
            totals.advance(len(batch), len(rows) - len(replaced), len(replaced), len(batch) - len(rows))
    else:
        if not force:
            batches = _guarded(session, generation, intake, batches, totals)
        Load(session, generation, totals.count, gather=intake.batch_size is None).run(batches)
    absent, spared = _absent(session, generation.name, intake)
    removed = len(absent) if dry_run else loading.remove(session, generation.name, absent)
    return SyncResult(totals.added, totals.updated, totals.unchanged, removed, intake.rejected, intake.repeated, spared)


def _guarded(
    session: Session, generation: Generation, intake: Intake, batches: Iterator[Batch], totals: _Totals
) -> Iterator[Batch]:
    """Read until half of the collection has come, holding the changes back, so that the wrong source writes nothing."""
    if not generation.documents:
        return batches
    held, found = Spool[Entry](), 0
    with closing(loading.previews(session, generation.name, batches)) as previews:
        for batch, rows, replaced, following in previews:
            found += len(batch) - len(rows) + len(replaced)
            if intake.repeated_ids:  # an unchanged record must still override an earlier one that is held
                rows = sorted(
                    {*rows, *(row for row, entry in enumerate(batch.entries) if entry.id in intake.repeated_ids)}
                )
            held.extend([batch.entries[row]._replace(record=None) for row in rows])
            totals.advance(len(batch) - len(rows), 0, 0, len(batch) - len(rows))
            if 2 * (found - intake.repeated) >= generation.documents:
                return chain(_rebatched(held, intake.batch_size), following, batches)
    if 2 * (lacking := len(_absent(session, generation.name, intake)[0])) > generation.documents:
        raise LshdbError(
            f'The sources lack {lacking} of the {generation.documents} documents of "{generation.name}", '
            "so nothing was changed. If that is meant, give --force."
        )
    return _rebatched(held, intake.batch_size)


def _rebatched(held: Spool[Entry], batch_size: int | None) -> Iterator[Batch]:
    gathering = Gathering()
    for page in held.pages():
        if gathering.add(page) or batch_size:
            yield gathering.take()
    if gathering.entries:
        yield gathering.take()


def _absent(session: Session, name: str, intake: Intake) -> tuple[Spool[str], int]:
    """The stored ids that the source lacks, and how many others are spared for a record with no readable id."""
    absent, spared = Spool[str](), 0
    with session.reading():
        for ids in reading.all_ids(session, generations.live(session, name)):
            unseen = [ids[row] for row in (intake.seen.counts(ids) == 0).nonzero()[0].tolist()]
            if None in intake.rejected_ids:
                spared += len(unseen)
            else:
                absent.extend([key for key in unseen if key not in intake.rejected_ids])
    return absent, spared
