"""Descriptions of a whole collection: its statistics, its report, and how other settings would do."""

from collections.abc import Sequence
from typing import NamedTuple

from lshdb.results.documents import Document


class CollectionInfo(NamedTuple):
    name: str
    documents: int
    threshold: float
    unit: str
    shingle_size: int
    bands: int
    rows: int
    passages: bool
    min_words: int | None
    store_text: bool


class Stats(NamedTuple):
    """``table_bytes`` and ``node_bytes`` cover all collections; ``bytes_per_document`` is their mean."""

    name: str
    documents: int
    distinct_sets: int
    blank: int
    clusters: int
    clustered: int
    largest_cluster: int
    duplicate_rate: float
    threshold: float
    unit: str
    shingle_size: int
    bands: int
    rows: int
    min_words: int | None
    store_text: bool
    recall: float
    bytes_per_document: int
    table_bytes: dict[str, int]
    node_bytes: dict[str, int]
    hottest_buckets: list[int]
    following: str | None
    backlog: int | None
    ignore: Sequence[str]
    templates: int
    language: str | None
    word_rules: int
    scope: Sequence[str]
    duplicates: int  # that dedup would drop
    duplicates_estimated: bool
    weighted: bool
    containment: bool
    names: bool
    role: Sequence[str]
    advice: str | None  # that of the view ``lshdb.health``


class Relative(NamedTuple):
    """A member of a cluster, beside one that it matches: the one that ``dedup`` would drop it for, if any."""

    document: Document
    is_kept: bool
    match: Document
    similarity: float


class Family(NamedTuple):
    size: int
    dropped: int
    members: list[Relative]  # the oldest


class Survey(NamedTuple):
    """How a collection's pairs and clusters are spread, with examples. The report draws it."""

    histogram: list[tuple[float, int]]  # each bin's lowest similarity, and its pairs of different sets
    identical: int  # pairs
    sampled: bool  # whether some counts are scaled up from a sample of a large cluster
    cluster_sizes: dict[int, int]  # how many clusters there are of each size
    closest: list[tuple[float, list[Document]]]  # pairs of different sets, each from another cluster
    largest: list[tuple[int, list[str], list[Document]]]  # a cluster's size, its oldest ids, and two that match
    weakest: list[tuple[float, list[Document]]]  # the pairs nearest to the threshold, each from another cluster
    near_misses: list[tuple[float, list[Document]]]  # some just below it
    families: list[Family]  # the largest clusters


class Trial(NamedTuple):
    """Some settings, measured on a sample. ``precision``, ``truth_recall`` and ``f1`` need known pairs."""

    threshold: float
    bands: int
    rows: int
    pairs: int
    recall: float | None
    candidates_per_pair: float | None
    estimate_error: float | None
    precision: float | None
    truth_recall: float | None
    f1: float | None
    unit: str
    shingle_size: int


class Tuning(NamedTuple):
    """With known pairs the best trial comes first. ``command`` applies it, and is empty if it is in force."""

    sampled: int
    queries: int
    median_shingles: int
    trials: list[Trial]
    advice: list[str]
    command: str
