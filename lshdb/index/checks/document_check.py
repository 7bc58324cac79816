"""Whether each document is as it was written, has the sketch that its text gives, and equals its followed row."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from lshdb.index import reading
from lshdb.index.admin import integrity
from lshdb.index.follow import queue
from lshdb.index.generations import Generation
from lshdb.index.write.batches import Batch
from lshdb.postgres.session import Session
from lshdb.sketch.arrays.ragged import among
from lshdb.sketch.sketches import digests

LOST = "missing sketches"
_IDS_NAMED = 100


class DocumentCheck:
    """Run it in one snapshot. ``ids`` has the first documents of each kind of damage."""

    def __init__(self, session: Session, generation: Generation) -> None:
        self._session, self._generation, self._settings = session, generation, generation.settings
        self.damage: Counter[str] = Counter()
        self.ids: dict[str, list[str]] = {}

    def run(self, progress: Callable[[int], None]) -> Counter[str]:
        self._documents(progress)
        for key in queue.drifted(self._session, self._generation):
            self._note("documents that differ from their row", key)
        return self.damage

    def _note(self, kind: str, key: str) -> None:
        self.damage[kind] += 1
        if self.damage[kind] <= _IDS_NAMED:
            self.ids.setdefault(kind, []).append(key)

    def _documents(self, progress: Callable[[int], None]) -> None:
        settings, count = self._settings, 0
        for records in reading.all_records(self._session, self._generation):
            ids = np.array([record.sketch for record in records], np.int64)
            stored = reading.digests(self._session, ids)
            missing = ~among(ids, np.array(sorted(stored), np.int64)) & (ids != self._generation.blank)
            entries = [record.entry(settings) for record in records]
            for record, entry, lost in zip(records, entries, missing, strict=True):
                if kind := LOST if lost else integrity.alteration(record, entry, settings):
                    self._note(kind, record.id)
                elif settings.store_text and record.size != len(entry.content):
                    self._note("wrong sizes", record.id)
            if settings.store_text:
                batch = Batch(entries, [])
                batch.allow_lost_scopes(settings)
                sets = batch.sets(settings)
                names = digests(sets, batch.fingerprints(settings))
                for record, name, size, lost in zip(records, names, sets.shingles.sizes, missing, strict=True):
                    if not lost and stored.get(record.sketch) != (name if size else None):
                        self._note("documents that differ from their sketch", record.id)
            count += len(records)
            progress(len(records))
        self.damage["wrong document count"] += count != self._generation.documents
