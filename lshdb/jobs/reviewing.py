"""``review``: stores a table of verdicts on pairs, all of them or none.

An empty verdict withdraws the stored one, except in a listing by ``pairs``. There it only means that this reviewer has
not judged the pair, and another may have done so in their own copy.
"""

import logging
from collections import Counter
from collections.abc import Iterable
from itertools import compress
from typing import Any

from lshdb.errors import BadRecordError
from lshdb.index import reviews
from lshdb.index.postings import merging, store
from lshdb.index.snapshots import Snapshots
from lshdb.results import ReviewResult
from lshdb.sources.verdicts import Row, read_verdicts

_PAIRS_NAMED = 10


def review(snapshots: Snapshots, table: Any) -> ReviewResult:
    rows = []
    passed_over = set()
    for row in read_verdicts(table):
        if row.is_listed and not row.verdict:
            passed_over.add(_pair(row))
        else:
            rows.append(row)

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

    log = logging.getLogger("lshdb")
    if withdrawn:
        log.warning("An empty verdict has withdrawn the earlier one on %s.", _named(withdrawn))
    if standing := _with_a_stored_verdict(snapshots, sorted(passed_over - verdicts.keys())):
        log.warning(
            "The earlier verdict stays on %s, whose row was left empty. To withdraw a verdict, leave it empty in a "
            "table that has only the columns id_a, id_b and verdict.",
            _named(standing),
        )
    counts = Counter(verdicts.values())
    return ReviewResult(counts["same"], counts["different"], len(withdrawn))


def _with_a_stored_verdict(snapshots: Snapshots, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    if not pairs:
        return []
    with snapshots.take() as (session, generation):
        return list(compress(pairs, reviews.of_pairs(session, generation, pairs)))


def _named(pairs: list[tuple[str, str]]) -> str:
    named = "; ".join(f'"{first}" and "{second}"' for first, second in pairs[:_PAIRS_NAMED])
    return f"{named}; and others" if len(pairs) > _PAIRS_NAMED else named


def _pair(row: Row) -> tuple[str, str]:
    return min(row.id_a, row.id_b), max(row.id_a, row.id_b)


def _by_pair(rows: Iterable[Row]) -> dict[tuple[str, str], str]:
    """A pair may come several times, and in either order. It must not get both verdicts."""
    chosen: dict[tuple[str, str], Row] = {}
    for row in rows:
        pair = _pair(row)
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
