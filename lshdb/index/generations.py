"""A generation is one build of a collection. Its number is in every sketch id and band hash it owns."""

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
from lshdb.sketch.arrays.ragged import Array
from lshdb.sketch.banding import HASH_BITS
from lshdb.spelling import command, either

SQL = Statements(__file__)
SERIAL_BITS = 40
_TAGS = 1 << 15
_COLUMNS = ", ".join(["id", "collection", *Settings._fields, "follow", "successor", "version", "token::text"])
_COUNTERS = ("documents", "next_serial", "next_ordinal", "sketches", "flushed_serial", "pending", "removed")


class Generation(NamedTuple):
    id: int
    name: str
    settings: Settings
    follow: int | None
    successor: int | None
    version: int
    token: str  # unlike the id, no other generation ever has it, even after a restore
    documents: int

    @classmethod
    def from_row(cls, row: tuple[Any, ...]) -> Generation:
        end = 2 + len(Settings._fields)
        settings = Settings._make(tuple(value) if isinstance(value, list) else value for value in row[2:end])
        return cls(row[0], row[1], settings, *row[end : end + 5])

    @property
    def blank(self) -> int:
        """The sketch id of blank documents. No sketch has it."""
        return self.id << SERIAL_BITS

    @property
    def span(self) -> dict[str, int]:
        """Parameters for the range of its sketch and cluster ids."""
        return {"first": self.blank, "last": self.blank + (1 << SERIAL_BITS) - 1}

    @property
    def tag(self) -> int:
        """The top of its hashes, which keeps its part of an index together and apart from other collections'."""
        return (self.id % _TAGS) << HASH_BITS

    @property
    def hash_span(self) -> dict[str, int]:
        return {"low": self.tag, "high": self.tag + (1 << HASH_BITS) - 1}


class Counters(NamedTuple):
    """With what small writes have added since the generation was last locked."""

    next_serial: int
    next_ordinal: int
    sketches: int
    pending: int
    removed: int


class Lock:
    """The sole right to write to a generation until the transaction ends, and its counters meanwhile."""

    def __init__(self, session: Session, row: tuple[Any, ...]) -> None:
        self.session, self.generation = session, Generation.from_row(row)
        # The epoch changes with the server, the database, its tables or the generation. Ids may then be reused.
        self.now, self.epoch = row[-2:]
        self.documents, self.next_serial, self.next_ordinal = row[-9:-6]
        # ``pending`` is an upper bound on pending rows, and ``removed`` counts the sketches that are gone but in a run.
        self.sketches, self.flushed_serial, self.pending, self.removed = row[-6:-2]
        self.wrote_a_run, self._saved = False, self._counters()

    def save(self) -> None:
        """Store the counters, if they have changed."""
        if (counters := self._counters()) != self._saved:
            self.session.run(SQL.count, id=self.generation.id, **counters)
            self._saved = counters

    def _counters(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in _COUNTERS}

    def new_ids(self, count: int) -> Array:
        """For sketches."""
        self.next_serial += count
        return np.arange(self.next_serial - count, self.next_serial) + self.generation.blank

    def new_ordinals(self, count: int) -> Array:
        self.next_ordinal += count
        return np.arange(self.next_ordinal - count, self.next_ordinal)


@contextmanager
def locked(session: Session, target: str | Generation) -> Iterator[Lock]:
    """A write transaction on the live generation of a name, or on a given one that is not retired."""
    name = target if isinstance(target, str) else target.name
    statement = SQL.lock.format(columns=", ".join([_COLUMNS, *_COUNTERS]))
    given = None if isinstance(target, str) else target.id
    if session.transactions.independent:
        session.topology.recover()
    with session.transactions.writing():
        if not (rows := session.rows(statement, name=name, given=given, revision=migrating.LATEST)):
            raise missing(session, name)
        lock = Lock(session, rows[0])
        if isinstance(target, Generation) and lock.generation.token != target.token:
            raise missing(session, name)
        session.topology.await_commits("lshdb.generations")
        yield lock
        lock.save()


def is_free(session: Session, generation: Generation) -> bool:
    """Whether a batch could have its lock at this moment. Call it outside a transaction."""
    return bool(session.value(SQL.is_free, id=generation.id))


def find(session: Session, name: str | None = None, state: str = "live") -> list[Generation]:
    """Fails if the database has been migrated to a revision that this program does not know."""
    rows = session.rows(SQL.find.format(columns=_COLUMNS), name=name, state=state)
    if rows:
        migrating.require_latest(rows[0][-1])
    return list(map(Generation.from_row, rows))


def live(session: Session, name: str) -> Generation:
    if found := find(session, name):
        return found[0]
    raise missing(session, name)


def counters(session: Session, generation: Generation) -> Counters:
    """Zeros, if it has been dropped."""
    rows = session.rows(SQL.counters, id=generation.id)
    return Counters._make(rows[0] if rows else [0] * len(Counters._fields))


def missing(session: Session | None, name: str) -> NotFoundError:
    from difflib import get_close_matches

    close = get_close_matches(name, [generation.name for generation in find(session)], 1) if session else []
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
    """The collection ends, and with it its record of the files that ``clean`` wrote."""
    session.run(SQL.retire, id=generation.id)
    session.run(SQL.forget_outputs, name=generation.name)
