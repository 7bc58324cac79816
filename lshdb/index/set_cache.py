"""Shingle sets that one load has fetched, by sketch id.

A hot bucket, which is a band hash that very many sketches have, makes every batch need the same sets.
"""

import numpy as np

from lshdb.index import reading
from lshdb.postgres.session import Session
from lshdb.sketch.arrays.ragged import Array, among
from lshdb.sketch.shingles import Sets

_MOST_SHINGLES = 1 << 24
_WORTH_KEEPING = 2048  # sketches; fewer at once do not come from a hot bucket


class SetCache:
    """Within an epoch an id never gets another set, so nothing here goes stale. Once full, it takes no more."""

    def __init__(self) -> None:
        self._blocks: list[tuple[Array, Sets]] = []
        self._room = _MOST_SHINGLES

    def get(self, session: Session, ids: Array) -> Sets:
        """For sorted ids."""
        parts, places, missing = [], [], np.ones(len(ids), bool)
        for held, sets in self._blocks:
            if len(found := among(ids, held).nonzero()[0]):
                parts.append(sets.take(held.searchsorted(ids[found])))
                places.append(found)
                missing[found] = False
        if missing.any() or not parts:
            parts.append(fetched := reading.sets(session, ids[missing]))
            places.append(missing.nonzero()[0])
            if len(ids) >= _WORTH_KEEPING and len(fetched.shingles.values) <= self._room:
                self._blocks.append((ids[missing], fetched))
                self._room -= len(fetched.shingles.values)
        return parts[0] if len(parts) == 1 else Sets.stack(parts).take(np.concatenate(places).argsort())
