"""A *generation* is one build of a collection: a row of ``lshdb.generations``, with its settings and counters.

A collection has one live generation. A rebuild fills a second one beside it, which then takes its place. All
generations share the same tables, so a generation's number is part of every sketch id and every hash that it owns. A
*sketch* is a distinct shingle set with its signature; documents that have the same set share one.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from lshdb.errors import NotFoundError
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.schema import migrating
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import Int64s
from lshdb.sketch.banding import HASH_BITS
from lshdb.spelling import command, either

SQL = Statements(__file__)
SERIAL_BITS = 40  # A sketch's id is its generation's number above a serial number of this many bits.
_TAGS = 1 << 15

_LATER_COLUMNS = ("follow", "successor", "version", "token::text")
_COLUMNS = ", ".join(["id", "collection", *Settings._fields, *_LATER_COLUMNS])
_COUNTERS = ("documents", "next_serial", "next_ordinal", "sketches", "flushed_serial", "pending", "removed")


class Generation(NamedTuple):
    id: int
    name: str  # of the collection
    settings: Settings
    follow: int | None  # the row of ``lshdb.follows``, if the collection mirrors a table
    successor: int | None  # the generation that a rebuild is filling
    version: int  # it rises whenever the collection is locked
    token: str  # Unlike the id, no other generation ever has it, even after a restore.
    documents: int

    @classmethod
    def from_row(cls, row: tuple[Any, ...]) -> Generation:
        """The row begins with ``_COLUMNS`` and the number of documents."""
        number, name, *rest = row
        stored = rest[: len(Settings._fields)]
        later = rest[len(Settings._fields) :]
        settings = Settings._make(tuple(value) if isinstance(value, list) else value for value in stored)
        return cls(number, name, settings, *later[: len(_LATER_COLUMNS) + 1])

    @property
    def blank(self) -> int:
        """The sketch id of documents that have no shingles. It is the lowest of the range, and no sketch has it."""
        return self.id << SERIAL_BITS

    @property
    def last_id(self) -> int:
        return self.blank + (1 << SERIAL_BITS) - 1

    @property
    def span(self) -> dict[str, int]:
        """A statement's parameters for the range of its sketch ids, which is also that of its cluster ids."""
        return {"first": self.blank, "last": self.last_id}

    @property
    def tag(self) -> int:
        """The top bits of its hashes, which keep its part of an index together and apart from other collections'."""
        return (self.id % _TAGS) << HASH_BITS

    @property
    def hash_span(self) -> dict[str, int]:
        """A statement's parameters for the range of its hashes."""
        return {"low": self.tag, "high": self.tag + (1 << HASH_BITS) - 1}


class State(NamedTuple):
    """If a collection is in the same state at two moments, no document has come or gone between them.

    Every write but a batch of removals raises ``next_ordinal``, and that lowers ``documents``. The ``epoch`` changes
    with the generation, and when the server restarts or the database or its tables are replaced. Sketch ids may then
    be given out again.
    """

    epoch: bytes
    next_ordinal: int
    documents: int


class Counters(NamedTuple):
    """Some of a ``Lock``'s counters, read without the lock. They include what small writes have added since."""

    next_serial: int
    next_ordinal: int
    sketches: int
    pending: int
    removed: int


class Lock:
    """The sole right to write to a generation until the transaction ends.

    A write changes the counters here, and ``locked`` stores them at the end.
    """

    documents: int
    next_serial: int  # of the next sketch
    next_ordinal: int  # of the next document. Ordinals say which document is older.
    sketches: int
    flushed_serial: int  # The postings of the sketches below it are in runs, and those of the others are pending.
    pending: int  # at least the number of pending postings
    removed: int  # the sketches that are gone, but whose postings are still in a run

    def __init__(self, session: Session, row: tuple[Any, ...]) -> None:
        """The row has ``_COLUMNS``, ``_COUNTERS``, the transaction's time and the epoch."""
        self.session = session
        self.generation = Generation.from_row(row)
        self.wrote_a_run = False
        *columns, self.now, self._epoch = row
        self._saved = dict(zip(_COUNTERS, columns[-len(_COUNTERS) :], strict=True))
        vars(self).update(self._saved)

    @property
    def state(self) -> State:
        return State(self._epoch, self.next_ordinal, self.documents)

    def save(self) -> None:
        """Store the counters, if they have changed."""
        counters = {name: getattr(self, name) for name in _COUNTERS}
        if counters != self._saved:
            self.session.run(SQL.count, id=self.generation.id, **counters)
            self._saved = counters

    def new_sketch_ids(self, count: int) -> Int64s:
        first = self.generation.blank + self.next_serial
        self.next_serial += count
        return np.arange(first, first + count)

    def new_ordinals(self, count: int) -> Int64s:
        first = self.next_ordinal
        self.next_ordinal += count
        return np.arange(first, first + count)


