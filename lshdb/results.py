"""What the public methods return: named tuples, so ``pandas.DataFrame(rows)`` works."""

from collections import namedtuple
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, Self


class Match(NamedTuple):
    id: str
    similarity: float
    metadata: dict[str, Any]


class QueryMatch(NamedTuple):
    query: str
    id: str
    similarity: float
    metadata: dict[str, Any]


class Pair(NamedTuple):
    id_a: str
    id_b: str
    similarity: float


class PairWithText(NamedTuple):
    """A text is None for bytes, or if it is not stored. The ``verdict`` is "same" or None."""

    id_a: str
    id_b: str
    similarity: float
    text_a: Any
    text_b: Any
    verdict: str | None


class ReviewResult(NamedTuple):
    """The pairs that were given each verdict, and those whose stored verdict an empty one withdrew."""

    same: int
    different: int
    withdrawn: int


class Member(NamedTuple):
    cluster: str
    id: str
    size: int


class Duplicate(NamedTuple):
    id: str
    duplicate_of: str
    similarity: float


class Document(NamedTuple):
    """``text`` is a list for items, a dictionary for weighted ones, bytes for bytes, or None if it is not stored."""

    id: str
    text: str | list[str] | dict[str, float] | bytes | None
    metadata: dict[str, Any]


class Signature(NamedTuple):
    id: str
    signature: list[int]


@cache
def features_of_length(length: int) -> Any:
    """The type of a signature as features: its id, and then the fields ``h0``, ``h1`` and so on."""
    return namedtuple("Features", ["id", *(f"h{position}" for position in range(length))])


class AddResult(NamedTuple):
    """``repeated`` counts the records whose id had come before in the same call."""

    added: int
    updated: int
    unchanged: int
    rejected: int
    repeated: int
    duplicates: list[Duplicate]


class Place(NamedTuple):
    file: str | None
    row: int | None
    id: str | None


class Dropped(NamedTuple):
    """``row`` counts a file's records from 0. The other is the row that stays, or the benchmark's record.

    For the reason ``paragraph`` the row stays, less one paragraph. For ``empty`` it goes, having lost them all.
    """

    file: str | None
    row: int
    reason: str
    other_file: str | None
    other_row: int | None
    similarity: float | None
    id: str | None
    other_id: str | None


class Annotation(NamedTuple):
    lshdb_cluster: str
    lshdb_cluster_size: int
    lshdb_drop: str | None


class Paragraph(NamedTuple):
    """One that was cut. Its ``start`` and ``end`` count the characters of the row's text."""

    file: str | None
    row: int
    start: int
    end: int


class LeakedRecord(NamedTuple):
    """A benchmark's record, and how many ``rows`` were dropped for it."""

    rows: int
    file: str | None
    row: int | None
    id: str | None
    text: str


class LargestCluster(NamedTuple):
    """With its first row, and how that row's text begins."""

    size: int
    file: str | None
    row: int
    opening: str


@dataclass(frozen=True)
class CleanResult(Sequence[Dropped]):
    """The dropped rows in order, then the paragraphs that were cut; and the counts.

    ``too_short`` has each unchecked record's file, row and text. ``leaks`` counts the rows of each benchmark.
    ``annotations`` has one for every row, if they were asked for and no files were written.
    """

    read: int
    duplicates: int
    contaminated: int
    paragraphs: int
    emptied: int  # rows that were dropped since cuts left them no words
    rejected: int
    too_short: list[tuple[str | None, int | None, str]]
    leaks: dict[str, int]
    leaked_records: list[LeakedRecord] = field(repr=False)
    largest_cluster: LargestCluster | None
    dropped: Sequence[Dropped]
    annotations: Sequence[Annotation] = field(repr=False)
    cuts: Sequence[Paragraph] = field(repr=False)

    @property
    def kept(self) -> int:
        return self.read - self.duplicates - self.contaminated - self.emptied

    @property
    def positions(self) -> list[int]:
        """For one table: the rows to drop."""
        return sorted(row.row for row in self if row.reason != "paragraph")

    def positions_in(self, file: object) -> list[int]:
        """The rows to drop from one file; or from the table of that name, or at that place in a list."""
        return sorted(row.row for row in self if row.reason != "paragraph" and row.file == str(file))

    def to_dict(self) -> dict[str, list[Any]]:
        """The list by columns, for a data frame. It has them all even if it is empty."""
        columns = list(zip(*self, strict=True)) or [()] * len(Dropped._fields)
        return {name: list(column) for name, column in zip(Dropped._fields, columns, strict=True)}

    def __len__(self) -> int:
        return len(self.dropped)

    def __iter__(self) -> Iterator[Dropped]:
        return iter(self.dropped)

    def __getitem__(self, index: Any) -> Any:
        return self.dropped[index]


