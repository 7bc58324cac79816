"""The verdicts of ``skip_duplicates`` over a whole run: which records were kept, and which duplicate what.

A verdict is final only at the end of the source. A record may have been refused for a document that a later record
then replaced. It is judged again, or its text would be lost with no near-copy left.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lshdb.index.write.batches import Batch, entry_size, in_batches
from lshdb.index.write.writing import Outcome
from lshdb.jobs.pipeline.ids import IdSet
from lshdb.records.entries import Entry
from lshdb.results import Duplicate
from lshdb.sketch.shingles import Unit
from lshdb.spool import Spool


class Verdicts:
    """A record is known by its place in the source."""

    def __init__(self, repeated_ids: set[str], remember_survivors: bool) -> None:
        self._repeated_ids, self._remember_survivors = repeated_ids, remember_survivors
        self._records = Spool[tuple[str, Any, bool]]()  # id, record, and whether it was kept at once
        self._refused = Spool[tuple[int, Entry, Duplicate]]()
        self._count, self._replaced, self._any_replaced = 0, IdSet(), False
        self._last_place: dict[str, int] = {}  # of repeated ids
        self._revised: dict[int, Duplicate | None] = {}
        self._retrying: dict[str, int] = {}
        self._waiting: dict[str, list[tuple[int, Entry]]] = {}  # by the id that they were refused for
        self._just_replaced: list[str] = []

    def note(self, outcome: Outcome) -> None:
        entries, start = outcome.batch.entries, self._count
        self._count += len(entries)
        self._refused.extend(
            [(start + row, entries[row]._replace(record=None), why) for row, why in outcome.duplicates.items()]
        )
        if self._remember_survivors:
            self._records.extend(
                [(entry.id, entry.record, row not in outcome.duplicates) for row, entry in enumerate(entries)]
            )
        if self._repeated_ids:
            self._last_place.update(
                (entry.id, at) for at, entry in enumerate(entries, start) if entry.id in self._repeated_ids
            )
        if outcome.updated:
            self._replaced.add(outcome.updated)
            self._any_replaced = True

    def retries(self, unit: Unit) -> Iterator[Iterator[Batch]]:
        """Rounds of records to judge again. An update that is kept this time may free others."""
        if not self._any_replaced:
            return
        refused_ids = IdSet()
        due: list[tuple[int, Entry]] = []
        for page in self._refused.pages():
            refused_ids.add([entry.id for _, entry, _ in page])
        for page in self._refused.pages():
            originals = [why.duplicate_of for _, _, why in page]
            for (place, entry, why), gone, may_go in zip(
                page, self._replaced.has(originals), refused_ids.has(originals), strict=True
            ):
                if (gone or may_go) and self._last_place.get(entry.id, place) == place:
                    (due if gone else self._waiting.setdefault(why.duplicate_of, [])).append((place, entry))
        while due:
            self._retrying, self._just_replaced = {entry.id: place for place, entry in due}, []
            yield map(Batch.of, in_batches((entry for _, entry in sorted(due)), entry_size, unit))
            due = [retry for key in self._just_replaced for retry in self._waiting.pop(key, ())]

    def revise(self, outcome: Outcome) -> None:
        self._just_replaced += outcome.updated
        for row, entry in enumerate(outcome.batch.entries):
            place = self._retrying[entry.id]
            why = self._revised[place] = outcome.duplicates.get(row)
            if why:
                self._waiting.setdefault(why.duplicate_of, []).append((place, entry))

    def duplicates(self) -> Spool[Duplicate]:
        final = Spool[Duplicate]()
        for page in self._refused.pages():
            final.extend([verdict for place, _, why in page if (verdict := self._revised.get(place, why))])
        return final

    def survivors(self) -> Iterator[Any]:
        """In the source's order; of the kept records of one id, the last."""

        def kept() -> Iterator[tuple[int, str, Any]]:
            for place, (key, record, at_once) in enumerate(self._records):
                if at_once or (place in self._revised and self._revised[place] is None):
                    yield place, key, record

        last = {key: place for place, key, _ in kept() if key in self._repeated_ids} if self._repeated_ids else {}
        return (record for place, key, record in kept() if last.get(key, place) == place)
