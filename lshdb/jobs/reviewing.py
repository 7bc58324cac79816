"""``review``: stores a table of verdicts on pairs, all of them or none."""

import logging
from collections import Counter
from collections.abc import Iterable
from typing import Any

from lshdb.errors import BadRecordError
from lshdb.index import reviews
from lshdb.index.postings import merging, store
from lshdb.index.snapshots import Snapshots
from lshdb.results import ReviewResult
from lshdb.sources.verdicts import Row, read_verdicts

_WITHDRAWALS_NAMED = 10


def review(snapshots: Snapshots, table: Any) -> ReviewResult:
    rows = list(read_verdicts(table))
    generation = snapshots.live()
    with snapshots.connections.session() as session:
        while True:
            verdicts = _by_pair(rows)
            unknown, withdrawn = reviews.store(session, snapshots.name, verdicts)
            if not unknown:
                break
            rows = [_trimmed(row, unknown, snapshots.name) for row in rows]
    if 2 * len(verdicts) >= store.MOST_PENDING:  # The lock on each id is a row there.
        merging.flush_later(snapshots.connections, generation)
    if withdrawn:
        named = "; ".join(f'"{first}" and "{second}"' for first, second in withdrawn[:_WITHDRAWALS_NAMED])
        more = "; and others" if len(withdrawn) > _WITHDRAWALS_NAMED else ""
        logging.getLogger("lshdb").warning("An empty verdict has withdrawn the earlier one on %s%s.", named, more)
    counts = Counter(verdicts.values())
    return ReviewResult(counts["same"], counts["different"], len(withdrawn))


def _by_pair(rows: Iterable[Row]) -> dict[tuple[str, str], str]:
    """A pair may come several times, and in either order. It must not get both verdicts."""
    chosen: dict[tuple[str, str], Row] = {}
    for row in rows:
        pair = (min(row.id_a, row.id_b), max(row.id_a, row.id_b))
        earlier = chosen.setdefault(pair, row)
        if not earlier.verdict:
            chosen[pair] = row
        elif row.verdict and row.verdict != earlier.verdict:
            place = earlier.origin.locate(earlier.number)
            raise _refusal(row, f'this pair is "{row.verdict}" here, and "{earlier.verdict}" at {place}. Keep one')
    return {pair: row.verdict for pair, row in chosen.items()}


def _trimmed(row: Row, unknown: set[str], name: str) -> Row:
    """An id may have spaces around it. Only if it is unknown with them are they taken for a slip in typing."""
    ids = []
    for key in (row.id_a, row.id_b):
        if key in unknown and row.verdict and (key == key.strip() or key.strip() in (row.id_a, row.id_b)):
            raise _refusal(row, f'the collection "{name}" has no document "{key}". Correct the id, or delete the row')
        ids.append(key.strip() if key in unknown else key)
    return row._replace(id_a=ids[0], id_b=ids[1])


def _refusal(row: Row, problem: str) -> BadRecordError:
    return row.origin.error(row.number, f"{problem}. Nothing was stored")
