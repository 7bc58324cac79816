"""The verdicts of ``skip_duplicates`` over a whole load: which records were kept, and which duplicate what.

A verdict is final only at the end of the source. Suppose that record b is refused as a duplicate of the document a,
and a later record then gives a another text. If b stayed refused, its text would be lost with no near-copy left. So b
is judged again, in a *retry*. If b is kept this time and replaces a document, that may free further records.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from lshdb.index.write.batches import Batch, entry_size, in_batches
from lshdb.jobs.pipeline.ids import IdSet
from lshdb.jobs.pipeline.messages import Commit
from lshdb.records.entries import Entry
from lshdb.results import Duplicate
from lshdb.sketch.shingles import Unit
from lshdb.spool import Spool


class _Refused(NamedTuple):
    place: int  # among the load's records
    entry: Entry
    duplicate: Duplicate


class Verdicts:
    """Give ``note`` the commits of the load. Then write the ``retries``, and give ``revise`` their commits."""

    def __init__(self, remember_survivors: bool) -> None:
        self._remember_survivors = remember_survivors
        self._count = 0
        self._records = Spool[tuple[str, Any, bool]]()  # each one's id, its fields, and whether it was kept at once
        self._refused = Spool[_Refused]()
        self._replaced = IdSet()
        self._repeated_ids: set[str] = set()
        self._last_place: dict[str, int] = {}  # for each repeated id

        self._revised: dict[int, Duplicate | None] = {}  # by place; None if the record was kept after all
        self._place_in_retry: dict[str, int] = {}
        self._replaced_in_retry: list[str] = []
        self._waiting: dict[str, list[_Refused]] = {}  # by the id of an original that a retry may yet replace

    def note(self, commit: Commit) -> None:
        self._repeated_ids |= commit.repeated_ids
        outcome = commit.verdicts
        assert outcome is not None
        entries = outcome.entries
        first = self._count
        self._count += len(entries)

        refused = [
            _Refused(first + row, entries[row]._replace(record=None), duplicate)
            for row, duplicate in outcome.duplicates.items()
        ]
        self._refused.extend(refused)
        if self._remember_survivors:
            records = [(entry.id, entry.record, row not in outcome.duplicates) for row, entry in enumerate(entries)]
            self._records.extend(records)
        if self._repeated_ids:
            for place, entry in enumerate(entries, first):
                if entry.id in self._repeated_ids:
                    self._last_place[entry.id] = place
        if outcome.updated:
            self._replaced.add(outcome.updated)

    def retries(self, unit: Unit) -> Iterator[Iterator[Batch]]:
        """Rounds of records to judge again. Each round must be written before the next is asked for."""
        due = self._first_round() if self._replaced.size else []
        while due:
            self._place_in_retry = {refused.entry.id: refused.place for refused in due}
            self._replaced_in_retry = []
            entries = [refused.entry for refused in sorted(due, key=lambda refused: refused.place)]
            yield map(Batch.of, in_batches(entries, entry_size, unit))
            due = [refused for key in self._replaced_in_retry for refused in self._waiting.pop(key, ())]

    def _first_round(self) -> list[_Refused]:
        """The records whose original has been replaced. Those whose original may be, by a retry, are set to wait."""
        refused_ids = IdSet()
        for page in self._refused.pages():
            refused_ids.add([refused.entry.id for refused in page])

        due = []
        for page in self._refused.pages():
            originals = [refused.duplicate.duplicate_of for refused in page]
            are_gone = self._replaced.has(originals)
            may_go = refused_ids.has(originals)
            for row, refused in enumerate(page):
                if self._last_place.get(refused.entry.id, refused.place) != refused.place:
                    continue  # A later record has the same id.
                if are_gone[row]:
                    due.append(refused)
                elif may_go[row]:
                    self._waiting.setdefault(originals[row], []).append(refused)
        return due

    def revise(self, commit: Commit) -> None:
        outcome = commit.verdicts
        assert outcome is not None
        self._replaced_in_retry += outcome.updated
        for row, entry in enumerate(outcome.entries):
            place = self._place_in_retry[entry.id]
            duplicate = outcome.duplicates.get(row)
            self._revised[place] = duplicate
            if duplicate:
                self._waiting.setdefault(duplicate.duplicate_of, []).append(_Refused(place, entry, duplicate))

    def duplicates(self) -> Spool[Duplicate]:
        """The final verdicts on the refused records, in the source's order."""
        final = Spool[Duplicate]()
        for page in self._refused.pages():
            verdicts = [self._revised.get(refused.place, refused.duplicate) for refused in page]
            final.extend([verdict for verdict in verdicts if verdict])
        return final

    def survivors(self) -> Iterator[Any]:
        """The kept records as they were read, in the source's order. Of several with one id, only the last."""
        last_kept = {}
        if self._repeated_ids:
            last_kept = {key: place for place, key, _ in self._kept() if key in self._repeated_ids}
        return (record for place, key, record in self._kept() if last_kept.get(key, place) == place)

    def _kept(self) -> Iterator[tuple[int, str, Any]]:
        for place, (key, record, at_once) in enumerate(self._records):
            if at_once or (place in self._revised and self._revised[place] is None):
                yield place, key, record
