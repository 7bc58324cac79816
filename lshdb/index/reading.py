"""Stored documents and shingle sets, fetched in pieces of bounded size."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import chain, count
from operator import itemgetter
from typing import Any, NamedTuple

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
from lshdb.sketch.arrays.ragged import Array, Growing, Ragged, distinct, groups_of, slices
from lshdb.sketch.minhash import signatures
from lshdb.sketch.shingles import Content, Sets
from lshdb.sketch.sketches import digests as digests_of

SQL = Statements(__file__)
PAGE_BYTES = 8 << 20
_SETS_AT_A_TIME = 4096
_IDS_AT_ONCE = 100_000
_LONG_SET_BYTES = 16 << 20  # a longer one is fetched in slices
_decode = json.JSONDecoder().raw_decode


class Record(NamedTuple):
    """A row of ``lshdb.records``; the times and the digest are in their binary form."""

    id: str
    text: str | None
    data: bytes | None
    metadata: str
    sketch: int
    ordinal: int
    size: int
    digest: bytes
    added_at: bytes
    updated_at: bytes

    def content(self, settings: Settings) -> Content | None:
        if settings.unit == "item" and self.text is not None:
            return json.loads(self.text)  # type: ignore[no-any-return]
        return self.data if settings.unit == "byte" else self.text

    def entry(self, settings: Settings) -> Entry:
        """Content that damage has made unreadable is kept as it is, and counts as blank."""
        try:
            content, body = as_content(self.data if settings.unit == "byte" else self.text, settings.form)
        except BadRecordError:
            content, body = as_content(None, settings.form)[0], self.data or (self.text or "").encode()
        return Entry(self.id, content, body, self.metadata.encode())

    def document(self, settings: Settings) -> Document:
        content = self.content(settings)
        if settings.unit == "code" and content is not None:  # so that it can serve as a query
            content = as_code(content, settings.language, self.id)
        return Document(self.id, content, parse_metadata(self.metadata))


class Owners(NamedTuple):
    """The documents of some sketches, each sketch's oldest first. ``ordinals`` has a row for each sketch."""

    ordinals: Ragged
    ids: Array
    sizes: Array

    def take(self, rows: Array) -> Owners:
        at = Ragged(np.arange(len(self.ids)), self.ordinals.offsets).take(rows)
        return Owners(Ragged(self.ordinals.values[at.values], at.offsets), self.ids[at.values], self.sizes[at.values])


class Clusters(NamedTuple):
    """Whole clusters. Each field has a row for each of their sketches."""

    sketches: Array
    clusters: Array
    owners: Owners

    @classmethod
    def of(cls, session: Session, sketches: Array, clusters: Array, conditions: Filter | None = None) -> Clusters:
        return cls(sketches, clusters, owners(session, sketches, conditions))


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
    if None not in found:
        return None
    return [Record._make(found[key]).document(generation.settings) for key in ids if key in found]


def sketches_of(session: Session, generation: Generation, ids: list[str]) -> dict[str, int]:
    """Each document's sketch id, oldest document first. All must exist."""
    found = dict(session.rows(SQL.sketches_of, generation=generation.id, ids=ids))
    for key in ids:
        if key not in found:
            raise no_document(generation.name, key)
    return found


def costs(session: Session, generation: Generation, ids: list[str], cost: int = 1) -> list[tuple[Any, ...]]:
    """(id, sketch, cost) for those that exist. The cost is about the bytes that it takes to handle a document."""
    cost = max(cost, generation.settings.bytes_per_unit)
    return session.rows(SQL.costs.format(cost=SQL.cost), generation=generation.id, ids=ids, cost=cost)


def no_document(name: str, key: str) -> NotFoundError:
    return NotFoundError(
        f'The collection "{name}" has no document "{key}". Case matters, and a file\'s id is its absolute path.'
    )


