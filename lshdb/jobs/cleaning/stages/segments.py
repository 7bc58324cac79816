"""What the sketching tasks leave in the work folder, and how the later tasks read it.

Each piece of the input gets one file, which is a series of *segments*. A segment has as many consecutive rows as a
worker can hold a few numbers for. Its shingle sets, ids and first words come first, since they are written as they
are made. Then come:

- its *nodes*, which are the rows that must be compared. Of exact copies only the best is one, and stands for the
  others;
- the nodes' values for the keys that the ``keep`` rules name;
- its rows, each with its node and its lines in the source. Bad records, which always stay, are left out;
- its *postings*, sorted. Each is one number: the key of one of a node's bands, above that node's place in the segment;
- a directory of the postings, by the first bits of their keys, through which a task reads only its own range of keys.

The nodes are numbered through all segments, in the order of their rows.

When paragraphs are compared, each takes the place of a row here, and has its row's number.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import numpy as np

from lshdb.jobs.tasks.work_folder import WorkFolder
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import Array, Int64s, Ragged, groups_of, is_group_start, slices
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.graph import Graph
from lshdb.sketch.shingles import Sets

PLACE_BITS = 18
# A key has fewer bits than a band's hash. Two that agree by chance only cause a needless comparison.
KEY_BITS = 63 - PLACE_BITS
NONE = -1
TABLE = "segments"  # the name of the file that lists them all
_SHINGLES_AT_A_TIME = 1 << 22
_COST_OF_A_NODE = 64  # in shingles, beside its own
_WINDOW_BITS = 20  # One read of a file stays within a window of 1 MiB,
_WIDEST_GAP = 8192  # and skips no more bytes than this.

# In all three, unless it says otherwise, a start is a place in the piece's file, in bytes.
NODE = np.dtype(
    [
        ("row", "i8"),  # within the piece; ``Segments.nodes`` counts it through all the pieces
        ("first_row", "i8"),  # of those that it stands for
        ("copies", "i4"),  # how many those are
        ("is_leak", "?"),  # whether they hold a benchmark's record
        ("start", "i8"),  # of its shingles, which its confirming hashes follow
        ("weights_start", "i8"),
        ("value_start", "i8"),
        ("id_start", "i8"),
        ("opening_start", "i8"),  # of the first words of a text with its set
        ("scope", "i8"),
        ("shingles", "i4"),
        ("confirm", "i4"),
        ("size", "i4"),  # of its content
        ("value_size", "i4"),
        ("id_size", "i4"),
        ("opening_size", "i4"),
        ("digest", "S16"),  # of its set
    ]
)
ROW = np.dtype(
    [
        ("row", "i4"),  # within the piece
        ("node", "i4"),  # its place in the segment; NONE if it is blank, or is not compared
        ("record", "i4"),  # the benchmark's record that it holds, or NONE
        ("share", "f8"),  # of that record
        ("line", "i8"),  # on which it begins, within its part
        ("lines", "i4"),
        ("id_start", "i8"),
        ("id_size", "i4"),
        # The rest is for a paragraph.
        ("start", "i4"),  # in the row's text, in characters
        ("end", "i4"),
        ("checksum", "u4"),
        ("paragraphs", "i4"),  # how many the row must lose to have no word left; 0 if it cannot
    ]
)
SEGMENT = np.dtype(
    [
        (name, "i8")
        for name in (
            *("piece", "first_row", "first_node"),  # These are known only when all the pieces have been read.
            *("nodes", "rows", "shingles", "directory_bits"),
            *("nodes_start", "rows_start", "postings_start", "directory_start"),
        )
    ]
)


def file_of(piece: int) -> str:
    return f"sketch-{piece}.segments"


class Segments:
    """``table`` has a ``SEGMENT`` for each. Its ``first_row`` is that of its piece."""

    def __init__(self, folder: WorkFolder, settings: Settings) -> None:
        self.table = folder.array(TABLE, SEGMENT)
        self.node_count = int(self.table["nodes"].sum())
        self._folder = folder
        self._settings = settings
        self._first_nodes = self.table["first_node"].copy()

    def rows(self, number: int) -> Array:
        """A segment's ``ROW``s."""
        segment = self.table[number]
        with self._open(segment) as file:
            return _read(file, segment["rows_start"], segment["rows"], ROW)

    def nodes_of(self, number: int) -> Array:
        """All of a segment's ``NODE``s."""
        segment = self.table[number]
        with self._open(segment) as file:
            return _counted_from(
                segment["first_row"], _read(file, segment["nodes_start"], segment["nodes"], NODE).copy()
            )

    def buckets(self, first_key: int, end_key: int) -> Buckets:
        """The postings of all segments in a range of keys."""
        found = []
        for segment in self.table:
            shift = KEY_BITS - int(segment["directory_bits"])
            first_slot = first_key >> shift
            end_slot = ((end_key - 1) >> shift) + 1
            with self._open(segment) as file:
                offsets = _read(file, segment["directory_start"] + 8 * first_slot, end_slot - first_slot + 1, np.int64)
                found.append(
                    _read(file, segment["postings_start"] + 8 * offsets[0], offsets[-1] - offsets[0], np.int64)
                )
        postings = np.concatenate(found)
        keys = postings >> PLACE_BITS
        nodes = self._first_nodes.repeat(list(map(len, found))) + (postings & ((1 << PLACE_BITS) - 1))
        return Buckets(keys, nodes).keep((keys >= first_key) & (keys < end_key))

    def nodes(self, numbers: Int64s) -> Array:
        """The ``NODE``s with these numbers, which must be rising."""
        segments = self.segment_of(numbers)
        starts = self.table["nodes_start"][segments] + (numbers - self._first_nodes[segments]) * NODE.itemsize
        nodes = np.frombuffer(self._gather(segments, starts, np.full(len(numbers), NODE.itemsize)), NODE)
        return _counted_from(self.table["first_row"][segments], nodes)

    def texts(self, segments: Int64s, starts: Int64s, sizes: Int64s) -> list[str]:
        """Ids, values or first words, in the order in which they are stored. ``segments`` has each one's."""
        data = self._gather(segments, starts, sizes)
        return [data[start:end].decode() for start, end in pairwise([0, *sizes.cumsum().tolist()])]

    def sets(self, numbers: Int64s, nodes: Array) -> Sets:
        """For numbers in any order, and their ``NODE``s. The sets are read in the order in which they are stored."""
        segments = self.segment_of(numbers)
        order = np.lexsort((nodes["start"], segments))
        segments = segments[order]
        nodes = nodes[order]
        shingle_counts = nodes["shingles"].astype(np.int64)
        confirm_counts = nodes["confirm"].astype(np.int64)
        values = np.frombuffer(self._gather(segments, nodes["start"], 4 * (shingle_counts + confirm_counts)), np.int32)
        counts_in_turn = np.column_stack([shingle_counts, confirm_counts]).ravel()
        is_confirm = np.tile([False, True], len(nodes)).repeat(counts_in_turn)
        sets = Sets(
            Ragged.from_sizes(values[~is_confirm], shingle_counts),
            Ragged.from_sizes(values[is_confirm], confirm_counts),
            nodes["scope"] if self._settings.scope else None,
        )
        if self._settings.weighted:
            sets.weights = np.frombuffer(self._gather(segments, nodes["weights_start"], 8 * shingle_counts))
        return sets.take(order.argsort())

    def graph(self, numbers: Int64s, nodes: Array) -> Graph:
        return Graph(self.sets(numbers, nodes), self._settings.threshold, self._settings.banding)

    def whole_groups(self, groups: Array) -> Iterator[slice]:
        """Slices of sorted values that never part equal ones. Each is of about as many nodes as a task can hold."""
        starts, sizes = groups_of(groups)
        cost_of_a_node = int(self.table["shingles"].sum()) // max(self.node_count, 1) + _COST_OF_A_NODE
        for part in slices(sizes, _SHINGLES_AT_A_TIME // cost_of_a_node + 1):
            yield slice(starts[part.start], starts[part.stop - 1] + sizes[part.stop - 1])

    def segment_of(self, numbers: Int64s) -> Int64s:
        return self._first_nodes.searchsorted(numbers, "right") - 1

    def _gather(self, segments: Int64s, starts: Int64s, sizes: Int64s) -> bytearray:
        """Stretches of bytes, end to end. They must be in the order of the files.

        Those that lie near each other are read together.
        """
        ends = starts + sizes
        begins_a_read = is_group_start(starts >> _WINDOW_BITS) | (starts - np.roll(ends, 1) > _WIDEST_GAP)
        gathered = bytearray()
        for first, count in zip(*(column.tolist() for column in groups_of(segments)), strict=True):
            reads = first + 1 + begins_a_read[first + 1 : first + count].nonzero()[0]
            spans = list(zip(starts[first : first + count].tolist(), ends[first : first + count].tolist(), strict=True))
            with self._open(self.table[segments[first]]) as file:
                for begin, stop in pairwise([0, *(reads - first).tolist(), count]):
                    origin = spans[begin][0]
                    block = os.pread(file, spans[stop - 1][1] - origin, origin)
                    gathered += b"".join([block[start - origin : end - origin] for start, end in spans[begin:stop]])
        return gathered

    @contextmanager
    def _open(self, segment: np.void) -> Iterator[int]:
        file = os.open(self._folder.file(file_of(segment["piece"])), os.O_RDONLY)
        try:
            yield file
        finally:
            os.close(file)


def as_one(values: Iterable[str | None]) -> str:
    """A row's values for the keys of the ``keep`` rules, as they are stored. None of them has a NUL."""
    return "\0".join(value or "" for value in values)


def by_key(stored: list[str]) -> list[Sequence[str]]:
    """From what ``as_one`` gave for some rows: for each key, those rows' values."""
    return list(zip(*(values.split("\0") for values in stored), strict=True))


def distinct_sets(nodes: Array) -> tuple[Int64s, Int64s]:
    """The place of the first ``NODE`` that has each set, rising; and for each node, which of those it shares."""
    _, firsts, inverse = np.unique(nodes["digest"], return_index=True, return_inverse=True)
    order = firsts.argsort()
    return firsts[order], order.argsort()[inverse]


def _counted_from(first_rows: Int64s, nodes: Array) -> Array:
    nodes["row"] += first_rows
    nodes["first_row"] += first_rows
    return nodes


def _read(file: int, start: int, count: int, dtype: np.dtype[np.void] | type) -> Array:
    return np.frombuffer(os.pread(file, count * np.dtype(dtype).itemsize, start), dtype)