class Found(NamedTuple):
    """A document or a row that has a near-duplicate. The clusters are numbered from 1, the largest first.

    ``kept`` says whether ``clean`` would keep it. ``similarity`` is to the one that is kept in its place.
    """

    cluster: int
    file: str | None
    row: int
    id: str | None
    kept: bool
    similarity: float | None


class Caption(NamedTuple):
    """How a ``Found`` is shown to people: by a short name, and for a table's row by how its text begins."""

    name: str
    opening: str
    cluster_size: int
    is_unread: bool  # whether it could not be read, and is identical to the others of its cluster


class Unreadable(NamedTuple):
    file: str
    name: str  # from the folder that holds all the sources
    reason: str


class MorePairs(NamedTuple):
    """How many more pairs this lower threshold would give."""

    threshold: float
    pairs: int
    is_estimate: bool


@dataclass(frozen=True)
class FindResult(Sequence[Found]):
    """The rows, a cluster at a time; and what else ``find`` has learnt. ``captions`` has one for each row."""

    threshold: float
    read: int  # the documents and rows that were compared
    clusters: int
    duplicates: int  # that ``clean`` would drop
    unreadable: list[Unreadable]  # whole files
    rejected: int  # the bad records of the other files
    first_rejected: list[str]  # the messages of a few of those
    more_pairs: list[MorePairs]
    advice: list[str]
    rows: Sequence[Found]
    captions: Sequence[Caption] = field(repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Found]:
        return iter(self.rows)

    def __getitem__(self, index: Any) -> Any:
        return self.rows[index]


class Status(NamedTuple):
    """How far ``clean`` or ``find`` has come. Each stage goes through the input. ``fraction`` is that of them all."""

    stage: str
    bytes_done: int
    bytes: int
    fraction: float


class SyncResult(NamedTuple):
    """``spared`` counts the documents that stayed only because a rejected record may have been theirs."""

    added: int
    updated: int
    unchanged: int
    removed: int
    rejected: int = 0
    repeated: int = 0
    spared: int = 0


class Passage(NamedTuple):
    id: str
    containment: float
    query_start: int
    query_end: int
    source_start: int
    source_end: int
    text: str

    @classmethod
    def of(cls, id: str, query: str, containment: float, runs: list[list[int]]) -> list[Self]:
        return [cls._make((id, containment, *run, query[run[0] : run[1]])) for run in runs]


class QueryPassage(NamedTuple):
    query: str
    id: str
    containment: float
    query_start: int
    query_end: int
    source_start: int
    source_end: int
    text: str


class PassageSummary(NamedTuple):
    """``status`` is copied, clean, empty or unreadable.

    ``sources`` counts those that it takes to explain the ``copied`` share of its words.
    """

    query: str
    status: str
    words: int | None
    copied: float | None
    sources: int | None
    best_source: str | None


class SourceShare(NamedTuple):
    """The share of a text's words, or of a submission's, that lie in passages which this source has too."""

    query: str
    source: str
    share: float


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


class CurvePoint(NamedTuple):
    similarity: float
    probability: float
    bands: int
    rows: int


AWAITING_SOURCE = "documents awaiting their source"  # the problem that no repair can mend


class Problem(NamedTuple):
    """``ids`` names the first hundred documents concerned, for the kinds of damage that lie in a document."""

    collection: str | None
    problem: str
    found: int
    repaired: bool = False
    ids: Sequence[str] = ()


class SchemaStatus(NamedTuple):
    """``current`` is None in a database that lshdb has not set up."""

    current: str | None
    latest: str


class UpgradeNote(NamedTuple):
    """One thing that an upgrade would do or meet. The ``kind`` is "step", "obstacle", "kept" or "wait"."""

    kind: str
    text: str


class QueryResult(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]
