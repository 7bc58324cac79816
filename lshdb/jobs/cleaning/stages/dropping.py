"""The fourth stage of ``clean``. Each task turns the verdicts on one piece's nodes into what befalls its rows.

It writes the piece's part of the list, in pages. With ``--annotate`` it also writes a *note* for every row. With
``--paragraphs`` this stage runs a second time, on the paragraphs, and then lists those to cut.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from lshdb.jobs.cleaning.stages.judging import Verdicts
from lshdb.jobs.cleaning.stages.segments import NONE, Segments
from lshdb.jobs.tasks.running import Task
from lshdb.records.keeping import Keep
from lshdb.settings import Settings
from lshdb.sketch.arrays.hashing import mix
from lshdb.sketch.arrays.ragged import NOTHING, Array, Int64s, distinct, groups_of

# Why a row is listed. ``REMEMBERED`` is a duplicate of an earlier run's row. ``EMPTY`` has lost all its words to cuts.
KEPT, DUPLICATE, REMEMBERED, CONTAMINATED, PARAGRAPH, EMPTY = range(6)
REASONS = (None, "duplicate", "duplicate", "contaminated", "paragraph", "empty")  # as the user is told them
_PLACE = [("row", "i8"), ("line", "i8"), ("lines", "i4"), ("reason", "u1")]
# By the reason, the cause is the number of a row that stays, of a remembered row, or of a benchmark's record.
DROP = np.dtype([*_PLACE, ("cause", "i8"), ("similarity", "f8"), ("start", "i4"), ("end", "i4"), ("checksum", "u4")])
NOTE = np.dtype([*_PLACE, ("cluster", "i8"), ("size", "i8")])  # A cluster is known by its first row.
# A row that is not alone in its cluster, for ``find``. Its ``keeper`` is the row that stays for it, or itself.
MEMBER = np.dtype(
    [
        ("row", "i8"),
        ("cluster", "i8"),
        ("size", "i4"),
        ("keeper", "i8"),
        ("similarity", "f8"),
        ("segment", "i4"),
        ("id_start", "i8"),
        ("id_size", "i4"),
        ("opening_start", "i8"),
        ("opening_size", "i2"),
    ]
)
_ROWS_IN_A_PAGE = 2048


class Layout(NamedTuple):
    """Where a piece lies in the input."""

    first_row: int
    rows: int
    part_rows: Int64s  # for each of its parts: the first row, within the piece
    part_lines: Int64s  # and the lines of its file that come before it


class Page(NamedTuple):
    drops: Array
    ids: list[str]  # Each is empty for a row that has none.
    other_ids: list[str]  # those of the causes that are rows of this run


class Cluster(NamedTuple):
    size: int
    first_row: int
    opening: str  # of that row's text


class Listed(NamedTuple):
    """The files are given by their whole paths."""

    drops_file: str
    notes_file: str
    pages: list[tuple[int, int]]  # the bytes and the rows of each
    counts: Int64s  # by reason
    leaked_records: Int64s
    leaks: Int64s  # how many rows each of those records took
    digest: int  # Added up over all pieces, it does not depend on how the input was cut.
    largest_cluster: Cluster | None  # of those that begin in this piece


def list_drops(
    task: Task, settings: Settings, keep: Keep, piece: int, layout: Layout, annotates: bool, of_paragraphs: bool
) -> Listed:
    segments = Segments(task.folder, settings)
    judged = Verdicts(task.folder, keep)
    drops_name = f"{task.name}.drops"
    notes_name = f"{task.name}.notes"
    clusters = []
    with task.folder.writing(drops_name) as drops_file, task.folder.writing(notes_name) as notes_file:
        pages = _Pages(drops_file)
        notes = _Notes(notes_file, layout.first_row)
        emptied = _EmptiedRows()
        for number in (segments.table["piece"] == piece).nonzero()[0].tolist():
            decided = Decided(segments, number, judged, layout)
            page, rows = decided.listed()
            pages.write(emptied.marked(page, rows["paragraphs"]) if of_paragraphs else page)
            if annotates:
                notes.write(decided.notes())
            clusters += decided.largest_cluster()
        if annotates:
            notes.fill_up_to(layout.first_row + layout.rows)
    leaked_records, leaks = np.unique(np.concatenate(pages.leaked_records), return_counts=True)
    files = task.folder.file(drops_name), task.folder.file(notes_name)
    return Listed(*files, pages.sizes, pages.counts, leaked_records, leaks, pages.digest, largest(clusters))


def largest(clusters: list[Cluster]) -> Cluster | None:
    return max(clusters, key=lambda cluster: (cluster.size, -cluster.first_row), default=None)


def read_pages(file: str) -> Iterator[Any]:
    """``Page``s from a file of drops, and arrays of ``NOTE``s from one of notes."""
    with open(file, "rb") as stream:
        while stream.peek(1):
            yield pickle.load(stream)


class Decided:
    """One segment's ``ROW``s, with a ``DROP`` for each. That of a row that stays has the reason ``KEPT``."""

    def __init__(self, segments: Segments, number: int, judged: Verdicts, layout: Layout) -> None:
        self._segments = segments
        self._number = number
        self._rows = rows = segments.rows(number)
        self._nodes = segments.nodes_of(number)
        self._numbers = segments.table[number]["first_node"] + np.arange(len(self._nodes))
        self._verdicts = judged.of(self._numbers, self._nodes)

        self._drops = drops = np.zeros(len(rows), DROP)
        drops["row"] = rows["row"] + np.int64(layout.first_row)
        drops["line"] = rows["line"] + layout.part_lines[layout.part_rows.searchsorted(rows["row"], "right") - 1]
        for name in ("lines", "start", "end", "checksum"):
            drops[name] = rows[name]
        self._keepers = np.full(len(rows), NONE)  # for each duplicate, the node that stays in its place
        self._note_duplicates((rows["node"] != NONE).nonzero()[0])
        is_leak = rows["record"] != NONE
        drops["reason"][is_leak] = CONTAMINATED
        drops["cause"][is_leak] = rows["record"][is_leak]
        drops["similarity"][is_leak] = rows["share"][is_leak]

    def _note_duplicates(self, compared: Int64s) -> None:
        verdicts = self._verdicts[self._rows["node"][compared]]
        drops = self._drops[compared]
        is_remembered = verdicts["remembered"] != NONE
        # A paragraph is not cut for another of the same row, so the same test serves both.
        is_duplicate = (verdicts["keeper"] != NONE) & (verdicts["keeper_row"] != drops["row"])
        drops["reason"] = np.select([is_remembered, is_duplicate], [REMEMBERED, DUPLICATE], KEPT)
        drops["cause"] = np.where(is_remembered, verdicts["remembered"], verdicts["keeper_row"])
        drops["similarity"] = verdicts["similarity"]
        self._drops[compared] = drops
        self._keepers[compared] = verdicts["keeper"]

    def listed(self) -> tuple[Page, Array]:
        """What is not kept, and its ``ROW``s."""
        is_listed = self._drops["reason"] != KEPT
        drops = self._drops[is_listed]
        rows = self._rows[is_listed]
        ids = self._segments.texts(np.full(len(rows), self._number), rows["id_start"], rows["id_size"])

        is_duplicate = drops["reason"] == DUPLICATE
        keepers = self._keepers[is_listed][is_duplicate]
        numbers = distinct(keepers)
        nodes = self._segments.nodes(numbers)
        keeper_ids = self._segments.texts(self._segments.segment_of(numbers), nodes["id_start"], nodes["id_size"])
        other_ids = np.full(len(drops), "", object)
        other_ids[is_duplicate] = np.array(keeper_ids, object)[numbers.searchsorted(keepers)]
        return Page(drops, ids, other_ids.tolist()), rows

    def notes(self) -> Array:
        notes = _alone(self._drops["row"])
        for name, _ in _PLACE:
            notes[name] = self._drops[name]
        has_node = self._rows["node"] != NONE
        verdicts = self._verdicts[self._rows["node"][has_node]]
        notes["cluster"][has_node] = verdicts["cluster"]
        notes["size"][has_node] = verdicts["size"]
        return notes

    def members(self) -> Array:
        """A ``MEMBER`` for each row that has a near-duplicate."""
        notes = self.notes()
        is_member = notes["size"] > 1
        rows = self._rows[is_member]
        members = np.zeros(len(rows), MEMBER)
        for name in ("row", "cluster", "size"):
            members[name] = notes[name][is_member]
        members["keeper"] = self._drops["cause"][is_member]
        members["similarity"] = self._drops["similarity"][is_member]
        members["segment"] = self._number
        for name in ("id_start", "id_size"):
            members[name] = rows[name]
        for name in ("opening_start", "opening_size"):
            members[name] = self._nodes[name][rows["node"]]
        return members

    def largest_cluster(self) -> list[Cluster]:
        """The largest of two or more rows that begins in this segment, if there is one."""
        sizes = self._verdicts["size"] * (self._verdicts["cluster"] == self._nodes["first_row"])
        if sizes.max(initial=0) < 2:
            return []
        best = np.lexsort((self._nodes["first_row"], -sizes))[:1]
        node = self._nodes[best]
        (opening,) = self._segments.texts(np.array([self._number]), node["opening_start"], node["opening_size"])
        return [Cluster(int(sizes[best[0]]), int(node["first_row"][0]), opening)]


