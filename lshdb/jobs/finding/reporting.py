"""Gathers what the page of ``find`` shows. Only sets were kept of the texts, so those on the page are read again."""

from __future__ import annotations

from collections import defaultdict
from itertools import groupby, islice

import numpy as np

from lshdb.jobs.cleaning.pieces import Part
from lshdb.jobs.cleaning.rows import Rows
from lshdb.jobs.finding.listing import Listing, name_of
from lshdb.jobs.pipeline.read import Reader
from lshdb.output.pages.found import Cluster, Member, write_found
from lshdb.results import Document, FindResult

_CLUSTERS_SHOWN = 200
_MEMBERS_SHOWN = 20  # of each
_BYTES_HELD = 64 << 20  # Texts beyond this are shown only by their names.


def write_report(file: str, result: FindResult, listing: Listing, near_misses: list[tuple[float, int, int]]) -> None:
    by_cluster = groupby(enumerate(zip(result, result.captions, strict=True)), lambda placed: placed[1][0].cluster)
    shown = [list(islice(members, _MEMBERS_SHOWN)) for _, members in islice(by_cluster, _CLUSTERS_SHOWN)]
    # For each dropped member, by its place in the list: its row, and the row that is kept for it.
    pair_at = {
        place: listing.members[["row", "keeper"]][place].tolist()
        for members in shown
        for place, (found, _) in members
        if not found.kept
    }
    documents = _read_again(
        listing, {row for pair in [*pair_at.values(), *(m[1:] for m in near_misses)] for row in pair}
    )

    clusters = []
    for members in shown:
        _, (first, caption) = members[0]
        described = [
            Member(caption.name, caption.opening, found.similarity, [documents[row] for row in pair_at.get(place, ())])
            for place, (found, caption) in members
        ]
        clusters.append(Cluster(first.cluster, caption.cluster_size, caption.is_unread, described))
    pairs = [(similarity, [documents[a], documents[b]]) for similarity, a, b in near_misses]
    write_found(file, result, listing.coordinator.method.settings, clusters, pairs)


def _read_again(listing: Listing, rows: set[int]) -> dict[int, Document]:
    """Each is named as in the list. It has no text if its source cannot be read twice, or if the room is used up."""
    shards = listing.coordinator.shards
    settings = listing.coordinator.method.settings
    rows_of = defaultdict(set)
    for row, number in zip(rows, listing.shards_of(np.array(list(rows), np.int64)).tolist(), strict=True):
        rows_of[number].add(row - shards.all[number].first_row)

    documents: dict[int, Document] = {}
    room = _BYTES_HELD
    for number, wanted in sorted(rows_of.items()):
        shard = shards.all[number]
        documents |= {shard.first_row + row: Document(name_of(shard, row, ""), None, {}) for row in wanted}
        for entry in Reader(Rows(shards.files, [Part(shard, None, 0, 0)]), settings, skip_bad=True).entries():
            if entry.record in wanted:
                wanted.remove(entry.record)
                room -= len(entry.body)
                text = entry.content if room > 0 else None
                documents[shard.first_row + entry.record] = Document(name_of(shard, entry.record, entry.id), text, {})
            if not wanted:
                break
    return documents
