"""The entry point: a database and its collections."""

from __future__ import annotations

import builtins
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import TracebackType
from typing import Any, Literal, Self, TypeVar, Unpack, overload

from lshdb.collection import Collection
from lshdb.errors import LshdbError, UsageError
from lshdb.index import generations
from lshdb.index.admin import purging
from lshdb.index.snapshots import Snapshots
from lshdb.jobs.pipeline.read import Progress
from lshdb.postgres import waiting
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.connecting.targets import connections_to
from lshdb.postgres.session import Session
from lshdb.results import CleanResult, CollectionInfo, Problem, QueryResult, SchemaStatus, UpgradeNote
from lshdb.schema import migrating
from lshdb.settings import Options, Settings, check_agreement, check_count, check_name, resolve
from lshdb.sources.base import Source
from lshdb.sources.templates import read_templates
from lshdb.spelling import option

T = TypeVar("T")


def connect(
    target: str | os.PathLike[str] | Any | None = None, *, prepare: bool = True, max_connections: int = 20
) -> Database:
    """Open a PostgreSQL URL, a folder with a private server, a SQLAlchemy engine, or the caller's connection.

    With no target, ``LSHDB_DB`` or the user's own folder. On a connection of psycopg, SQLAlchemy or Django, or
    a SQLAlchemy session, lshdb joins the caller's transaction and never commits it. ``prepare=False`` turns off
    prepared statements, which also happens by itself behind a pooler. Each call in progress and each open
    iterator holds one of ``max_connections``.
    """
    connections = connections_to(target, pool_size(max_connections), prepare)
    with connections.session():  # a wrong URL fails here, not at the first use
        return Database(connections)


def pool_size(max_connections: int) -> int:
    return check_count("max_connections", max_connections, 4, 10_000)


