"""A *batch* is some documents on their way into one write transaction.

It computes what the write will need, and remembers it: the shingle sets, the sketches and the encoded rows. So that
work can be done early, outside the collection's lock. Everything is remembered with the settings that it was made
under, since a rebuild may change those before the batch is written.
"""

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
from lshdb.sketch.arrays.ragged import Int32s, Int64s, Ragged
from lshdb.sketch.banding import in_scopes
from lshdb.sketch.shingles import Sets, Unit
from lshdb.sketch.sketches import Sketches

T = TypeVar("T")

LARGEST_BATCH = 12_288  # documents
_BYTES_PER_ENTRY = 512
# How much more memory a byte of content takes than in a text of words. It takes about six bytes to make a word's
# shingle, but every byte or character makes one of its own.
_MEMORY_FACTORS = {"word": 1, "item": 1, "weighted item": 1, "char": 4, "byte": 4, "code": 8}
_JSONB_VERSION = b"\x01"  # It comes before the JSON text in PostgreSQL's binary format.


def byte_budget(unit: Unit, entries: int = LARGEST_BATCH) -> int:
    """The bytes of content and metadata at which a batch of up to this many entries is full."""
    return entries * _BYTES_PER_ENTRY // _MEMORY_FACTORS[unit]


def entry_size(entry: Entry) -> int:
    return len(entry.body) + len(entry.metadata)


def in_batches(things: Iterable[T], size_of: Callable[[T], int], unit: Unit) -> Iterator[list[T]]:
    """Lists that end when they reach the largest batch, in number or in bytes."""
    page = []
    room = byte_budget(unit)
    for thing in things:
        page.append(thing)
        room -= size_of(thing)
        if room <= 0 or len(page) == LARGEST_BATCH:
            yield page
            page = []
            room = byte_budget(unit)
    if page:
        yield page


def sql_digest(data: bytes) -> bytes:
    """The half of a digest that ``lshdb.add`` would store for this content. SQL lacks the quicker hash used here."""
    return sha256(data).digest()[:8]


class History(NamedTuple):
    """The columns that an update or a rebuild carries over, for each document of a batch."""

    ordinal: Int64s  # The lower, the older.
    added_at: Int64s  # in PostgreSQL's microseconds
    updated_at: Int64s
    size: Int32s | None = None  # of the content; given only if that is not at hand


class Prepared(NamedTuple):
    """All the work that needs no lock. The postings and rows lack only their sketch ids and their history."""

    sketches: Sketches
    postings: Derived
    record_rows: Rows
    sketch_rows: Rows


