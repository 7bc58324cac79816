"""For ``add`` and ``sync``: worker processes read the files that are each one document, such as PDFs and web pages.

Getting the text out of those is most of such a load's work. Records and errors come in the same order as without
workers.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from itertools import groupby
from typing import Any

from lshdb.errors import BadRecordError
from lshdb.jobs.tasks import sizes
from lshdb.jobs.tasks.workers import Workers
from lshdb.records.entries import Entry
from lshdb.sketch.arrays.ragged import slices
from lshdb.sketch.shingles import Unit
from lshdb.sources.base import Source
from lshdb.sources.fields import Reject
from lshdb.sources.files import Files, is_table
from lshdb.sources.folders.listing import File

_Listed = list[tuple[File, str]]  # files, with their kinds


def read_by(workers: Workers, source: Source) -> Source:
    """The same source. If it has files that are each one document, the workers read those."""
    if not isinstance(source, Files) or workers.are_ruled_out:
        return source
    return _PooledFiles(**_arguments_of(source), workers=workers)


@dataclass
class _PooledFiles(Files):
    workers: Workers = field(kw_only=True)

    def _read_all(self, files: _Listed, unit: Unit, reject: Reject) -> Iterator[Entry]:
        for is_for_workers, group in groupby(files, _is_for_workers):
            some = list(group)
            works = [sizes.work_of(file, kind, unit) for file, kind in some] if is_for_workers else []
            if len(works) > 1 and sum(works) > sizes.WORK_OF_A_SMALL_TASK:
                self.workers.expect(sum(works))
                if not self.workers.are_in_this_process:
                    yield from self._read_away(
                        [some[part] for part in slices(works, sizes.WORK_OF_A_SMALL_TASK)], unit, reject
                    )
                    continue
            yield from super()._read_all(some, unit, reject)

    def _read_away(self, groups: list[_Listed], unit: Unit, reject: Reject) -> Iterator[Entry]:
        plain = replace(Files(**_arguments_of(self)), paths=[])
        results = self.workers.map(_read, [(plain, group, unit) for group in groups])
        for group, result in zip(groups, results, strict=True):
            for read in result:
                if isinstance(read, BadRecordError):
                    reject(read)
                else:
                    yield read
            self._bytes_done += sum(file.size or 0 for file, _ in group)


def _arguments_of(source: Files) -> dict[str, Any]:
    return {field.name: getattr(source, field.name) for field in fields(Files) if field.init}


def _is_for_workers(listed: tuple[File, str]) -> bool:
    """A table may be of any size, and a binary file takes no work to read."""
    file, kind = listed
    return not is_table(kind) and kind != "binary" and not file.is_only_here


def _read(source: Files, files: _Listed, unit: Unit) -> list[Entry | BadRecordError]:
    """In a worker."""
    results: list[Entry | BadRecordError] = []
    for file, kind in files:
        results.extend(source.read_one(file, kind, unit, reject=results.append, watch=iter))
    return results
