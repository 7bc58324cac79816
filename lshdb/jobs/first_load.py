"""A first load that fails must not stand in the way of the corrected command.

What it has stored stays, so that the same command can go on once the bad record is mended. But the correction may be
another option, such as ``--unit byte`` or ``--ids by-file``, and then the collection's settings or ids would be wrong.
So the collection gets a note of the failed load. If the same files come again with other options, and nothing else has
been written since, the collection is dropped and made afresh. All that it held came from those files, and none of them
has changed or gone, so nothing is lost.

As with any collection, a setting that a command leaves out is no disagreement.
"""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any, NamedTuple, TypeGuard

from xxhash import xxh3_64_hexdigest

from lshdb import storage
from lshdb.errors import UsageError
from lshdb.index import generations, reviews
from lshdb.index.admin import purging
from lshdb.index.generations import Generation, Lock
from lshdb.index.snapshots import Snapshots
from lshdb.postgres.session import Session
from lshdb.settings import Options, Settings, check_agreement, resolve
from lshdb.sources.base import Source
from lshdb.sources.files import Files
from lshdb.sources.folders.listing import expand


class _Note(NamedTuple):
    """It is stored as one line."""

    files: str  # a digest of which files there were, with their sizes and times
    reading: str  # a digest of the options by which they were read
    collection: str  # its state, which changes with every write

    @classmethod
    def of(cls, source: Files, lock: Lock) -> _Note:
        listed = (file for path in source.paths for file in expand(path, glob=(), enters_zips=False))
        files = sorted(repr((storage.real(file.location), file.size, file.version)) for file in listed)
        state = (lock.next_ordinal, lock.documents, lock.generation.follow)
        return cls(_digest(files), _digest(replace(source, paths=[])), _digest(state))


def take_up(session: Session, generation: Generation, source: Source | None, options: Options) -> int | None:
    """If the collection has only what a failed load of these files left: how many documents stay of that."""
    if not _can_be_read_again(source) or generations.failed_load(session, generation) is None:
        return None
    with generations.locked(session, generation) as lock:
        line = generations.failed_load(session, generation)
        if line is None or reviews.has_any(session, generation):
            return None
        then = _Note(*line.split())
        now = _Note.of(source, lock)
        if then.files != now.files or then.collection != now.collection:
            return None
        generations.note_failed_load(lock, None)
        settings = _corrected(generation.settings, options)
        if settings == generation.settings and then.reading == now.reading:
            return lock.documents
        generations.retire(session, lock.generation)
        generations.create(session, generation.name, settings)
    purging.purge(session, generation.name)
    logging.getLogger("lshdb").info('"%s" is made afresh, since its first load failed.', generation.name)
    return 0


def _corrected(stored: Settings, options: Options) -> Settings:
    """If the options disagree with the stored settings, only those that guard the data are carried over."""
    try:
        check_agreement("", stored, options)
    except UsageError:
        given: Any = {name: value for name, value in options.items() if value is not None}
        return resolve({"scope": stored.scope, "store_text": stored.store_text} | given)
    return stored


def note_failure(session: Session, snapshots: Snapshots, source: Source | None, documents_before: int) -> None:
    """No note is made if another writer has added documents meanwhile."""
    with generations.locked(session, snapshots.generation) as lock:
        if _can_be_read_again(source) and lock.documents == documents_before + snapshots.added:
            generations.note_failed_load(lock, " ".join(_Note.of(source, lock)))


def _can_be_read_again(source: Source | None) -> TypeGuard[Files]:
    return isinstance(source, Files) and all(storage.is_file(path) or storage.is_folder(path) for path in source.paths)


def _digest(value: object) -> str:
    return xxh3_64_hexdigest(repr(value).encode(errors="replace"))