@dataclass
class Batch:
    """Its ids are distinct. A digest tells whether a document has changed: it is 8 bytes of content, 8 of metadata."""

    entries: Sequence[Entry]
    digests: list[bytes]
    history: History | None = None
    _sets: dict[tuple[Any, ...], Sets] = field(default_factory=dict)
    _fingerprints: dict[Settings, Ragged] = field(default_factory=dict)
    _scopes: dict[tuple[str, ...], Int64s | None] = field(default_factory=dict)
    _prepared: dict[Settings, Prepared] = field(default_factory=dict)

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> Batch:
        return cls(entries, [xxh3_64_digest(entry.body) + xxh3_64_digest(entry.metadata) for entry in entries])

    def __len__(self) -> int:
        return len(self.entries)

    def column(self, name: str) -> list[Any]:
        """One field of every entry."""
        return list(map(itemgetter(Entry._fields.index(name)), self.entries))

    def take(self, rows: list[int]) -> Batch:
        """Some of the distinct rows. They keep their shingle sets."""
        if len(rows) == len(self):
            return self
        part = Batch([self.entries[row] for row in rows], [self.digests[row] for row in rows])
        part._sets = {shingling: sets.take(np.array(rows, np.int64)) for shingling, sets in self._sets.items()}
        return part

    def contents(self, settings: Settings) -> list[Any]:
        if settings.unit != "code":
            return self.column("content")
        return [as_code(entry.content, settings.language, entry.id) for entry in self.entries]

    def use_sets(self, settings: Settings, sets: Sets, fingerprints: Ragged | None = None) -> None:
        """For documents whose sets are known already, as in a rebuild. Their fingerprints may be known too."""
        self._sets[settings.shingling] = sets
        if fingerprints is not None:
            self._fingerprints[settings] = fingerprints

    def sets(self, settings: Settings) -> Sets:
        if settings.shingling not in self._sets:
            self.use_sets(settings, settings.shingle(self.contents(settings)))
        return self._sets[settings.shingling].within(self.scopes(settings))

    def scopes(self, settings: Settings) -> Int64s | None:
        """The hash of each document's scope, if the collection has scopes. Only documents of one scope can match."""
        if settings.scope not in self._scopes:
            self._scopes[settings.scope] = scopes_of(self.entries, settings.scope)
        return self._scopes[settings.scope]

    def allow_lost_scopes(self, settings: Settings) -> None:
        """For stored documents: one whose metadata has been damaged gets a scope of its own, instead of an error."""
        self._scopes[settings.scope] = scopes_of(self.entries, settings.scope, or_own=True)

    def fingerprints(self, settings: Settings) -> Ragged | None:
        """For each document, the hashes by which its passages are found. None unless the collection finds passages."""
        prints = self._fingerprints.get(settings)
        if prints is None and settings.passages:
            prints = settings.fingerprints(self.contents(settings))
        scopes = self.scopes(settings)
        if prints is None or scopes is None:
            return prints
        return Ragged(in_scopes(prints.values, scopes.repeat(prints.sizes)), prints.offsets)

    def sketch(self, settings: Settings) -> None:
        """Do now the work that a write would otherwise do under the lock."""
        if len(self):
            _ = self.prepared(settings).sketches.links

    def prepared(self, settings: Settings) -> Prepared:
        if settings not in self._prepared:
            self._prepared[settings] = self._prepare(settings)
        return self._prepared[settings]

    def _prepare(self, settings: Settings) -> Prepared:
        sketches = Sketches.of(self.sets(settings), self.fingerprints(settings), settings.threshold, settings.banding)
        postings = Derived.of(
            ids=np.arange(len(sketches.sets)),
            buckets=sketches.buckets,
            set_hashes=sketches.set_hashes,
            fingerprints=sketches.fingerprints,
            sets=sketches.sets if settings.containment else None,
        )
        return Prepared(sketches, postings, self._record_rows(settings), _sketch_rows(sketches))

    def _record_rows(self, settings: Settings) -> Rows:
        """The write fills in the columns that are zero here."""
        zeros = np.zeros(len(self), np.int64)
        columns: dict[str, Column] = {
            "sketch": zeros,
            "ordinal": zeros,
            "added_at": zeros,
            "updated_at": zeros,
            "generation": np.zeros(len(self), np.int32),
            "size": np.fromiter(map(len, self.column("content")), np.int32, len(self)),
            "digest": np.frombuffer(b"".join(self.digests), "V16"),
            "id": list(map(str.encode, self.column("id"))),
        }
        metadata = self.column("metadata")
        if metadata.count(NO_METADATA) < len(self):
            columns["metadata"] = [_JSONB_VERSION + value for value in metadata]
        if settings.store_text:
            columns["data" if settings.unit == "byte" else "text"] = self.column("body")
        return Rows(**columns)


def _sketch_rows(sketches: Sketches) -> Rows:
    count, num_perm = sketches.signatures.shape
    columns: dict[str, Column | None] = {
        "id": np.zeros(count, np.int64),
        "digest": np.frombuffer(b"".join(sketches.digests), "V16"),
        "signature": Ragged(sketches.signatures.ravel(), np.arange(count + 1) * num_perm),
        "confirm": sketches.sets.confirm,
        "shingles": sketches.sets.shingles,
        "weights": sketches.sets.weight_rows,
        "fingerprints": sketches.fingerprints,
        "scope": sketches.sets.scopes,
    }
    return Rows(**{name: column for name, column in columns.items() if column is not None})
