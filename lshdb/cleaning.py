"""``lshdb.find`` and ``lshdb.clean``, which need no database. ``Database.clean`` can also remember what it keeps."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any, Unpack

from lshdb.jobs.cleaning.request import Request
from lshdb.jobs.finding.finding import Finding
from lshdb.jobs.pipeline.read import Progress
from lshdb.results import CleanResult, FindResult, Status
from lshdb.settings import Options
from lshdb.sources.fields import Reject


def clean(
    sources: Any,
    output_dir: str | os.PathLike[str] | None = None,
    *,
    keep: str | Sequence[str] = Request.keep,
    annotate: bool = False,
    paragraphs: bool = False,
    against: Any = None,
    against_words: int = Request.against_words,
    against_share: float = Request.against_share,
    text_field: str | Sequence[str] | None = None,
    against_field: str | Sequence[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    format: str | None = None,
    skip_bad: bool | Reject = False,
    workers: int | None = Request.workers,
    executor: Executor | None = None,
    scheduler: str | None = None,
    work_dir: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    status: Callable[[Status], None] | None = None,
    **options: Unpack[Options],
) -> CleanResult:
    """Find a data set's duplicates, and the rows that contain a record of ``against``; and write the rest.

    ``sources`` is a path or a URL, a list of them, a source from ``lshdb.read``, a list of texts, a table in memory,
    or a list or a dictionary of tables. Each file is written again under ``output_dir``, and the list of dropped rows
    to ``output``. ``annotate`` marks the rows instead of dropping them. ``paragraphs`` also cuts repeated paragraphs.

    The work runs on so many ``workers``, of which None is every core; on any ``executor``; or on the Dask cluster of a
    ``scheduler``. They must all see ``work_dir``. The same call goes on from where a killed one stopped.

    >>> clean(["Some text", "Other words", "some text!"]).positions
    [2]
    """

    return Request(**locals()).run()


def find(
    sources: Any,
    *,
    keep: str | Sequence[str] = Request.keep,
    text_field: str | Sequence[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    format: str | None = None,
    skip_bad: bool | Reject = True,
    workers: int | None = Request.workers,
    executor: Executor | None = None,
    scheduler: str | None = None,
    work_dir: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    status: Callable[[Status], None] | None = None,
    **options: Unpack[Options],
) -> FindResult:
    """List every document or row that has a near-duplicate, a cluster at a time. Nothing is changed.

    The arguments are those of ``clean``, but what cannot be read is noted in the result, and stops nothing.
    ``output`` is a file for the list, or an .html file for a report.

    >>> [(found.cluster, found.row, found.kept) for found in find(["Some text", "Other words", "some text!"])]
    [(1, 0, True), (1, 2, False)]
    """
    return Finding(**locals()).run()
