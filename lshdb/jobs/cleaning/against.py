"""The benchmarks whose records a clean data set must not contain."""

from __future__ import annotations

import logging

from lshdb.errors import BadRecordError, UsageError
from lshdb.jobs.cleaning.shards import Shards
from lshdb.jobs.pipeline.intake import Intake
from lshdb.settings import Settings, resolve
from lshdb.sketch.passages.contamination import FEWEST_WORDS, Benchmark
from lshdb.sources.base import Source
from lshdb.spelling import option

_NAMED = 20


class Against:
    """The records of the benchmarks, and where each lies."""

    def __init__(self, sources: list[Source], settings: Settings) -> None:
        if not settings.holds_text:
            raise UsageError(f"{option('against')} looks for runs of words, so it needs a unit of text.")
        words = resolve({"ignore": {*settings.ignore, "symbols"}, "template": settings.template})
        texts, self.places = list[str](), list[tuple[str | None, int]]()
        for source in sources:
            shards = Shards(source, words.unit, text_alone=True)
            try:
                rows = [(entry.record, str(entry.content)) for page in Intake(shards, words).pages() for entry in page]
            except BadRecordError as error:
                raise BadRecordError(f"{error} For a benchmark, that is {option('against_field')}.") from error
            if not rows:
                raise UsageError(f"The benchmark {' '.join(source.files()[:1])} has no record. Check that it is whole.")
            self.places += [shards.named(row) for row, _ in rows]
            texts += [text for _, text in rows]
        self.benchmark = Benchmark(texts, words.rules)
        self.too_short = [(*self.places[record], texts[record]) for record in self.benchmark.too_short]
        self._mention_too_short()

    def _mention_too_short(self) -> None:
        logger = logging.getLogger("lshdb")
        for file, row, text in self.too_short[:_NAMED]:
            logger.warning('Not looked for, at under %d words: %s, row %d: "%s"', FEWEST_WORDS, file, row, text[:80])
        if len(self.too_short) > _NAMED:
            logger.warning("Nor %d more of the %d records.", len(self.too_short) - _NAMED, len(self.places))
