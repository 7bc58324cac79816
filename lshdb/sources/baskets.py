"""Sets from a long table of one item a row, in any order and of any size."""

import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from typing import Any

from lshdb.errors import BadRecordError, LshdbError, UsageError
from lshdb.records.contents import as_content
from lshdb.records.entries import Entry, Origin
from lshdb.records.metadata import NO_METADATA
from lshdb.sketch.shingles import ITEMS, Unit
from lshdb.sources.fields import Fields, Reject
from lshdb.spelling import option

# In the order in which each id first came, which makes "oldest" mean what it does for other files.
_GROUPED = """SELECT id, item, weight FROM rows
JOIN (SELECT id, min(rowid) AS first FROM rows GROUP BY id) USING (id) ORDER BY first"""
_SPANNING = "SELECT count(*), min(id) FROM (SELECT id FROM rows GROUP BY id HAVING min(file) < max(file))"


def group(
    read_rows: Callable[[Reject], Iterable[Entry]], fields: Fields, unit: Unit, reject: Reject
) -> Iterator[Entry]:
    """A set with a bad row is left out whole, or it would be stored with an item missing."""
    incomplete: set[str | None] = set()

    def reject_row(error: BadRecordError) -> None:
        reject(error)
        incomplete.add(error.id)

    if fields.weight and unit != "weighted item":
        raise UsageError(f"{option('weight_field')} needs a collection made with {option('weighted', True)}.")
    if unit not in ITEMS:
        raise UsageError(f"{option('item_field')} needs a collection made with {option('unit', 'item')}.")
    try:
        # A nameless SQLite database is a temporary file, so the sort needs little memory.
        with closing(sqlite3.connect("")) as sorter:
            sorter.execute("CREATE TABLE rows (id TEXT, item TEXT, weight REAL, file INTEGER)")
            files: dict[Origin, int] = {}
            sorter.executemany(
                "INSERT INTO rows VALUES (?, ?, ?, ?)",
                (
                    (row.id, *_item_and_weight(row.content), files.setdefault(row.origin, len(files)))
                    for row in read_rows(reject_row)
                ),
            )
            if len(files) > 1:
                _mention_spanning(*sorter.execute(_SPANNING).fetchone())
            for key, basket in groupby(sorter.execute(_GROUPED), itemgetter(0)):
                if key in incomplete:
                    continue
                try:
                    rows = (row[1] if unit == "item" else row[1:] for row in basket)
                    items, body = as_content(set(rows) if unit == "item" else rows, unit)
                except BadRecordError as error:
                    reject(BadRecordError(f'The set "{key}": {error}.', key))
                else:
                    yield Entry(key, items, body, NO_METADATA, {"id": key, "text": items})
    except sqlite3.OperationalError as error:
        raise LshdbError(
            f"Cannot sort the rows in the temporary folder: {error}. Set TMPDIR to one with room."
        ) from error


def _item_and_weight(row: Any) -> tuple[str | None, float]:
    item = next(iter(row), None)
    return item, row[item] if item is not None and isinstance(row, dict) else 1


def _mention_spanning(count: int, example: str) -> None:
    if count:
        logging.getLogger("lshdb").warning(
            '%d of the sets, such as "%s", have rows in several files, which were put together. '
            "If each file counts its own ids, give %s.",
            count,
            example,
            option("ids", "by-file"),
        )
