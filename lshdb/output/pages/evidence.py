"""The pages about passages: a class of texts with their sources, and two texts side by side."""

import os
from typing import NamedTuple

from lshdb.output.pages.essays import Essay
from lshdb.output.pages.marking import Piece
from lshdb.output.pages.rendering import write_page
from lshdb.settings import Settings


class Method(NamedTuple):
    """What the texts were checked against, and how."""

    collection: str
    documents: int
    settings: Settings
    max_gap: int
    max_sources: int | None
    ignore_quotes: bool
    min_containment: float
    has_template: bool
    has_filter: bool


def write_evidence(file: str | os.PathLike[str], method: Method, essays: list[Essay], failures: list[str]) -> None:
    ranked = sorted(essays, key=lambda essay: -essay.copied)
    write_page(
        file,
        "evidence.html",
        title=f"Passages found in {method.collection}",
        method=method,
        essays=ranked,
        failures=failures,
    )


def write_comparison(
    file: str | os.PathLike[str],
    names: tuple[str, str],
    sides: list[tuple[list[Piece], int, int]],
    similarity: float,
    min_words: int,
) -> None:
    write_page(
        file,
        "comparison.html",
        title="Two texts compared",
        names=names,
        sides=sides,
        similarity=similarity,
        min_words=min_words,
    )
