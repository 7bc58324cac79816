"""``lshdb.clean``, which needs no database. ``Database.clean`` is the same, and can also remember what it keeps."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any, Unpack

from lshdb.jobs.cleaning.request import Request
from lshdb.jobs.pipeline.read import Progress
from lshdb.results import CleanResult, Status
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
