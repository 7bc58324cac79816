"""A first load that fails must not stand in the way of the corrected command.

What it has stored stays, so that the same command can go on once the bad record is mended. But the correction may be
another option, such as ``--unit byte`` or ``--ids by-file``, and then the collection's settings or ids would be wrong.
So the collection gets a note of the failed load. If the same files come again with other options, and nothing else has
been written since, the collection is dropped and made afresh. All that it held came from those files.

As with any collection, a setting that a command leaves out is no disagreement.
"""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any, NamedTuple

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


class Attempt(NamedTuple):
    """Digests of which files are loaded, and of how they are read."""

    paths: str
    reading: str

    @classmethod
    def of(cls, source: Source | None) -> Attempt | None:
        """None unless the source is files that can be read again."""
        if not isinstance(source, Files) or not all(map(_can_be_read_again, source.paths)):
            return None
        return cls(_digest(sorted(map(storage.real, source.paths))), _digest(replace(source, paths=[])))


def take_up(session: Session, generation: Generation, attempt: Attempt, options: Options) -> int | None:
    """If the collection has only what a failed load of these files left: how many documents stay of that."""
    if generations.failed_load(session, generation) is None:
        return None
    with generations.locked(session, generation) as lock:
        paths, _, rest = (generations.failed_load(session, generation) or "").partition(" ")
        reading, _, state = rest.partition(" ")
        if paths != attempt.paths or state != _state(lock) or reviews.has_any(session, generation):
            return None
        generations.note_failed_load(lock, None)
        settings = _corrected(generation.settings, options)
        if (settings, reading) == (generation.settings, attempt.reading):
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


def note_failure(session: Session, snapshots: Snapshots, attempt: Attempt | None, documents_before: int) -> None:
    """No note is made if another writer has added documents meanwhile."""
    with generations.locked(session, snapshots.generation) as lock:
        if attempt and lock.documents == documents_before + snapshots.added:
            generations.note_failed_load(lock, " ".join([*attempt, _state(lock)]))


def _state(lock: Lock) -> str:
    """It changes with every write."""
    return f"{lock.next_ordinal} {lock.documents} {lock.generation.follow}"


def _can_be_read_again(path: str) -> bool:
    return storage.is_file(path) or storage.is_folder(path)


def _digest(value: object) -> str:
    return xxh3_64_hexdigest(repr(value).encode(errors="replace"))
