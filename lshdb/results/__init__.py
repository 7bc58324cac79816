"""What the public methods return. Rows are named tuples, so ``pandas.DataFrame(rows)`` works."""

from lshdb.results.cleaning import (
    Annotation,
    CleanResult,
    Dropped,
    LargestCluster,
    LeakedRecord,
    Paragraph,
    Place,
    Status,
)
from lshdb.results.comparing import Comparison, CurvePoint, Explanation
from lshdb.results.documents import AddResult, Document, Duplicate, Signature, SyncResult, features_of_length
from lshdb.results.finding import Caption, FindResult, Found, MorePairs, Unreadable
from lshdb.results.matches import Match, Member, Pair, PairWithText, QueryMatch, ReviewResult
from lshdb.results.passages import Passage, PassageSummary, QueryPassage, SourceShare
from lshdb.results.surveys import CollectionInfo, Family, Relative, Stats, Survey, Trial, Tuning
from lshdb.results.upkeep import AWAITING_SOURCE, Problem, QueryResult, SchemaStatus, UpgradeNote

__all__ = [
    "AWAITING_SOURCE",
    "AddResult",
    "Annotation",
    "Caption",
    "CleanResult",
    "CollectionInfo",
    "Comparison",
    "CurvePoint",
    "Document",
    "Dropped",
    "Duplicate",
    "Explanation",
    "Family",
    "FindResult",
    "Found",
    "LargestCluster",
    "LeakedRecord",
    "Match",
    "Member",
    "MorePairs",
    "Pair",
    "PairWithText",
    "Paragraph",
    "Passage",
    "PassageSummary",
    "Place",
    "Problem",
    "QueryMatch",
    "QueryPassage",
    "QueryResult",
    "Relative",
    "ReviewResult",
    "SchemaStatus",
    "Signature",
    "SourceShare",
    "Stats",
    "Status",
    "Survey",
    "SyncResult",
    "Trial",
    "Tuning",
    "Unreadable",
    "UpgradeNote",
    "features_of_length",
]
