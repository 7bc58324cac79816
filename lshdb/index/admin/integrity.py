"""Whether a stored document is still what was written, judged by its digest: 8 bytes of content, and 8 of metadata.

The content is stored byte for byte, so it is simply hashed again. The metadata is stored as ``jsonb``, which forgets
how the JSON was spelled. So it is encoded again in each way that lshdb might have written it, until one has the digest.
"""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import product
from math import prod

from xxhash import xxh3_64_digest

from lshdb.errors import BadRecordError
from lshdb.index.reading import Record
from lshdb.index.write.batches import sql_digest
from lshdb.records.entries import Entry
from lshdb.records.metadata import as_metadata
from lshdb.results import AWAITING_SOURCE
from lshdb.settings import Settings

# The digest of a document that only its source can restore. No record has it, so the next add writes it anew.
LOST = bytes(16)
ALTERED_TEXT = "altered texts"
ALTERED_METADATA = "altered metadata"

# jsonb forgets the sign of a zero, and that a large round number was a float. The group catches such numbers.
_AMBIGUOUS_NUMBER = re.compile(
    rb"""
    "(?:[^"\\]|\\.)*+"                                      # a string, which is matched only to skip it
    | (?<![\d.]) (?<!-) (0\.0(?!\d) | -?\d{17,}(?![\d.]))   # 0.0, or an integer of 17 digits or more
    | -?[\d.]+ (?:e[+-]?\d+)?                               # any other number, which is skipped too
    """,
    re.VERBOSE,
)
_MOST_SPELLINGS = 729  # Metadata that could have had more is taken to be intact.


def alteration(record: Record, entry: Entry, settings: Settings) -> str | None:
    """What has happened to a record, which is also given as an ``entry``. None if it is as it was written."""
    if record.digest == LOST:
        return AWAITING_SOURCE
    content_digest = record.digest[:8]
    metadata_digest = record.digest[8:]
    if settings.store_text and not _has_digest(entry.body, content_digest):
        return ALTERED_TEXT
    if _has_digest(entry.metadata, metadata_digest) or _had_digest(record.metadata, metadata_digest):
        return None
    return ALTERED_METADATA


def _has_digest(data: bytes, digest: bytes) -> bool:
    """By Python's hash, or by that of a write through SQL."""
    return xxh3_64_digest(data) == digest or sql_digest(data) == digest


def _had_digest(stored: str, digest: bytes) -> bool:
    """Whether JSON that Python wrote with this digest could now be printed so by ``jsonb``."""
    try:
        value = json.loads(stored)
        usual = as_metadata(value)
    except (BadRecordError, AttributeError, ValueError, RecursionError):
        return False
    if xxh3_64_digest(usual) == digest:
        return True
    # Metadata that had to be cleaned went through the standard encoder, which writes small floats differently.
    cleaned = json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":")).encode()
    for encoded in (usual, cleaned):
        choices = list(_choices(encoded))
        if prod(map(len, choices)) > _MOST_SPELLINGS:
            return True
        if any(xxh3_64_digest(b"".join(pieces)) == digest for pieces in product(*choices)):
            return True
    return False


def _choices(encoded: bytes) -> Iterator[set[bytes]]:
    """The JSON cut into pieces, each with the spellings that it may have had."""
    done = 0
    for found in _AMBIGUOUS_NUMBER.finditer(encoded):
        if found[1]:
            yield {encoded[done : found.start()]}
            yield _spellings(found[1])
            done = found.end()
    yield {encoded[done:]}


def _spellings(number: bytes) -> set[bytes]:
    if number == b"0.0":
        return {number, b"-0.0"}
    as_float = repr(float(number))
    if as_float.endswith("inf") or int(Decimal(as_float)) != int(number):
        return {number}
    return {number, as_float.encode(), as_float.replace("+", "").encode()}
