"""What is to be done to the rows of each shard, gathered from the files that the ``dropping`` tasks have left."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import partial
from heapq import merge
from itertools import chain, groupby, repeat
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from lshdb.jobs.cleaning.paragraphs import Cut
from lshdb.jobs.cleaning.shards import Shard
from lshdb.jobs.cleaning.stages.dropping import DROP, EMPTY, REASONS, read_pages
from lshdb.sketch.arrays.ragged import Array, Int64s

Note = tuple[str, int, str | None]  # the values of an ``Annotation``


class Edit(NamedTuple):
    row: int  # its position in the shard
    line: int  # on which it begins, from 1
    lines: int  # 0 for a bad record
    is_dropped: bool
    note: Note | None
    cuts: Sequence[Cut]


_as_edit = partial(tuple.__new__, Edit)  # from all its fields; it skips a call in Python


class PieceFiles(NamedTuple):
    drops: str
    notes: str | None  # only with ``--annotate``
    cuts: str | None  # only with ``--paragraphs``


class ClusterNames:
    """A cluster is called after its first row, as in ``part-3.jsonl:17``."""

    def __init__(self, shards: list[Shard]) -> None:
        self._first_rows = np.array([shard.first_row for shard in shards], np.int64)
        self._prefixes = np.array(
            [f"{os.fsencode(shard.name).decode(errors='backslashreplace')}:" for shard in shards], object
        )

    def of(self, rows: Int64s) -> list[str]:
        shards = self._first_rows.searchsorted(rows, "right") - 1
        positions = map(str, (rows - self._first_rows[shards]).tolist())
        return list(map(str.__add__, self._prefixes[shards].tolist(), positions))


class Edits:
    """The edits of some consecutive pieces, whose shards must be asked for in order.

    ``names`` is given if the rows are annotated.
    """

    def __init__(self, files: list[PieceFiles], names: ClusterNames | None) -> None:
        self._names = names
        self._drops = _Stream(page.drops for piece in files for page in read_pages(piece.drops))
        self._notes = _Stream(notes for piece in files if piece.notes for notes in read_pages(piece.notes))
        self._cuts = _Stream(page.drops for piece in files if piece.cuts for page in read_pages(piece.cuts))
        self.annotates = names is not None
        self.only_drop = not (self.annotates or files[0].cuts)

    def drops(self, shard: Shard) -> Array:
        """All the shard's ``DROP``s at once, in place of ``of``, if these edits ``only_drop``."""
        return np.concatenate([np.empty(0, DROP), *self._drops.of(shard)])

    def of(self, shard: Shard) -> Iterator[Edit]:
        """In the order of the rows. A row that has none stays as it is."""
        if self.annotates:
            edits = chain.from_iterable(self._annotating(notes, shard) for notes in self._notes.of(shard))
        else:
            edits = chain.from_iterable(dropping(drops, shard) for drops in self._drops.of(shard))
        cuts = chain.from_iterable(_cutting(cuts, shard) for cuts in self._cuts.of(shard))
        first_cut = next(cuts, None)
        if first_cut is None:
            return edits
        by_row = attrgetter("row")
        return (
            _combined(list(same)) for _, same in groupby(merge(edits, chain([first_cut], cuts), key=by_row), by_row)
        )

    def _annotating(self, notes: Array, shard: Shard) -> Iterator[Edit]:
        assert self._names
        reasons = map(REASONS.__getitem__, notes["reason"].tolist())
        values = zip(self._names.of(notes["cluster"]), notes["size"].tolist(), reasons, strict=True)
        return map(_as_edit, zip(*_places(notes, shard), repeat(False), values, repeat(()), strict=False))


def dropping(drops: Array, shard: Shard) -> Iterator[Edit]:
    return map(_as_edit, zip(*_places(drops, shard), repeat(True), repeat(None), repeat(()), strict=False))


def _cutting(cuts: Array, shard: Shard) -> Iterator[Edit]:
    """An edit for each paragraph; and one that drops the row, if they leave it empty."""
    spans = zip(map(Cut, cuts["start"].tolist(), cuts["end"].tolist(), cuts["checksum"].tolist()), strict=True)
    are_empty = (cuts["reason"] == EMPTY).tolist()
    return map(_as_edit, zip(*_places(cuts, shard), are_empty, repeat(None), spans, strict=False))


def _places(marks: Array, shard: Shard) -> tuple[list[int], list[int], list[int]]:
    return (marks["row"] - shard.first_row).tolist(), marks["line"].tolist(), marks["lines"].tolist()


def _combined(edits: list[Edit]) -> Edit:
    """One row's edits as one. A row that cuts would leave empty stays whole if it is annotated, as a duplicate."""
    first = edits[0]
    if not edits[-1].is_dropped:
        return first._replace(cuts=[cut for edit in edits for cut in edit.cuts])
    if first.note:
        return first._replace(note=(*first.note[:2], "duplicate"))
    return first._replace(is_dropped=True, cuts=())


class _Stream:
    """Arrays that are sorted by their field ``row``, shard by shard."""

    def __init__(self, arrays: Iterator[Array]) -> None:
        self._arrays = arrays
        self._held: Array | None = None

    def of(self, shard: Shard) -> Iterator[Array]:
        for array in chain([] if self._held is None else [self._held], self._arrays):
            first, end = array["row"].searchsorted([shard.first_row, shard.first_row + shard.rows])
            self._held = array[end:]
            if first < end:
                yield array[first:end]
            if end < len(array):
                return
