"""``rebuild``: indexes a collection again, with other settings, while it is searched and written to.

A *generation* is one build of a collection. A new one is filled beside the live one, in four steps:

1. The live generation is told of its successor. From then on every write also queues its ids for the rebuild.
2. All documents are copied, without the collection's lock.
3. The documents of the queued ids are copied again, a few at a time, until the queue is short.
4. Under the lock, the rest of the queue is copied, and the new generation takes the old one's place.

If it fails or is killed, the live generation is untouched.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import psycopg
from psycopg.errors import LockNotAvailable

from lshdb.errors import LshdbError, UsageError
from lshdb.index import claims, generations, reading
from lshdb.index.admin import integrity, purging
from lshdb.index.admin.vacuuming import analyse_after
from lshdb.index.follow import rows, tables
from lshdb.index.generations import Generation
from lshdb.index.load_cache import LoadCache
from lshdb.index.postings import merging
from lshdb.index.reading import Record
from lshdb.index.write import sparing, writing
from lshdb.index.write.batches import Batch, History
from lshdb.index.write.changes import Changes
from lshdb.postgres import waiting
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.postgres.wire import read_times
from lshdb.settings import Options, Settings, resolve
from lshdb.sketch.arrays.ragged import Int64s, slices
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
        old, new = _begin(session, name, options, from_text)
        copier = _Copier(session, old, new, from_text)
        try:
            copier.copy_all(reader, progress)
            merging.compact(session, new, everything=True)
            while copier.catch_up() == _CATCH_UP:
                pass
            with generations.locked(session, name):
                while copier.catch_up():
                    pass
                if not session.run(SQL.step_down, id=old.id, successor=new.id):
                    raise LshdbError(f'The collection "{name}" was dropped during its rebuild.')
                session.run(SQL.take_over, id=new.id, old=old.id)
        except BaseException:
            with suppress(psycopg.Error):  # After a lost connection, vacuum or the next rebuild does this.
                with session.transactions.writing():
                    session.run(SQL.abandon, id=old.id)
                purging.purge(session, name)
            raise
        purging.purge(session, name)
        analyse_after(session, new, old.documents)
        return generations.live(session, name)


def _begin(session: Session, name: str, options: Options, from_text: bool) -> tuple[Generation, Generation]:
    """Return the live generation, and its new and empty successor."""
    with generations.locked(session, name) as lock:
        old = lock.generation
        settings = old.settings if from_text else _checked(old, resolve(options, old.settings))
        session.run(SQL.abandon, id=old.id)  # the successor of a rebuild that was killed
        new = generations.create(session, name, settings, "building")
        assert new is not None
        session.run(SQL.announce, id=old.id, successor=new.id)
    return old, new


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
    if _needs_the_source(old, settings) and not old.follow:
        raise UsageError(f'"{old.name}" does not store its text, so only its threshold, bands and scope can change.')
    return settings


def _needs_the_source(old: Generation, settings: Settings) -> bool:
    return not old.settings.store_text and (settings.store_text or settings.shingling != old.settings.shingling)


class _Copier:
    """Writes documents of the old generation into the new one, with their ages and times."""

    def __init__(self, session: Session, old: Generation, new: Generation, from_text: bool) -> None:
        self._session = session
        self._old = old
        self._new = new
        self._is_repair = from_text
        same_shingles = new.settings.shingling == old.settings.shingling
        self._reuses_sets = not old.settings.store_text or (same_shingles and not from_text)
        self._cache = LoadCache()
        self._copied = 0

    def copy_all(self, reader: Session, progress: Callable[[int], None]) -> None:
        """A document that changes meanwhile may be read without its set. Catching up copies it again."""
        for records in reading.all_records(reader, self._old, bytes_per_unit=self._new.settings.bytes_per_unit):
            self._copy(reader, records)
            progress(len(records))

    def catch_up(self) -> int:
        """Copy the documents of some queued ids again, and return how many ids. Holding the lock keeps them still."""
        session = self._session
        with generations.locked(session, self._old.name):
            ids = session.column(SQL.dequeue, generation=self._new.id, most=_CATCH_UP)
            if not ids:
                return 0
            with merging.locked(session, self._new, more_to_come=True) as lock:
                writing.remove(lock, ids)
            stored = reading.costs(session, self._old, ids, self._new.settings.bytes_per_unit)
            for part in slices([cost for _, _, cost in stored], reading.PAGE_BYTES):
                records = reading.records(session, self._old, [key for key, _, _ in stored[part]])
                self._copy(session, records)
        return len(ids)

    def _copy(self, session: Session, records: list[Record]) -> None:
        if not _needs_the_source(self._old, self._new.settings):
            self._write(self._batch(session, records))
            return
        for batch in self._batches_from_the_table(session, records):
            self._write(batch)
            # The follower will find a changed row's new text stored already, and so cannot see to this.
            with self._session.transactions.writing():
                sparing.lapse(self._session, self._new, batch)

    def _batches_from_the_table(self, session: Session, records: list[Record]) -> Iterator[Batch]:
        """For a followed table. A row that has changed or gone is taken as it is now, as the follower would take it."""
        by_id = {record.id: record for record in records}
        with session.transactions.enclosed(), session.transactions.settings(tables.READING_SETTINGS):
            follow = tables.find(session, self._old.follow)
            if follow is None:
                raise LshdbError(f'"{self._old.name}" stopped following its table during its rebuild.')
            for batch in rows.read(session, follow, list(by_id), self._new.settings, rows.mention_skipped):
                batch = batch.take([row for row, key in enumerate(batch.column("id")) if key in by_id])
                history = _history([by_id[key] for key in batch.column("id")], with_sizes=False)
                yield Batch(batch.entries, batch.digests, history)

    def _write(self, batch: Batch) -> None:
        blooms = self._cache.postings.blooms
        blooms.expect(len(batch), fraction_read=min(1, self._copied / max(self._old.documents, 1)))
        blooms.refresh(self._session, self._new)
        with merging.locked(self._session, self._new, more_to_come=True) as lock:
            writing.write(lock, Changes.all_new(batch), self._cache)
        self._copied += len(batch)

    def _batch(self, session: Session, records: list[Record]) -> Batch:
        old_settings = self._old.settings
        entries = [record.entry(self._new.settings if old_settings.store_text else old_settings) for record in records]
        history = _history(records, with_sizes=not old_settings.store_text)
        batch = Batch(entries, [record.digest for record in records], history)
        if self._new.settings.scope == old_settings.scope:
            batch.allow_lost_scopes(old_settings)
        if self._is_repair:
            for row, (record, entry) in enumerate(zip(records, entries, strict=True)):
                if integrity.alteration(record, entry, old_settings):
                    batch.digests[row] = integrity.LOST
        if self._reuses_sets:
            self._use_stored_sets(session, batch, np.array([record.sketch for record in records], np.int64))
        return batch

    def _use_stored_sets(self, session: Session, batch: Batch, sketches: Int64s) -> None:
        sets = reading.sets(session, sketches)
        if not self._old.settings.store_text:
            # Without the text a damaged set cannot be made again. Its document is left blank, awaiting its source.
            stored = reading.digests(session, sketches)
            is_damaged = np.zeros(len(batch), bool)
            for row, (sketch, digest) in enumerate(zip(sketches.tolist(), digests(sets, None), strict=True)):
                if sketch != self._old.blank and stored.get(sketch) != digest:
                    is_damaged[row] = True
                    batch.digests[row] = integrity.LOST
            sets = sets.emptied(is_damaged)
        batch.use_sets(self._old.settings, sets)


def _history(records: list[Record], with_sizes: bool) -> History:
    """The documents' ages and times. Their stored sizes are needed too if there is no content to measure."""
    return History(
        ordinal=np.array([record.ordinal for record in records], np.int64),
        added_at=read_times([record.added_at for record in records]),
        updated_at=read_times([record.updated_at for record in records]),
        size=np.array([record.size for record in records], np.int32) if with_sizes else None,
    )
