"""Reads the benchmarks for ``clean --against``: test sets whose records must not leak into the training data.

A row is dropped as contaminated if it shares a long enough passage with one of those records. A record that is too
short to be told from ordinary text is not looked for, and the user is warned of it.
"""

from __future__ import annotations

import logging
from typing import Any

from xxhash import xxh3_128_hexdigest

from lshdb.errors import BadRecordError, UsageError
from lshdb.jobs.cleaning import pieces
from lshdb.jobs.cleaning.rows import Rows
from lshdb.jobs.cleaning.shards import Shards
from lshdb.jobs.pipeline.read import Reader
from lshdb.records import chats
from lshdb.settings import Settings, resolve
from lshdb.sketch.passages.contamination import FEWEST_WORDS, Benchmark, Record
from lshdb.sources.base import Source
from lshdb.spelling import option

_NAMED = 20


class Against:
    """``benchmark`` finds the records in other texts. ``places`` has each record's file and row.

    ``digest`` changes with the records.
    """

    def __init__(self, sources: list[Source], settings: Settings, are_fields_named: bool) -> None:
        if not settings.holds_text:
            raise UsageError(f"{option('against')} looks for runs of words, so it needs a unit of text.")
        # Records are compared by their words alone, whatever unit the rows are judged by.
        words = resolve({"ignore": {*settings.ignore, "symbols"}, "template": settings.template})
        benchmarks = []
        absent_fields = []
        self.places: list[tuple[str | None, int]] = []
        for source in sources:
            shards = Shards(source, words.unit)
            rows = Rows(shards.source, pieces.whole(shards, words.unit))
            try:
                entries = [entry for page in Reader(rows, words).pages() for entry in page]
            except BadRecordError as error:
                raise BadRecordError(f"{error} For a benchmark, that is {option('against_field')}.") from error
            if not entries:
                raise UsageError(f"The benchmark {' '.join(source.files()[:1])} has no record. Check that it is whole.")
            places = [
                (shard.file.path if shard.file else None, position)
                for shard, read in zip(shards.all, rows.finished, strict=True)
                for position in range(read.rows)
            ]
            self.places += [places[entry.record] for entry in entries]
            benchmarks.append([_as_record(entry.content) for entry in entries])
            absent_fields.append(rows.absent_fields)
        # Each benchmark may have only some of the named fields. One that none has is misspelt.
        misspelt = set.intersection(*absent_fields)
        if are_fields_named and misspelt:
            raise UsageError(f'No benchmark has the field "{min(misspelt)}". Check {option("against_field")}.')
        self.benchmark = Benchmark(benchmarks, words.rules)
        self.digest = xxh3_128_hexdigest(repr(benchmarks).encode())
        texts = [record.whole for records in benchmarks for record in records]
        self.too_short = [(*self.places[record], texts[record]) for record in self.benchmark.too_short]
        self._mention_too_short()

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
