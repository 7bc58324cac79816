"""``add``: a load through the pipeline, with or without screening for duplicates."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from lshdb.errors import BadRecordError
from lshdb.index.load_cache import LoadCache
from lshdb.index.postings import merging
from lshdb.index.snapshots import Snapshots
from lshdb.index.write import singly, writing
from lshdb.index.write.batches import Batch
from lshdb.index.write.changes import Changes
from lshdb.index.write.writing import Outcome
from lshdb.jobs.pipeline import small
from lshdb.jobs.pipeline.guards import CutRowGuard, Guard, MassReplacementGuard
from lshdb.jobs.pipeline.intake import Intake, Progress
from lshdb.jobs.pipeline.load import Load
from lshdb.jobs.pipeline.verdicts import Verdicts
from lshdb.results import AddResult, Duplicate
from lshdb.sources.base import Source, stop


def are_few(snapshots: Snapshots, documents: Any) -> bool:
    is_listed = isinstance(documents, list | tuple | dict)
    return is_listed and 0 < len(documents) <= singly.MOST_DOCUMENTS and snapshots.generation.follow is None


def add_few(snapshots: Snapshots, source: Source, count: int, originals: str | None) -> AddResult:
    """They go by the settings last seen, which spares a round trip. The write finds out if those have changed."""
    settings = snapshots.generation.settings
    try:
        if count == 1 and settings.unit != "code":
            return _add_one(snapshots, source, originals)
        return add(snapshots, Intake(source, settings), originals)
    except BadRecordError:
        snapshots.live()  # the settings may be why, and the next call should not fail for them too
        raise


def _add_one(snapshots: Snapshots, source: Source, originals: str | None) -> AddResult:
    """What a live application mostly does. One record needs no pages, guards or second thoughts."""
    settings = snapshots.generation.settings
    (entry,) = source.entries(settings.form, stop)
    entry = entry.counted(settings)
    batch = Batch.of([entry if type(entry.id) is str else entry._replace(id=str(entry.id))])
    if written := small.write(snapshots.connections, snapshots.generation, batch, originals):
        snapshots.generation, outcome = written[:2]
    else:
        outcome = _write_alone(snapshots, batch, originals)
    return AddResult(outcome.added, len(outcome.updated), outcome.unchanged, 0, 0, [*outcome.duplicates.values()])


def _write_alone(snapshots: Snapshots, batch: Batch, originals: str | None) -> Outcome:
    batch.sketch(snapshots.generation.settings)
    with snapshots.connections.session() as session, merging.locked(session, snapshots.name) as lock:
        writing.refuse_if_followed(lock.generation)
        writing.refuse_other_kind(lock.generation, snapshots.generation)
        return writing.write(lock, Changes.find(session, lock.generation, batch), LoadCache(), originals)


def add(
    snapshots: Snapshots,
    intake: Intake,
    originals: str | None,
    kept: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    on_duplicates: Callable[[Sequence[Duplicate]], None] | None = None,
) -> AddResult:
    """With ``originals``, a filter, it skips the duplicates of the documents that pass."""
    if originals:
        result, duplicates = _add_skipping_duplicates(snapshots, intake, originals, kept, progress)
        (on_duplicates or result.duplicates.extend)(duplicates)
        return result
    load = prepare_load(snapshots, intake, progress)
    load.run()
    return _result(snapshots, load)


def _add_skipping_duplicates(
    snapshots: Snapshots, intake: Intake, originals: str, kept: str | os.PathLike[str] | None, progress: Progress | None
) -> tuple[AddResult, Sequence[Duplicate]]:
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
        load.originals, load.on_commit = originals, verdicts.note
        load.run()
        load.on_commit = verdicts.revise
        for retries in verdicts.retries(snapshots.generation.settings.unit):
            load.write(retries)
    return _result(snapshots, load), verdicts.duplicates()


def prepare_load(snapshots: Snapshots, intake: Intake, progress: Progress | None) -> Load:
    generation, guards = snapshots.generation, list[Guard]()
    writing.refuse_if_followed(generation)
    if intake.source.from_files and generation.documents:
        guards.append(CutRowGuard(intake.source))
        if intake.source.fields.ids != "last":
            guards.append(MassReplacementGuard(generation, intake))
    return Load(snapshots.connections, generation, intake, progress, guards, snapshots.learnt.spare_caches)


def _result(snapshots: Snapshots, load: Load) -> AddResult:
    totals, snapshots.generation = load.finish(), load.generation
    return AddResult(totals.added, totals.updated, totals.unchanged, load.intake.rejected, load.intake.ids.repeats, [])