def listing(
    session: Session, generation: Generation, conditions: Filter | None = None, extra_bytes: int = 0, cost: int = 1
) -> Iterator[list[tuple[Any, ...]]]:
    """Pages of (id, sketch, cost), oldest first, each light enough to fetch whole."""
    cost = max(cost, generation.settings.bytes_per_unit)
    passes, parameters = selecting.clause(conditions)
    statement = SQL.listing.format(cost=SQL.cost, passes=passes)
    for page in bulk.pages(session, statement, 10_000, cost=cost, **generation.span, **parameters):
        for part in slices([row[2] + extra_bytes for row in page], PAGE_BYTES):
            yield page[part]


def all_records(
    session: Session, generation: Generation, conditions: Filter | None = None, cost: int = 1
) -> Iterator[list[Record]]:
    for page in listing(session, generation, conditions, cost=cost):
        yield records(session, generation, [row[0] for row in page])


def all_signatures(
    session: Session, generation: Generation, length: int, conditions: Filter | None
) -> Iterator[Signature]:
    for page in listing(session, generation, conditions, extra_bytes=4 * length):
        read = sets(session, np.array([row[1] for row in page]))
        for row, size, signature in zip(
            page, read.shingles.sizes, signatures(read.shingles, length, read.weights), strict=True
        ):
            if size or row[1] == generation.blank:  # else removed meanwhile, as the caller's connection may see
                yield Signature(row[0], signature.tolist())


def all_ids(session: Session, generation: Generation, conditions: Filter | None = None) -> Iterator[list[str]]:
    """In no particular order."""
    passes, parameters = selecting.clause(conditions)
    statement, parameters = SQL.ids.format(passes=passes), parameters | generation.span
    if conditions:  # only without a cursor can several processes share the scan
        with session.transactions.scanning():
            ids = session.column(f"{statement} LIMIT {_IDS_AT_ONCE}", **parameters)
        if len(ids) < _IDS_AT_ONCE:
            yield ids
            return
    for page in bulk.pages(session, statement, **parameters):
        yield [row[0] for row in page]


def count_passing(session: Session, generation: Generation, conditions: Filter) -> int:
    passes, parameters = selecting.clause(conditions)
    with session.transactions.scanning():
        return int(session.value(SQL.count.format(passes=passes), **parameters, **generation.span))


def sets(session: Session, sketches: Array) -> Sets:
    """A row for each id; it is empty where there is no such sketch."""
    if len(sketches) > _SETS_AT_A_TIME:  # on the wire a set takes several times its size
        return Sets.stack(
            [sets(session, sketches[at : at + _SETS_AT_A_TIME]) for at in range(0, len(sketches), _SETS_AT_A_TIME)]
        )
    found = {row[0]: row for row in session.rows(SQL.sets, ids=distinct(sketches), most=_LONG_SET_BYTES)}
    absent = (0, b"", b"", None, None)
    rows = [found.get(sketch, absent) for sketch in sketches.tolist()]
    scopes = np.array([row[3] or 0 for row in rows], np.int64) if any(map(itemgetter(3), rows)) else None
    if any(row[1] is None for row in found.values()):
        read = Sets.stack([_one_set(session, sketch, found.get(sketch)) for sketch in sketches.tolist()])
    else:
        read = Sets(wire.read_arrays([row[1] for row in rows]), wire.read_arrays([row[2] for row in rows]))
    if any(map(itemgetter(4), rows)):
        weights = wire.read_arrays([row[4] or b"" for row in rows], np.float64)
        is_damaged = weights.sizes != read.shingles.sizes
        is_damaged[weights.owners()[~((weights.values > 0) & (weights.values < np.inf))]] = True
        read = read.emptied(is_damaged)
        read.weights = weights.values[~is_damaged.repeat(weights.sizes)]
    return read.within(scopes)


def _one_set(session: Session, sketch: int, row: tuple[Any, ...] | None) -> Sets:
    if row is None or row[1] is not None:
        return Sets(wire.read_arrays([row[1] if row else b""]), wire.read_arrays([row[2] if row else b""]))
    shingles, step = Growing(np.int32), _LONG_SET_BYTES // 4
    for start in count(1, step):
        piece = wire.read_arrays([session.value(SQL.slice, id=sketch, start=start, end=start + step - 1) or b""]).values
        shingles.extend(piece)
        if len(piece) < step:
            break
    return Sets(Ragged.single(shingles.as_set()), Ragged.empty(1))