class _EmptiedRows:
    """Finds the rows that lose all their words. A row's paragraphs may lie in several segments."""

    def __init__(self) -> None:
        self._last_row = NONE
        self._its_cuts = 0

    def marked(self, page: Page, paragraphs: Array) -> Page:
        """The same cuts, with an ``EMPTY`` after a row's last, if they are as many as its ``paragraphs``."""
        drops = page.drops
        drops["reason"] = PARAGRAPH
        if not len(drops):
            return page
        starts, counts = groups_of(drops["row"])
        lasts = starts + counts - 1
        if drops["row"][0] == self._last_row:
            counts[0] += self._its_cuts
        self._last_row = drops["row"][-1]
        self._its_cuts = counts[-1]

        times = np.ones(len(drops), np.int64)
        times[lasts[counts == paragraphs[lasts]]] = 2
        order = np.arange(len(drops)).repeat(times)
        drops = drops[order]
        drops["reason"][1:][order[1:] == order[:-1]] = EMPTY
        return Page(drops, *(np.array(ids, object)[order].tolist() for ids in (page.ids, page.other_ids)))


class _Pages:
    """Writes the list, and counts what is in it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.sizes: list[tuple[int, int]] = []
        self.counts = np.zeros(len(REASONS), np.int64)
        self.leaked_records = [NOTHING]
        self.digest = 0

    def write(self, page: Page) -> None:
        drops = page.drops
        for first in range(0, len(drops), _ROWS_IN_A_PAGE):
            some = Page(*(column[first : first + _ROWS_IN_A_PAGE] for column in page))  # type: ignore[arg-type]
            self.sizes.append((self._file.write(pickle.dumps(some)), len(some.drops)))
        self.counts += np.bincount(drops["reason"], minlength=len(REASONS))
        self.leaked_records.append(drops["cause"][drops["reason"] == CONTAMINATED])
        self.digest += int(mix((drops["row"] + 1 << 32 | drops["start"]).astype(np.uint64)).sum())


class _Notes:
    """Writes a note for every row. A bad record, which no segment has, is a cluster of its own and has no lines."""

    def __init__(self, file: BinaryIO, first_row: int) -> None:
        self._file = file
        self._next_row = first_row

    def write(self, notes: Array) -> None:
        if len(notes):
            self.fill_up_to(int(notes["row"][-1]) + 1, notes)

    def fill_up_to(self, end_row: int, known: Array | None = None) -> None:
        notes = _alone(np.arange(self._next_row, end_row))
        if known is not None:
            notes[known["row"] - self._next_row] = known
        for first in range(0, len(notes), _ROWS_IN_A_PAGE):
            pickle.dump(notes[first : first + _ROWS_IN_A_PAGE], self._file)
        self._next_row = end_row


def _alone(rows: Int64s) -> Array:
    notes = np.zeros(len(rows), NOTE)
    notes["row"] = notes["cluster"] = rows
    notes["size"] = 1
    return notes
