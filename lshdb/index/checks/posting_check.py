"""Checks that a generation's stored postings are those that its sketches give. A posting is a hash with a sketch's id.

Looking each posting up would be slow. So both sides are summed into a checksum that ignores their order: the stored
postings are added, and the expected ones subtracted. Only if that does not come to zero is each one looked up.
"""

from collections import Counter

import numpy as np

from lshdb.index.generations import SERIAL_BITS, Generation
from lshdb.index.postings import runs, store
from lshdb.index.postings.deriving import Derived
from lshdb.index.postings.packing import KINDS, Postings
from lshdb.postgres.session import Session
from lshdb.sketch.arrays.hashing import mix
from lshdb.sketch.arrays.ragged import Int64s, among, distinct
from lshdb.sketch.banding import hashes_of


class PostingCheck:
    """Making it reads all the stored postings. Make it and use it in one snapshot."""

    def __init__(self, session: Session, generation: Generation) -> None:
        self.removed = store.removed(session, **generation.span)  # Their postings in the runs do not count.
        self.stored = Counter[int]()  # postings, by kind
        self.pending = 0  # those of them that are in no run yet
        self.garbled = 0  # rows of runs that a search would misread
        self.only_shared = store.shared_bands(session, generation)
        self._session = session
        self._generation = generation
        self._balance = Counter[int]()

        for kind in KINDS:
            pending = store.all_pending(session, generation, kind)
            self.pending += len(pending.keys)
            self._add_stored(kind, pending)
        for run in runs.live(session, generation.id):
            for postings, garbled in runs.inspect(session, run):
                self._add_stored(run.kind, postings.keep(~among(postings.sketches, self.removed)))
                self.garbled += garbled

    def _add_stored(self, kind: int, postings: Postings) -> None:
        self.stored[kind] += len(postings.keys)
        self._balance[kind] += _checksum(postings)

    def expect(self, wanted: Derived) -> None:
        for kind in KINDS:
            self._balance[kind] -= sum(map(_checksum, wanted.pieces(kind)))

    def is_balanced(self) -> bool:
        """Ask it once every sketch's postings have been expected."""
        return not self.garbled and all(balance % 2**64 == 0 for balance in self._balance.values())

    def count_present(self, kind: int, wanted: Postings) -> int:
        """How many of these a search would find."""
        if not len(wanted.keys):
            return 0
        first = int(wanted.sketches.min())
        last = int(wanted.sketches.max())
        wanted_hashes = hashes_of(wanted.keys) | self._generation.tag
        asked = distinct(wanted_hashes)
        found = store.find(self._session, self._generation, asked, kind, first, last)

        def as_numbers(hashes: Int64s, sketches: Int64s) -> Int64s:
            return (asked.searchsorted(hashes) << SERIAL_BITS) | (sketches - first)

        return int(among(as_numbers(wanted_hashes, wanted.sketches), distinct(as_numbers(*found))).sum())


def _checksum(postings: Postings) -> int:
    return int(mix(mix(postings.keys.astype(np.uint64)) + postings.sketches.astype(np.uint64)).sum())
