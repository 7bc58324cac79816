"""The page about a whole collection. Its size does not depend on the collection's."""

import json
import os
from collections import Counter
from typing import NamedTuple

from lshdb.output.pages.marking import Piece, differences, item_differences
from lshdb.output.pages.rendering import write_page
from lshdb.results import Document, Stats, Survey
from lshdb.settings import Settings
from lshdb.sketch.banding import Banding

_CLUSTERS, _PAIRS = 8, 5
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


def write_overview(file: str | os.PathLike[str], stats: Stats, survey: Survey, settings: Settings) -> None:
    def shown(pairs: list[tuple[float, list[Document]]]) -> list[tuple[float, list[Side]]]:
        return [(similarity, sides_of(two, settings)) for similarity, two in pairs[:_PAIRS]]

    sizes: Counter[str] = Counter()
    for size, count in survey.cluster_sizes.items():
        sizes[next(label for most, label in _SIZE_CLASSES if size <= most)] += count
    write_page(
        file,
        "overview.html",
        title=f"Near-duplicates in {stats.name}",
        stats=stats,
        settings=settings,
        sampled=survey.sampled,
        histogram=[*((f"{low:.3g}", count) for low, count in survey.histogram), ("same", survey.identical)],
        curve=[(step / 100, Banding(stats.bands, stats.rows).probability(step / 100)) for step in range(101)],
        sizes=[(label, sizes[label]) for _, label in _SIZE_CLASSES],
        has_text=settings.store_text and settings.unit != "byte",
        clusters=[
            (family, [(member, sides_of([member.document, member.match], settings)) for member in family.members])
            for family in survey.families[:_CLUSTERS]
        ],
        pairs=[
            (
                "above",
                "Just above the threshold",
                "The least alike of those that count as duplicates.",
                shown(survey.weakest),
            ),
            (
                "below",
                "Just below the threshold",
                "From a sample: alike, and yet neither is dropped for the other.",
                shown(survey.near_misses),
            ),
            ("closest", "Closest pairs", "Identical sets aside.", shown(survey.closest)),
        ],
    )


def sides_of(documents: list[Document], settings: Settings) -> list[Side]:
    a, b = (document.text for document in documents)
    marked: tuple[list[Piece], list[Piece]] = [], []
    if isinstance(a, str) and isinstance(b, str):
        marked = differences(a, b, 1 if settings.unit == "char" else settings.shingle_size, settings.rules)
    elif isinstance(a, list) and isinstance(b, list):
        marked = item_differences(a, b)
    elif isinstance(a, dict) and isinstance(b, dict):
        marked = item_differences(*([f"{item} × {weight:.12g}" for item, weight in side.items()] for side in (a, b)))
    return [Side(document.id, _shortened(document), pieces) for document, pieces in zip(documents, marked, strict=True)]


def _shortened(document: Document) -> str:
    metadata = json.dumps(document.metadata, ensure_ascii=False) if document.metadata else ""
    return metadata[:_METADATA_SHOWN] + "…" * (len(metadata) > _METADATA_SHOWN)
