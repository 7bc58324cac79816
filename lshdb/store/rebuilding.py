"""A new generation is filled beside the live one, catches up with its writes, and takes its place."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np
import psycopg
from xxhash import xxh3_64_digest

from lshdb.entries import Entry, as_content
from lshdb.errors import LshdbError, UsageError
from lshdb.settings import Options, Settings, resolve
from lshdb.sketch.shingles import Sets
from lshdb.sketch.sketches import digests
from lshdb.store import generations, reading
from lshdb.store.batches import Batch, History
from lshdb.store.connections import Connections
from lshdb.store.generations import Generation
from lshdb.store.maintenance import analyse_after
from lshdb.store.memory import Memory
from lshdb.store.queries import Queries
from lshdb.store.reading import Record
from lshdb.store.session import Session
from lshdb.store.wire import read_times
from lshdb.store.writing import Writer

SQL = Queries("rebuilding")
_CATCH_UP = 500  # ids a transaction
_NO_DIGEST = bytes(16)


def rebuild(
    connections: Connections,
    name: str,
    options: Options,
    progress: Callable[[int], None],
    from_text: bool = False,
) -> Generation:
    """``from_text`` distrusts the stored sets wherever the content is there to make them again."""
    with connections.session() as session, _sole_rebuilder(connections, name):
        with generations.locked(session, name) as lock:
            old = lock.generation
            settings = _checked(old, resolve(options, old.settings))
            session.run(SQL.abandon, id=old.id)
            new = generations.create(session, name, settings, "building")
            assert new is not None
            session.run(SQL.announce, id=old.id, successor=new.id)
        copier = _Copier(session, old, new, from_text)
        try:
            with connections.session() as reader, reader.reading():
                for records in reading.all_records(reader, old, weight=settings.bytes_per_unit):
                    copier.write(copier.batch(reader, records), [])
                    progress(len(records))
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
                with session.writing():
                    session.run(SQL.abandon, id=old.id)
                generations.purge(session, name)
            raise
        generations.purge(session, name)
        analyse_after(session, new, old.documents)
        return generations.live(session, name)


def abandon_interrupted(session: Session) -> None:
    for generation in generations.find(session):
        if generation.successor:
            with session.writing():
                if session.value(SQL.claim, name=generation.name):
                    session.run(SQL.abandon, id=generation.id)


@contextmanager
def _sole_rebuilder(connections: Connections, name: str) -> Iterator[None]:
    """An open transaction holds the claim, so it ends with the process, behind a pooler too."""
    with connections.session() as holder, holder.writing():
        if not holder.lent:
            holder.script("SET LOCAL idle_in_transaction_session_timeout = 0")
        if not holder.value(SQL.claim, name=name):
            raise LshdbError(f'The collection "{name}" is being rebuilt by another process. Wait for it to end.')
        yield


def _checked(old: Generation, settings: Settings) -> Settings:
    if settings.kind != old.settings.kind:
        raise UsageError(
            f'"{old.name}" holds {old.settings.kind}, which cannot become {settings.kind}. Make a new collection.'
        )
    if not old.settings.store_text and (settings.store_text or not settings.shingles_like(old.settings)):
        raise UsageError(f'"{old.name}" does not store its text, so only its threshold and bands can change.')
    return settings


class _Copier:
    def __init__(self, session: Session, old: Generation, new: Generation, from_text: bool) -> None:
        self._session, self._old, self._new, self._memory = session, old, new, Memory()
        self._from_sets = not old.settings.store_text or (new.settings.shingles_like(old.settings) and not from_text)

    def batch(self, session: Session, records: list[Record]) -> Batch:
        settings = self._old.settings
        entries = [
            Entry(
                record.id,
                *as_content(record.content(settings), settings.unit),
                record.metadata.encode(),
                None,
            )
            for record in records
        ]
        ordinals, sizes = np.array([(record.ordinal, record.size) for record in records], np.int64).reshape(-1, 2).T
        times = (
            read_times([record.added_at for record in records]),
            read_times([record.updated_at for record in records]),
        )
        batch = Batch(entries, [record.digest for record in records], History(ordinals, *times, sizes.astype(np.int32)))
        if settings.store_text:
            batch.digests = [
                xxh3_64_digest(entry.body) + digest[8:] for entry, digest in zip(entries, batch.digests, strict=True)
            ]
        if self._from_sets:
            sketches = np.array([record.sketch for record in records], np.int64)
            sets = reading.sets(session, sketches)
            if not settings.store_text:
                # A damaged set cannot be made again. Its document is left blank, and with no digest, so that the
                # next add writes it anew.
                named = zip(sketches.tolist(), digests(sets, None), strict=True)
                stored = reading.digests(session, sketches)
                sound = np.array(
                    [sketch == self._old.blank or stored.get(sketch) == name for sketch, name in named], bool
                )
                sets = Sets(*(rows.keep(sound.repeat(rows.sizes)) for rows in (sets.shingles, sets.confirm)))
                batch.digests = [
                    digest if fine else _NO_DIGEST for digest, fine in zip(batch.digests, sound, strict=True)
                ]
            batch.use_sets(settings, sets)
        return batch

    def write(self, batch: Batch, removed: list[str]) -> None:
        with generations.locked(self._session, self._new) as lock:
            writer = Writer(lock, self._memory)
            writer.remove(removed)
            writer.write(batch, [])

    def catch_up(self) -> int:
        """Copy again some documents written since the rebuild began. Holding the lock keeps them still."""
        with generations.locked(self._session, self._old.name):
            ids = self._session.column(SQL.dequeue, generation=self._new.id, most=_CATCH_UP)
            if ids:
                self.write(self.batch(self._session, reading.records(self._session, self._old, ids)), ids)
        return len(ids)
