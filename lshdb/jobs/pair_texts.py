"""Pairs with their two texts and their verdict, for people to review."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from lshdb.index import reading, reviews
from lshdb.index.follow import rows, tables
from lshdb.index.generations import Generation
from lshdb.index.search.reviewed_pairs import pages
from lshdb.postgres.session import Session
from lshdb.results import Pair, PairWithText
from lshdb.sketch.arrays.ragged import slices


def with_text(session: Session, ours: Generation, theirs: Generation, pairs: Iterable[Pair]) -> Iterator[PairWithText]:
    """Each pair's first document is ours. Only pairs within one collection can have a verdict."""
    for page in pages(pairs):
        verdicts = reviews.of_pairs(session, ours, page) if theirs.id == ours.id else [None] * len(page)
        ids_a = [pair.id_a for pair in page]
        ids_b = [pair.id_b for pair in page]
        costs = np.add(_costs(session, ours, ids_a), _costs(session, theirs, ids_b))
        for part in slices(costs, reading.PAGE_BYTES):
            texts_a = _texts(session, ours, ids_a[part])
            texts_b = _texts(session, theirs, ids_b[part])
            for pair, verdict in zip(page[part], verdicts[part], strict=True):
                yield PairWithText(*pair, texts_a.get(pair.id_a), texts_b.get(pair.id_b), verdict)


def _costs(session: Session, generation: Generation, ids: list[str]) -> list[int]:
    by_id = {key: cost for key, _, cost in reading.costs(session, generation, list(set(ids)))}
    return [by_id.get(key, 0) for key in ids]


def _texts(session: Session, generation: Generation, ids: list[str]) -> dict[str, Any]:
    """A collection that follows a table usually stores no text, so that is read from the table."""
    settings = generation.settings
    ids = list(set(ids))
    if settings.unit == "byte":
        return {}
    if settings.store_text:
        return {record.id: record.content(settings) for record in reading.records(session, generation, ids)}
    with session.transactions.enclosed(), session.transactions.settings(tables.READING_SETTINGS):
        follow = tables.find(session, generation.follow)
        batches = rows.read(session, follow, ids, settings, rows.mention_skipped) if follow else ()
        return {entry.id: entry.content for batch in batches for entry in batch.entries}
