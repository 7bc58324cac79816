"""The coordinator of one call of ``clean``. It runs the stages, and does the little that lies between them.

1. ``sketching`` reads each piece of the input, and finds the rows that contain a benchmark's record.
   With a collection, ``memory`` then finds those that duplicate a row that an earlier call has kept.
2. ``linking`` joins the other rows into clusters.
3. ``judging`` decides which rows of each cluster stay.
4. ``dropping`` lists each piece's dropped rows.
5. ``rewriting`` writes each file again without them. With a collection, the kept rows are then remembered.

A row is known by its number, which is counted through all the files.

A later run reuses a finished task only if it would do just the same. The work folder's plan vouches for the input and
the settings. What a collection holds may change too, so the later stages have a digest of its answers in their names.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from xxhash import xxh3_64, xxh3_128_hexdigest

from lshdb import storage
from lshdb.errors import BadRecordError, UsageError
from lshdb.jobs.cleaning import pieces
from lshdb.jobs.cleaning.against import Against
from lshdb.jobs.cleaning.listing import Listing, Names, Place
from lshdb.jobs.cleaning.pieces import Part
from lshdb.jobs.cleaning.reporting import Reporter
from lshdb.jobs.cleaning.rows import check_limit
from lshdb.jobs.cleaning.shards import Shards
from lshdb.jobs.cleaning.stages import dropping, judging, linking, rewriting, segments, sketching
from lshdb.jobs.tasks.running import Runner, version
from lshdb.jobs.tasks.work_folder import work_folder
from lshdb.jobs.tasks.workers import WORK_WORTH_A_POOL, Workers
from lshdb.records.entries import further_down
from lshdb.records.keeping import Keep
from lshdb.results import CleanResult
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import NOTHING, Array, offsets_of
from lshdb.sources.fields import Reject
from lshdb.sources.files import Files
from lshdb.spelling import option

if TYPE_CHECKING:
    from lshdb.jobs.cleaning.memory import Memory

_KEYS_NAMED = 40


@dataclass
class Cleaning:
    shards: Shards
    settings: Settings
    keep: Keep
    against: Against | None
    memory: Memory | None
    skip_bad: bool | Reject
    reporter: Reporter
    _pieces: list[list[Part]] = field(default_factory=list)
    _starts: list[dropping.Starts] = field(default_factory=list)  # for each piece
    _rejected: int = 0

    def run(self, output_folder: str | None, workers: Workers, work_dir: str | None) -> CleanResult:
        """Without an output folder nothing is written."""
        parts = pieces.whole(self.shards, self.settings.form)
        work = sum(part.work for part in parts)
        # A job that takes about a second is not worth finding again, unless the user asks for it.
        can_resume = self.shards.show_changes and (work_dir is not None or work >= WORK_WORTH_A_POOL)
        job = self._job(output_folder) if can_resume else None

        drop_files: list[str] = []
        with work_folder(work_dir, job) as folder:
            try:
                with workers:
                    workers.expect(work)
                    count = folder.settle_plan(self._fingerprint(), workers.count) if can_resume else workers.count
                    self._pieces = pieces.plan(self.shards, parts, count)
                    runner = Runner(workers, folder)
                    self._sketch(runner)
                    drop_files = self._decide(runner, count)
                    listing = self._finish(runner, drop_files, output_folder)
            except BaseException:
                if drop_files and output_folder is not None:
                    rewriting.remove_drafts(self.shards, output_folder)
                raise

        duplicates = len(listing.dropped) - listing.contaminated
        too_short = self.against.too_short if self.against else []
        return CleanResult(
            self.shards.rows, duplicates, listing.contaminated, self._rejected, too_short, listing.dropped
        )

    def _job(self, output_folder: str | None) -> str:
        """It is the same whenever these sources are cleaned to this place."""
        assert isinstance(self.shards.source, Files)
        return _digest([storage.real(path) for path in [*self.shards.source.paths, output_folder or "/"]])[:16]

    def _fingerprint(self) -> str:
        """It changes with anything that the sketching tasks depend on."""
        files = [
            (*shard.file, shard.kind, shard.name, shard.obstacle, _last_change(shard.file.location))
            for shard in self.shards.all
            if shard.file
        ]
        benchmark = self.against.digest if self.against else None
        return _digest([version(), self._method(), benchmark, files])

    def _method(self) -> sketching.Method:
        source = self.shards.source
        return sketching.Method(
            replace(source, paths=[]) if isinstance(source, Files) else source,
            self.settings,
            self.keep,
            has_benchmark=self.against is not None,
            skips_bad=bool(self.skip_bad),
            # With a collection, one of two exact copies may be in an earlier output, and must then be the one to stay.
            merges_copies=self.memory is None,
        )

    def _sketch(self, runner: Runner) -> None:
        """Afterwards each shard has its rows counted, and the work folder has the table of segments."""
        if self.against:
            runner.folder.save(sketching.BENCHMARK, self.against.benchmark)
        method = self._method()
        results = runner.run(
            "sketch",
            sketching.sketch,
            [(method, number, parts) for number, parts in enumerate(self._pieces)],
            self.reporter.reading,
            sizes=[sum(part.size for part in parts) for parts in self._pieces],
            here=self.shards.are_only_here,
        )
        sketched = list(self._counted(results, runner))
        if self.shards.rows > self._rejected:
            self._refuse_misspelt_names(sketched)

        table = np.concatenate([np.empty(0, segments.SEGMENT), *(piece.segments for piece in sketched)])
        table["first_node"] = offsets_of(table["nodes"])[:-1]
        runner.folder.save_array(segments.TABLE, table)

    def _counted(self, results: Iterator[sketching.Sketched], runner: Runner) -> Iterator[sketching.Sketched]:
        """A task does not know how many rows came before its piece, nor at which line of a file it begins."""
        lines_before = 0
        for number, parts in enumerate(self._pieces):
            first = parts[0]
            if not (first.span and first.span.start):
                lines_before = 0
            placed = partial(further_down, file=first.shard.file.path if first.shard.file else "", lines=lines_before)
            try:
                piece = next(results)
            except BadRecordError as error:
                self._tell_rejections(runner, number, placed)
                raise placed(error) from error.__cause__
            self._tell_rejections(runner, number, placed)
            self._rejected += piece.rejected

            piece.segments["piece"] = number
            piece.segments["first_row"] = self.shards.rows
            for part, read in zip(parts, piece.parts, strict=True):
                self.shards.count(part.shard, read.rows)
            check_limit(self.shards.rows)
            line_starts = np.zeros(len(parts), np.int64)
            line_starts[0] = lines_before
            self._starts.append(dropping.Starts(offsets_of([read.rows for read in piece.parts])[:-1], line_starts))
            lines_before = int(line_starts[-1]) + piece.parts[-1].lines
            yield piece

    def _tell_rejections(self, runner: Runner, piece: int, placed: Callable[[BadRecordError], BadRecordError]) -> None:
        if callable(self.skip_bad):
            for rejection in sketching.rejections(runner.folder, piece):
                self.skip_bad(placed(rejection))

    def _refuse_misspelt_names(self, sketched: list[sketching.Sketched]) -> None:
        absent_fields = set.intersection(*(piece.absent_fields for piece in sketched))
        if absent_fields:
            raise UsageError(f'No row has the field "{min(absent_fields)}". Check {option("text_field")}.')
        if self.keep.key and not any(piece.has_met_the_key for piece in sketched):
            keys = ", ".join(self.shards.keys_of_a_row(sketched[0].first_fields)[:_KEYS_NAMED]) or "none"
            raise UsageError(f'No row has the key "{self.keep.key}". The first row\'s keys are {keys}.')

    def _decide(self, runner: Runner, workers: int) -> list[str]:
        """Return the name of each piece's file of drops."""
        nodes, verdicts, were_kept = NOTHING, np.empty(0, judging.VERDICT), np.empty(0, bool)
        if self.memory:
            were_kept = self.memory.were_kept()
            first_cause = len(self.against.places) if self.against else 0
            sketches = segments.Segments(runner.folder, self.settings)
            nodes, verdicts = self.memory.recall(sketches, were_kept, first_cause, self.reporter.recalling)
        runner.folder.save_array(linking.RECALLED_NODES, nodes)
        runner.folder.save_array(dropping.RECALLED_VERDICTS, verdicts)
        runner.folder.save_array(judging.WERE_KEPT, were_kept)

        labels = linking.find_clusters(runner, _named("link", nodes), self.settings, workers, self.reporter.linking)
        stage = _named("judge", nodes, were_kept)
        judging.judge_clusters(runner, stage, self.settings, self.keep, labels, workers, self.reporter.judging)
        calls = [(self.settings, number, starts) for number, starts in enumerate(self._starts)]
        return list(runner.run(_named("drop", nodes, were_kept, verdicts), dropping.list_drops, calls, lambda _: None))

    def _finish(self, runner: Runner, drop_files: list[str], output_folder: str | None) -> Listing:
        """List the drops, write the files, and remember the kept rows."""
        records: list[Place] = list(self.against.places) if self.against else []
        listing = Listing(Names(self.shards.all, records, self.memory.place_of if self.memory else _none_remembered))
        is_kept = np.ones(self.shards.rows if self.memory else 0, bool)
        for name in drop_files:
            for drops in dropping.read_drops(runner.folder, name):
                listing.extend(drops)
                if self.memory:
                    is_kept[drops["row"]] = False

        if self.memory:
            self.memory.before_writing(is_kept)
        if output_folder is not None:
            stage = f"write-{listing.digest}"
            rewriting.write_all(
                runner, stage, self.shards, self._pieces, drop_files, output_folder, self.reporter.writing
            )
            rewriting.write_manifests(self.shards, listing.digest, output_folder)
        if self.memory:
            self.memory.after_writing(is_kept, self.reporter.remembering)
        return listing


def _none_remembered(number: int) -> Place:
    raise AssertionError("Only a collection remembers rows.")


def _last_change(path: str) -> int | None:
    """A local file's time of modification can be set back, as ``cp -p`` does. This time cannot."""
    with suppress(OSError):
        return os.stat(path).st_ctime_ns
    return None


def _digest(value: object) -> str:
    return xxh3_128_hexdigest(repr(value).encode())


def _named(stage: str, *inputs: Array) -> str:
    digest = xxh3_64()
    for array in inputs:
        digest.update(b"%d:%b" % (len(array), array.tobytes()))
    return f"{stage}-{digest.hexdigest()}"
