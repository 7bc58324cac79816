"""``add``: a load through the pipeline, with or without screening for duplicates."""

from __future__ import annotations

import os
from contextlib import ExitStack

from lshdb.index.snapshots import Snapshots
from lshdb.index.write import singly, writing
from lshdb.jobs.pipeline.guards import CutRowGuard, Guard, MassReplacementGuard
from lshdb.jobs.pipeline.intake import Intake, Progress
from lshdb.jobs.pipeline.load import Load
from lshdb.jobs.pipeline.verdicts import Verdicts
from lshdb.results import AddResult
from lshdb.settings import Settings


def settings_for(snapshots: Snapshots, documents: object) -> Settings:
    """A few documents go by those last seen. Their write finds out if a rebuild has changed them."""
    is_few = isinstance(documents, list | tuple | dict) and 0 < len(documents) <= singly.MOST_DOCUMENTS
    return (snapshots.generation if is_few and snapshots.generation.follow is None else snapshots.live()).settings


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
