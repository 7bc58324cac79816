"""Reads the benchmarks for ``clean --against``: test sets whose records must not leak into the training data.

A row is dropped as contaminated if it shares a long enough passage with one of those records. A record that is too
short to be told from ordinary text is not looked for, and the user is warned of it.
"""

from __future__ import annotations

import logging
from bisect import bisect_right
from collections import Counter
from typing import Any

from xxhash import xxh3_128_hexdigest

from lshdb.errors import BadRecordError, UsageError
from lshdb.jobs.cleaning import pieces
from lshdb.jobs.cleaning.rows import Rows
from lshdb.jobs.cleaning.shards import Shards
from lshdb.jobs.pipeline.read import Reader
from lshdb.records import chats
from lshdb.results import LeakedRecord, Place
from lshdb.settings import Settings, check_count, resolve
from lshdb.sketch.passages.contamination import FEWEST_WORDS, Benchmark, Record
from lshdb.sources.base import Source
from lshdb.sources.files import Files
from lshdb.spelling import option

_NAMED = 20
_SHORTEST_RUN = 4  # words
_LONGEST_RUN = 200


class Against:
    """``benchmark`` finds the records in other texts. ``places`` has each one's file, row and id.

    ``digest`` changes with the records.
    """

    def __init__(
        self, sources: dict[str, Source], settings: Settings, are_fields_named: bool, words_in_a_run: int
    ) -> None:
        if not settings.holds_text:
            raise UsageError(f"{option('against')} looks for runs of words, so it needs a unit of text.")
        check_count(option("against_words"), words_in_a_run, _SHORTEST_RUN, _LONGEST_RUN)
        # Records are compared by their words alone, whatever unit the rows are judged by.
        words = resolve({"ignore": {*settings.ignore, "symbols"}, "template": settings.template})
        benchmarks = []
        absent_fields = []
        self.places: list[Place] = []
        self._ends: dict[str, int] = {}  # by benchmark, the number after its last record
        for name, source in sources.items():
            shards = Shards(source if len(sources) == 1 or isinstance(source, Files) else {name: source}, words.unit)
            rows = Rows(shards.files, pieces.whole(shards, words.unit))
            try:
                entries = [entry for page in Reader(rows, words).pages() for entry in page]
            except BadRecordError as error:
                raise BadRecordError(f"{error} For a benchmark, that is {option('against_field')}.") from error
            if not entries:
                raise UsageError(f"The benchmark {name} has no record. Check that it is whole.")
            places = [
                (shard.label, position)
                for shard, read in zip(shards.all, rows.finished, strict=True)
                for position in range(read.rows)
            ]
            for entry in entries:
                file, row = places[entry.record]
                self.places.append(Place(file, row, entry.id or None))
            self._ends[name] = len(self.places)
            benchmarks.append([_as_record(entry.content) for entry in entries])
            absent_fields.append(rows.absent_fields)
        # Each benchmark may have only some of the named fields. One that none has is misspelt.
        misspelt = set.intersection(*absent_fields)
        if are_fields_named and misspelt:
            raise UsageError(f'No benchmark has the field "{min(misspelt)}". Check {option("against_field")}.')
        self.benchmark = Benchmark(benchmarks, words.rules, words_in_a_run)
        self.digest = xxh3_128_hexdigest(repr([benchmarks, words_in_a_run]).encode())
        self._texts = [record.whole for records in benchmarks for record in records]
        self.too_short = [(*self.places[record][:2], self._texts[record]) for record in self.benchmark.too_short]
        self._mention_too_short()

    def by_benchmark(self, leaks: Counter[int]) -> dict[str, int]:
        """``leaks`` says how many rows each record took."""
        names = list(self._ends)
        ends = list(self._ends.values())
        counts = dict.fromkeys(names, 0)
        for record, rows in leaks.items():
            counts[names[bisect_right(ends, record)]] += rows
        return counts

    def by_record(self, leaks: Counter[int]) -> list[LeakedRecord]:
        """Those that took the most rows come first."""
        ordered = sorted(leaks, key=lambda record: (-leaks[record], record))
        return [LeakedRecord(leaks[record], *self.places[record], self._texts[record]) for record in ordered]

    def _mention_too_short(self) -> None:
        logger = logging.getLogger("lshdb")
        for file, row, text in self.too_short[:_NAMED]:
            logger.warning(
                'Not looked for, at under %d words of its own: %s, row %d: "%s"', FEWEST_WORDS, file, row, text[:80]
            )
        if len(self.too_short) > _NAMED:
            logger.warning("Nor %d more of the %d records.", len(self.too_short) - _NAMED, len(self.places))


def _as_record(text: Any) -> Record:
    """A row may hold just one of a record's fields or turns, so each is also looked for alone."""
    return Record(str(text), [part for part in chats.parts_alone(text) if part != text])
