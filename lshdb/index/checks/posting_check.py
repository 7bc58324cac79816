"""Whether a generation's stored postings are those that its sketches give.

Both are summed up in a way that ignores their order. Only if the sums differ is each posting looked up.
"""

from collections import Counter

import numpy as np

from lshdb.index.generations import SERIAL_BITS, Generation
from lshdb.index.postings import runs, store
from lshdb.index.postings.deriving import Derived
from lshdb.index.postings.packing import KINDS, Postings
from lshdb.postgres.session import Session
from lshdb.sketch.arrays.hashing import mix
from lshdb.sketch.arrays.ragged import among, distinct
from lshdb.sketch.banding import hashes_of


class PostingCheck:
    """Make it in a snapshot. ``stored`` counts the postings by kind, and ``garbled`` the rows that cannot be read."""

    def __init__(self, session: Session, generation: Generation) -> None:
        self._session, self._generation = session, generation
        self.gone, self.stored, self.garbled = store.removed(session, **generation.span), Counter[int](), 0
        self._balance = Counter[int]()
        pending = {kind: store.all_pending(session, generation, kind) for kind in KINDS}
        self.pending = sum(len(postings.keys) for postings in pending.values())
        for kind, postings in pending.items():
            self._count(kind, postings)
        for run in runs.live(session, generation.id):
            for postings, garbled in runs.inspect(session, run):
                self._count(run.kind, postings.keep(~among(postings.sketches, self.gone)))
                self.garbled += garbled
        self.shared = store.shared_bands(session, generation)

    def expect(self, wanted: Derived) -> None:
        for kind in KINDS:
            self._balance[kind] -= sum(map(_checksum, wanted.pieces(kind)))

    def is_balanced(self) -> bool:
        """Once every sketch's postings have been expected."""
        return not (self.garbled or any(balance % 2**64 for balance in self._balance.values()))

    def count_present(self, kind: int, wanted: Postings) -> int:
        if not len(wanted.keys):
            return 0
        tag, first, last = self._generation.tag, int(wanted.sketches.min()), int(wanted.sketches.max())
        hashes = distinct(hashes_of(wanted.keys)) | tag
        found = store.find(self._session, self._generation, hashes, kind, first, last)
        ours, theirs = (
            hashes.searchsorted(own | tag) << SERIAL_BITS | sketches - first
            for own, sketches in [(hashes_of(wanted.keys), wanted.sketches), found]
        )
        return int(among(ours, distinct(theirs)).sum())

    def _count(self, kind: int, postings: Postings) -> None:
        self.stored[kind] += len(postings.keys)
        self._balance[kind] += _checksum(postings)


def _checksum(postings: Postings) -> int:
    return int(mix(mix(postings.keys.astype(np.uint64)) + postings.sketches.astype(np.uint64)).sum())
