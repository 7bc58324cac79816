"""Tells the caller of ``clean`` how far it has come, over all its stages."""

from __future__ import annotations

from collections.abc import Callable

from lshdb.jobs.pipeline.read import Progress
from lshdb.results import Status

# The share of the time that each stage usually takes, where they all run.
_SHARES = {
    "reading": 65,
    "recalling": 30,
    "linking": 8,
    "judging": 5,
    "reading paragraphs": 80,
    "linking paragraphs": 20,
    "judging paragraphs": 10,
    "writing": 20,
    "remembering": 150,
}


class Reporter:
    """``size`` is that of the input, in bytes."""

    def __init__(self, size: int, progress: Progress | None, status: Callable[[Status], None] | None) -> None:
        self.rows = 0  # that have been read
        self._shares = dict(_SHARES)
        self._size = size
        self._progress = progress
        self._status = status

    def expect(self, *, writing: bool, remembering: bool, paragraphs: bool) -> None:
        """Before the first report: which of the stages that a run may lack are to come."""
        comes = {"writing": writing, "recalling": remembering, "remembering": remembering, "paragraphs": paragraphs}
        self._shares = {stage: share for stage, share in _SHARES.items() if comes.get(stage.split()[-1], True)}

    def of(self, stage: str) -> Callable[[float], None]:
        """The function that is told how far this stage has come."""
        shares = list(self._shares.values())
        before = sum(shares[: list(self._shares).index(stage)])

        def report(fraction: float) -> None:
            overall = (before + fraction * self._shares[stage]) / sum(shares)
            if self._progress:
                self._progress(self.rows, overall)
            if self._status:
                self._status(Status(stage, round(fraction * self._size), self._size, overall))

        return report
