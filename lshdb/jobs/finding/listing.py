"""Puts the list of ``find`` together: every row that has a near-duplicate, with the largest cluster first."""

from __future__ import annotations

from typing import Any

import numpy as np

from lshdb.jobs.cleaning.coordinator import Coordinator
from lshdb.jobs.cleaning.shards import Shard
from lshdb.jobs.cleaning.stages.dropping import MEMBER, Decided
from lshdb.jobs.cleaning.stages.judging import Verdicts
from lshdb.jobs.cleaning.stages.segment_writer import CHARACTERS_OF_AN_OPENING
from lshdb.jobs.cleaning.stages.segments import Segments
from lshdb.results import Caption, Found
from lshdb.sketch.arrays.ragged import Array, Int64s, is_group_start
from lshdb.sources.files import is_table
from lshdb.spool import Spool

_ROWS_AT_A_TIME = 1 << 14


class Listing:
    """``members`` has a ``MEMBER`` for each row of the list, in its order. ``good_rows`` has a count for each shard."""

    def __init__(self, coordinator: Coordinator, segments: Segments, verdicts: Verdicts) -> None:
        self.coordinator = coordinator
        self._segments = segments
        self._shards = coordinator.shards.all
        self._first_rows = np.array([shard.first_row for shard in self._shards], np.int64)
        self.good_rows = np.zeros(len(self._shards), np.int64)

        found = [np.empty(0, MEMBER)]
        for number, piece in enumerate(segments.table["piece"].tolist()):
            layout = coordinator.layouts[piece]
            found.append(Decided(segments, number, verdicts, layout).members())
            np.add.at(self.good_rows, self.shards_of(segments.rows(number)["row"] + np.int64(layout.first_row)), 1)
        members = np.concatenate(found)
        is_dropped = members["keeper"] != members["row"]
        self.duplicates = int(is_dropped.sum())
        # Within a cluster, each kept row is followed by those that are dropped for it.
        self.members = members[np.lexsort((is_dropped, members["keeper"], members["cluster"], -members["size"]))]

    def shards_of(self, rows: Int64s) -> Int64s:
        return self._first_rows.searchsorted(rows, "right") - 1

    def spooled(self, identical: list[list[Shard]]) -> tuple[Spool[Found], Spool[Caption]]:
        """The groups of ``identical`` files, which could not be read, come last. ``clean`` would keep them all."""
        rows = Spool[Found](_ROWS_AT_A_TIME)
        captions = Spool[Caption](_ROWS_AT_A_TIME)
        clusters = is_group_start(self.members["cluster"]).cumsum()
        for start in range(0, len(self.members), _ROWS_AT_A_TIME):
            part = slice(start, start + _ROWS_AT_A_TIME)
            some_rows, some_captions = self._page(self.members[part], clusters[part])
            rows.extend(some_rows)
            captions.extend(some_captions)

        first_number = int(clusters.max(initial=0)) + 1
        for cluster, files in enumerate(sorted(identical, key=len, reverse=True), first_number):
            rows.extend([Found(cluster, shard.label, 0, None, True, 1.0) for shard in files])
            captions.extend([Caption(shard.name, "", len(files), True) for shard in files])
        return rows, captions

    def _page(self, members: Array, clusters: Int64s) -> tuple[list[Found], list[Caption]]:
        rows = []
        captions = []
        for cluster, shard_number, (row, keeper, similarity, size), key, opening in zip(
            clusters.tolist(),
            self.shards_of(members["row"]).tolist(),
            members[["row", "keeper", "similarity", "size"]].tolist(),
            self._texts(members, "id"),
            self._texts(members, "opening"),
            strict=True,
        ):
            shard = self._shards[shard_number]
            place = row - shard.first_row
            is_kept = keeper == row
            rows.append(Found(cluster, shard.label, place, key or None, is_kept, None if is_kept else similarity))
            shown = opening + "…" * (len(opening) == CHARACTERS_OF_AN_OPENING) if has_rows(shard) else ""
            captions.append(Caption(name_of(shard, place, key), shown, size, False))
        return rows, captions

    def _texts(self, members: Array, name: str) -> Any:
        """The ids or the openings. They are read in the order in which they are stored."""
        starts = members[f"{name}_start"]
        order = np.lexsort((starts, members["segment"]))
        texts = np.empty(len(members), object)
        texts[order] = self._segments.texts(members["segment"][order], starts[order], members[f"{name}_size"][order])
        return texts


def has_rows(shard: Shard) -> bool:
    return shard.file is None or is_table(shard.kind)


def name_of(shard: Shard, row: int, key: str) -> str:
    """Such as ``drafts/report.pdf``, or for the row of a table ``news.csv:41 (a-17)``."""
    if not has_rows(shard):
        return shard.name
    return f"{shard.name}:{row} ({key})" if key else f"{shard.name}:{row}"
