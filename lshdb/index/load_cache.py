"""What a job carries from one batch to the next, so that it need not ask the database again."""

import numpy as np

from lshdb.index import reading
from lshdb.index.generations import Lock
from lshdb.index.postings.probing import PostingCache
from lshdb.postgres.session import Session
from lshdb.sketch.arrays.ragged import Int64s, among
from lshdb.sketch.shingles import Sets

_MOST_SHINGLES = 1 << 24
_WORTH_KEEPING = 2048  # sketches; fewer at once do not come from a hot bucket


class LoadCache:
    """Shingle sets and postings, by sketch id. They stay true as long as no id is given out a second time.

    That happens only after a rollback, or when the database is replaced by an older state of itself. So throw the
    cache away after a failed write. ``begin_write`` deals with the other cases.
    """

    def __init__(self) -> None:
        self.sets = SetCache()
        self.postings = PostingCache()
        self._last_lock: Lock | None = None

    def begin_write(self, lock: Lock) -> None:
        last_lock = self._last_lock
        self._last_lock = lock
        if last_lock is None or last_lock is lock:
            return
        if last_lock.state.epoch != lock.state.epoch:
            self.sets = SetCache()
            self.postings = PostingCache()
        elif not lock.session.transactions.independent:  # The caller may have rolled its transaction back.
            self.postings.forget_written()


class SetCache:
    """A hot bucket, which is a band hash that very many sketches have, makes every batch need the same sets.

    Once the cache is full, it takes no more.
    """

    def __init__(self) -> None:
        self._blocks: list[tuple[Int64s, Sets]] = []  # sorted ids with their sets
        self._room = _MOST_SHINGLES

    def get(self, session: Session, ids: Int64s) -> Sets:
        """The sets of sorted sketch ids. Those that are not cached are fetched."""
        parts = []
        places = []  # for each part, where its sets belong among the ids
        is_missing = np.ones(len(ids), bool)
        for cached_ids, sets in self._blocks:
            found = among(ids, cached_ids).nonzero()[0]
            if len(found):
                parts.append(sets.take(cached_ids.searchsorted(ids[found])))
                places.append(found)
                is_missing[found] = False

        if is_missing.any() or not parts:
            fetched = reading.sets(session, ids[is_missing])
            parts.append(fetched)
            places.append(is_missing.nonzero()[0])
            if len(ids) >= _WORTH_KEEPING and len(fetched.shingles.values) <= self._room:
                self._blocks.append((ids[is_missing], fetched))
                self._room -= len(fetched.shingles.values)

        if len(parts) == 1:
            return parts[0]
        return Sets.stack(parts).take(np.concatenate(places).argsort())
