"""Spares a large load most of its look-ups: a Bloom filter over all that its collection holds.

Reading the runs into it costs far less a posting than a look-up does, so it is made once the load has shown itself
large enough beside the collection. Other writers' sketches are added before each write.
"""

from functools import cache

import numpy as np

from lshdb.index.generations import Generation, Lock
from lshdb.index.postings import runs
from lshdb.index.postings.packing import BANDS, keys_of
from lshdb.postgres import bulk, wire
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.hashing import MULTIPLIER, mix
from lshdb.sketch.arrays.ragged import Array
from lshdb.sketch.banding import HASH_BITS, in_scopes

SQL = Statements(__file__)
FEWEST_DOCUMENTS = 256  # in a batch
_READ_FOR_A_LOOK_UP = 100  # stored documents that can be read in the time that one is looked up
_FEWEST_WORD_BITS, _MOST_WORD_BITS = 16, 24  # 128 MiB serve some twenty million documents
_KEYS_IN_A_WORD = 8
_MOST_CAUGHT_UP = 32  # sketches of other writers for each document to write; beyond that, look-ups are quicker
_PATTERN_BITS = 13


class StoredHashes:
    def __init__(self) -> None:
        self._words: Array | None = None
        self._generation = self._next_sketch = self._keys = self._word_bits = 0
        self._server_start: bytes | None = None
        self._looked_up = 0  # documents

    def prepare(self, session: Session, generation: Generation, documents: int, fraction_read: float | None) -> None:
        """Outside the lock, before a batch of so many documents."""
        forecast = int(self._looked_up * (1 / fraction_read - 1)) if fraction_read else 0
        to_come = max(forecast, self._looked_up)  # what has been spent on look-ups is likely to be spent again
        if self._words is not None and self._generation == generation.id:
            if self._keys <= 2 * _KEYS_IN_A_WORD * len(self._words) or self._word_bits == _MOST_WORD_BITS:
                return
        elif documents < FEWEST_DOCUMENTS or generation.documents > max(_READ_FOR_A_LOOK_UP * to_come, 4 * documents):
            return
        expected = generation.documents + (
            int(documents / fraction_read) if fraction_read and not to_come else 2 * to_come
        )
        words = max(expected, 4 * documents) * (generation.settings.bands + 1) // _KEYS_IN_A_WORD
        self._read_runs(session, generation, min(max(words.bit_length(), _FEWEST_WORD_BITS), _MOST_WORD_BITS))

    def begin(self, lock: Lock, documents: int) -> None:
        """Under the lock, before so many documents are looked up."""
        generation = lock.generation
        behind = generation.blank + lock.next_serial - self._next_sketch
        # A server that has started again may have undone writes, and given their ids to other sketches.
        is_same = self._generation == generation.id and self._server_start in (None, lock.server_start)
        if self._words is not None and not (
            is_same and 0 <= behind <= _MOST_CAUGHT_UP * max(documents, FEWEST_DOCUMENTS)
        ):
            self._words, self._looked_up = None, 0
        self._server_start, self._looked_up = lock.server_start, self._looked_up + documents
        if self._words is None or not behind:
            return
        for page in bulk.pages(lock.session, SQL.newer, first=self._next_sketch, last=generation.span["last"]):
            signatures = wire.read_arrays([row[0] for row in page]).values
            set_hashes, scopes = np.array([row[1:] for row in page], np.int64).T
            self.add(in_scopes(generation.settings.banding.hash_signatures(signatures), scopes).ravel())
            self.add(in_scopes(set_hashes, scopes))
        self.end(lock)

    def end(self, lock: Lock) -> None:
        """Every sketch so far has been added. If the transaction then fails, so must the load."""
        self._next_sketch = lock.generation.blank + lock.next_serial

    def add(self, hashes: Array) -> None:
        if self._words is not None:
            self._add(self._words, keys_of(hashes))

    def may_exist(self, hashes: Array) -> Array:
        if self._words is None:
            return np.ones(len(hashes), bool)
        places, bits = self._places(keys_of(hashes))
        found: Array = self._words.take(places) & bits == bits
        return found

    def _read_runs(self, session: Session, generation: Generation, word_bits: int) -> None:
        self._words, self._word_bits, self._keys = None, word_bits, 0
        words = np.zeros(1 << word_bits, np.uint64)
        with session.transactions.reading():
            sources = runs.live(session, generation.id, BANDS)
            session.topology.await_commits("lshdb.generations")
            for piece in runs.read(session, sources, min(run.shift for run in sources)) if sources else ():
                self._add(words, piece.keys)
        # Without one snapshot, as on Citus or a lent connection, a merge may have taken a run away meanwhile.
        had_snapshot = session.transactions.independent and not session.topology.seconds_for_readers
        if had_snapshot or set(sources) <= set(runs.live(session, generation.id, BANDS)):
            self._words, self._generation = words, generation.id
            self._next_sketch = max((run.base + run.span for run in sources), default=generation.blank) + 1

    def _add(self, words: Array, keys: Array) -> None:
        np.bitwise_or.at(words, *self._places(keys))
        self._keys += len(keys)

    def _places(self, keys: Array) -> tuple[Array, Array]:
        """Four bits of one word, so that a key costs one cache miss; and none, if the keys come in order."""
        pattern = (keys.view(np.uint64) * np.uint64(MULTIPLIER) >> np.uint64(64 - _PATTERN_BITS)).view(np.int64)
        return keys >> (HASH_BITS - self._word_bits), _patterns().take(pattern)


@cache
def _patterns() -> Array:
    patterns: Array = np.bitwise_or.reduce(
        np.uint64(1) << (mix(np.arange(1, (4 << _PATTERN_BITS) + 1, dtype=np.uint64)) >> np.uint64(58)).reshape(4, -1)
    )
    return patterns
