"""What needs no database: two documents compared, and the S-curve."""

from typing import Any

import numpy as np

from lshdb.entries import as_content
from lshdb.results import Comparison, CurvePoint, Passage
from lshdb.settings import DEFAULT_MIN_WORDS, check_count, resolve
from lshdb.sketch.jaccard import jaccard
from lshdb.sketch.minhash import estimate, signatures
from lshdb.sketch.shingles import Sets, shingle

_NUM_PERM = 128


def compare(a: Any, b: Any, *, unit: str | None = None, shingle_size: int | None = None) -> Comparison:
    """Two texts, byte strings or sets of items; their type gives the unit.

    >>> compare({1, 2, 3, 4}, {1, 2, 7}).similarity
    0.4
    """
    unit = unit or ("word" if isinstance(a, str) else "byte" if isinstance(a, bytes) else "item")
    settings = resolve({"unit": unit, "shingle_size": shingle_size})
    contents = [as_content(value, settings.unit)[0] for value in (a, b)]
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
    from lshdb.sketch.runs import Query

    found = Query(a, check_count("--min-words", min_words, 1, 100)).evidence([b])
    return [passage for _, evidence in found for passage in Passage.of("b", a, *evidence)]


def s_curve(threshold: float | None = None, *, bands: int | None = None, rows: int | None = None) -> list[CurvePoint]:
    """The chance that a pair becomes a candidate, at similarities 0, 0.05 … 1."""
    banding = resolve({"threshold": threshold, "bands": bands, "rows": rows}).banding
    return [CurvePoint(step / 20, banding.probability(step / 20), *banding) for step in range(21)]