@contextmanager
def locked(session: Session, target: str | Generation) -> Iterator[Lock]:
    """A write transaction on the live generation of a name, or on a given generation that is not retired."""
    given = target if isinstance(target, Generation) else None
    name = target.name if isinstance(target, Generation) else target
    statement = SQL.lock.format(columns=", ".join([_COLUMNS, *_COUNTERS]), epoch=SQL.epoch)
    if session.transactions.independent:
        session.topology.recover()
    with session.transactions.writing():
        rows = session.rows(statement, name=name, given=given and given.id, revision=migrating.LATEST)
        if not rows:
            raise missing(session, name)
        lock = Lock(session, rows[0])
        if given and lock.generation.token != given.token:
            raise missing(session, name)
        session.topology.await_commits("lshdb.generations")
        yield lock
        lock.save()


def is_free(session: Session, generation: Generation) -> bool:
    """Whether a batch could have its lock at this moment. Call it outside a transaction."""
    return bool(session.value(SQL.is_free, id=generation.id))


def find(session: Session, name: str | None = None, state: str = "live") -> list[Generation]:
    """Those of one collection, or of all."""
    return list(map(Generation.from_row, _find(session, name, state, more="")))


def live(session: Session, name: str) -> Generation:
    found = find(session, name)
    if not found:
        raise missing(session, name)
    return found[0]


def live_with_state(session: Session, name: str) -> tuple[Generation, State]:
    """Later statements see at least this state. It leaves out the small writes since the collection was last locked."""
    rows = _find(session, name, "live", more=f"{SQL.epoch}, next_ordinal, documents,")
    if not rows:
        raise missing(session, name)
    session.topology.await_commits("lshdb.generations")
    return Generation.from_row(rows[0]), State(*rows[0][-4:-1])


def _find(session: Session, name: str | None, state: str, more: str) -> list[tuple[Any, ...]]:
    """The last column is the database's revision. It fails if that is not the one that this program knows."""
    rows = session.rows(SQL.find.format(columns=_COLUMNS, more=more), name=name, state=state)
    if rows:
        migrating.require_latest(rows[0][-1])
    return rows


def counters(session: Session, generation: Generation) -> Counters:
    """Zeros, if it has been dropped."""
    rows = session.rows(SQL.counters, id=generation.id)
    return Counters._make(rows[0] if rows else [0] * len(Counters._fields))


def missing(session: Session | None, name: str) -> NotFoundError:
    """The error for a collection that does not exist. With a session it suggests a similar name."""
    from difflib import get_close_matches

    names = [generation.name for generation in find(session)] if session else []
    close = get_close_matches(name, names, 1)
    usual = f"{command('list')} shows the collections; {either('create()', 'lshdb add')} makes one."
    advice = f'Did you mean "{close[0]}"?' if close else usual
    return NotFoundError(f'There is no collection "{name}". {advice}')


def create(session: Session, name: str, settings: Settings, state: str = "live") -> Generation | None:
    """None if a live generation has the name already."""
    values = {key: list(value) if isinstance(value, tuple) else value for key, value in settings._asdict().items()}
    rules = json.dumps(settings.rules.data if settings.unit in ("word", "char") else {})
    rows = session.rows(SQL.create.format(columns=_COLUMNS), name=name, state=state, rules=rules, **values)
    return Generation.from_row(rows[0]) if rows else None


def retire(session: Session, generation: Generation) -> None:
    """The collection ends, and with it its verdicts and its record of the files that ``clean`` wrote."""
    session.run(SQL.retire, id=generation.id)
    session.run(SQL.forget_outputs, name=generation.name)
    session.run(SQL.forget_verdicts, name=generation.name)


def failed_load(session: Session, generation: Generation) -> str | None:
    note: str | None = session.value(SQL.failed_load, id=generation.id)
    return note


def note_failed_load(lock: Lock, note: str | None) -> None:
    lock.session.run(SQL.note_failed_load, id=lock.generation.id, note=note)
