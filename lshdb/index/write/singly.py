"""Small writes: a few documents in one statement, through SQL functions that SQL's own users share.

A batch locks its whole collection. A small write waits only for the writers that it could match, and takes one round
trip. Python sketches each document, and ``lshdb._write`` does the rest.

The server is given a limit on its *effort*, in comparisons. If a write would pass it, as when a removal splits a large
cluster, the server writes nothing. The function here then returns None, and the caller makes it a batch.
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
_TOO_MUCH_EFFORT = "LS002"  # an SQLSTATE of lshdb's own
_SHARED_PARAMETERS = 4  # Every statement begins with the revision, the generation, the effort and the token.


class Written(NamedTuple):
    generation: Generation
    outcome: Outcome
    needs_flush: bool  # whether so many postings are pending that they should be packed into a run


class Changed(NamedTuple):
    generation: Generation
    documents: int
    needs_flush: bool


def suits(entries: Sequence[Entry]) -> bool:
    return 0 < len(entries) <= MOST_DOCUMENTS and sum(map(entry_size, entries)) <= _MOST_BYTES


def write(session: Session, generation: Generation, batch: Batch, originals: str | None) -> Written | None:
    """Insert or replace. With ``originals``, a filter, a record that duplicates a passing document is refused."""

    def values(live: Generation) -> list[Values]:
        writing.refuse_other_kind(live, generation)
        documents = zip(batch.entries, batch.digests, batch.contents(live.settings), strict=True)
        return [[*_sketched(live, entry, digest, content), originals] for entry, digest, content in documents]

    live, rows = _call(session, generation, "write", values)
    if not rows:
        return None
    added = unchanged = 0
    updated = []
    duplicates = {}
    for number, (entry, (status, original, similarity, *_)) in enumerate(zip(batch.entries, rows, strict=True)):
        if status == "added":
            added += 1
        elif status == "unchanged":
            unchanged += 1
        elif status == "updated":
            updated.append(entry.id)
        else:
            duplicates[number] = Duplicate(entry.id, original, similarity)
    return Written(live, Outcome(batch.entries, added, updated, unchanged, duplicates), _need_flush(rows))


def erase(session: Session, generation: Generation, ids: list[str]) -> Changed | None:
    live, rows = _call(session, generation, "erase", lambda _: [[key] for key in ids])
    if not rows:
        return None
    return Changed(live, sum(row[0] for row in rows), _need_flush(rows))


def amend(session: Session, generation: Generation, key: str, changes: bytes) -> Changed:
    """Merge changes, which are a JSON object, into a document's metadata."""
    try:
        live, rows = _call(session, generation, "amend", lambda _: [[key, changes.decode()]])
    except errors.InvalidParameterValue as error:
        raise UsageError(f'The document "{key}": {error.diag.message_primary}. {error.diag.message_hint}') from None
    status = rows[0][0]
    if status == "unknown":
        raise no_document(live.name, key)
    return Changed(live, status == "updated", _need_flush(rows))


def _need_flush(rows: list[tuple[Any, ...]]) -> bool:
    return any(row[-1] for row in rows)


def _call(
    session: Session, generation: Generation, name: str, values: Callable[[Generation], list[Values]]
) -> tuple[Generation, list[tuple[Any, ...]]]:
    """Run the named statement. Return the live generation and a row for each document, or no rows for a batch.

    The generation given is the one last seen, which spares looking it up. If it is no longer live, the server answers
    with NULLs. ``values`` is then called again, for the new generation's settings.
    """
    # On the caller's connection a batch would keep the whole collection locked until the caller commits.
    effort = _EFFORT if session.transactions.independent else _ANY_EFFORT
    while True:
        by_document = values(generation)
        statement = _statement(name, len(by_document), len(by_document[0]))
        parameters: Values = [migrating.LATEST, str(generation.id), effort, generation.token]
        for own in by_document:
            parameters += own
        try:
            rows = session.transactions.write_at_once(statement, parameters)
        except DatabaseError as error:
            if error.sqlstate != _TOO_MUCH_EFFORT:
                raise
            if generations.is_free(session, generation):
                return generation, []
            effort = _ANY_EFFORT  # A batch would have to wait for writers that this one has nothing to do with.
            continue
        if rows[0][0] is not None:
            return generation, rows
        generation = generations.live(session, generation.name)
        writing.refuse_if_followed(generation)


@cache
def _statement(name: str, documents: int, width: int) -> str:
    """One call for each document, which has ``width`` parameters. They begin with its id, and its hashes if any.

    Several calls are wrapped in one that first takes all their locks in a fixed order, against deadlocks.
    """
    placeholders = []
    for document in range(documents):
        first = _SHARED_PARAMETERS + document * width + 1
        placeholders.append([f"${number}" for number in range(first, first + width)])
    calls = "\nUNION ALL\n".join(getattr(SQL, name).format(*own) for own in placeholders)
    if documents == 1:
        return calls
    ids = ", ".join(f"{own[0]}::text" for own in placeholders)
    hashes = "".join(f" || {own[1]}::bigint[]" for own in placeholders if width > 1)
    return SQL.several.format(writes=calls, ids=ids, hashes=hashes)


def _sketched(generation: Generation, entry: Entry, digest: bytes, content: Any) -> Values:
    """One document's parameters, in the order in which the statement ``write`` numbers them."""
    settings = generation.settings
    banding = settings.banding
    shingles, confirm, weights = settings.shingle_one(content)
    minima = signature(shingles, banding.num_perm, weights)
    scope = scopes_of([entry], settings.scope)
    prints = settings.fingerprints([content])
    fingerprints = None if prints is None else in_scopes(prints.values, scope)

    hashes = NOTHING  # those of its bands, and then that of its whole set
    if len(shingles):
        hashes = np.empty(banding.bands + 1, np.int64)
        hashes[:-1] = banding.hash_signatures(minima)
        hashes[-1] = set_hash(shingles, weights)
        hashes = in_scopes(hashes, scope) | generation.tag

    body = entry.body if settings.store_text else None
    is_binary = settings.unit == "byte"
    return [
        entry.id,
        binary_array(hashes),
        str(len(entry.content)),
        digest,
        entry.metadata.decode(),
        None if is_binary else body,
        body if is_binary else None,
        sql_digest(entry.body),
        digest_of(shingles, confirm, weights, fingerprints, scope),
        binary_array(minima),
        binary_array(confirm),
        binary_array(shingles),
        None if fingerprints is None else binary_array(fingerprints),
        None if scope is None else str(scope[0]),
        None if weights is None else binary_array(weights),
    ]
