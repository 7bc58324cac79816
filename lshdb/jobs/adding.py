"""``add``: it inserts or replaces documents by id, and with ``skip_duplicates`` refuses the near-duplicates.

In every function ``originals`` is None, or else the filter that a document must pass to count as an original.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from lshdb.errors import BadRecordError
from lshdb.index.snapshots import Snapshots
from lshdb.index.write import singly
from lshdb.index.write.batches import Batch
from lshdb.jobs.pipeline.guards import guards_for
from lshdb.jobs.pipeline.load import Load
from lshdb.jobs.pipeline.merge import Merger
from lshdb.jobs.pipeline.messages import Page, Then
from lshdb.jobs.pipeline.read import Progress, Reader
from lshdb.jobs.pipeline.verdicts import Verdicts
from lshdb.jobs.pipeline.write import Writer
from lshdb.results import AddResult, Duplicate
from lshdb.sources.base import Source, stop


def add(
    snapshots: Snapshots,
    reader: Reader,
    originals: str | None,
    kept: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    on_duplicates: Callable[[Sequence[Duplicate]], None] | None = None,
) -> AddResult:
    """Run a load. ``kept`` is a file for the records that were not refused."""
    load = Load(snapshots, reader, progress, originals)
    guards = guards_for(reader.source, snapshots.generation)
    if originals is None:
        load.run(guards)
        return _finish(load, reader)

    verdicts = Verdicts(remember_survivors=kept is not None)
    with ExitStack() as stack:
        if kept is not None:
            from lshdb.output.atomic import check_output
            from lshdb.output.kept import kept_file

            check_output(kept, reader.source.files())
            stack.enter_context(kept_file(kept, verdicts.survivors, reader.source.arrow_schema))
        load.run(guards, on_commit=verdicts.note)
        for batches in verdicts.retries(snapshots.generation.settings.unit):
            load.write_more(batches, on_commit=verdicts.revise)
    result = _finish(load, reader)
    (on_duplicates or result.duplicates.extend)(verdicts.duplicates())
    return result


def _finish(load: Load, reader: Reader) -> AddResult:
    totals = load.finish()
    return AddResult(totals.added, totals.updated, totals.unchanged, reader.rejected, load.ids.repeats, [])


def is_short_list(snapshots: Snapshots, documents: Any) -> bool:
    """Whether ``add_short_list`` can take these."""
    is_listed = isinstance(documents, list | tuple | dict)
    return is_listed and 0 < len(documents) <= singly.MOST_DOCUMENTS and snapshots.generation.follow is None


def add_short_list(snapshots: Snapshots, source: Source, count: int, originals: str | None) -> AddResult:
    """As ``add``, but by the settings last seen, which spares a round trip. The write notices if they have changed."""
    settings = snapshots.generation.settings
    try:
        if count == 1 and settings.unit != "code":
            return _add_one(snapshots, source, originals)
        return add(snapshots, Reader(source, settings), originals)
    except BadRecordError:
        snapshots.live()  # Outdated settings may be the cause, and the next call should not fail for them too.
        raise


def _add_one(snapshots: Snapshots, source: Source, originals: str | None) -> AddResult:
    """One record, which is what a live application mostly adds, goes straight to the writing stage."""
    settings = snapshots.generation.settings
    (entry,) = source.entries(settings.form, stop)
    entry = entry.counted(settings)
    if type(entry.id) is not str:  # It was made up.
        entry = entry._replace(id=str(entry.id))

    page = Page(Batch.of([entry]), records=1, then=Then.END)
    commit = Writer(snapshots.connections, snapshots.generation, originals).write(page)
    snapshots.generation = commit.generation
    if commit.may_need_merge:
        Merger(snapshots.connections, is_needed=True).finish(commit.generation, written=1)
    duplicates = list(commit.verdicts.duplicates.values()) if commit.verdicts else []
    return AddResult(commit.added, commit.updated, commit.unchanged, 0, 0, duplicates)
