"""A new generation is filled beside the live one, catches up with its writes, and takes its place."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import psycopg
from psycopg.errors import LockNotAvailable

from lshdb.errors import LshdbError, UsageError
from lshdb.index import claims, generations, reading
from lshdb.index.admin import integrity, purging
from lshdb.index.admin.vacuuming import analyse_after
from lshdb.index.generations import Generation
from lshdb.index.load_cache import LoadCache
from lshdb.index.postings import merging
from lshdb.index.reading import Record
from lshdb.index.write import writing
from lshdb.index.write.batches import Batch, History
from lshdb.index.write.changes import Changes
from lshdb.postgres import waiting
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.postgres.wire import read_times
from lshdb.settings import Options, Settings, resolve
from lshdb.sketch.arrays.ragged import slices
from lshdb.sketch.sketches import digests

SQL = Statements(__file__)
_CATCH_UP = 500  # ids a transaction


def rebuild(
    connections: Connections,
    name: str,
    options: Options,
    progress: Callable[[int], None],
    from_text: bool = False,
) -> Generation:
    """``from_text`` is for a repair: it keeps every setting, and trusts no stored set that can be made again."""
    with (
        claims.long_job(connections, name, "rebuild", when_taken=partial(_refuse, name)) as reader,
        connections.session() as session,
    ):
        with generations.locked(session, name) as lock:
            old = lock.generation
            settings = old.settings if from_text else _checked(old, resolve(options, old.settings))
            session.run(SQL.abandon, id=old.id)
            new = generations.create(session, name, settings, "building")
            assert new is not None
            session.run(SQL.announce, id=old.id, successor=new.id)
        copier = _Copier(session, old, new, from_text)
        try:
            # A document that changes meanwhile may be read without its set. Catching up copies it again.
            for records in reading.all_records(reader, old, cost=settings.bytes_per_unit):
                copier.write(copier.batch(reader, records), [])
                progress(len(records))
            merging.compact(session, new, everything=True)
            while copier.catch_up() == _CATCH_UP:
                pass
            with generations.locked(session, name) as lock:
                while copier.catch_up():
                    pass
                if not session.run(SQL.step_down, id=old.id, successor=new.id):
                    raise LshdbError(f'The collection "{name}" was dropped during its rebuild.')
                session.run(SQL.take_over, id=new.id, old=old.id)
        except BaseException:
            with suppress(psycopg.Error):  # after a lost connection, vacuum or the next rebuild does it
                with session.transactions.writing():
                    session.run(SQL.abandon, id=old.id)
                purging.purge(session, name)
            raise
        purging.purge(session, name)
        analyse_after(session, new, old.documents)
        return generations.live(session, name)


def abandon_interrupted(session: Session) -> None:
    """Retire what killed rebuilds have left. A collection that is being written to is left for another time."""
    for generation in generations.find(session):
        if generation.successor:
            with (
                suppress(LockNotAvailable, _AlreadyRunning),
                claims.claim(session, generation.name, "rebuild", when_taken=partial(_refuse, generation.name)),
                session.transactions.settings(waiting.BRIEF_TRY),
            ):
                session.run(SQL.abandon, id=generation.id)


class _AlreadyRunning(LshdbError):
    """Another process is rebuilding the collection."""


def _refuse(name: str) -> None:
    raise _AlreadyRunning(f'The collection "{name}" is being rebuilt by another process. Wait for it to end.')


def _checked(old: Generation, settings: Settings) -> Settings:
    if settings.kind != old.settings.kind:
        raise UsageError(
            f'"{old.name}" holds {old.settings.kind}, which cannot become {settings.kind}. Make a new collection.'
        )
    if not old.settings.store_text and (settings.store_text or settings.shingling != old.settings.shingling):
        raise UsageError(f'"{old.name}" does not store its text, so only its threshold, bands and scope can change.')
    return settings


class _Copier:
    def __init__(self, session: Session, old: Generation, new: Generation, from_text: bool) -> None:
        self._session, self._old, self._new, self._cache = session, old, new, LoadCache()
        self._from_text, self._copied = from_text, 0
        self._from_sets = not old.settings.store_text or (
            new.settings.shingling == old.settings.shingling and not from_text
        )

    def batch(self, session: Session, records: list[Record]) -> Batch:
        settings = self._old.settings
        entries = [record.entry(self._new.settings if settings.store_text else settings) for record in records]
        ordinals, sizes = np.array([(record.ordinal, record.size) for record in records], np.int64).reshape(-1, 2).T
        times = (
            read_times([record.added_at for record in records]),
            read_times([record.updated_at for record in records]),
        )
        history = History(ordinals, *times, None if settings.store_text else sizes.astype(np.int32))
        batch = Batch(entries, [record.digest for record in records], history)
        if self._new.settings.scope == settings.scope:
            batch.allow_lost_scopes(settings)
        if self._from_text:
            batch.digests = [
                integrity.LOST if integrity.alteration(record, entry, settings) else record.digest
                for record, entry in zip(records, entries, strict=True)
            ]
        if self._from_sets:
            sketches = np.array([record.sketch for record in records], np.int64)
            sets = reading.sets(session, sketches)
            if not settings.store_text:
                # A damaged set cannot be made again, so its document is left blank.
                named = zip(sketches.tolist(), digests(sets, None), strict=True)
                stored = reading.digests(session, sketches)
                sound = np.array(
                    [sketch == self._old.blank or stored.get(sketch) == name for sketch, name in named], bool
                )
                sets = sets.emptied(~sound)
                batch.digests = [
                    digest if fine else integrity.LOST for digest, fine in zip(batch.digests, sound, strict=True)
                ]
            batch.use_sets(settings, sets)
        return batch

    def write(self, batch: Batch, removed: list[str]) -> None:
        fraction_read = self._copied / max(self._old.documents, 1)
        self._cache.postings.blooms.expect(len(batch), fraction_read)
        self._cache.postings.blooms.refresh(self._session, self._new)
        self._copied = min(self._copied + len(batch), self._old.documents)
        with merging.locked(self._session, self._new, more_to_come=True) as lock:
            writing.remove(lock, removed)
            writing.write(lock, Changes(batch, list(range(len(batch))), []), self._cache)

    def catch_up(self) -> int:
        """Copy again some documents written since the rebuild began. Holding the lock keeps them still."""
        with generations.locked(self._session, self._old.name):
            ids = self._session.column(SQL.dequeue, generation=self._new.id, most=_CATCH_UP)
            stored = reading.costs(self._session, self._old, ids, self._new.settings.bytes_per_unit) if ids else []
            if ids:
                self.write(Batch.of([]), ids)
            for part in slices([cost for _, _, cost in stored], reading.PAGE_BYTES):
                records = reading.records(self._session, self._old, [row[0] for row in stored[part]])
                self.write(self.batch(self._session, records), [])
        return len(ids)
