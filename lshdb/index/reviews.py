"""People's verdicts on pairs of documents, as the readers and the batches need them.

A pair that was judged *different* is left out of the pairs, and neither document is dropped or refused for the other.
``schema/definition/reviewing.sql`` says how long a verdict holds.

Matches are found between sketches, which the copies of a text share, but a verdict is about two single documents. So
the documents that have one are *set apart*: each is treated as if it had a sketch of its own.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from psycopg.errors import LockNotAvailable

from lshdb.errors import NotFoundError
from lshdb.index import generations
from lshdb.index.generations import Generation
from lshdb.index.ownership import Owners
from lshdb.postgres import waiting
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.sketch.arrays.ragged import Int64s, Ragged, is_group_start

SQL = Statements(__file__)
_NO_PAIR = "00000000-0000-0000-0000-000000000000"
_Row = TypeVar("_Row", bound=tuple[Any, ...])

Different = dict[str, list[str]]  # for an id, those that it was judged different from


class Verdict(NamedTuple):
    """As seen from one of its two documents."""

    id: str
    other: str
    digest: bytes  # of the text that ``id`` had
    verdict: str


def has_any(session: Session, generation: Generation) -> bool:
    return bool(session.value(SQL.has_any, name=generation.name))


def on(session: Session, generation: Generation, ids: list[str]) -> list[Verdict]:
    """Those whose other document has been removed are among them."""
    return list(map(Verdict._make, session.rows(SQL.on, name=generation.name, ids=ids)))


def different(session: Session, generation: Generation) -> Different:
    """All of a collection's, for a listing of it. Looking up each listed document instead took half as long again."""
    others: Different = {}
    for firsts, seconds in session.rows(SQL.different, name=generation.name):
        for first, second in zip(firsts, seconds, strict=True):
            others.setdefault(first, []).append(second)
            others.setdefault(second, []).append(first)
    return others


def without_different(different: Different, rows: Iterator[_Row]) -> Iterator[_Row]:
    """The rows begin with the two ids of a pair."""
    if not different:
        return rows
    return (row for row in rows if row[1] not in different.get(row[0], ()))


def of_pairs(session: Session, generation: Generation, pairs: Sequence[tuple[Any, ...]]) -> list[str | None]:
    """The verdict on each. A pair begins with its two ids."""
    verdicts = on(session, generation, list({pair[0] for pair in pairs}))
    by_pair = {(verdict.id, verdict.other): verdict.verdict for verdict in verdicts}
    return [by_pair.get(pair[:2]) for pair in pairs]


class Apart(NamedTuple):
    """The owners of some sketches, where each document that was judged different from another has its own row."""

    owners: Owners
    sketch_rows: Int64s  # For each row, the row that its documents had before. They do not fall.
    row_of: dict[str, int]  # for the documents that have their own
    different: Different

    @classmethod
    def of(cls, owners: Owners, different: Different) -> Apart:
        ids = owners.ids.tolist()
        is_judged = np.fromiter(map(different.__contains__, ids), bool, len(ids))

        sketch_rows = owners.ordinals.owners()
        order = np.lexsort((is_judged, sketch_rows))  # It is stable, so the other copies stay oldest first.
        begins_a_row = is_group_start(sketch_rows[order]) | is_judged[order]
        starts = begins_a_row.nonzero()[0]
        ordinals = Ragged(owners.ordinals.values[order], np.append(starts, len(ids)))
        parted = Owners(ordinals, owners.ids[order], owners.sizes[order])

        own_rows = is_judged[order][starts].nonzero()[0]
        row_of = dict(zip(parted.ids[starts[own_rows]].tolist(), own_rows.tolist(), strict=True))
        return cls(parted, sketch_rows[order][starts], row_of, different)

    def different_rows(self, others: Apart) -> tuple[Int64s, Int64s]:
        """Two columns: one of these rows, and one of the others' that it was judged different from."""
        theirs = others.row_of
        rows = [
            (row, theirs[other]) for key, row in self.row_of.items() for other in self.different[key] if other in theirs
        ]
        ours, their_rows = np.array(rows, np.int64).reshape(-1, 2).T
        return ours, their_rows


def lapse(session: Session, generation: Generation, digests: dict[str, tuple[bytes, bytes]]) -> None:
    """These ids now have texts with these two digests. Delete the verdicts that were about other texts."""
    firsts = [first.hex() for first, _ in digests.values()]
    seconds = [second.hex() for _, second in digests.values()]
    session.run(SQL.lapse, name=generation.name, ids=list(digests), firsts=firsts, seconds=seconds)


class Stored(NamedTuple):
    unknown: set[str]  # If any id is unknown, nothing was changed.
    withdrawn: list[tuple[str, str]]


def store(session: Session, name: str, verdicts: dict[tuple[str, str], str]) -> Stored:
    """An empty verdict withdraws the stored one. No pair may come in both orders."""
    firsts = [first for first, _ in verdicts]
    seconds = [second for _, second in verdicts]
    with session.transactions.writing():
        ((unknown, *withdrawn),) = session.rows(
            SQL.store, name=name, firsts=firsts, seconds=seconds, verdicts=list(verdicts.values())
        )
    return Stored(set(unknown), [] if unknown else list(zip(*withdrawn, strict=True)))


def forget_removed(session: Session, generation: Generation) -> bool:
    """Delete the verdicts of removed documents. Return False if another transaction was in the way."""
    patience = {"lock_timeout": f"{waiting.PATIENCE_SECONDS:g}s"}
    after = _NO_PAIR
    while page := session.rows(SQL.page, name=generation.name, after=after):
        ids = list({key for _, *two in page for key in two})
        try:
            with (
                session.transactions.writing(),
                session.transactions.settings(patience),
                generations.locked(session, generation.name) as lock,
            ):
                stored = set(session.column(SQL.stored, ids=ids, generation=lock.generation.id))
                gone = [pair for pair, *two in page if not stored.issuperset(two)]
                session.run(SQL.forget, name=generation.name, pairs=gone)
        except (LockNotAvailable, NotFoundError):
            return False
        after = page[-1][0]
    return True
