"""Documents on their way to one write transaction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_digest

from lshdb.entries import Entry
from lshdb.settings import Settings
from lshdb.sketch.ragged import Array
from lshdb.sketch.shingles import Sets, shingle
from lshdb.sketch.sketches import Sketches
from lshdb.sketch.winnowing import fingerprints


class History(NamedTuple):
    """What a rebuild carries over for each document."""

    ordinals: Array
    added_at: list[bytes]
    updated_at: list[bytes]
    sizes: Array


@dataclass
class Batch:
    """Ids are distinct. ``digests`` tell whether a document has changed: eight bytes of content, eight of metadata."""

    entries: Sequence[Entry]
    digests: list[bytes]
    history: History | None = None
    _sets: dict[tuple[str, int], Sets] = field(default_factory=dict)
    _sketches: dict[Settings, Sketches] = field(default_factory=dict)

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> Batch:
        return cls(entries, [xxh3_64_digest(entry[2]) + xxh3_64_digest(entry[3]) for entry in entries])

    def __len__(self) -> int:
        return len(self.entries)

    def column(self, name: str) -> list[Any]:
        at = Entry._fields.index(name)
        return [entry[at] for entry in self.entries]

    def take(self, rows: list[int]) -> Batch:
        if len(rows) == len(self):
            return self
        part = Batch([self.entries[row] for row in rows], [self.digests[row] for row in rows])
        part._sets = {key: sets.take(np.array(rows, np.int64)) for key, sets in self._sets.items()}
        return part

    def use_sets(self, settings: Settings, sets: Sets) -> None:
        self._sets[settings.unit, settings.shingle_size] = sets

    def sets(self, settings: Settings) -> Sets:
        if (settings.unit, settings.shingle_size) not in self._sets:
            self.use_sets(settings, shingle(self.column("content"), settings.unit, settings.shingle_size))
        return self._sets[settings.unit, settings.shingle_size]

    def sketches(self, settings: Settings) -> Sketches:
        """Kept by settings, since a rebuild may switch them between the sketching and the write."""
        if settings not in self._sketches:
            prints = fingerprints(self.column("content"), settings.min_words) if settings.min_words else None
            self._sketches[settings] = Sketches.of(self.sets(settings), prints, settings.threshold, settings.banding)
        return self._sketches[settings]
