"""The fourth stage of ``clean``. Each task turns the verdicts on one piece's nodes into the list of its dropped rows.

A row is dropped for a *cause*. That is the number of the row that stays in its place; or ``~n``, which is negative, for
the n-th cause from outside. The benchmarks' records are counted first among those, and then the remembered rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lshdb.jobs.cleaning.stages.judging import VERDICT, Verdicts
from lshdb.jobs.cleaning.stages.linking import RECALLED_NODES
from lshdb.jobs.cleaning.stages.segments import Segments
from lshdb.jobs.tasks.running import Task
from lshdb.jobs.tasks.work_folder import WorkFolder
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import Array, Int64s

RECALLED_VERDICTS = "recalled-verdicts"  # the file with a ``VERDICT`` for each recalled node, whose keeper is a cause
DROP = np.dtype([("row", "i8"), ("cause", "i8"), ("similarity", "f8"), ("line", "i8"), ("lines", "i8")])
_DROPS_AT_A_TIME = 1 << 14


class Starts(NamedTuple):
    """For each part of a piece: its first row within the piece, and the lines of its file that come before it."""

    rows: Int64s
    lines: Int64s


def list_drops(task: Task, settings: Settings, piece: int, starts: Starts) -> str:
    """Write a ``DROP`` for each dropped row, in order, and return the name of that file."""
    segments = Segments(task.folder, settings)
    judged = Verdicts(task.folder)
    recalled_nodes = task.folder.array(RECALLED_NODES, np.int64)
    recalled_verdicts = task.folder.array(RECALLED_VERDICTS, VERDICT)
    name = f"{task.name}.drops"
    with task.folder.writing(name) as file:
        for segment in segments.table[segments.table["piece"] == piece]:
            first_node = segment["first_node"]
            verdicts = judged.of(first_node + np.arange(segment["nodes"]), segments.nodes_of(segment)["row"])
            recalled = slice(*recalled_nodes.searchsorted([first_node, first_node + segment["nodes"]]))
            verdicts[recalled_nodes[recalled] - first_node] = recalled_verdicts[recalled]
            file.write(_drops(segments.rows(segment), verdicts, segment["first_row"], starts).tobytes())
    return name


def _drops(rows: Array, verdicts: Array, first_row: int, starts: Starts) -> Array:
    """From a segment's ``ROW``s, and the verdicts on its nodes."""
    drops = np.empty(len(rows), DROP)
    drops["row"] = rows["row"] + np.int64(first_row)
    drops["line"] = rows["line"] + starts.lines[starts.rows.searchsorted(rows["row"], "right") - 1]
    drops["lines"] = rows["lines"]
    # A contaminated row has its cause in place of a node.
    drops["cause"] = rows["node"]
    drops["similarity"] = rows["share"]
    has_node = rows["node"] >= 0
    own_verdicts = verdicts[rows["node"][has_node]]
    drops["cause"][has_node] = own_verdicts["keeper"]
    drops["similarity"][has_node] = own_verdicts["similarity"]
    dropped: Array = drops[drops["cause"] != drops["row"]]
    return dropped


def read_drops(folder: WorkFolder, name: str) -> Iterator[Array]:
    """Those of one file, a few at a time."""
    with open(folder.file(name), "rb") as file:
        while data := file.read(_DROPS_AT_A_TIME * DROP.itemsize):
            yield np.frombuffer(data, DROP)
