"""Whether a stored document is still what was written, by its digest: eight bytes of content, eight of metadata."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import product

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
ALTERED_TEXT, ALTERED_METADATA = "altered texts", "altered metadata"

# jsonb forgets the sign of a zero, and that a large round number was a float. Strings are matched to skip them.
_FORGETFUL = re.compile(rb'"(?:[^"\\]|\\.)*+"|(?<![\d.])(?<!-)(0\.0(?!\d)|-?\d{17,}(?![\d.]))|-?[\d.]+(?:e[+-]?\d+)?')
_MOST_READINGS = 729


def alteration(record: Record, entry: Entry, settings: Settings) -> str | None:
    """What has happened to the record, whose ``entry`` is given; None if it is as it was written."""
    if record.digest == LOST:
        return AWAITING_SOURCE
    if settings.store_text and not _has_digest(entry.body, record.digest[:8]):
        return ALTERED_TEXT
    if _has_digest(entry.metadata, record.digest[8:]):
        return None
    return None if _is_intact(record.metadata, record.digest[8:]) else ALTERED_METADATA


def _has_digest(data: bytes, digest: bytes) -> bool:
    return xxh3_64_digest(data) == digest or sql_digest(data) == digest


def _is_intact(stored: str, digest: bytes) -> bool:
    """The digest is of the JSON as lshdb encoded it, which must be told from the way that jsonb prints it."""
    try:
        value = json.loads(stored)
        usual = as_metadata(value)
    except (BadRecordError, AttributeError, ValueError, RecursionError):
        return False
    if xxh3_64_digest(usual) == digest:
        return True
    # Metadata that had to be cleaned went through the standard encoder, which writes small floats differently.
    cleaned = json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":")).encode()
    return any(
        reading is None or xxh3_64_digest(reading) == digest
        for encoded in (usual, cleaned)
        for reading in _readings(encoded)
    )


def _readings(encoded: bytes) -> Iterator[bytes | None]:
    """Each way in which it may have been written; or None, if there are too many to tell."""
    choices, count, done = [], 1, 0
    for found in _FORGETFUL.finditer(encoded):
        if number := found[1]:
            as_float = repr(float(number)).encode()
            ways = {number, b"-0.0"} if number == b"0.0" else {number}
            if number != b"0.0" and as_float[-1:].isdigit() and int(Decimal(as_float.decode())) == int(number):
                ways |= {as_float, as_float.replace(b"+", b"")}
            choices += [{encoded[done : found.start()]}, ways]
            count, done = count * len(ways), found.end()
            if count > _MOST_READINGS:
                yield None
                return
    yield from (b"".join([*pieces, encoded[done:]]) for pieces in product(*choices))
