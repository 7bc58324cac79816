"""What a check, an upgrade or a user's own SQL has to report."""

from collections.abc import Sequence
from typing import Any, NamedTuple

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
