"""Documents on their way to one write transaction."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np
from xxhash import xxh3_64_digest

from lshdb.index.postings.deriving import Derived
from lshdb.postgres.wire import Column, Rows
from lshdb.records.contents import as_code
from lshdb.records.entries import Entry
from lshdb.records.metadata import NO_METADATA
from lshdb.records.scopes import scopes_of
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import Array, Ragged
from lshdb.sketch.banding import in_scopes
from lshdb.sketch.shingles import Sets, Unit
from lshdb.sketch.sketches import Sketches

T = TypeVar("T")

LARGEST_BATCH = 12_288
_BYTES_PER_ENTRY = 512
# Bytes and characters each make a shingle, where it takes about six to make a word.
_COSTS = {"word": 1, "item": 1, "weighted item": 1, "char": 4, "byte": 4, "code": 8}


def byte_budget(unit: Unit, entries: int = LARGEST_BATCH) -> int:
    """The bytes of content and metadata at which a batch of up to this many entries is full."""
    return entries * _BYTES_PER_ENTRY // _COSTS[unit]


def in_batches(things: Iterable[T], size_of: Callable[[T], int], unit: Unit) -> Iterator[list[T]]:
    """Lists that end when they reach the largest batch, in number or in bytes."""
    page, room = [], byte_budget(unit)
    for thing in things:
        page.append(thing)
        room -= size_of(thing)
        if room <= 0 or len(page) == LARGEST_BATCH:
            yield page
            page, room = [], byte_budget(unit)
    if page:
        yield page


def sql_digest(data: bytes) -> bytes:
    """Half of a document's digest, as ``lshdb.add`` makes it. Python's own hash is quicker, but SQL lacks it."""
    return sha256(data).digest()[:8]


def entry_size(entry: Entry) -> int:
    return len(entry.body) + len(entry.metadata)


class History(NamedTuple):
    """The columns that an update or a rebuild carries over. Times are in PostgreSQL's microseconds."""

    ordinal: Array
    added_at: Array
    updated_at: Array
    size: Array | None = None


class Prepared(NamedTuple):
    """All the work that needs no lock. The postings and rows lack only their ids and history."""

    sketches: Sketches
    postings: Derived
    record_rows: Rows
    sketch_rows: Rows


@dataclass
class Batch:
    """Ids are distinct. ``digests`` tell whether a document has changed: eight bytes of content, eight of metadata."""

    entries: Sequence[Entry]
    digests: list[bytes]
    history: History | None = None
    fraction_read: float | None = None  # of its source, once it had been read
    _sets: dict[tuple[Any, ...], Sets] = field(default_factory=dict)
    _scopes: dict[tuple[str, ...], Array | None] = field(default_factory=dict)
    _prepared: dict[Settings, Prepared] = field(default_factory=dict)

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> Batch:
        return cls(entries, [xxh3_64_digest(entry[2]) + xxh3_64_digest(entry[3]) for entry in entries])

    def __len__(self) -> int:
        return len(self.entries)

    def column(self, name: str) -> list[Any]:
        return list(map(itemgetter(Entry._fields.index(name)), self.entries))

    def take(self, rows: list[int]) -> Batch:
        if len(rows) == len(self):
            return self
        part = Batch([self.entries[row] for row in rows], [self.digests[row] for row in rows])
        part._sets = {key: sets.take(np.array(rows, np.int64)) for key, sets in self._sets.items()}
        return part

    def use_sets(self, settings: Settings, sets: Sets) -> None:
        self._sets[settings.shingling] = sets

    def sets(self, settings: Settings) -> Sets:
        if settings.shingling not in self._sets:
            self.use_sets(settings, settings.shingle(self.contents(settings)))
        return self._sets[settings.shingling].within(self.scopes(settings))

    def allow_lost_scopes(self, settings: Settings) -> None:
        """For stored documents. One whose metadata has been damaged gets a scope of its own."""
        self._scopes[settings.scope] = scopes_of(self.entries, settings.scope, or_own=True)

    def scopes(self, settings: Settings) -> Array | None:
        if settings.scope not in self._scopes:
            self._scopes[settings.scope] = scopes_of(self.entries, settings.scope)
        return self._scopes[settings.scope]

    def fingerprints(self, settings: Settings) -> Ragged | None:
        prints = settings.fingerprints(self.contents(settings)) if settings.passages else None
        if prints is None or (scopes := self.scopes(settings)) is None:
            return prints
        return Ragged(in_scopes(prints.values, scopes.repeat(prints.sizes)), prints.offsets)

    def sketch(self, settings: Settings) -> None:
        """Do now, outside the lock, the work that a write would otherwise do under it."""
        if len(self):
            self.prepared(settings).sketches.links  # noqa: B018

    def prepared(self, settings: Settings) -> Prepared:
        """Kept by settings, since a rebuild may switch them between the preparing and the write."""
        if settings not in self._prepared:
            sketches = Sketches.of(
                self.sets(settings), self.fingerprints(settings), settings.threshold, settings.banding
            )
            indexed, places = sketches.sets if settings.containment else None, np.arange(len(sketches.sets))
            postings = Derived.of(places, sketches.buckets, sketches.set_hashes, sketches.fingerprints, indexed)
            self._prepared[settings] = Prepared(sketches, postings, self._record_rows(settings), _sketch_rows(sketches))
        return self._prepared[settings]

    def contents(self, settings: Settings) -> list[Any]:
        if settings.unit != "code":
            return self.column("content")
        return [as_code(entry.content, settings.language, entry.id) for entry in self.entries]

    def _record_rows(self, settings: Settings) -> Rows:
        columns: dict[str, Column] = dict.fromkeys(
            ("sketch", "ordinal", "added_at", "updated_at"), np.zeros(len(self), np.int64)
        )
        columns["generation"] = np.zeros(len(self), np.int32)
        columns["size"] = np.fromiter(map(len, self.column("content")), np.int32, len(self))
        columns["digest"] = np.frombuffer(b"".join(self.digests), "V16")
        columns["id"] = list(map(str.encode, self.column("id")))
        if (metadata := self.column("metadata")).count(NO_METADATA) < len(self):
            columns["metadata"] = [b"\x01" + value for value in metadata]  # jsonb's version byte
        if settings.store_text:
            columns["data" if settings.unit == "byte" else "text"] = self.column("body")
        return Rows(**columns)


def _sketch_rows(sketches: Sketches) -> Rows:
    count, num_perm = sketches.signatures.shape
    return Rows(
        id=np.zeros(count, np.int64),
        digest=np.frombuffer(b"".join(sketches.digests), "V16"),
        signature=Ragged(sketches.signatures.ravel(), np.arange(count + 1) * num_perm),
        confirm=sketches.sets.confirm,
        shingles=sketches.sets.shingles,
        **({} if (weights := sketches.sets.weight_rows) is None else {"weights": weights}),
        **({} if sketches.fingerprints is None else {"fingerprints": sketches.fingerprints}),
        **({} if sketches.sets.scopes is None else {"scope": sketches.sets.scopes}),
    )
