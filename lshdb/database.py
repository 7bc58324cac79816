"""The entry point: a database and its collections."""

from __future__ import annotations

import builtins
import os
from collections.abc import Iterator
from types import TracebackType
from typing import Any, Self, Unpack

from lshdb.collection import Collection
from lshdb.errors import LshdbError, UsageError
from lshdb.intake import Progress
from lshdb.results import CollectionInfo, Problem, QueryResult, SchemaStatus
from lshdb.settings import Options, check_agreement, check_count, check_name, resolve
from lshdb.store import generations, migrating
from lshdb.store.connections import Connections, connections_to
from lshdb.store.session import Session


def connect(target: str | os.PathLike[str] | Any | None = None, *, prepare: bool = True) -> Database:
    """Open a PostgreSQL URL, a folder with a private server, a SQLAlchemy engine, or a lent connection.

    With no target, ``LSHDB_DB`` or the user's own folder. On a lent psycopg or SQLAlchemy connection lshdb
    joins the caller's transaction and never commits it. ``prepare=False`` turns off prepared statements,
    which also happens by itself behind a pooler.
    """
    return Database(connections_to(target, prepare))


class Database:
    """May be shared between threads."""

    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        with connections.session():  # a wrong URL fails here, not at the first use
            pass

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
        with self._connections.session() as session:
            ready = migrating.is_set_up(session)
            if not (ready and generations.find(session, name)):
                settings = resolve(options)
                if not ready:
                    migrating.migrate(session)
                with session.writing():
                    if created := generations.create(session, name, settings):
                        return Collection(self._connections, created)
            if not exist_ok:
                raise LshdbError(f'The collection "{name}" exists already. Add to it, or drop it first.')
            existing = generations.live(session, name)
        check_agreement(name, existing.settings, options)
        return Collection(self._connections, existing)

    def __getitem__(self, name: str) -> Collection:
        with self._connections.session() as session:
            if not migrating.is_set_up(session):
                raise generations.missing(None, name)
            return Collection(self._connections, generations.live(session, check_name(name)))

    def __iter__(self) -> Iterator[str]:
        return (info.name for info in self.list())

    def __contains__(self, name: object) -> bool:
        return any(info.name == name for info in self.list())

    def list(self) -> builtins.list[CollectionInfo]:
        with self._connections.session() as session:
            found = generations.find(session) if migrating.is_set_up(session) else []
        return [
            CollectionInfo(g.name, g.documents, passages=g.settings.passages, **g.settings._asdict()) for g in found
        ]

    def drop(self, name: str, *, if_unused: bool = False) -> None:
        """Delete a collection and everything in it; with ``if_unused``, only if it is empty and follows nothing."""
        from lshdb.store import following

        name = self[name].name
        with self._connections.session() as session:
            with generations.locked(session, name) as lock:
                if if_unused and (lock.documents or lock.generation.follow):
                    return
                following.detach(lock)
                generations.retire(session, lock.generation)
            generations.purge(session, name)

    def check(
        self, name: str | None = None, *, repair: bool = False, progress: Progress | None = None
    ) -> builtins.list[Problem]:
        """Compare sketches, bands and clusters with what the documents give. An empty list means no damage."""
        from lshdb.store import checking

        problems = []
        for collection in [self[name]] if name is not None else [self[info.name] for info in self.list()]:
            problems += collection.check(repair=repair, progress=progress)
        with self._connections.session() as session:
            if not migrating.is_set_up(session):
                return problems
            with session.reading(), session.scanning():
                strays = checking.strays(session)
            if strays and repair:
                with session.writing(), session.scanning():
                    checking.strays(session, delete=True)
        return [*problems, Problem(None, "rows of no collection", strays, repair)] if strays else problems

    def vacuum(self, *, full: bool = False) -> None:
        """Give back unused space and refresh statistics, while searches go on. ``full`` blocks them."""
        from lshdb.store import citus, maintenance, rebuilding

        if self._connections.lent:
            raise UsageError("vacuum cannot run on a lent connection. Connect with a URL.")
        # A new connection: one that has written remembers the table's last page, and would fill that first.
        self._connections.forget_idle()
        with self._connections.session() as session:
            if migrating.is_set_up(session):
                rebuilding.abandon_interrupted(session)
                generations.purge(session)
                maintenance.vacuum(session, full, citus.is_distributed(session))

    def schema_status(self) -> SchemaStatus:
        with self._connections.session() as session:
            return SchemaStatus(migrating.current(session), migrating.LATEST)

    def migrate(self) -> SchemaStatus:
        """Set up or upgrade the schema. Two processes may do so at once."""
        with self._connections.session() as session:
            migrating.migrate(session)
        return self.schema_status()

    @staticmethod
    def migration_sql(since: str | None = None) -> str:
        """The SQL that ``migrate`` would run on an empty database, or on one at the revision ``since``."""
        return migrating.script(since)

    def grant(self, role: str, *, write: bool = False, revoke: bool = False) -> None:
        """Let a role read every collection, or also write to them; or take its access away."""
        from lshdb.store import granting

        if write and revoke:
            raise UsageError(
                "Give --write or --revoke, not both. To take away writing alone, grant again without --write."
            )
        with self._connections.session() as session:
            _set_up(session)
            granting.grant(session, role, write, revoke)

    def distribute(self, *, shards: int | None = None) -> None:
        """Spread the tables over the workers of a Citus coordinator."""
        from lshdb.store import citus

        with self._connections.session() as session:
            citus.require(session)
            _set_up(session)
            citus.distribute(session, None if shards is None else check_count("--shards", shards, 1, 64_000))

    def sql(self, query: str) -> QueryResult:
        """Run SQL as it is written, and return the last statement's rows."""
        with self._connections.session() as session:
            try:
                return QueryResult(*session.verbatim(query))
            finally:
                self._connections.spoil(session)  # the query may have changed its settings


def _set_up(session: Session) -> None:
    if not migrating.is_set_up(session):
        migrating.migrate(session)
