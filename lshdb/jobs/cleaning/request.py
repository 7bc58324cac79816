"""The arguments of one call of ``clean``. All that can be checked is checked here, before any work is done."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Self, cast

from lshdb import storage
from lshdb.errors import UsageError
from lshdb.formats import format_of
from lshdb.jobs.cleaning import given
from lshdb.jobs.cleaning.against import Against
from lshdb.jobs.cleaning.cleaning import Cleaning
from lshdb.jobs.cleaning.given import Names
from lshdb.jobs.cleaning.method import Method
from lshdb.jobs.cleaning.reporting import Reporter
from lshdb.jobs.cleaning.shards import Shards
from lshdb.jobs.pipeline.read import Progress
from lshdb.jobs.tasks.workers import Workers
from lshdb.output.atomic import check_output
from lshdb.output.rows import save
from lshdb.records.keeping import Keep
from lshdb.results import Annotation, CleanResult, Dropped, Status
from lshdb.settings import Options, Settings, resolve
from lshdb.sketch.passages.contamination import WORDS_IN_A_RUN
from lshdb.sources.fields import Reject
from lshdb.sources.templates import read_templates
from lshdb.spelling import option

if TYPE_CHECKING:
    from lshdb.jobs.cleaning.memory import Remembering

Path = str | os.PathLike[str] | None


@dataclass
class Request:
    """``lshdb.clean`` says what each means. ``options`` are the settings."""

    sources: Any
    output_dir: Path = None
    keep: str | Sequence[str] = "oldest"
    annotate: bool = False
    paragraphs: bool = False
    against: Any = None
    against_words: int = WORDS_IN_A_RUN
    against_share: float = 0
    text_field: Names = None
    against_field: Names = None
    output: Path = None
    format: str | None = None
    skip_bad: bool | Reject = False
    workers: int | None = 1
    executor: Executor | None = None
    scheduler: str | None = None
    work_dir: Path = None
    progress: Progress | None = None
    status: Callable[[Status], None] | None = None
    options: Options = field(default_factory=Options)

    @classmethod
    def of(cls, **arguments: Any) -> Self:
        """Any that is none of these fields is taken for a setting."""
        own = {field.name: arguments.pop(field.name) for field in fields(cls) if field.name in arguments}
        return cls(**own, options=cast("Options", arguments))

    def run(self, remembering: Remembering | None = None) -> CleanResult:
        keep = Keep.checked(self.keep, may_keep_all=True)
        workers = Workers(self.workers, self.executor, self.scheduler)
        settings = self._settings(remembering)
        sources = given.as_rows(self.sources, self.text_field, settings.holds_text, self.output_dir is not None)
        self._check_options(settings)
        folder, listing, work_dir = (as_path(path) for path in (self.output_dir, self.output, self.work_dir))

        text_fields = given.fields_of(sources)
        keys = [*settings.scope, *keep.keys]
        if remembering:
            keys.append(text_fields.id or "id")
        if self.annotate:  # They are read only to refuse a row that has them already.
            keys += Annotation._fields
        shards = Shards(sources, settings.form, tuple(keys))
        shards.check_readable(work_dir, is_read_again=self.paragraphs)
        benchmarks = given.as_benchmarks(self.against, self.against_field or text_fields.texts)
        benchmark_files = [file for benchmark in benchmarks.values() for file in benchmark.files()]
        if folder is not None:
            shards.check_output(folder, benchmark_files, listing, bool(self.skip_bad), self.annotate, self.paragraphs)
        if listing is not None:
            format = self.format or format_of(listing, "csv")
            check_output(listing, [*shards.input_files, *benchmark_files])
        against = Against(benchmarks, settings, bool(self.against_field), self.against_words) if benchmarks else None

        method = Method(
            shards.files and replace(shards.files, paths=[]),
            settings,
            keep,
            has_benchmark=against is not None,
            least_share=self.against_share,
            skips_bad=bool(self.skip_bad),
            # With a collection, one of two exact copies may be in an earlier output, and must then be the one to stay.
            merges_copies=remembering is None,
            annotates=bool(self.annotate),
            cuts_paragraphs=bool(self.paragraphs),
        )
        reporter = Reporter(shards.size, self.progress, self.status)
        with (
            remembering.open(self.options, shards, folder, method, listing) if remembering else nullcontext() as memory
        ):
            cleaning = Cleaning(shards, method, against, self.skip_bad, reporter, memory=memory)
            result = cleaning.run(folder, workers, work_dir)
        if listing is not None:
            save(listing, Dropped._fields, result.dropped, format)
        return result

    def _check_options(self, settings: Settings) -> None:
        if self.paragraphs and settings.unit not in ("word", "char"):
            raise UsageError(f"{option('paragraphs', True)} goes with the unit word or char, not {settings.unit}.")
        if (
            isinstance(self.against_share, bool)
            or not isinstance(self.against_share, Real)
            or not 0 <= float(self.against_share) <= 1
        ):
            raise UsageError(f"{option('against_share')} must be a number from 0 to 1, not {self.against_share!r}.")
        if given.is_nothing(self.against):
            for name in ("against_words", "against_share"):
                if getattr(self, name) != getattr(Request, name):
                    raise UsageError(f"{option(name)} goes with {option('against')}.")

    def _settings(self, remembering: Remembering | None) -> Settings:
        """Those by which rows are judged. ``options`` is changed to match, for making a collection."""
        options = self.options
        settings = settings_for_files(options, remembering.stored_settings() if remembering else None)
        if remembering and settings.unit == "code" and not settings.language:
            raise UsageError(f"A remembered row does not tell its language. Give {option('language')}.")
        return settings


def settings_for_files(options: Options, stored: Settings | None = None) -> Settings:
    """``options`` is changed to match: it gets the templates' texts, and the defaults that are special to files."""
    options["template"] = read_templates(options.get("template"), options.get("unit"))
    if stored:
        return stored
    if options.get("unit") == "code" and options.get("names") is None:
        options["names"] = True  # Without them, short programs that do different things are alike.
    return resolve(options)


def as_path(path: Path) -> str | None:
    return None if path is None else storage.as_path(path)
