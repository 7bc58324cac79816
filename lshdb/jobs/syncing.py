"""``sync``: a load, and then the removal of the documents that the source lacks."""

from __future__ import annotations

from typing import NamedTuple

from lshdb.index import reading
from lshdb.index.snapshots import Snapshots
from lshdb.index.write import writing
from lshdb.jobs.pipeline.guards import MassRemovalGuard, guards_for
from lshdb.jobs.pipeline.ids import IdSet
from lshdb.jobs.pipeline.load import Load
from lshdb.jobs.pipeline.read import Progress, Reader
from lshdb.results import SyncResult
from lshdb.spool import Spool


class _Absent(NamedTuple):
    """The stored documents that the source lacks."""

    ids: Spool[str]  # those to remove
    spared: int  # how many stay, because a bad record whose id could not be read may have been theirs


def sync(snapshots: Snapshots, reader: Reader, dry_run: bool, force: bool, progress: Progress | None) -> SyncResult:
    """``force`` switches the guards off. ``dry_run`` only counts."""
    load = Load(snapshots, reader, progress)

    def find_absent() -> _Absent:
        return _find_absent(snapshots, load.ids.seen, reader.rejected_ids)

    if dry_run:
        totals = load.preview()
    else:
        mass_removal = MassRemovalGuard(snapshots.generation, count_absent=lambda: len(find_absent().ids))
        load.run([] if force else [mass_removal, *guards_for(reader.source, snapshots.generation)])
        totals = load.finish()

    absent = find_absent()
    if absent.ids:
        reader.source.confirm_whole(trust_empty=force or dry_run)
    with snapshots.connections.session() as session:
        removed = len(absent.ids) if dry_run else writing.remove_in_batches(session, snapshots.name, absent.ids)
    return SyncResult(
        totals.added, totals.updated, totals.unchanged, removed, reader.rejected, load.ids.repeats, absent.spared
    )


def _find_absent(snapshots: Snapshots, seen: IdSet, rejected_ids: set[str | None]) -> _Absent:
    """A document whose record was rejected as bad is not absent. None among those ids stands for an unreadable one."""
    absent = Spool[str]()
    spared = 0
    with snapshots.take() as (session, generation):
        for ids in reading.all_ids(session, generation):
            unseen = [ids[row] for row in (~seen.has(ids)).nonzero()[0].tolist()]
            if None in rejected_ids:
                spared += len(unseen)
            else:
                absent.extend([key for key in unseen if key not in rejected_ids])
    return _Absent(absent, spared)
