"""The arguments of one call of ``clean``. All that can be checked is checked here, before any work is done."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self, cast

from lshdb import storage
from lshdb.errors import UsageError
from lshdb.formats import format_of
from lshdb.jobs.cleaning.against import Against
from lshdb.jobs.cleaning.cleaning import Cleaning
from lshdb.jobs.cleaning.reporting import Reporter
from lshdb.jobs.cleaning.shards import Shards
from lshdb.jobs.pipeline.read import Progress
from lshdb.jobs.tasks.workers import Workers
from lshdb.output.atomic import check_output
from lshdb.output.rows import save
from lshdb.records.keeping import Keep
from lshdb.results import CleanResult, Dropped, Status
from lshdb.settings import Options, Settings, resolve
from lshdb.sources.base import Source
from lshdb.sources.fields import Reject
from lshdb.sources.files import Files, read
from lshdb.sources.frames import read_table
from lshdb.sources.templates import read_templates
from lshdb.spelling import option

if TYPE_CHECKING:
    from lshdb.jobs.cleaning.memory import Remembering

Names = str | Sequence[str] | None
Path = str | os.PathLike[str] | None


@dataclass
class Request:
    """``lshdb.clean`` says what each means. ``options`` are the settings."""

    sources: Any
    output_dir: Path = None
    keep: str = "oldest"
    against: Any = None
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
        keep = Keep.checked(self.keep)
        workers = Workers(self.workers, self.executor, self.scheduler)
        source = _as_rows(self.sources, self.text_field)
        settings = self._settings(remembering)
        folder, listing, work_dir = (_as_path(path) for path in (self.output_dir, self.output, self.work_dir))

        id_field = (source.fields.id or "id") if remembering else ""
        shards = Shards(source, settings.form, tuple(filter(None, [*settings.scope, keep.key, id_field])))
        shards.check_readable(work_dir)
        benchmarks = _as_benchmarks(self.against, self.against_field, source)
        benchmark_files = [file for benchmark in benchmarks for file in benchmark.files()]
        if folder is not None:
            shards.check_output(folder, benchmark_files, listing, bool(self.skip_bad))
        if listing is not None:
            format = self.format or format_of(listing, "csv")
            check_output(listing, [*shards.input_files, *benchmark_files])
        against = Against(benchmarks, settings, bool(self.against_field)) if benchmarks else None

        reporter = Reporter(shards.size, folder is not None, remembering is not None, self.progress, self.status)
        opening = remembering.open(self.options, shards, folder, keep, listing) if remembering else nullcontext()
        with opening as memory:
            result = Cleaning(shards, settings, keep, against, memory, self.skip_bad, reporter).run(
                folder, workers, work_dir
            )
        if listing is not None:
            save(listing, Dropped._fields, result.dropped, format)
        return result

    def _settings(self, remembering: Remembering | None) -> Settings:
        """Those by which rows are judged. ``options`` is changed to match, for making a collection."""
        options = self.options
        options["template"] = read_templates(options.get("template"), options.get("unit"))
        settings = remembering.stored_settings() if remembering else None
        if settings is None:
            if options.get("unit") == "code" and options.get("names") is None:
                options["names"] = True  # Without them, short programs that do different things are alike.
            settings = resolve(options)
        if remembering and settings.unit == "code" and not settings.language:
            raise UsageError(f"A remembered row does not tell its language. Give {option('language')}.")
        return settings


def _as_path(path: Path) -> str | None:
    return None if path is None else storage.as_path(path)


def _as_rows(given: Any, text_field: Names) -> Source:
    """A path, a list of them, a source or a table."""
    if isinstance(given, Source):
        return given
    if _is_path(given) or (isinstance(given, list | tuple) and given and all(map(_is_path, given))):
        return read(given, text_field=text_field)
    return read_table(given, text_field=text_field)


def _as_benchmarks(given: Any, text_field: Names, rows: Source) -> list[Source]:
    """One benchmark, a list of them, or None. They have the rows' text field, unless told otherwise."""
    if given is None:
        return []
    # A list of anything else is one table.
    is_several = isinstance(given, list | tuple) and all(_is_path(one) or isinstance(one, Source) for one in given)
    sources = []
    for one in given if is_several else [given]:
        source = _as_rows(one, text_field or rows.fields.texts)
        if isinstance(source, Files) and _is_path(one):
            source.txt_as_lines = True  # A benchmark that is a text file has a record on each line.
        sources.append(source)
    return sources


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)
