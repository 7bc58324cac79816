"""The stored documents that share passages with a text."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from lshdb import limits
from lshdb.errors import UsageError
from lshdb.index import reading
from lshdb.index.generations import Generation
from lshdb.index.search.document_cache import CachedDocument, DocumentCache, source_text
from lshdb.index.search.hits import Hits
from lshdb.postgres.session import Session
from lshdb.records.filters import Filter
from lshdb.settings import Settings, check_count, resolve
from lshdb.sketch.arrays.ragged import NOTHING, Array, Ragged, distinct
from lshdb.sketch.passages.runs import Evidence, Query, occurrences
from lshdb.sketch.passages.winnowing import word_unit
from lshdb.sketch.shingles import tokens_of
from lshdb.sketch.text.rules import Rules
from lshdb.spelling import command, option

_FIRST_READ = 4  # candidates, when only those that may add something are read


class Request(NamedTuple):
    min_containment: float
    template: list[str]  # for this call, beside the collection's own
    conditions: Filter | None
    max_gap: int
    max_sources: int | None
    ignore_quotes: bool

    def check(self, generation: Generation) -> None:
        if not generation.settings.passages:
            raise UsageError(
                f'The collection "{generation.name}" does not index passages. '
                f"Add them with {command('rebuild', passages=True)}."
            )
        if not 0 <= self.min_containment <= 1:
            raise UsageError(f"{option('min_containment')} is a share from 0 to 1, not {self.min_containment}.")
        check_count(option("max_gap"), self.max_gap, 0, limits.GAP_WORDS)
        if self.max_sources is not None:
            check_count(option("max_sources"), self.max_sources, 1)

    def template_rules(self, settings: Settings) -> Rules | None:
        if not self.template:
            return None
        return resolve({"template": self.template, "word_rules": settings.word_rules}, settings).rules


class Asked(NamedTuple):
    text: Any
    except_id: str | None
    scope: int | None


class Source(NamedTuple):
    id: str
    ordinal: int
    sketch: int
    evidence: Evidence


class Found(NamedTuple):
    query: Query
    sources: list[Source]  # the best first


def find(
    session: Session, generation: Generation, queries: list[Asked], request: Request, every: bool
) -> Iterator[Found]:
    """With ``every``, each source and where its passages lie; otherwise only the words of those that add some.

    No fingerprint is ever dropped for being common, so boilerplate costs time, not recall. A text of under
    ``min_words`` words has no fingerprint. It is looked for whole, in one pass over the stored texts for all such.
    """
    request.check(generation)
    settings, texts = generation.settings, [query.text for query in queries]
    min_words, template = settings.min_words or 0, request.template_rules(settings)
    words = tokens_of(texts, word_unit(texts), settings.rules)
    holders = _holders(session, generation, words.keep((words.sizes < min_words).repeat(words.sizes)))
    document_cache = DocumentCache(session, generation, request.conditions, spans=every, remembers=len(queries) > 1)
    for row, asked in enumerate(queries):
        query = Query(asked.text, min_words, settings.rules, request.max_gap, or_whole=True)
        if template:
            query.hide_template(template)
        if request.ignore_quotes:
            query.hide_quotations()
        check = _Check(document_cache, asked, query, request.max_gap > 0)
        if words.sizes[row] < min_words:
            sources = check.read(distinct(np.array(holders.get(row, []), np.int64)), every)
        elif every or request.max_sources or request.min_containment:
            sources = check.read_all(every)
        else:
            sources = check.read_what_adds()
        if request.max_sources:
            sources = check.without_common_text(sources, request.max_sources, every)
        yield Found(query, sorted(sources, key=lambda source: (-source.evidence.containment, source.ordinal)))


class _Check:
    def __init__(self, document_cache: DocumentCache, asked: Asked, query: Query, bridges: bool) -> None:
        self._document_cache, self._asked, self._query, self._bridges = document_cache, asked, query, bridges

    def read_all(self, spans: bool) -> list[Source]:
        hits = self._hits()
        hits.sift()
        return self.read(hits.sketches[distinct(hits.candidates)], spans)

    def read_what_adds(self) -> list[Source]:
        """The most promising first. A candidate whose every hit lies in words that are explained is not read."""
        hits, sources, explained = self._hits(), list[Source](), np.zeros(len(self._query.tokens), bool)
        for turn in count():
            if turn == 2:
                hits.sift()
            if not len(hits.grams):
                break
            best = hits.best(_FIRST_READ * 4**turn, for_each_gram=turn > 0)
            for source in self.read(hits.sketches[best], spans=False):
                sources.append(source)
                explained[source.evidence.words] = True
            hits.forget(best, explained)
        return sources

    def _hits(self) -> Hits:
        return Hits(self._document_cache, self._query, self._asked.scope, self._bridges)

    def without_common_text(self, sources: list[Source], most: int, spans: bool) -> list[Source]:
        words = [source.evidence.words for source in sources]
        is_common = np.bincount(np.concatenate([NOTHING, *words]), minlength=len(self._query.tokens)) > most
        if not is_common.any():
            return sources
        self._query.hide(is_common)
        left = [source.sketch for source, own in zip(sources, words, strict=True) if not is_common[own].all()]
        return self.read(distinct(np.array(left, np.int64)), spans)

    def read(self, sketches: Array, spans: bool) -> list[Source]:
        """The documents of these sketches that share a passage with the query. Copies of one text are read once."""
        copies: dict[bytes, list[CachedDocument]] = {}
        for document in self._document_cache.documents(sketches, self._asked.scope):
            if document.id != self._asked.except_id:
                copies.setdefault(document.digest, []).append(document)
        return [
            Source(copy.id, copy.ordinal, copy.sketch, evidence)
            for documents, words in self._document_cache.read([group[0] for group in copies.values()])
            for row, evidence in self._query.evidence(words, spans)
            for copy in copies[documents[row].digest]
        ]


def _holders(session: Session, generation: Generation, phrases: Ragged) -> dict[int, list[int]]:
    """For each row of tokens that is not empty, the sketches of the documents that hold it."""
    holders: dict[int, list[int]] = {}
    if len(phrases.values):
        for records in reading.all_records(session, generation):
            texts = [source_text(generation, record.id, record.text) for record in records]
            for phrase, text in occurrences(phrases, tokens_of(texts, word_unit(texts), generation.settings.rules)):
                holders.setdefault(phrase, []).append(records[text].sketch)
    return holders
