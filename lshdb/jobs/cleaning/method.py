"""What one call of ``clean`` is to do with its rows. The tasks are given this."""

from typing import NamedTuple

from lshdb.records.keeping import Keep
from lshdb.settings import Settings
from lshdb.sources.files import Files


class Method(NamedTuple):
    files: Files | None  # It says how to read them, and not which. None for tables in memory.
    settings: Settings
    keep: Keep
    has_benchmark: bool
    least_share: float  # of a benchmark's record, that a row must hold to be dropped for it
    skips_bad: bool
    merges_copies: bool  # whether one of several exact copies may stand for the others
    annotates: bool
    cuts_paragraphs: bool

    @property
    def compares_rows(self) -> bool:
        return self.annotates or not self.keep.keeps_all
