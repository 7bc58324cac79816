"""``add`` and ``sync``: a source's batches go to the store, and the outcomes are summed."""

from __future__ import annotations

import os
from contextlib import ExitStack

from lshdb.errors import LshdbError, UsageError
from lshdb.intake import Intake, Progress
from lshdb.results import AddResult, Duplicate, SyncResult
from lshdb.spool import Spool
from lshdb.store import generations, loading, reading
from lshdb.store.generations import Generation
from lshdb.store.loading import Load, Outcome
from lshdb.store.session import Session


class _Totals:
    def __init__(self, intake: Intake, progress: Progress | None) -> None:
        self._intake, self._progress = intake, progress
        self.added = self.updated = self.unchanged = self._done = 0

    def count(self, outcome: Outcome) -> None:
        self.added += outcome.added
        self.updated += outcome.updated
        self.unchanged += outcome.unchanged
        self._done += len(outcome.batch)
        if self._progress:
            self._progress(self._done, self._intake.source.fraction_read())


def add(
    session: Session,
    generation: Generation,
    intake: Intake,
    skip_duplicates: bool,
    kept: str | os.PathLike[str] | None,
    progress: Progress | None,
) -> AddResult:
    if kept is not None and not skip_duplicates:
        raise UsageError("--kept goes with --skip-duplicates.")
    loading.refuse_if_followed(generation)
    totals, duplicates = _Totals(intake, progress), Spool[Duplicate]()
    with ExitStack() as stack:
        survivors = None
        if kept is not None:
            from lshdb.output.kept import kept_file

            survivors = stack.enter_context(kept_file(kept, intake.repeated_ids))

        def report(outcome: Outcome) -> None:
            duplicates.extend(list(outcome.duplicates.values()))
            if survivors is not None:
                entries = enumerate(outcome.batch.entries)
                survivors.extend([(entry.id, entry.record) for row, entry in entries if row not in outcome.duplicates])
            totals.count(outcome)

        Load(session, generation, report, skip_duplicates, gather=intake.batch_size is None).run(intake.batches())
    return AddResult(totals.added, totals.updated, totals.unchanged, intake.rejected, intake.repeated, duplicates or ())


def sync(
    session: Session,
    generation: Generation,
    intake: Intake,
    dry_run: bool,
    force: bool,
    progress: Progress | None,
) -> SyncResult:
    loading.refuse_if_followed(generation)
    totals, absent = _Totals(intake, progress), Spool[str]()
    if dry_run:
        for batch in intake.batches():
            totals.count(loading.preview(session, generation.name, batch))
    else:
        Load(session, generation, totals.count, gather=intake.batch_size is None).run(intake.batches())
    spared = 0
    with session.reading():
        current = generations.live(session, generation.name)
        for ids in reading.all_ids(session, current):
            unseen = [ids[row] for row in (intake.seen.counts(ids) == 0).nonzero()[0].tolist()]
            # A rejected record with no readable id may have been any of them.
            if None in intake.rejected_ids:
                spared += len(unseen)
            else:
                absent.extend([key for key in unseen if key not in intake.rejected_ids])
    if 2 * len(absent) > generation.documents and not (force or dry_run):
        raise LshdbError(
            f'The sources lack {len(absent)} of the {generation.documents} documents of "{generation.name}". '
            f"None was removed ({totals.added} were added, {totals.updated} updated). If that is meant, give --force."
        )
    removed = len(absent) if dry_run else loading.remove(session, generation.name, absent)
    return SyncResult(totals.added, totals.updated, totals.unchanged, removed, intake.rejected, intake.repeated, spared)
