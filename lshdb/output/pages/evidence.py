"""The pages about passages: a class of texts with their sources, and two texts side by side."""

import os
from typing import NamedTuple

from lshdb.output.pages.essays import Cited, Sheet, Side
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
    are_submissions: bool


class Shown(NamedTuple):
    """One file of a work. ``others`` are the first of its sources that are credited with nothing."""

    name: str
    words: int
    shared: int  # of those words, how many any source has
    sheet: Sheet | None  # None if no source is credited
    others: list[Cited]
    other_count: int


class Essay(NamedTuple):
    """A work: one text, or one submission."""

    name: str
    words: int
    share: float
    is_short: bool  # whether it is shorter than a passage
    origins: list[tuple[str, bool]]  # those that are credited, the main one first; each with whether it is a classmate
    weak_count: int  # the sources under the least share that was asked for
    files: list[Shown]


class Pair(NamedTuple):
    """Two works of the class, and the share of each that the other has."""

    names: tuple[str, str]
    shares: tuple[float, float]
    evidence: Essay | None  # the first work, with the second as its only source


class Pairs(NamedTuple):
    """A pair's *share* is the mean of its two."""

    ranked: list[Pair]  # the first of those that share anything
    sharing: int
    total: int  # all the pairs that there are
    usual: float  # the median share
    high: float  # the share that one pair in ten exceeds


def write_evidence(
    file: str | os.PathLike[str], method: Method, essays: list[Essay], pairs: Pairs | None, failures: list[str]
) -> None:
    """``pairs`` is None if the works were not compared with each other."""
    write_page(
        file,
        "evidence.html",
        title=f"Shared passages in {method.collection}",
        method=method,
        essays=sorted(essays, key=lambda essay: (essay.is_short, -essay.share, essay.name)),
        pairs=pairs,
        has_outside_sources=any(not is_classmate for essay in essays for _, is_classmate in essay.origins),
        failures=failures,
    )


def write_comparison(
    file: str | os.PathLike[str], names: tuple[str, str], sides: tuple[Side, Side], similarity: float, min_words: int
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
