"""The stored documents, called *sources*, that share passages with a text.

The index of fingerprints proposes candidates (see ``hits``). Their texts are then read and compared with the query word
by word, so every passage that is reported is real. No fingerprint is ever dropped for being common, so boilerplate
costs time, and not recall.

A text of fewer than ``min_words`` words has no fingerprint. All such texts are looked for whole, in one pass over the
stored texts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from lshdb import limits
from lshdb.errors import UsageError
from lshdb.index import reading
from lshdb.index.generations import Generation
from lshdb.index.search.document_cache import CachedDocument, DocumentCache, Memory, source_text
from lshdb.index.search.hits import Hits
from lshdb.postgres.session import Session
from lshdb.records.filters import Filter
from lshdb.settings import Settings, check_count, resolve
from lshdb.sketch.arrays.ragged import NOTHING, Int64s, Ragged, distinct
from lshdb.sketch.passages.runs import Evidence, Query, occurrences
from lshdb.sketch.passages.winnowing import word_unit
from lshdb.sketch.shingles import tokens_of
from lshdb.sketch.text.offsets import words_of
from lshdb.sketch.text.rules import Rules
from lshdb.spelling import command, option

_FIRST_READ = 4  # candidates, in the first turn of ``read_what_adds``
_TURNS_BEFORE_SIFTING = 2  # Most queries are done by then, and sifting takes a look-up.


class Request(NamedTuple):
    """The user's options."""

    min_containment: float  # the share of the query that a source must hold
    template: list[str]  # text that counts for nothing in this call, beside the collection's own
    conditions: Filter | None  # that a source must pass
    max_gap: int  # the most changed words that a passage bridges
    max_sources: int | None  # Words that more sources share count for nothing.
    ignore_quotes: bool

    def check(self, generation: Generation) -> None:
        if not generation.settings.passages:
            raise UsageError(
                f'The collection "{generation.name}" does not index passages. '
                f"Add them with {command('rebuild', generation.name, passages=True)}."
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
    except_id: str | None  # a stored document that is the text itself, and so no source
    scope: int | None
    submission: str | None = None  # the path of the one that it is a file of

    def is_own(self, document: CachedDocument) -> bool:
        """Whether that is this text, or another file of its submission."""
        if self.except_id is None:
            return False
        if document.id == self.except_id:
            return True
        if self.submission:  # How the class is divided now counts, and not how it was when it was added.
            return document.id.startswith(f"{self.submission}/")
        return bool(document.submission and self.except_id.startswith(f"{document.submission}/"))


class Source(NamedTuple):
    id: str
    ordinal: int
    sketch: int
    submission: str | None
    evidence: Evidence


class Found(NamedTuple):
    query: Query
    sources: list[Source]


def find(
    session: Session,
    generation: Generation,
    queries: list[Asked],
    request: Request,
    memory: Memory,
    is_classmate: Callable[[Source], bool] | None = None,
    spans: bool = True,
) -> Iterator[Found]:
    """It finds every source; and with ``spans``, where their passages lie in characters.

    With ``is_classmate`` it finds only enough sources to explain all the shared words, which is what a summary needs.
    A classmate explains none, since another document that has the same words is to be credited first.
    """
    request.check(generation)
    settings = generation.settings
    min_words = settings.min_words or 0
    template = request.template_rules(settings)
    words = [words_of([asked.text], settings.rules) for asked in queries]
    is_short = np.array([len(own.tokens.values) < min_words for own in words])
    # A short file of a submission, such as a note that says "see above", is no answer by itself.
    is_looked_for_whole = is_short & np.array([asked.submission is None for asked in queries])
    tokens = Ragged.stack([own.tokens for own in words])
    holders_of_short = _holders(session, generation, tokens.keep(is_looked_for_whole.repeat(tokens.sizes)))
    cache = DocumentCache(session, generation, request.conditions, spans, memory if len(queries) > 1 else None)
    for asked, own in zip(queries, words, strict=True):
        if asked.except_id is not None:
            cache.note_query(asked.except_id, asked.text, own)

    for row, asked in enumerate(queries):
        query = Query(asked.text, min_words, settings.rules, request.max_gap, or_whole=True, words=words[row])
        if template:
            query.hide_template(template)
        if request.ignore_quotes:
            query.hide_quotations()
        check = _Check(cache, asked, query, bridges=request.max_gap > 0, needs_spans=spans)
        if is_short[row]:
            sources = check.read(np.array(holders_of_short.get(row, []), np.int64))
        elif is_classmate is None or request.max_sources or request.min_containment:
            sources = check.read_all()
        else:
            sources = check.read_what_adds(is_classmate)
        if request.max_sources:
            sources = check.without_common_text(sources, request.max_sources)
        yield Found(query, sources)


class _Check:
    """The ways to find one query's sources."""

    def __init__(self, cache: DocumentCache, asked: Asked, query: Query, bridges: bool, needs_spans: bool) -> None:
        self._cache = cache
        self._asked = asked
        self._query = query
        self._bridges = bridges
        self._needs_spans = needs_spans

    def read_all(self) -> list[Source]:
        hits = Hits(self._cache, self._query, self._asked.scope, self._bridges)
        hits.sift()
        return self.read(hits.sketches[hits.candidates])

    def read_what_adds(self, is_classmate: Callable[[Source], bool]) -> list[Source]:
        """In turns, the most promising candidates first. One whose hits all lie in explained words is never read."""
        hits = Hits(self._cache, self._query, self._asked.scope, self._bridges)
        sources = []
        is_explained = np.zeros(len(self._query.tokens), bool)
        for turn in count():
            if turn == _TURNS_BEFORE_SIFTING:
                hits.sift()
            if not len(hits.grams):
                break
            best = hits.best(_FIRST_READ * 4**turn, for_each_gram=turn > 0)
            for source in self.read(hits.sketches[best]):
                sources.append(source)
                if not is_classmate(source):
                    is_explained[source.evidence.words] = True
            hits.forget(best, is_explained)
        return sources

    def without_common_text(self, sources: list[Source], most: int) -> list[Source]:
        """Hide the query's words that more than ``most`` sources share, and compare what is left again."""
        shared_words = [source.evidence.words for source in sources]
        is_common = np.bincount(np.concatenate([NOTHING, *shared_words]), minlength=len(self._query.tokens)) > most
        if not is_common.any():
            return sources
        self._query.hide(is_common)
        left = [source.sketch for source in sources if not is_common[source.evidence.words].all()]
        return self.read(np.array(left, np.int64))

    def read(self, sketches: Int64s) -> list[Source]:
        """The documents of these sketches that share a passage with the query. Copies of one text are read once."""
        copies: dict[bytes, list[CachedDocument]] = {}
        for document in self._cache.documents(distinct(sketches), self._asked.scope):
            if not self._asked.is_own(document):
                copies.setdefault(document.digest, []).append(document)

        sources = []
        for documents, words in self._cache.read([same[0] for same in copies.values()]):
            for row, evidence in self._query.evidence(words, self._needs_spans):
                same = copies[documents[row].digest]
                sources += [Source(copy.id, copy.ordinal, copy.sketch, copy.submission, evidence) for copy in same]
        return sources


def _holders(session: Session, generation: Generation, phrases: Ragged) -> dict[int, list[int]]:
    """For each row of words that is not empty, the sketches of the documents that hold it."""
    holders: dict[int, list[int]] = {}
    if len(phrases.values):
        for records in reading.all_records(session, generation):
            texts = [source_text(generation, record.id, record.text) for record in records]
            for phrase, text in occurrences(phrases, tokens_of(texts, word_unit(texts), generation.settings.rules)):
                holders.setdefault(phrase, []).append(records[text].sketch)
    return holders