class Database:
    """A database and its collections, from ``lshdb.connect``. Threads may share it."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        """Close lshdb's own connections. A private server keeps running."""
        self._connections.close()

    def create(self, name: str, *, exist_ok: bool = False, **options: Unpack[Options]) -> Collection:
        """Make a collection, and the schema if the database is empty.

        With ``exist_ok`` an existing one is opened, if it agrees with every option given.
        """
        check_name(name)
        options["template"] = read_templates(options.get("template"), options.get("unit"))
        with self._connections.session() as session:
            ready = migrating.is_set_up(session)
            if not (ready and generations.find(session, name)):
                settings = resolve(options)
                if not ready:
                    migrating.migrate(session)
                with session.transactions.writing():
                    if created := generations.create(session, name, settings):
                        return Collection(self._connections, created)
            if not exist_ok:
                raise LshdbError(f'The collection "{name}" exists already. Add to it, or drop it first.')
            existing = generations.live(session, name)
        check_agreement(name, existing.settings, options)
        return Collection(self._connections, existing)

    def load(self, name: str, source: Source | None, write: Callable[[Collection], T], **options: Unpack[Options]) -> T:
        """Open or make a collection, and call ``write`` with it, which is to add ``source``.

        If that fails and the collection is new, nothing is left in the way of a corrected call. An empty collection
        is dropped at once. Any other is made afresh if the same files come again with other options.
        """
        from lshdb.jobs import first_load

        options["template"] = read_templates(options.get("template"), options.get("unit"))
        documents_before: int | None = 0  # that an earlier try left; None if the collection has seen other writes
        if name in self:
            generation = self[name]._snapshots.generation
            with self._connections.session() as session:
                documents_before = first_load.take_up(session, generation, source, options)
        collection = self.create(name, exist_ok=True, **options)
        try:
            return write(collection)
        except LshdbError:
            if documents_before is None:
                raise
            # The first error is the one to report. The note fails too if the collection was empty, and so has gone.
            with suppress(LshdbError):
                self.drop(name, if_unused=True)
                with self._connections.session() as session:
                    first_load.note_failure(session, collection._snapshots, source, documents_before)
            raise

    def __getitem__(self, name: str) -> Collection:
        """An existing collection, or a ``NotFoundError``."""
        with self._connections.session() as session, session.transactions.looking_up():
            if not migrating.is_set_up(session):
                raise generations.missing(None, name)
            return Collection(self._connections, generations.live(session, check_name(name)))

    def __iter__(self) -> Iterator[str]:
        """The collections' names."""
        return (info.name for info in self.list())

    def __contains__(self, name: object) -> bool:
        """Whether there is a collection of this name."""
        return any(info.name == name for info in self.list())

    def list(self) -> builtins.list[CollectionInfo]:
        """Each collection's name, size and settings, in name order."""
        with self._connections.session() as session, session.transactions.looking_up():
            found = generations.find(session) if migrating.is_set_up(session) else []
        return [
            CollectionInfo(g.name, g.documents, *(getattr(g.settings, name) for name in CollectionInfo._fields[2:]))
            for g in found
        ]

    def clean(
        self,
        /,
        sources: Any,
        output_dir: str | os.PathLike[str] | None = None,
        *,
        collection: str | None = None,
        overwrite: bool = False,
        **arguments: Any,
    ) -> CleanResult:
        """As ``lshdb.clean``, whose arguments it takes. A ``collection`` remembers what was kept, for the next batch.

        With ``overwrite``, an output that it remembers may be replaced by that of another source.
        """
        from lshdb.jobs.cleaning.memory import Remembering
        from lshdb.jobs.cleaning.request import Request

        request = Request.of(sources=sources, output_dir=output_dir, **arguments)
        if collection is None:
            if overwrite:
                raise UsageError("overwrite goes with collection. Other outputs are replaced anyway.")
            return request.run()

        def stored_settings() -> Settings | None:
            return self[collection].settings if collection in self else None

        def create(options: Options) -> Snapshots:
            return self.create(collection, exist_ok=True, **options)._snapshots

        return request.run(Remembering(stored_settings, create, overwrite))

    def drop(self, name: str, *, if_unused: bool = False) -> None:
        """Delete a collection and everything in it; with ``if_unused``, only if it is empty and follows nothing."""
        from lshdb.index.follow import triggers

        def attempt() -> None:
            with generations.locked(session, name) as lock:
                if not (if_unused and (lock.documents or lock.generation.follow)):
                    triggers.detach(lock)
                    generations.retire(session, lock.generation)

        name = self[name].name
        with self._connections.session() as session:
            waiting.in_brief_tries(attempt, "the followed table")
            purging.purge(session, name)

    def check(
        self, name: str | None = None, *, repair: bool = False, progress: Progress | None = None
    ) -> builtins.list[Problem]:
        """Compare sketches, bands and clusters with what the documents give. An empty list means no damage."""
        from lshdb.index.checks import checking

        problems: builtins.list[Problem] = []
        for collection in [self[name]] if name is not None else [self[info.name] for info in self.list()]:
            problems += [found for found in collection.check(repair=repair, progress=progress) if found not in problems]
        with self._connections.session() as session:
            if not migrating.is_set_up(session):
                return problems
            problems += [found for found in checking.check_indexes(session, repair) if found not in problems]
            with session.transactions.reading(), session.transactions.scanning():
                strays = checking.strays(session)
            if strays and repair:
                with session.transactions.writing(), session.transactions.scanning():
                    checking.strays(session, delete=True)
        return [*problems, Problem(None, "rows of no collection", strays, repair)] if strays else problems

    def vacuum(self, *, full: bool = False) -> None:
        """Give back unused space and refresh statistics, while searches go on. ``full`` blocks them."""
        from lshdb.index.admin import rebuilding, vacuuming

        self._connections.require_own("vacuum")
        # A new connection: one that has written remembers the table's last page, and would fill that first.
        self._connections.close_idle()
        with self._connections.session_to_alter() as session:
            if migrating.is_set_up(session):
                rebuilding.abandon_interrupted(session)
                purging.purge(session)
                vacuuming.vacuum(session, full)

    def schema_status(self) -> SchemaStatus:
        """The revision of the database's schema, and the one that this program needs."""
        with self._connections.session() as session:
            return SchemaStatus(migrating.current(session), migrating.LATEST)

    @overload
    def migrate(self, *, check: Literal[False] = False) -> SchemaStatus: ...
    @overload
    def migrate(self, *, check: Literal[True]) -> builtins.list[UpgradeNote]: ...
    def migrate(self, *, check: bool = False) -> SchemaStatus | builtins.list[UpgradeNote]:
        """Set up or upgrade the schema. Two processes may do so at once. ``check`` only says what would happen."""
        with self._connections.session() as session:
            if check:
                from lshdb.schema import foreseeing

                return foreseeing.notes(session)
            migrating.migrate(session)
        return self.schema_status()

    @staticmethod
    def migration_sql(since: str | None = None) -> str:
        """The SQL that ``migrate`` would run on an empty database, or on one at the revision ``since``."""
        return migrating.script(since)

    def grant(self, role: str, *, write: bool = False, revoke: bool = False) -> None:
        """Let a role read every collection, or also write to them; or take its access away."""
        from lshdb.schema import grants

        if write and revoke:
            raise UsageError(
                f"Give {option('write')} or {option('revoke')}, not both. With neither, the role may only read."
            )
        with self._connections.session() as session:
            _set_up(session)
            grants.grant(session, role, write, revoke)

    def distribute(self, *, shards: int | None = None) -> None:
        """Spread the tables over the workers of a Citus coordinator."""
        from lshdb.schema import distribution

        with self._connections.session() as session:
            session.topology.check_distributable()
            _set_up(session)
            distribution.distribute(
                session, None if shards is None else check_count(option("shards"), shards, 1, 64_000)
            )

    def sql(self, query: str) -> QueryResult:
        """Run SQL as it is written, and return the last statement's rows."""
        with self._connections.session_to_alter() as session:
            return QueryResult(*session.verbatim(query))


def _set_up(session: Session) -> None:
    if not migrating.is_set_up(session):
        migrating.migrate(session)
