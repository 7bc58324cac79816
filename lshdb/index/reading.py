"""Reads stored documents and their shingle sets, in pieces of bounded size.

A document is a row of ``lshdb.records``. It points to a *sketch*, which is a distinct shingle set, and which its copies
share. One document may be hundreds of megabytes long. So a pass over many first lists their *costs*, which are about
the bytes that it takes to handle each, and then fetches as many at a time as fit ``PAGE_BYTES``.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple, cast

import numpy as np

from lshdb.errors import BadRecordError, NotFoundError
from lshdb.index import selecting
from lshdb.index.generations import Generation
from lshdb.postgres import bulk, wire
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.records.contents import as_code, as_content
from lshdb.records.entries import Entry
from lshdb.records.filters import Filter
from lshdb.results import Document, Signature
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import Growing, Int64s, Ragged, distinct, slices
from lshdb.sketch.minhash import signatures
from lshdb.sketch.shingles import Content, Sets
from lshdb.sketch.sketches import digests as digests_of

SQL = Statements(__file__)
PAGE_BYTES = 8 << 20
_SETS_AT_A_TIME = 4096  # On the wire a set takes several times its size.
_IDS_AT_ONCE = 100_000
_LONG_SET_BYTES = 16 << 20  # A longer set is fetched in slices.
_decode = json.JSONDecoder().raw_decode


# Documents


class Record(NamedTuple):
    """A row of ``lshdb.records``. The digest and the times are in PostgreSQL's binary form."""

    id: str
    text: str | None
    data: bytes | None  # the content of a collection of bytes
    metadata: str
    sketch: int
    ordinal: int  # The lower, the older.
    size: int
    digest: bytes
    added_at: bytes
    updated_at: bytes

    def content(self, settings: Settings) -> Content | None:
        """None if the collection does not store it."""
        if settings.unit == "item" and self.text is not None:
            return cast(Content, json.loads(self.text))
        return self.data if settings.unit == "byte" else self.text

    def entry(self, settings: Settings) -> Entry:
        """To write it again. Content that damage has made unreadable is kept as it is, and counts as blank."""
        try:
            content, body = as_content(self.data if settings.unit == "byte" else self.text, settings.form)
        except BadRecordError:
            content, _ = as_content(None, settings.form)
            body = self.data or (self.text or "").encode()
        return Entry(self.id, content, body, self.metadata.encode())

    def document(self, settings: Settings) -> Document:
        """As the user sees it. A program carries its language, so that it can serve as a query."""
        content = self.content(settings)
        if settings.unit == "code" and content is not None:
            content = as_code(content, settings.language, self.id)
        return Document(self.id, content, parse_metadata(self.metadata))


def parse_metadata(text: str) -> dict[str, Any]:
    return {} if text == "{}" else _decode(text)[0]


def records(session: Session, generation: Generation, ids: list[str]) -> list[Record]:
    """Those that exist, in the order asked."""
    found = {row[0]: row for row in session.rows(SQL.records, generation=generation.id, ids=ids)}
    return [Record._make(found[key]) for key in ids if key in found]


def documents(session: Session, generation: Generation, ids: list[str]) -> list[Document] | None:
    """Those that exist, in the order asked and in one round trip. None if the generation is no longer live."""
    statement = SQL.documents.format(records=SQL.records)
    found = {row[0]: row for row in session.rows(statement, generation=generation.id, token=generation.token, ids=ids)}
    is_live = None in found  # The statement says so with a row of NULLs.
    if not is_live:
        return None
    return [Record._make(found[key]).document(generation.settings) for key in ids if key in found]


def sketches_of(session: Session, generation: Generation, ids: list[str]) -> dict[str, int]:
    """Each document's sketch id, oldest document first. All must exist."""
    found = dict(session.rows(SQL.sketches_of, generation=generation.id, ids=ids))
    for key in ids:
        if key not in found:
            raise no_document(generation.name, key)
    return found


def no_document(name: str, key: str) -> NotFoundError:
    return NotFoundError(
        f'The collection "{name}" has no document "{key}". Case matters, and a file\'s id is its absolute path.'
    )


def costs(
    session: Session, generation: Generation, ids: list[str], bytes_per_unit: int = 1
) -> list[tuple[str, int, int]]:
    """The id, the sketch and the cost of those that exist.

    A cost is at least ``bytes_per_unit`` for each character or item, which a rebuild raises for its new settings.
    """
    bytes_per_unit = max(bytes_per_unit, generation.settings.bytes_per_unit)
    return session.rows(SQL.costs.format(cost=SQL.cost), generation=generation.id, ids=ids, cost=bytes_per_unit)


def listing(
    session: Session,
    generation: Generation,
    conditions: Filter | None = None,
    extra_bytes: int = 0,
    bytes_per_unit: int = 1,
) -> Iterator[list[tuple[str, int, int]]]:
    """As ``costs``, for every document that passes, oldest first. Each page is light enough to fetch whole."""
    bytes_per_unit = max(bytes_per_unit, generation.settings.bytes_per_unit)
    passes, parameters = selecting.clause(conditions)
    statement = SQL.listing.format(cost=SQL.cost, passes=passes)
    for page in bulk.pages(session, statement, 10_000, cost=bytes_per_unit, **generation.span, **parameters):
        for part in slices([cost + extra_bytes for _, _, cost in page], PAGE_BYTES):
            yield page[part]


