"""A cluster's id is its *key*, which must outlast its members.

A write may take a cluster apart and put it together again under a new id, as when it edits one of two documents.
``lshdb._pass_keys`` then gives the key back. It needs to know where the cluster's former members are, and
this module collects that.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lshdb.index.clusters import membership
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import NOTHING, Int64s

SQL = Statements(__file__)


class Remnants(NamedTuple):
    """The sketches that a removal has left outside their cluster, each with that cluster's key."""

    sketches: Int64s = NOTHING
    keys: Int64s = NOTHING
    last_drawn: int = 0  # The clusters that have begun since the removal have ids from later values of the sequence.

    def with_edited(self, session: Session, sketches: Int64s, keys: Int64s) -> Remnants:
        """Add edited documents, by their new sketches and the keys of the clusters that they were in.

        One such document alone may have become something else. So it counts only beside a second of the same cluster.
        """
        if len(sketches) < 2:
            return self
        moves = np.stack([keys, membership.labels(session, sketches)])
        _, firsts, counts = np.unique(moves, axis=1, return_index=True, return_counts=True)
        together = firsts[counts > 1]
        return self._replace(
            sketches=np.append(self.sketches, sketches[together]), keys=np.append(self.keys, keys[together])
        )

    def pass_keys(self, session: Session) -> None:
        """Call it when the write has linked all that it will."""
        if len(self.sketches):
            session.run(SQL.pass_keys, **self._asdict())
