"""Stored documents, and what a write has done to them."""

from collections import namedtuple
from functools import cache
from typing import Any, NamedTuple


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


class Duplicate(NamedTuple):
    id: str
    duplicate_of: str
    similarity: float


class AddResult(NamedTuple):
    """``repeated`` counts the records whose id had come before in the same call."""

    added: int
    updated: int
    unchanged: int
    rejected: int
    repeated: int
    duplicates: list[Duplicate]


class SyncResult(NamedTuple):
    """``spared`` counts the documents that stayed only because a rejected record may have been theirs."""

    added: int
    updated: int
    unchanged: int
    removed: int
    rejected: int = 0
    repeated: int = 0
    spared: int = 0
