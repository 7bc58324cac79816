"""Tells the caller of ``clean`` how far it has come, over all its stages."""

from __future__ import annotations

from collections.abc import Callable

from lshdb.jobs.pipeline.read import Progress
from lshdb.jobs.tasks.running import Done
from lshdb.results import Status

# The share of the time that each stage usually takes, where they all run.
_SHARES = {"reading": 65, "recalling": 30, "linking": 8, "judging": 5, "writing": 15, "remembering": 150}


class Reporter:
    """``size`` is that of the input, in bytes.

    There is a method for each stage, which is told how far that has come.
    """

    def __init__(
        self,
        size: int,
        writes: bool,
        remembers: bool,
        progress: Progress | None,
        status: Callable[[Status], None] | None,
    ) -> None:
        left_out = {"writing": not writes, "recalling": not remembers, "remembering": not remembers}
        self._shares = {stage: share for stage, share in _SHARES.items() if not left_out.get(stage)}
        self._size = size
        self._progress = progress
        self._status = status
        self._rows = 0

    def reading(self, done: Done) -> None:
        self._rows = done.rows
        self._report("reading", done.fraction)

    def recalling(self, fraction: float) -> None:
        self._report("recalling", fraction)

    def linking(self, fraction: float) -> None:
        self._report("linking", fraction)

    def judging(self, done: Done) -> None:
        self._report("judging", done.fraction)

    def writing(self, done: Done) -> None:
        self._report("writing", done.fraction)

    def remembering(self, fraction: float) -> None:
        self._report("remembering", fraction)

    def _report(self, stage: str, fraction: float) -> None:
        shares = list(self._shares.values())
        before = sum(shares[: list(self._shares).index(stage)])
        overall = (before + fraction * self._shares[stage]) / sum(shares)
        if self._progress:
            self._progress(self._rows, overall)
        if self._status:
            self._status(Status(stage, round(fraction * self._size), self._size, overall))
