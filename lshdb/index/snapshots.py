"""Reading a collection by its name, which a rebuild may move to another generation at any time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar, TypeVarTuple

from lshdb.errors import LshdbError
from lshdb.index import generations, selecting
from lshdb.index.generations import Generation
from lshdb.index.postings.run_cache import RunCache
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session
from lshdb.records.filters import TIME_KEYS, Filter

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
_ROWS_BETWEEN_CHECKS = 256


@dataclass
class Learnt:
    """What one call keeps for the next."""

    spare_caches: list[RunCache] = field(default_factory=list)
    checked_filters: set[tuple[Any, ...]] = field(default_factory=set)


class Snapshots:
    """``generation`` is the one last seen, which a rebuild may have replaced since."""

    def __init__(self, connections: Connections, generation: Generation) -> None:
        self.connections, self.generation, self.name = connections, generation, generation.name
        self.learnt = Learnt()

    def live(self, conditions: Filter | None = None) -> Generation:
        """It checks a filter on the way."""
        with self.connections.session() as session:
            self.generation = generations.live(session, self.name)
            selecting.check(session, [self.generation], conditions)
        return self.generation

    def check_once(self, conditions: Filter) -> None:
        """For a small write. It looks only at the keys that no earlier call has found, and at their kinds of value."""
        keys = {
            (self.generation.token, condition.key, condition.is_order, type(condition.values[0]))
            for condition in conditions.conditions
            if condition.key not in TIME_KEYS
        }
        if not keys <= self.learnt.checked_filters and self.live(conditions).documents:
            self.learnt.checked_filters |= keys

    def attempt(self, read: Callable[[Session, Generation, *Ts], T | None], *arguments: *Ts) -> T:
        """For one statement that answers None if its generation is not live: this spares looking that up first."""
        with self.connections.session() as session:
            while (answer := read(session, self.generation, *arguments)) is None:
                self.generation = generations.live(session, self.name)
            return answer

    @contextmanager
    def take(self) -> Iterator[tuple[Session, Generation]]:
        with self.connections.session() as session, session.transactions.reading():
            generation = generations.live(session, self.name)
            yield session, generation
            _confirm(session, generation)

    def stream(
        self, produce: Callable[[Session, Generation], Iterator[T]], conditions: Filter | None = None
    ) -> Iterator[T]:
        """Rows from one snapshot, taken at the first row. A request that cannot be met fails at once."""
        with self.take() as (session, generation):
            selecting.check(session, [generation], conditions)
            produce(session, generation)

        def rows() -> Iterator[T]:
            with self.take() as (session, generation):
                produced = produce(session, generation)
                while not session.transactions.independent and (page := list(islice(produced, _ROWS_BETWEEN_CHECKS))):
                    _confirm(session, generation)
                    yield from page
                yield from produced

        return rows()


def _confirm(session: Session, generation: Generation) -> None:
    """The caller's connection may have no snapshot, and then a rebuild takes the rows from under its reads."""
    if not session.transactions.independent and generations.live(session, generation.name).token != generation.token:
        raise LshdbError(f'The collection "{generation.name}" was rebuilt while it was being read. Read it again.')