def digests(session: Session, sketches: Array) -> dict[int, bytes]:
    """For those that exist. A sketch that SQL made has none stored."""
    found = dict(session.rows(SQL.digests, ids=distinct(sketches)))
    if unnamed := [sketch for sketch, digest in found.items() if digest is None]:
        rows = session.rows(SQL.fingerprints, ids=np.array(unnamed))
        ids, prints = [row[0] for row in rows], wire.read_arrays([row[1] or b"" for row in rows], np.int64)
        found.update(zip(ids, digests_of(sets(session, np.array(ids, np.int64)), prints), strict=True))
    return found


def all_sets(
    session: Session, generation: Generation, budget: int = PAGE_BYTES, start: int = 0
) -> Iterator[tuple[Array, Sets]]:
    """Blocks of sketch ids, rising from ``start``, with their sets."""
    first = max(start, generation.blank)
    for page in bulk.pages(session, SQL.sketches, budget // 256, first=first, last=generation.span["last"]):
        ids, sizes = np.array(page).T
        for part in slices(sizes, budget):
            yield ids[part], sets(session, ids[part])


def owners(session: Session, sketches: Array, conditions: Filter | None = None) -> Owners:
    ordered = distinct(sketches)
    rows = session.rows(SQL.owners, ids=ordered, conditions=conditions)
    sketch, ordinals, sizes = (np.fromiter(map(itemgetter(at), rows), np.int64, len(rows)) for at in range(3))
    ids, order = np.fromiter(map(itemgetter(3), rows), object, len(rows)), np.lexsort((ordinals, sketch))
    offsets = np.append(sketch[order].searchsorted(ordered), len(rows))
    return Owners(Ragged(ordinals[order], offsets), ids[order], sizes[order]).take(ordered.searchsorted(sketches))


def cluster_groups(
    session: Session, generation: Generation, conditions: Filter | None = None, only_larger: bool = False
) -> Iterator[Clusters]:
    """A few at a time, by cluster and then by sketch. The sets of the documents that pass are light enough to fetch."""
    for sketches, clusters in _whole_clusters(session, generation, only_larger):
        page = Clusters.of(session, sketches, clusters, conditions)
        # A document's size bounds its set's, which spares a pass over the sketches.
        ordinals, starts = page.owners.ordinals, groups_of(clusters)[0]
        costs = np.append(page.owners.sizes, 0)[ordinals.offsets[:-1]] * (ordinals.sizes > 0)
        bounds = np.append(starts, len(sketches))
        for part in slices(np.add.reduceat(costs * generation.settings.bytes_per_unit, starts), PAGE_BYTES):
            rows = np.arange(bounds[part.start], bounds[part.stop])
            yield Clusters(sketches[rows], clusters[rows], page.owners.take(rows))


def _whole_clusters(session: Session, generation: Generation, only_larger: bool) -> Iterator[Array]:
    """Shape (2, members): sketch ids and their clusters."""
    held: list[Array] = []
    for page in bulk.pages(session, SQL.members_of_larger_clusters if only_larger else SQL.members, **generation.span):
        rows = np.fromiter(chain.from_iterable(page), np.int64).reshape(-1, 2)
        # The last cluster may go on in the next page.
        cut = int(rows[:, 1].searchsorted(rows[-1, 1]))
        if cut or (held and held[-1][-1, 1] != rows[0, 1]):
            yield _by_cluster([*held, rows[:cut]])
            held = []
        held.append(rows[cut:])
    if held:
        yield _by_cluster(held)


def _by_cluster(parts: list[Array]) -> Array:
    rows = np.concatenate(parts)
    ordered: Array = rows[np.lexsort(rows.T)].T
    return ordered
