"""Checks each document: that it is as it was written, that it has the sketch which its text gives, and, if the
collection follows a table, that it equals its row there.
"""

from collections import Counter
from collections.abc import Callable

import numpy as np

from lshdb.index import reading
from lshdb.index.admin import integrity
from lshdb.index.follow import queue
from lshdb.index.generations import Generation
from lshdb.index.reading import Record
from lshdb.index.write.batches import Batch
from lshdb.postgres.session import Session
from lshdb.records.entries import Entry
from lshdb.sketch.sketches import digests

MISSING_SKETCHES = "missing sketches"
_IDS_NAMED = 100


class DocumentCheck:
    """Run it in one snapshot.

    ``damage`` counts the documents by kind of damage, and ``ids`` names the first of each.
    """

    def __init__(self, session: Session, generation: Generation) -> None:
        self.damage: Counter[str] = Counter()
        self.ids: dict[str, list[str]] = {}
        self._session = session
        self._generation = generation
        self._settings = generation.settings

    def run(self, progress: Callable[[int], None]) -> Counter[str]:
        count = 0
        for records in reading.all_records(self._session, self._generation):
            self._check(records)
            count += len(records)
            progress(len(records))
        self.damage["wrong document count"] += count != self._generation.documents
        for key in queue.drifted(self._session, self._generation):
            self._note("documents that differ from their row", key)
        return self.damage

    def _check(self, records: list[Record]) -> None:
        settings = self._settings
        entries = [record.entry(settings) for record in records]
        # The digest of each sketch that exists. That of blank documents exists without a row, and has no digest.
        stored: dict[int, bytes | None] = {self._generation.blank: None}
        stored.update(reading.digests(self._session, np.array([record.sketch for record in records], np.int64)))

        for record, entry in zip(records, entries, strict=True):
            if record.sketch not in stored:
                self._note(MISSING_SKETCHES, record.id)
            elif alteration := integrity.alteration(record, entry, settings):
                self._note(alteration, record.id)
            elif settings.store_text and record.size != len(entry.content):
                self._note("wrong sizes", record.id)
        if settings.store_text:
            for record, digest in zip(records, self._sketch_digests(entries), strict=True):
                if record.sketch in stored and stored[record.sketch] != digest:
                    self._note("documents that differ from their sketch", record.id)

    def _sketch_digests(self, entries: list[Entry]) -> list[bytes | None]:
        """Of the sketches that their contents give; None for a blank document."""
        batch = Batch(entries, digests=[])
        batch.allow_lost_scopes(self._settings)
        sets = batch.sets(self._settings)
        computed = digests(sets, batch.fingerprints(self._settings))
        return [digest if size else None for digest, size in zip(computed, sets.shingles.sizes.tolist(), strict=True)]

    def _note(self, kind: str, key: str) -> None:
        self.damage[kind] += 1
        if self.damage[kind] <= _IDS_NAMED:
            self.ids.setdefault(kind, []).append(key)
