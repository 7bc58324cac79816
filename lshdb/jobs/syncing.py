"""``sync``: a load, and then the removal of the documents that the source lacks."""

from __future__ import annotations

from dataclasses import dataclass, field

from lshdb.index import reading
from lshdb.index.snapshots import Snapshots
from lshdb.index.write import writing
from lshdb.index.write.batches import Batch
from lshdb.index.write.changes import Changes
from lshdb.jobs.adding import prepare_load
from lshdb.jobs.pipeline.guards import MassRemovalGuard
from lshdb.jobs.pipeline.intake import Intake, Progress
from lshdb.jobs.pipeline.load import Totals
from lshdb.results import SyncResult
from lshdb.spool import Spool


def sync(snapshots: Snapshots, intake: Intake, dry_run: bool, force: bool, progress: Progress | None) -> SyncResult:
    load = prepare_load(snapshots, intake, progress)
    if dry_run:
        intake.pour(preview := _Preview(snapshots, intake, progress), may_use_threads=False)
        totals = preview.totals
    else:
        removal = MassRemovalGuard(snapshots.generation, intake, lambda: len(_absent(snapshots, intake)[0]))
        load.guards = [] if force else [removal, *load.guards]
        load.run()
        totals = load.finish()
    absent, spared = _absent(snapshots, intake)
    if absent:
        intake.source.confirm_whole(trust_empty=force or dry_run)
    with snapshots.connections.session() as session:
        removed = len(absent) if dry_run else writing.remove_in_batches(session, snapshots.name, absent)
    return SyncResult(
        totals.added, totals.updated, totals.unchanged, removed, intake.rejected, intake.ids.repeats, spared
    )


@dataclass
class _Preview:
    """Counts what a load would do."""

    snapshots: Snapshots
    intake: Intake
    progress: Progress | None
    totals: Totals = field(default_factory=Totals)

    def accept(self, batch: Batch) -> None:
        with self.snapshots.take() as (session, generation):
            changes = Changes.find(session, generation, batch)
        self.totals.added += len(changes.rows) - len(changes.replaced)
        self.totals.updated += len(changes.replaced)
        self.totals.unchanged += changes.unchanged
        self.totals.done += len(batch)

    def pause(self) -> None:
        """Nothing waits to be stored."""

    def report(self) -> None:
        if self.progress:
            self.progress(self.totals.done, self.intake.source.fraction_read())


def _absent(snapshots: Snapshots, intake: Intake) -> tuple[Spool[str], int]:
    """The stored ids that the source lacks, and how many others are spared for a record with no readable id."""
    absent, spared = Spool[str](), 0
    with snapshots.take() as (session, generation):
        for ids in reading.all_ids(session, generation):
            unseen = [ids[row] for row in (~intake.ids.seen.has(ids)).nonzero()[0].tolist()]
            if None in intake.rejected_ids:
                spared += len(unseen)
            else:
                absent.extend([key for key in unseen if key not in intake.rejected_ids])
    return absent, spared
