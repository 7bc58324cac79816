"""What ``clean`` and ``find`` share: planning the work, and the stages that read, link and judge the rows.

A row is known by its number, which is counted through all the files.

A later run reuses a finished task only if it would do just the same. The work folder's plan vouches for the input and
the settings.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from xxhash import xxh3_128_hexdigest

from lshdb import limits, storage
from lshdb.errors import BadRecordError, UsageError
from lshdb.jobs.cleaning import pieces
from lshdb.jobs.cleaning.against import Against
from lshdb.jobs.cleaning.method import Method
from lshdb.jobs.cleaning.pieces import Part
from lshdb.jobs.cleaning.reporting import Reporter
from lshdb.jobs.cleaning.rows import check_limit
from lshdb.jobs.cleaning.shards import Shards
from lshdb.jobs.cleaning.stages import dropping, judging, linking, paragraph_sketching, segments, sketching
from lshdb.jobs.cleaning.stages.dropping import Listed
from lshdb.jobs.tasks.running import Done, Runner, version
from lshdb.jobs.tasks.work_folder import work_folder
from lshdb.jobs.tasks.workers import WORK_WORTH_A_POOL, Workers
from lshdb.records.entries import further_down
from lshdb.records.keeping import Keep
from lshdb.sketch.arrays.ragged import Array, offsets_of
from lshdb.sources.fields import Reject
from lshdb.spelling import option

if TYPE_CHECKING:
    pass

T = TypeVar("T")
_KEYS_NAMED = 40


@dataclass
class Coordinator:
    shards: Shards
    method: Method
    against: Against | None
    skip_bad: bool | Reject
    reporter: Reporter
    pieces: list[list[Part]] = field(default_factory=list)
    layouts: list[dropping.Layout] = field(default_factory=list)  # for each piece
    rejected: int = 0
    _planned_workers: int = 1  # for how many the work is cut up

    @contextmanager
    def running(self, workers: Workers, work_dir: str | None, output_folder: str | None = None) -> Iterator[Runner]:
        """Cut the input into pieces, and keep the workers and the work folder ready for their tasks."""
        parts = pieces.whole(self.shards, self.method.settings.form)
        work = sum(part.work for part in parts)
        # A job that takes about a second is not worth finding again, unless the user asks for it.
        can_resume = self.shards.show_changes and (work_dir is not None or work >= WORK_WORTH_A_POOL)

        with work_folder(work_dir, self._job(output_folder) if can_resume else None) as folder, workers:
            workers.expect(work)
            count = workers.count
            self._planned_workers = folder.settle_plan(self._fingerprint(), count) if can_resume else count
            self.pieces = pieces.plan(self.shards, parts, self._planned_workers)
            yield Runner(workers, folder)

    def _job(self, output_folder: str | None) -> str:
        """It is the same whenever these sources are cleaned to this place."""
        assert self.shards.files
        return _digest([storage.real(path) for path in [*self.shards.files.paths, output_folder or "/"]])[:16]

    def _fingerprint(self) -> str:
        """It changes with anything that the sketching tasks depend on."""
        files = [
            (*shard.file, shard.kind, shard.name, shard.obstacle, _last_change(shard.file.location))
            for shard in self.shards.all
            if shard.file
        ]
        benchmark = self.against.digest if self.against else None
        return _digest([version(), self.method, benchmark, files])

    def sketch(self, runner: Runner) -> None:
        """Afterwards each shard has its rows counted, and the work folder has the table of segments."""
        if self.against:
            runner.folder.save(sketching.BENCHMARK, self.against.benchmark)
        report = self.reporter.of("reading")

        def report_rows(done: Done) -> None:
            self.reporter.rows = done.rows
            report(done.fraction)

        calls = [(self.method, number, parts) for number, parts in enumerate(self.pieces)]
        sketched = list(self._counted(self._read(runner, sketching.sketch, calls, report_rows), runner))
        if self.shards.rows > self.rejected:
            self._refuse_misspelt_names(sketched)
        self._save_table(runner, [piece.segments for piece in sketched])

    def sketch_paragraphs(self, runner: Runner, rows: list[Listed]) -> None:
        report = self.reporter.of("reading paragraphs")
        calls = [
            (self.method, number, parts, rows[number].drops_file, self.layouts[number].first_row)
            for number, parts in enumerate(self.pieces)
        ]
        tables = self._read(runner, paragraph_sketching.sketch, calls, lambda done: report(done.fraction))
        self._save_table(runner, list(tables))

    def _read(
        self, runner: Runner, function: Callable[..., T], calls: list[Any], report: Callable[[Done], None]
    ) -> Iterator[T]:
        """Run a stage that reads each piece."""
        sizes = [sum(part.size for part in parts) for parts in self.pieces]
        return runner.run("sketch", function, calls, report, sizes=sizes, here=self.shards.are_only_here)

    def _save_table(self, runner: Runner, of_each_piece: list[Array]) -> None:
        for number, table in enumerate(of_each_piece):
            table["piece"] = number
            table["first_row"] = self.layouts[number].first_row
        table = np.concatenate([np.empty(0, segments.SEGMENT), *of_each_piece])
        table["first_node"] = offsets_of(table["nodes"])[:-1]
        if table["nodes"].sum() > limits.ROWS_CLEANED:
            raise UsageError(
                f"The sources are over the limit of {limits.ROWS_CLEANED:,} paragraphs. Clean them in batches."
            )
        runner.folder.save_array(segments.TABLE, table)

    def _counted(self, results: Iterator[sketching.Sketched], runner: Runner) -> Iterator[sketching.Sketched]:
        """A task does not know how many rows came before its piece, nor at which line of a file it begins."""
        lines_before = 0
        for number, parts in enumerate(self.pieces):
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
            self.rejected += piece.rejected

            first_row = self.shards.rows
            for part, read in zip(parts, piece.parts, strict=True):
                self.shards.count(part.shard, read.rows)
                part.shard.was_skipped = read.was_skipped
            check_limit(self.shards.rows)
            line_starts = np.zeros(len(parts), np.int64)
            line_starts[0] = lines_before
            row_starts = offsets_of([read.rows for read in piece.parts])[:-1]
            self.layouts.append(dropping.Layout(first_row, self.shards.rows - first_row, row_starts, line_starts))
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
        for key in self.method.keep.keys:
            if not any(key in piece.keys_met for piece in sketched):
                keys = ", ".join(self.shards.keys_of_a_row(sketched[0].first_fields)[:_KEYS_NAMED]) or "none"
                raise UsageError(f'No row has the key "{key}". The first row\'s keys are {keys}.')

    def judge(self, runner: Runner, keep: Keep, recalled: judging.Recalled, of_paragraphs: bool = False) -> None:
        """Link what has been sketched into clusters, and decide what stays of each."""
        settings = self.method.settings
        workers = self._planned_workers
        what = " paragraphs" if of_paragraphs else ""
        labels = linking.find_clusters(runner, settings, workers, self.reporter.of(f"linking{what}"))
        judging.judge_clusters(runner, settings, keep, labels, recalled, workers, self.reporter.of(f"judging{what}"))


def _last_change(path: str) -> int | None:
    """A local file's time of modification can be set back, as ``cp -p`` does. This time cannot."""
    with suppress(OSError):
        return os.stat(storage.outermost(path)).st_ctime_ns
    return None


def _digest(value: object) -> str:
    return xxh3_128_hexdigest(repr(value).encode())
