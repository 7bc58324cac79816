"""What the stages of a load pass on: first a ``Cut``, then a ``Page``, and last a ``Commit``.

A message belongs to the stage that has it. That stage may fill in its part, and never touches it after passing it on.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from lshdb.errors import BadRecordError
from lshdb.index.generations import Generation, State
from lshdb.index.postings.probing import KnownPostings
from lshdb.index.write import singly
from lshdb.index.write.batches import Batch
from lshdb.index.write.changes import Changes
from lshdb.index.write.writing import Outcome
from lshdb.settings import Settings


class Then(Enum):
    """What the source does after a page."""

    MORE = auto()
    PAUSE = auto()  # It has sent nothing for a while, so what it has sent should be stored now.
    END = auto()
    FAILURE = auto()  # It has raised an error.


class Cut(NamedTuple):
    """The reading stage's word that a page ends here. The entries themselves wait in a queue of their own."""

    entries_read: int  # since the load began
    then: Then
    fraction_read: float | None  # of the source, if its size is known
    sketch_with: Settings | None  # None while most records are unchanged, since sketching those would be wasted


class FoundIds(NamedTuple):
    """How a page differs from what was stored when its ids were looked up."""

    changes: Changes
    generation: Generation
    state: State  # of the collection, just before that


class FoundBands(NamedTuple):
    """The stored sketches that shared a hash with a page's changed records when its bands were looked up."""

    postings: KnownPostings
    state: State  # of the collection, just before that


@dataclass
class Page:
    """Consecutive records of the source, which are written in one transaction."""

    batch: Batch  # the records that may need writing, with distinct ids
    records: int  # how many of the source's records are done once this page is committed
    then: Then = Then.MORE
    fraction_read: float | None = None
    repeated_ids: set[str] = field(default_factory=set)  # for which a record here replaces an earlier one of this load
    skipped: list[BadRecordError] = field(default_factory=list)  # records that were left out for their id
    unchanged: int = 0  # records that were left out because they are stored as they are

    found_ids: FoundIds | None = None
    found_bands: FoundBands | None = None

    def __post_init__(self) -> None:
        # A small write is one statement, which does its own looking up, and shares the collection with other such
        # writers. Any other page is written as a batch. After the sketching stage this choice never changes.
        self.is_small = singly.suits(self.batch.entries)


class Commit(NamedTuple):
    """What became of a page. It keeps no sketches, since several commits may wait behind a merge."""

    records: int
    added: int
    updated: int
    unchanged: int
    skipped: list[BadRecordError]
    repeated_ids: set[str]
    generation: Generation  # as the write found it
    verdicts: Outcome | None = None  # only with ``skip_duplicates``: what happened to each record
    may_need_merge: bool = False
    is_last: bool = False
