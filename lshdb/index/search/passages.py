"""The stored documents that share runs of words with a text."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from lshdb.errors import UsageError
from lshdb.index import reading
from lshdb.index.generations import Generation
from lshdb.index.postings import store
from lshdb.index.postings.packing import FINGERPRINTS
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.records.contents import as_code
from lshdb.records.filters import Filter
from lshdb.results import Passage
from lshdb.settings import Settings, resolve
from lshdb.sketch.arrays.ragged import Ragged, distinct, slices
from lshdb.sketch.banding import in_scopes
from lshdb.sketch.passages.runs import Evidence, Query, occurrences
from lshdb.sketch.passages.winnowing import fingerprints, word_unit
from lshdb.sketch.shingles import tokens_of
from lshdb.sketch.text.rules import Rules
from lshdb.spelling import command, option

SQL = Statements(__file__)


class Request(NamedTuple):
    min_containment: float
    template: list[str]  # for this call, beside the collection's own
    conditions: Filter | None

    def check(self, generation: Generation) -> None:
        if not generation.settings.passages:
            raise UsageError(
                f'The collection "{generation.name}" does not index passages. '
                f"Add them with {command('rebuild', passages=True)}."
            )
        if not 0 <= self.min_containment <= 1:
            raise UsageError(f"{option('min_containment')} is a share from 0 to 1, not {self.min_containment}.")

    def template_rules(self, settings: Settings) -> Rules | None:
        if not self.template:
            return None
        return resolve({"template": self.template, "word_rules": settings.word_rules}, settings).rules


def find(
    session: Session, generation: Generation, queries: list[tuple[Any, str | None, int | None]], request: Request
) -> Iterator[list[Passage]]:
    """For each text, with the id to leave out and its scope: its passages, best source first.

    No fingerprint is ever dropped for being common, so boilerplate costs time, not recall. A text of under
    ``min_words`` words has no fingerprint. It is looked for whole, in one pass over the stored texts for all such.
    """
    request.check(generation)
    settings, texts = generation.settings, [query[0] for query in queries]
    min_words, template = settings.min_words or 0, request.template_rules(settings)
    words = tokens_of(texts, word_unit(texts), settings.rules)
    holders = _holders(session, generation, words.keep((words.sizes < min_words).repeat(words.sizes)))
    for row, (text, except_id, scope) in enumerate(queries):
        if words.sizes[row] < min_words:
            sketches = distinct(np.array(holders.get(row, []), np.int64))
        else:
            hashes = in_scopes(
                fingerprints([text], min_words, settings.rules).values, None if scope is None else np.array(scope)
            )
            sketches = distinct(store.find(session, generation, hashes, FINGERPRINTS).nodes)
        found = _verify(
            session,
            generation,
            Query(text, min_words, settings.rules, or_whole=True, template=template),
            session.rows(SQL.documents, ids=sketches, scope=scope, conditions=request.conditions),
            except_id,
        )
        found.sort(key=lambda source: (-source[2].containment, source[0]))
        yield [
            passage
            for _, key, evidence in found
            if evidence.containment >= request.min_containment
            for passage in Passage.of(key, text, *evidence)
        ]


def _holders(session: Session, generation: Generation, phrases: Ragged) -> dict[int, list[int]]:
    """For each row of tokens that is not empty, the sketches of the documents that hold it."""
    holders: dict[int, list[int]] = {}
    if len(phrases.values):
        for records in reading.all_records(session, generation):
            texts = [_source(generation, record.id, record.text) for record in records]
            for phrase, text in occurrences(phrases, tokens_of(texts, word_unit(texts), generation.settings.rules)):
                holders.setdefault(phrase, []).append(records[text].sketch)
    return holders


def _verify(
    session: Session, generation: Generation, query: Query, candidates: list[tuple[Any, ...]], except_id: str | None
) -> list[tuple[int, str, Evidence]]:
    """The ordinal, id and evidence of each of the candidates that shares a run with the query."""
    # Copies of one text are read and compared once.
    copies: dict[bytes, list[tuple[int, str]]] = {}
    sizes = {}
    for digest, size, ordinal, key in candidates:
        if key != except_id:
            copies.setdefault(digest, []).append((ordinal, key))
            sizes[copies[digest][0][1]] = size
    groups, found = list(copies.values()), []
    for part in slices(list(sizes.values()), reading.PAGE_BYTES):
        ids = [group[0][1] for group in groups[part]]
        stored = dict(session.rows(SQL.texts, generation=generation.id, ids=ids))
        for row, evidence in query.evidence([_source(generation, key, stored.get(key)) for key in ids]):
            found += [(ordinal, key, evidence) for ordinal, key in groups[part.start + row]]
    return found


def _source(generation: Generation, key: str, text: str | None) -> str:
    return as_code(text or "", generation.settings.language, key) if generation.settings.unit == "code" else text or ""
