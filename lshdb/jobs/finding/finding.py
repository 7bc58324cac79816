"""One call of ``find``. It reads, links and judges as ``clean`` does, and then gathers what it has to tell."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

from lshdb.errors import UsageError
from lshdb.formats import format_of, is_page
from lshdb.jobs.cleaning import given
from lshdb.jobs.cleaning.coordinator import Coordinator
from lshdb.jobs.cleaning.method import Method
from lshdb.jobs.cleaning.reporting import Reporter
from lshdb.jobs.cleaning.request import Path, as_path, settings_for_files
from lshdb.jobs.cleaning.shards import Shards
from lshdb.jobs.cleaning.stages import judging
from lshdb.jobs.cleaning.stages.segments import Segments
from lshdb.jobs.finding import advice, near_misses
from lshdb.jobs.finding.listing import Listing
from lshdb.jobs.finding.unread import Rejections
from lshdb.jobs.pipeline.read import Progress
from lshdb.jobs.tasks.workers import Workers
from lshdb.output.atomic import check_output
from lshdb.output.rows import save
from lshdb.records.keeping import Keep
from lshdb.results import FindResult, Found, Status
from lshdb.settings import Options
from lshdb.sources.fields import Reject
from lshdb.sources.files import Files


@dataclass
class Finding:
    """``lshdb.find`` says what each argument means. ``options`` are the settings."""

    sources: Any
    keep: str | Sequence[str]
    text_field: given.Names
    output: Path
    format: str | None
    skip_bad: bool | Reject
    workers: int | None
    executor: Executor | None
    scheduler: str | None
    work_dir: Path
    progress: Progress | None
    status: Callable[[Status], None] | None
    options: Options

    def run(self) -> FindResult:
        workers = Workers(self.workers, self.executor, self.scheduler)
        work_dir = as_path(self.work_dir)
        output = as_path(self.output)
        rejections = Rejections(self.skip_bad)
        coordinator = self._coordinator(rejections)
        shards = coordinator.shards
        method = coordinator.method
        shards.check_readable(work_dir, is_read_again=False)
        writes_page = output is not None and not self.format and is_page(output)
        if output is not None:
            format = self.format or ("" if writes_page else format_of(output, "csv"))
            check_output(output, shards.input_files)

        with coordinator.running(workers, work_dir) as runner:
            coordinator.sketch(runner)
            coordinator.judge(runner, method.keep, judging.Recalled())
            segments = Segments(runner.folder, method.settings)
            listing = Listing(coordinator, segments, judging.Verdicts(runner.folder, method.keep))
            unreadable = rejections.of_whole_files(shards.all, listing.good_rows)
            rows, captions = listing.spooled(identical=rejections.identical_files())
            sample = near_misses.Sample(segments, method.settings)
            below = sample.pairs_below_the_threshold()
            result = FindResult(
                threshold=method.settings.threshold,
                read=int(listing.good_rows.sum()),
                clusters=rows[-1].cluster if rows else 0,
                duplicates=listing.duplicates,
                unreadable=unreadable,
                rejected=rejections.count_in_other_files(),
                first_rejected=rejections.first_in_other_files(),
                more_pairs=below.counts,
                advice=advice.on_settings(method.settings, shards.all, sample, len(unreadable)),
                rows=rows,
                captions=captions,
            )

        if output is not None and writes_page:
            from lshdb.jobs.finding.reporting import write_report

            write_report(output, result, listing, below.closest)
        elif output is not None:
            save(output, Found._fields, result, format)
        return result

    def _coordinator(self, rejections: Rejections) -> Coordinator:
        keep = Keep.checked(self.keep)
        settings = settings_for_files(self.options)
        sources = given.as_rows(self.sources, self.text_field, settings.holds_text)
        if isinstance(sources, Files):
            sources = replace(sources, may_skip_any=bool(self.skip_bad))
        if given.fields_of(sources).item:
            raise UsageError("find compares rows, and not sets of several rows. Add those to a collection.")
        shards = Shards(sources, settings.form, (*settings.scope, *keep.keys))
        method = Method(shards.files and replace(shards.files, paths=[]), settings, keep, bool(self.skip_bad))
        reporter = Reporter(shards.size, self.progress, self.status)
        reporter.expect(writing=False, remembering=False, paragraphs=False)
        return Coordinator(shards, method, None, rejections.note if self.skip_bad else False, reporter)
