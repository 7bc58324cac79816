"""The page about a whole collection. Its size does not depend on the collection's."""

import os
from collections import Counter
from typing import NamedTuple

from lshdb.postgres.session import Session
from lshdb.report.marking import Piece, differences, item_differences
from lshdb.report.pages import write_page
from lshdb.store import reading, statistics, surveying
from lshdb.store.generations import Generation

_CLUSTERS, _MEMBERS, _PAIRS = 8, 12, 10
_SIZE_CLASSES = [
    (2, "2"),
    (3, "3"),
    (5, "4–5"),
    (10, "6–10"),
    (100, "11–100"),
    (1000, "101–1k"),
    (2**63, "over 1k"),
]
_METADATA_SHOWN = 300


class Side(NamedTuple):
    id: str
    metadata: str
    pieces: list[Piece]


def write_overview(file: str | os.PathLike[str], session: Session, generation: Generation) -> None:
    settings = generation.settings

    def sides(id_a: str, id_b: str) -> list[Side]:
        records = reading.records(session, generation, [id_a, id_b])
        a, b = (record.content(settings) for record in records)
        marked: tuple[list[Piece], list[Piece]] = [], []
        if isinstance(a, str) and isinstance(b, str):
            marked = differences(a, b)
        elif isinstance(a, list) and isinstance(b, list):
            marked = item_differences(a, b)
        return [
            Side(record.id, _shortened(record.metadata), pieces) for record, pieces in zip(records, marked, strict=True)
        ]

    survey = surveying.survey(session, generation, _PAIRS)
    sizes: Counter[str] = Counter()
    for size, count in statistics.cluster_sizes(session, generation).items():
        sizes[next(label for most, label in _SIZE_CLASSES if size <= most)] += count
    write_page(
        file,
        "overview.html",
        title=f"Near-duplicates in {generation.name}",
        stats=statistics.stats(session, generation),
        sampled=survey.sampled,
        histogram=[*((f"{low:.3g}", count) for low, count in survey.histogram), ("same", survey.identical)],
        curve=[(step / 100, settings.banding.probability(step / 100)) for step in range(101)],
        sizes=[(label, sizes[label]) for _, label in _SIZE_CLASSES],
        clusters=[
            (size, ids, sides(ids[0], ids[-1]))
            for size, ids in statistics.largest_clusters(session, generation, _CLUSTERS, _MEMBERS)
        ],
        pairs=[(pair.similarity, sides(pair.id_a, pair.id_b)) for pair in survey.closest],
    )


def _shortened(metadata: str) -> str:
    return "" if metadata == "{}" else metadata[:_METADATA_SHOWN] + "…" * (len(metadata) > _METADATA_SHOWN)
