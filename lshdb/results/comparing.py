"""How alike two documents are, and how likely the index is to bring them together."""

from typing import NamedTuple


class Comparison(NamedTuple):
    """``containment_a`` is the share of A's shingles that B has too."""

    similarity: float
    estimate: float
    containment_a: float
    containment_b: float


class Explanation(NamedTuple):
    """Each step from two documents to the verdict of a collection. ``colliding`` counts the bands from 0."""

    comparison: Comparison
    unit: str
    shingle_size: int
    tokens_a: list[str]  # the words, characters, bytes, items or tokens of code that count
    tokens_b: list[str]
    shared: list[str]  # These three are shingles.
    only_a: list[str]
    only_b: list[str]
    signature_a: list[int]
    signature_b: list[int]
    agrees: list[bool]  # for each position of the signatures
    bands: int
    rows: int
    colliding: list[int]
    chance: float  # that any band collides, for a pair of this similarity
    threshold: float
    obstacle: str | None = None  # why two stored documents are no pair, whatever their similarity

    @property
    def is_match(self) -> bool:
        return bool(self.colliding) and self.comparison.similarity >= self.threshold and not self.obstacle


class CurvePoint(NamedTuple):
    similarity: float
    probability: float
    bands: int
    rows: int
