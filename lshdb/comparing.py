"""What needs no database: two documents compared, and the S-curve."""

import os
from typing import Any

import numpy as np

from lshdb.records.contents import as_content, split_items
from lshdb.results import Comparison, CurvePoint, Passage
from lshdb.settings import DEFAULT_MIN_WORDS, check_count, resolve
from lshdb.sketch.joins.jaccard import jaccard
from lshdb.sketch.minhash import estimate, signatures
from lshdb.sketch.shingles import Sets, shingle
from lshdb.spelling import option

_NUM_PERM = 128


def compare(a: Any, b: Any, *, unit: str | None = None, shingle_size: int | None = None) -> Comparison:
    """Two texts, byte strings or sets of items; their type gives the unit.

    >>> compare({1, 2, 3, 4}, {1, 2, 7}).similarity
    0.4
    """
    unit = unit or ("word" if isinstance(a, str) else "byte" if isinstance(a, bytes) else "item")
    settings = resolve({"unit": unit, "shingle_size": shingle_size})
    values = [split_items(value) if unit == "item" and isinstance(value, str) else value for value in (a, b)]
    contents = [as_content(value, settings.unit)[0] for value in values]
    return compare_sets(shingle(contents, settings.unit, settings.shingle_size), _NUM_PERM)


def compare_sets(sets: Sets, num_perm: int) -> Comparison:
    similarity = float(jaccard(sets, np.array([0]), np.array([1]))[0])
    size_a, size_b = sets.shingles.sizes.tolist()
    shared = round(similarity * (size_a + size_b) / (1 + similarity))
    estimated = float(estimate(*signatures(sets.shingles, num_perm)))
    return Comparison(similarity, estimated, shared / max(size_a, 1), shared / max(size_b, 1))


def shared_passages(a: str, b: str, *, min_words: int = DEFAULT_MIN_WORDS) -> list[Passage]:
    """The maximal runs of words that ``a``, the query, shares with ``b``, the source.

    >>> [p.text for p in shared_passages("So: to be, or not to be?", "TO BE OR NOT TO BE", min_words=4)]
    ['to be, or not to be']
    """
    from lshdb.sketch.passages.runs import Query

    found = Query(a, check_count(option("min_words"), min_words, 1, 100)).evidence([b])
    return [passage for _, evidence in found for passage in Passage.of("b", a, *evidence)]


def compare_report(
    a: str,
    b: str,
    file: str | os.PathLike[str],
    *,
    names: tuple[str, str] = ("A", "B"),
    min_words: int = DEFAULT_MIN_WORDS,
    comparison: Comparison | None = None,
) -> None:
    """Write a page of two texts side by side, with their shared passages marked, under the figures of ``compare``."""
    from lshdb.output.pages.evidence import write_comparison
    from lshdb.output.pages.marking import side_by_side

    sides = side_by_side(a, b, shared_passages(a, b, min_words=min_words))
    write_comparison(file, names, sides, comparison or compare(a, b), min_words)


def s_curve(threshold: float | None = None, *, bands: int | None = None, rows: int | None = None) -> list[CurvePoint]:
    """The chance that a pair becomes a candidate, at similarities 0, 0.05 … 1."""
    banding = resolve({"threshold": threshold, "bands": bands, "rows": rows}).banding
    return [CurvePoint(step / 20, banding.probability(step / 20), *banding) for step in range(21)]
