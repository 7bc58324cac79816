"""``add``: a load through the pipeline, with or without screening for duplicates."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import Any

from lshdb.index.postings import merging
from lshdb.index.snapshots import Snapshots
from lshdb.index.write import singly, writing
from lshdb.index.write.batches import Batch
from lshdb.index.write.cache import LoadCache
from lshdb.index.write.changes import Changes
from lshdb.index.write.writing import Outcome
from lshdb.jobs.pipeline import small
from lshdb.jobs.pipeline.guards import CutRowGuard, Guard, MassReplacementGuard
from lshdb.jobs.pipeline.intake import Intake, Progress
from lshdb.jobs.pipeline.load import Load
from lshdb.jobs.pipeline.verdicts import Verdicts
from lshdb.results import AddResult
from lshdb.sources.base import Source, stop


def are_few(snapshots: Snapshots, documents: Any, most: int = singly.MOST_DOCUMENTS) -> bool:
    """A few documents go by the settings last seen. Their write finds out if a rebuild has changed those."""
    is_listed = isinstance(documents, list | tuple | dict)
    return is_listed and 0 < len(documents) <= most and snapshots.generation.follow is None


def add_one(snapshots: Snapshots, source: Source, skip_duplicates: bool) -> AddResult:
    """What a live application mostly does. One record needs no pages, guards or second thoughts."""
    (entry,) = source.entries(snapshots.generation.settings.unit, stop)
    batch = Batch.of([entry._replace(id=str(entry.id))])
    if written := small.write(snapshots.connections, snapshots.generation, batch, skip_duplicates):
        snapshots.generation, outcome = written[:2]
    else:
        outcome = snapshots.connections.aside(_write_alone, snapshots, batch, skip_duplicates)
    return AddResult(outcome.added, len(outcome.updated), outcome.unchanged, 0, 0, [*outcome.duplicates.values()])


def _write_alone(snapshots: Snapshots, batch: Batch, skip_duplicates: bool) -> Outcome:
    batch.sketch(snapshots.generation.settings)
    with snapshots.connections.session() as session, merging.locked(session, snapshots.name) as lock:
        writing.refuse_if_followed(lock.generation)
        writing.refuse_other_kind(lock.generation, snapshots.generation)
        return writing.write(lock, Changes.find(session, lock.generation, batch), LoadCache(), skip_duplicates)


def add(snapshots: Snapshots, intake: Intake, progress: Progress | None) -> AddResult:
    load = prepare_load(snapshots, intake, progress)
    load.run()
    return _result(snapshots, load)


def add_skipping_duplicates(
    snapshots: Snapshots, intake: Intake, kept: str | os.PathLike[str] | None, progress: Progress | None
) -> AddResult:
    load, verdicts = (
        prepare_load(snapshots, intake, progress),
        Verdicts(intake.ids.overridden, remember_survivors=kept is not None),
    )
    with ExitStack() as stack:
        if kept is not None:
            from lshdb.output.atomic import check_output
            from lshdb.output.kept import kept_file

            check_output(kept, intake.source.files())
            stack.enter_context(kept_file(kept, verdicts.survivors, intake.source.arrow_schema))
        load.skip_duplicates, load.on_commit = True, verdicts.note
        load.run()
        load.on_commit = verdicts.revise
        for retries in verdicts.retries(snapshots.generation.settings.unit):
            load.write(retries)
    return _result(snapshots, load)._replace(duplicates=verdicts.duplicates())


def prepare_load(snapshots: Snapshots, intake: Intake, progress: Progress | None) -> Load:
    generation, guards = snapshots.generation, list[Guard]()
    writing.refuse_if_followed(generation)
    if intake.source.from_files and generation.documents:
        guards.append(CutRowGuard(intake.source))
        if intake.source.fields.ids != "last":
            guards.append(MassReplacementGuard(generation, intake))
    return Load(snapshots.connections, generation, intake, progress, guards, snapshots.spare_filters)


def _result(snapshots: Snapshots, load: Load) -> AddResult:
    totals, snapshots.generation = load.finish(), load.generation
    return AddResult(totals.added, totals.updated, totals.unchanged, load.intake.rejected, load.intake.ids.repeats)
