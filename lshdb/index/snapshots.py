"""A collection as one Python object knows it, and consistent reads of it.

A collection is known by its name, but its rows belong to a generation, which a rebuild may replace at any time. So a
read must find the live generation and read its rows in the same database snapshot. The caller's own connection may
have no snapshot. There a read checks afterwards that its generation is still live, and fails if not.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar, TypeVarTuple

from lshdb.errors import LshdbError
from lshdb.index import generations, selecting
from lshdb.index.generations import Generation
from lshdb.index.postings import runs
from lshdb.index.postings.bloom_cache import BloomCache
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session
from lshdb.records.filters import TIME_KEYS, Filter

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
_ROWS_BETWEEN_CHECKS = 256


@dataclass
class Learnt:
    """What one call on a collection keeps for the next."""

    blooms: list[BloomCache] = field(default_factory=list)  # at most one, which no load is using
    checked_filters: set[tuple[Any, ...]] = field(default_factory=set)


class Snapshots:
    """``generation`` is the one last seen, which a rebuild may have replaced since."""

    def __init__(self, connections: Connections, generation: Generation) -> None:
        self.connections = connections
        self.generation = generation
        self.name = generation.name
        self.learnt = Learnt()
        self.added = 0  # the documents that loads have committed through this object

    def live(self, conditions: Filter | None = None) -> Generation:
        """Look the generation up. With a filter on metadata, also refuse one that could match no document."""
        with self.connections.session() as session:
            self.generation = generations.live(session, self.name)
            selecting.check(session, [self.generation], conditions)
        return self.generation

    def check_once(self, conditions: Filter) -> None:
        """Check a filter as ``live`` does, unless its keys have passed before with the same kinds of value.

        It is for small writes, which the check would take longer than.
        """
        keys = {
            (self.generation.token, condition.key, condition.is_order, type(condition.values[0]))
            for condition in conditions.conditions
            if condition.key not in TIME_KEYS
        }
        if keys <= self.learnt.checked_filters:
            return
        if self.live(conditions).documents:  # Any filter passes while the collection is empty.
            self.learnt.checked_filters |= keys

    def take_blooms(self) -> BloomCache:
        """The Bloom filters that the last load has read. Only one load can have them at a time."""
        try:
            return self.learnt.blooms.pop()
        except IndexError:
            return BloomCache()

    def keep_blooms(self, blooms: BloomCache) -> None:
        if blooms.by_run:
            with self.connections.session() as session:
                blooms.keep_only(runs.live(session, self.generation.id))
        self.learnt.blooms[:] = [blooms]

    def attempt(self, read: Callable[[Session, Generation, *Ts], T | None], *arguments: *Ts) -> T:
        """For a read of one statement, which answers None if its generation is not live. It spares a round trip."""
        with self.connections.session() as session:
            while (answer := read(session, self.generation, *arguments)) is None:
                self.generation = generations.live(session, self.name)
            return answer

    @contextmanager
    def take(self) -> Iterator[tuple[Session, Generation]]:
        """A snapshot for a read of several statements."""
        with self.connections.session() as session, session.transactions.reading():
            generation = generations.live(session, self.name)
            yield session, generation
            _confirm_live(session, generation)

    def stream(
        self, produce: Callable[[Session, Generation], Iterator[T]], conditions: Filter | None = None
    ) -> Iterator[T]:
        """The rows of ``produce`` from one snapshot, which is taken only when the first row is asked for.

        ``produce`` is also called once beforehand, and its rows are not read. So a bad request fails at once, while an
        iterator that is never used holds no connection.
        """
        with self.take() as (session, generation):
            selecting.check(session, [generation], conditions)
            produce(session, generation)
        return self._rows(produce)

    def _rows(self, produce: Callable[[Session, Generation], Iterator[T]]) -> Iterator[T]:
        with self.take() as (session, generation):
            produced = produce(session, generation)
            if session.transactions.independent:
                yield from produced
                return
            while page := list(islice(produced, _ROWS_BETWEEN_CHECKS)):
                _confirm_live(session, generation)
                yield from page


def _confirm_live(session: Session, generation: Generation) -> None:
    if not session.transactions.independent and generations.live(session, generation.name).token != generation.token:
        raise LshdbError(f'The collection "{generation.name}" was rebuilt while it was being read. Read it again.')
