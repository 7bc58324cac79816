"""Small writes: a few documents in one statement, through ``lshdb._write`` and ``lshdb._erase``, which SQL users share.

They wait only for the writers that they could match. Each function returns None if a batch would be the quicker way,
as when a removal splits a large cluster; nothing has been written then.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from psycopg import DatabaseError, errors

from lshdb.errors import UsageError
from lshdb.index import generations
from lshdb.index.generations import Generation
from lshdb.index.reading import no_document
from lshdb.index.write import writing
from lshdb.index.write.batches import Batch, entry_size, sql_digest
from lshdb.index.write.writing import Outcome
from lshdb.postgres.executor import Values
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.postgres.wire import binary_array
from lshdb.records.entries import Entry
from lshdb.records.scopes import scopes_of
from lshdb.results import Duplicate
from lshdb.schema import migrating
from lshdb.sketch.arrays.ragged import NOTHING
from lshdb.sketch.banding import in_scopes
from lshdb.sketch.minhash import signature
from lshdb.sketch.sketches import digest_of, set_hash

SQL = Statements(__file__)
MOST_DOCUMENTS = 16
_MOST_BYTES = 1 << 20
_EFFORT = "5000"  # comparisons in SQL, beyond which a batch is quicker
_ANY_EFFORT = ""
_TOO_MUCH_EFFORT = "LS002"


class Written(NamedTuple):
    generation: Generation
    outcome: Outcome
    needs_flush: bool


class Changed(NamedTuple):
    generation: Generation
    documents: int
    needs_flush: bool


def suits(entries: Sequence[Entry]) -> bool:
    return 0 < len(entries) <= MOST_DOCUMENTS and sum(map(entry_size, entries)) <= _MOST_BYTES


def write(session: Session, generation: Generation, batch: Batch, originals: str | None) -> Written | None:
    def values(live: Generation) -> list[Values]:
        writing.refuse_other_kind(live, generation)
        contents = batch.contents(live.settings)
        return [[*_document(live, *row), originals] for row in zip(batch.entries, batch.digests, contents, strict=True)]

    live, rows = _call(session, generation, "write", values)
    if not rows:
        return None
    ids, statuses = batch.column("id"), [row[0] for row in rows]
    outcome = Outcome(
        batch,
        added=statuses.count("added"),
        updated=[key for key, status in zip(ids, statuses, strict=True) if status == "updated"],
        unchanged=statuses.count("unchanged"),
        duplicates={at: Duplicate(ids[at], *row[1:3]) for at, row in enumerate(rows) if row[0] == "duplicate"},
    )
    return Written(live, outcome, any(row[-1] for row in rows))


def erase(session: Session, generation: Generation, ids: list[str]) -> Changed | None:
    live, rows = _call(session, generation, "erase", lambda _: [[key] for key in ids])
    return Changed(live, sum(row[0] for row in rows), any(row[-1] for row in rows)) if rows else None


def amend(session: Session, generation: Generation, key: str, changes: bytes) -> Changed:
    """Merge changes into a document's metadata."""
    try:
        live, ((status, needs_flush),) = _call(session, generation, "amend", lambda _: [[key, changes.decode()]])
    except errors.InvalidParameterValue as error:
        raise UsageError(f'The document "{key}": {error.diag.message_primary}. {error.diag.message_hint}') from None
    if status == "unknown":
        raise no_document(live.name, key)
    return Changed(live, status == "updated", needs_flush)


def _call(
    session: Session, generation: Generation, name: str, values: Callable[[Generation], list[Values]]
) -> tuple[Generation, list[tuple[Any, ...]]]:
    """A row for each document. The generation given is the one last seen, which spares looking it up first."""
    # On the caller's connection a batch would keep the whole collection until the caller commits.
    effort = _EFFORT if session.transactions.independent else _ANY_EFFORT
    while True:
        own = values(generation)
        shared = [migrating.LATEST, str(generation.id), effort, generation.token]
        try:
            rows = session.transactions.write_at_once(
                _statement(name, len(own), len(own[0])), [*shared, *(value for row in own for value in row)]
            )
        except DatabaseError as error:
            if error.sqlstate != _TOO_MUCH_EFFORT:
                raise
            if generations.is_free(session, generation):
                return generation, []
            effort = _ANY_EFFORT  # a batch would wait for writers that this has nothing to do with
            continue
        if rows[0][0] is not None:
            return generation, rows
        generation = generations.live(session, generation.name)
        writing.refuse_if_followed(generation)


@cache
def _statement(name: str, documents: int, width: int) -> str:
    """Each document has ``width`` values, which begin with its id and its hashes."""
    places = [[f"${5 + document * width + at}" for at in range(width)] for document in range(documents)]
    text = "\nUNION ALL\n".join(getattr(SQL, name).format(*own) for own in places)
    if documents > 1:
        ids = ", ".join(f"{own[0]}::text" for own in places)
        hashes = "".join(f" || {own[1]}::bigint[]" for own in places if len(own) > 1)
        text = SQL.several.format(writes=text, ids=ids, hashes=hashes)
    return text


def _document(generation: Generation, entry: Entry, digest: bytes, content: Any) -> Values:
    settings = generation.settings
    shingles, confirm, weights = settings.shingle_one(content)
    scope, prints = scopes_of([entry], settings.scope), settings.fingerprints([content])
    fingerprints = None if prints is None else in_scopes(prints.values, scope)
    banding = settings.banding
    minima, hashes = signature(shingles, banding.num_perm, weights), NOTHING
    if len(shingles):
        hashes = np.empty(banding.bands + 1, np.int64)
        hashes[:-1], hashes[-1] = banding.hash_signatures(minima), set_hash(shingles, weights)
        hashes = in_scopes(hashes, scope) | generation.tag
    body = entry.body if settings.store_text else None
    return [
        entry.id,
        binary_array(hashes),
        str(len(entry.content)),
        digest,
        entry.metadata.decode(),
        *((None, body) if settings.unit == "byte" else (body, None)),
        sql_digest(entry.body),
        digest_of(shingles, confirm, weights, fingerprints, scope),
        *map(binary_array, (minima, confirm, shingles)),
        None if fingerprints is None else binary_array(fingerprints),
        None if scope is None else str(scope[0]),
        None if weights is None else binary_array(weights),
    ]
