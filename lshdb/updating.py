"""``add`` and ``sync``: each sets up the pipeline, and does what comes after it."""

from __future__ import annotations

import os
from contextlib import ExitStack
from dataclasses import dataclass, field

from lshdb.gate import Gate
from lshdb.guards import Guard, MassRemovalGuard, MassReplacementGuard
from lshdb.intake import Intake, Progress
from lshdb.pipeline import Load, Totals
from lshdb.results import AddResult, SyncResult
from lshdb.spool import Spool
from lshdb.store import loading, reading
from lshdb.store.batches import Batch
from lshdb.store.handle import Handle
from lshdb.store.writing import Changes


def add(handle: Handle, intake: Intake, progress: Progress | None) -> AddResult:
    load = _load(handle, intake, progress)
    load.run()
    return _result(load)


def add_skipping_duplicates(
    handle: Handle, intake: Intake, kept: str | os.PathLike[str] | None, progress: Progress | None
) -> AddResult:
    load, gate = _load(handle, intake, progress), Gate(intake.ids.overridden, remember_survivors=kept is not None)
    with ExitStack() as stack:
        if kept is not None:
            from lshdb.output.atomic import check_output
            from lshdb.output.kept import kept_file

            check_output(kept, intake.source.files())
            stack.enter_context(kept_file(kept, gate.survivors, intake.source.arrow_schema))
        load.skip_duplicates, load.on_commit = True, gate.note
        load.run()
        load.on_commit = gate.revise
        for appeals in gate.appeals(handle.generation.settings.unit):
            load.write(appeals)
    return _result(load)._replace(duplicates=gate.duplicates())


def sync(handle: Handle, intake: Intake, dry_run: bool, force: bool, progress: Progress | None) -> SyncResult:
    load = _load(handle, intake, progress)
    if dry_run:
        intake.pour(preview := _Preview(handle, intake, progress), may_use_threads=False)
        totals = preview.totals
    else:
        removal = MassRemovalGuard(handle.generation, intake, lambda: len(_absent(handle, intake)[0]))
        load.guards = [] if force else [removal, *load.guards]
        load.run()
        totals = load.finish()
    absent, spared = _absent(handle, intake)
    if absent:
        intake.source.confirm_unchanged()
    with handle.connections.session() as session:
        removed = len(absent) if dry_run else loading.remove(session, handle.name, absent)
    return SyncResult(
        totals.added, totals.updated, totals.unchanged, removed, intake.rejected, intake.ids.repeats, spared
    )


def _load(handle: Handle, intake: Intake, progress: Progress | None) -> Load:
    generation, guards = handle.generation, list[Guard]()
    loading.refuse_if_followed(generation)
    if intake.source.from_files and intake.source.fields.ids != "last" and generation.documents:
        guards.append(MassReplacementGuard(generation, intake))
    return Load(handle.connections, generation, intake, progress, guards)


def _result(load: Load) -> AddResult:
    totals = load.finish()
    return AddResult(totals.added, totals.updated, totals.unchanged, load.intake.rejected, load.intake.ids.repeats)


@dataclass
class _Preview:
    """Counts what a load would do."""

    handle: Handle
    intake: Intake
    progress: Progress | None
    totals: Totals = field(default_factory=Totals)

    def accept(self, batch: Batch) -> None:
        with self.handle.snapshot() as (session, generation):
            changes = Changes.find(session, generation, batch, batch.column("id"))
        self.totals.added += len(changes.rows) - len(changes.replaced)
        self.totals.updated += len(changes.replaced)
        self.totals.unchanged += changes.unchanged
        self.totals.done += len(batch)

    def pause(self) -> None:
        """Nothing waits to be stored."""

    def report(self) -> None:
        if self.progress:
            self.progress(self.totals.done, self.intake.source.fraction_read())


def _absent(handle: Handle, intake: Intake) -> tuple[Spool[str], int]:
    """The stored ids that the source lacks, and how many others are spared for a record with no readable id."""
    absent, spared = Spool[str](), 0
    with handle.snapshot() as (session, generation):
        for ids in reading.all_ids(session, generation):
            unseen = [ids[row] for row in (~intake.ids.seen.has(ids)).nonzero()[0].tolist()]
            if None in intake.rejected_ids:
                spared += len(unseen)
            else:
                absent.extend([key for key in unseen if key not in intake.rejected_ids])
    return absent, spared
