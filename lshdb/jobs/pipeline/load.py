"""One load, which is one call of ``add`` or ``sync``: it puts the stages together, feeds them, and counts the results.

Everything here runs in the caller's thread, and so do the caller's source and callbacks. Writing and merging get
threads of their own once there is enough work for them, and if the connections allow it. Without the thread that
writes one batch while the next is sketched, a load takes 31% longer.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial

from lshdb.index.generations import Generation
from lshdb.index.snapshots import Snapshots
from lshdb.index.write import singly, writing
from lshdb.index.write.batches import Batch
from lshdb.index.write.changes import Changes
from lshdb.jobs.pipeline.guards import Guard
from lshdb.jobs.pipeline.hold import Holder
from lshdb.jobs.pipeline.ids import Ids
from lshdb.jobs.pipeline.look_up import BandLookUp, IdLookUp
from lshdb.jobs.pipeline.merge import MOST_WAITING_COMMITS, Merger
from lshdb.jobs.pipeline.messages import Commit, Cut, Page, Then
from lshdb.jobs.pipeline.queues import Pipeline, Stage
from lshdb.jobs.pipeline.read import PageSizer, Progress, Reader
from lshdb.jobs.pipeline.sketch import Sketcher
from lshdb.jobs.pipeline.write import Writer
from lshdb.records.entries import Entry

# When no page has been filled for this long, the records that have come are stored without waiting for more.
_PAUSE_SECONDS = 0.25


@dataclass
class Totals:
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    done: int = 0  # how many of the source's first records are all committed


class Load:
    """Call ``run`` and then ``finish``; or only ``preview``.

    ``originals`` is for ``skip_duplicates``: the filter that a document must pass to count as an original.
    """

    def __init__(
        self, snapshots: Snapshots, reader: Reader, progress: Progress | None, originals: str | None = None
    ) -> None:
        writing.refuse_if_followed(snapshots.generation)
        self.totals = Totals()
        self.ids = Ids(last_wins=reader.source.fields.ids == "last", from_files=reader.source.from_files)
        self._snapshots = snapshots
        self._connections = snapshots.connections
        self._generation = snapshots.generation
        self._reader = reader
        self._progress = progress
        self._originals = originals
        self._on_commit: Callable[[Commit], None] | None = None
        self._will_write = True
        # Both go by the latest commit. Before the first, only an empty collection says what to expect.
        self._are_mostly_changes = not self._generation.documents
        self._writer_is_idle = False

        self._blooms = snapshots.take_blooms()
        self._look_up_bands = BandLookUp(self._connections, self._generation, self._blooms)
        self._writer = Writer(self._connections, self._generation, originals)
        self._merger = Merger(self._connections)

    def run(self, guards: list[Guard], on_commit: Callable[[Commit], None] | None = None) -> None:
        """Write the source's records. If it fails, those before the failure are written, unless a guard objects."""
        connections = self._connections
        holder = Holder(
            connections,
            guards,
            self._generation.settings.unit,
            every_record=self._originals is not None,
            fixed_pages=self._reader.batch_size is not None,
        )
        look_up_ids = Stage(IdLookUp(connections, self._generation, every_page=bool(guards)))
        write = Stage(self._writer)
        merge = Stage(self._merger, backlog=MOST_WAITING_COMMITS)

        has_room = cache(partial(connections.has_room_for, 3))

        def start_threads() -> None:
            if has_room():
                write.start_thread()
                merge.start_thread()
            # While there is much to write, the look-ups stay in the caller's thread. With one of their own they would
            # compete with the write, which all else waits for, and on two cores a load would take 8% longer.
            # Without room, all the stages that need a connection share this thread, and so need only one at a time.
            if self._writer_is_idle or not has_room():
                look_up_ids.start_thread()

        self._on_commit = on_commit
        stages = [look_up_ids, Stage(holder), Stage(self._look_up_bands), write, merge]
        self._feed(stages, start_threads if connections.allows_threads else None)

    def preview(self) -> Totals:
        """Count what ``run`` would do, and write nothing."""
        self._will_write = False
        look_up = Stage(IdLookUp(self._connections, self._generation, every_page=True))
        self._feed([look_up, Stage(partial(_pretend_to_write, generation=self._generation))], start_threads=None)
        return self.totals

    def write_more(self, batches: Iterable[Batch], on_commit: Callable[[Commit], None]) -> None:
        """After ``run``: write further batches, which stand for no new records of the source."""
        self._on_commit = on_commit
        stages = [Stage(self._look_up_bands), Stage(self._writer), Stage(self._merger)]
        with Pipeline(stages, self._connections) as pipeline:
            for batch in batches:
                pipeline.put(Page(batch, records=0))
                self._count(pipeline.results_so_far())

    def finish(self) -> Totals:
        self._snapshots.generation = self._generation
        self._merger.finish(self._generation, written=self.totals.added + self.totals.updated)
        self._snapshots.keep_blooms(self._blooms)
        return self.totals

    def _feed(self, later_stages: list[Stage], start_threads: Callable[[], None] | None) -> None:
        """Read the whole source into the sketching stage, which the later stages follow.

        ``start_threads`` is called whenever a batch is full. If it is None, no thread is used at all.
        """
        reader = self._reader
        if not (reader.skip_bad or reader.source.fields.ids):
            self.ids.check_openings(reader.source.openings(reader.settings.form))

        entries: deque[Entry] = deque()
        entries_read = 0
        sizer = PageSizer(reader.settings.form, reader.batch_size)
        sketch = Stage(Sketcher(entries, self.ids, bool(reader.skip_bad), reader.workers))
        pipeline = Pipeline([sketch, *later_stages], self._connections)

        def finish(then: Then) -> None:
            pipeline.put(self._cut(entries_read, then))
            self._count(pipeline.remaining_results())

        def read() -> Iterator[Entry]:
            """If the source fails, what came before is finished. Any other error abandons the queued work."""
            try:
                yield from reader.entries()
            except Exception:
                finish(Then.FAILURE)
                raise
            finish(Then.END)

        with reader.workers, pipeline:
            # With a ``batch_size`` the caller has said where pages end, so a pause ends none.
            if start_threads and reader.source.may_stall and not reader.batch_size:
                pipeline.put_when_idle(Then.PAUSE, _PAUSE_SECONDS)
            for entry in read():
                entries.append(entry)
                entries_read += 1
                if sizer.is_filled_by(entry):
                    if start_threads and not singly.suits(entries.copy()):
                        start_threads()
                    pipeline.put(self._cut(entries_read, Then.MORE))
                if pipeline.has_results():
                    self._count(pipeline.results_so_far())

    def _cut(self, entries_read: int, then: Then) -> Cut:
        sketch_with = self._generation.settings if self._will_write and self._are_mostly_changes else None
        return Cut(entries_read, then, self._reader.source.fraction_read(), sketch_with)

    def _count(self, commits: Iterable[Commit]) -> None:
        """Add these to the totals, and tell the caller."""
        for commit in commits:
            self._generation = commit.generation
            self._are_mostly_changes = 2 * commit.unchanged < commit.records
            self._writer_is_idle = not self._are_mostly_changes
            self._snapshots.added += commit.added * self._will_write
            self.totals.added += commit.added
            self.totals.updated += commit.updated
            self.totals.unchanged += commit.unchanged
            self.totals.done += commit.records
            if self._on_commit:
                self._on_commit(commit)
            for error in commit.skipped:
                self._reader.reject(error)
            if self._progress:
                self._progress(self.totals.done, self._reader.source.fraction_read())


def _pretend_to_write(page: Page, generation: Generation) -> Iterator[Commit]:
    changes = page.found_ids.changes if page.found_ids else Changes.all_new(page.batch)
    if page.records or page.skipped:
        updated = len(changes.replaced)
        added = len(changes.rows) - updated
        yield Commit(page.records, added, updated, changes.unchanged, page.skipped, page.repeated_ids, generation)
