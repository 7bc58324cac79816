"""Each checked text beside its sources, with the shared passages marked."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from lshdb.output.pages.marking import Piece, side_by_side
from lshdb.output.pages.rendering import write_page
from lshdb.results import Comparison, Passage

_SOURCES_SHOWN = 20


class Finding(NamedTuple):
    id: str
    containment: float
    passages: int
    query: list[Piece]
    source: list[Piece]


class Checked(NamedTuple):
    name: str
    findings: list[Finding]
    others: list[tuple[str, float]]  # sources that are only listed


def write_evidence(
    file: str | os.PathLike[str],
    title: str,
    checks: Iterable[tuple[str, str, list[Passage]]],
    texts: Callable[[list[str]], dict[str, str]],
) -> None:
    """``checks`` gives each query's name, text and passages; ``texts`` fetches sources by id."""

    def checked() -> Iterator[Checked]:
        for name, query, passages in checks:
            sources = [(key, list(runs)) for key, runs in groupby(passages, attrgetter("id"))]
            stored = texts([key for key, _ in sources[:_SOURCES_SHOWN]])
            findings = [
                Finding(key, runs[0].containment, len(runs), *side_by_side(query, stored.get(key, ""), runs))
                for key, runs in sources[:_SOURCES_SHOWN]
            ]
            yield Checked(name, findings, [(key, runs[0].containment) for key, runs in sources[_SOURCES_SHOWN:]])

    ranked = sorted(checked(), key=lambda check: -check.findings[0].containment if check.findings else 0)
    write_page(file, "evidence.html", title=title, checks=ranked)


def write_comparison(
    file: str | os.PathLike[str],
    names: tuple[str, str],
    sides: tuple[list[Piece], list[Piece]],
    comparison: Comparison,
    min_words: int,
) -> None:
    write_page(
        file,
        "comparison.html",
        title="Two texts compared",
        names=names,
        sides=sides,
        comparison=comparison,
        min_words=min_words,
    )