def all_records(
    session: Session, generation: Generation, conditions: Filter | None = None, bytes_per_unit: int = 1
) -> Iterator[list[Record]]:
    for page in listing(session, generation, conditions, bytes_per_unit=bytes_per_unit):
        yield records(session, generation, [key for key, _, _ in page])


def all_signatures(
    session: Session, generation: Generation, length: int, conditions: Filter | None
) -> Iterator[Signature]:
    """They are computed from the stored sets, so they can have any length."""
    for page in listing(session, generation, conditions, extra_bytes=4 * length):
        stored = sets(session, np.array([sketch for _, sketch, _ in page]))
        computed = signatures(stored.shingles, length, stored.weights)
        for (key, sketch, _), size, signature in zip(page, stored.shingles.sizes, computed, strict=True):
            # The caller's connection has no snapshot, and may find a set gone that was removed meanwhile.
            if size or sketch == generation.blank:
                yield Signature(key, signature.tolist())


def all_ids(session: Session, generation: Generation, conditions: Filter | None = None) -> Iterator[list[str]]:
    """In no particular order."""
    passes, parameters = selecting.clause(conditions)
    statement = SQL.ids.format(passes=passes)
    if conditions:
        # Few may pass. Try without a cursor first, since only then can several of the server's processes share the
        # scan.
        with session.transactions.scanning():
            ids = session.column(f"{statement} LIMIT {_IDS_AT_ONCE}", **parameters, **generation.span)
        if len(ids) < _IDS_AT_ONCE:
            yield ids
            return
    for page in bulk.pages(session, statement, **parameters, **generation.span):
        yield [row[0] for row in page]


def count_passing(session: Session, generation: Generation, conditions: Filter) -> int:
    passes, parameters = selecting.clause(conditions)
    with session.transactions.scanning():
        return int(session.value(SQL.count.format(passes=passes), **parameters, **generation.span))


# Shingle sets

# A row of ``SQL.sets`` for a sketch that does not exist. The shingles of a set that is too long to send whole are None.
_ABSENT = (0, b"", b"", None, None)


def sets(session: Session, sketches: Int64s) -> Sets:
    """A row for each sketch id. It is empty if there is no such sketch, or if its weights are damaged."""
    if len(sketches) > _SETS_AT_A_TIME:
        starts = range(0, len(sketches), _SETS_AT_A_TIME)
        return Sets.stack([sets(session, sketches[start : start + _SETS_AT_A_TIME]) for start in starts])
    found = {row[0]: row for row in session.rows(SQL.sets, ids=distinct(sketches), most=_LONG_SET_BYTES)}
    rows = [found.get(sketch, _ABSENT) for sketch in sketches.tolist()]
    _, shingles, confirm, scopes, weights = zip(*rows, strict=True) if rows else [()] * len(_ABSENT)

    if None in shingles:
        read = Sets.stack([_long_set(session, row[0]) if row[1] is None else _sets([row[1]], [row[2]]) for row in rows])
    else:
        read = _sets(list(shingles), list(confirm))
    if any(weights):
        read = _with_weights(read, wire.read_arrays([row or b"" for row in weights], np.float64))
    return read.within(np.array([scope or 0 for scope in scopes], np.int64) if any(scopes) else None)


def _sets(shingles: list[bytes], confirm: list[bytes]) -> Sets:
    return Sets(wire.read_arrays(shingles), wire.read_arrays(confirm))


def _long_set(session: Session, sketch: int) -> Sets:
    shingles = Growing(np.int32)
    step = _LONG_SET_BYTES // 4
    for start in count(1, step):
        sent = session.value(SQL.slice, id=sketch, start=start, end=start + step - 1)
        piece = wire.read_arrays([sent or b""]).values
        shingles.extend(piece)
        if len(piece) < step:
            break
    return Sets(Ragged.single(shingles.as_set()), Ragged.empty(1))


def _with_weights(read: Sets, weights: Ragged) -> Sets:
    is_damaged = weights.sizes != read.shingles.sizes
    is_valid = (weights.values > 0) & (weights.values < np.inf)
    is_damaged[weights.owners()[~is_valid]] = True
    read = read.emptied(is_damaged)
    read.weights = weights.values[~is_damaged.repeat(weights.sizes)]
    return read


def digests(session: Session, sketches: Int64s) -> dict[int, bytes]:
    """The 128-bit hash that identifies each sketch that exists.

    One that SQL made has none stored, so it is computed.
    """
    found = dict(session.rows(SQL.digests, ids=distinct(sketches)))
    made_by_sql = [sketch for sketch, digest in found.items() if digest is None]
    if made_by_sql:
        rows = session.rows(SQL.fingerprints, ids=np.array(made_by_sql))
        ids = [row[0] for row in rows]
        fingerprints = wire.read_arrays([row[1] or b"" for row in rows], np.int64)
        found.update(zip(ids, digests_of(sets(session, np.array(ids, np.int64)), fingerprints), strict=True))
    return found


def all_sets(
    session: Session, generation: Generation, budget: int = PAGE_BYTES, start: int = 0
) -> Iterator[tuple[Int64s, Sets]]:
    """Blocks of sketch ids, rising from ``start``, with their sets. A block has about ``budget`` bytes."""
    first = max(start, generation.blank)
    for page in bulk.pages(session, SQL.sketches, budget // 256, first=first, last=generation.last_id):
        ids, sizes = np.array(page).T
        for part in slices(sizes, budget):
            yield ids[part], sets(session, ids[part])
