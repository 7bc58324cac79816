"""A batch's look-up of its band hashes, which asks the database only for what is not known in memory.

Sketch ids only rise, and a sketch's postings never change. So what was learnt about a range of ids stays true, however
the runs are merged afterwards, except that some of those sketches may be deleted. Three things can be known of a range:

- A run's Bloom filter tells which keys it may have, so the database is asked for only those.
- An earlier stage of the load has looked this batch's keys up already, without the lock.
- The load has just written the range itself, and still has its postings.

The database is asked for every key in the ranges that are left.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lshdb.index.generations import Generation
from lshdb.index.postings import runs, store
from lshdb.index.postings.bloom import Bloom, Probes
from lshdb.index.postings.bloom_cache import BloomCache
from lshdb.index.postings.packing import BANDS, Postings
from lshdb.index.postings.store import Question
from lshdb.postgres.session import Session
from lshdb.sketch.arrays.ragged import Int64s, among
from lshdb.sketch.banding import hashes_of, keys_of
from lshdb.sketch.joins.buckets import Buckets

_MOST_WRITTEN_POSTINGS = 1 << 20


class KnownPostings(NamedTuple):
    """The postings of the sketch ids from ``first`` to ``last``: all of them, or all that have the sorted ``keys``."""

    first: int
    last: int
    postings: Postings  # sorted by key
    keys: Int64s | None = None

    def covers(self, keys: Int64s) -> bool:
        return self.keys is None or bool(among(keys, self.keys).all())

    def find(self, keys: Int64s, first: int, last: int) -> Postings:
        found = self.postings.keep(among(self.postings.keys, keys))
        return found.keep((found.sketches >= first) & (found.sketches <= last))


class PostingCache:
    """All that a job knows of ranges of sketch ids. Only one thread uses it."""

    def __init__(self, blooms: BloomCache | None = None) -> None:
        self.blooms = blooms or BloomCache()
        self._found_ahead: list[KnownPostings] = []
        self._written: list[KnownPostings] = []

    def use_found_ahead(self, known: KnownPostings) -> None:
        """The result of ``find_ahead`` for the batch that is about to be written."""
        self._found_ahead = [known]
        self._written = [written for written in self._written if written.last > known.last]

    def note_written(self, written: KnownPostings) -> None:
        """The postings of the sketches that a batch has added. The oldest are forgotten when there are too many."""
        self._written.append(written)
        while sum(len(kept.postings.keys) for kept in self._written) > _MOST_WRITTEN_POSTINGS:
            del self._written[0]

    def forget_written(self) -> None:
        self._found_ahead = []
        self._written = []

    def knowledge(self, keys: Int64s) -> list[KnownPostings | Bloom]:
        """What helps with these keys, by rising first id."""
        known = [known for known in self._found_ahead + self._written if known.covers(keys)]
        helpful: list[KnownPostings | Bloom] = [*known, *self.blooms.by_run.values()]
        return sorted(helpful, key=lambda piece: piece.first)


def find(session: Session, generation: Generation, keys: Int64s, last: int, cache: PostingCache) -> Buckets:
    """The postings of sorted, distinct keys, for the sketch ids up to ``last``. They come under their hashes."""
    questions = []
    remembered = []
    probes = Probes.of(keys) if cache.blooms.by_run else None
    done = generation.blank  # the last id that has been dealt with
    for piece in cache.knowledge(keys):
        if piece.last <= done or piece.first > last:
            continue
        if piece.first > done + 1:
            questions.append(Question(keys, done + 1, piece.first - 1))
        first = max(piece.first, done + 1)
        done = min(piece.last, last)
        if isinstance(piece, KnownPostings):
            remembered.append(piece.find(keys, first, done))
        elif probes:
            questions.append(Question(keys[piece.passes(probes)], first, done))
    if done < last:
        questions.append(Question(keys, done + 1, last))

    stored = store.find_in_ranges(session, generation, questions)
    if not remembered:
        return stored
    found = Postings.joined(remembered)
    found = found.keep(store.are_stored(session, found.sketches))
    hashes = hashes_of(found.keys) | generation.tag
    return Buckets(np.append(stored.keys, hashes), np.append(stored.nodes, found.sketches))


def find_ahead(session: Session, generation: Generation, keys: Int64s, blooms: BloomCache) -> KnownPostings | None:
    """Without the lock: look sorted, distinct keys up in all the runs. None if there are no runs."""
    while live := blooms.refresh(session, generation):
        last = live[-1].last
        with session.transactions.reading():
            session.topology.await_commits("lshdb.generations")
            found = find(session, generation, keys, last, PostingCache(blooms))
        # On Citus no snapshot spans the workers, so a merge could have deleted a run's rows while they were read.
        if session.topology.has_snapshots or set(live) <= set(runs.live(session, generation.id, BANDS)):
            postings = Postings(keys_of(found.keys), found.nodes).in_order()
            return KnownPostings(generation.blank + 1, last, postings, keys)
    return None
