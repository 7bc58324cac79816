"""What one call of ``clean`` or ``find`` is to do with its rows. The tasks are given this."""

from typing import NamedTuple

from lshdb.records.keeping import Keep
from lshdb.settings import Settings
from lshdb.sources.files import Files


class Method(NamedTuple):
    files: Files | None  # It says how to read them, and not which. None for tables in memory.
    settings: Settings
    keep: Keep
    skips_bad: bool
    has_benchmark: bool = False
    least_share: float = 0  # of a benchmark's record, that a row must hold to be dropped for it
    merges_copies: bool = True  # whether one of several exact copies may stand for the others
    annotates: bool = False
    cuts_paragraphs: bool = False

    @property
    def compares_rows(self) -> bool:
        return self.annotates or not self.keep.keeps_all
