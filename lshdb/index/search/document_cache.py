"""What a check for passages reads of a collection. Texts that are checked together mostly need the same."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lshdb.index import reading
from lshdb.index.generations import Generation
from lshdb.index.postings import store
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.records.contents import as_code
from lshdb.records.filters import Filter
from lshdb.sketch.arrays.ragged import Array, Ragged, groups_of, slices
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.text.offsets import Located, Texts, words_of
from lshdb.sketch.text.words import PIECE

SQL = Statements(__file__)
_MOST_CHARACTERS = 1 << 25  # remembered, at about four bytes each
_COST_OF_A_DOCUMENT = 100  # in characters
_COMMON = 16  # postings


class CachedDocument(NamedTuple):
    digest: bytes  # of its text
    size: int
    ordinal: int
    id: str
    sketch: int


class _Remembered(NamedTuple):
    tokens: Array
    places: Array


class DocumentCache:
    """For one snapshot. If it ``remembers``, it does so until it is full."""

    def __init__(
        self, session: Session, generation: Generation, conditions: Filter | None, spans: bool, remembers: bool
    ) -> None:
        self.session, self.generation, self._conditions, self._spans = session, generation, conditions, spans
        self._room = _MOST_CHARACTERS if remembers else 0
        self._documents: dict[tuple[int, int | None], list[CachedDocument]] = {}
        self._common: dict[int, Array] = {}
        self._texts: dict[str, _Remembered] = {}  # by id, which may decide a program's language

    def fingerprints(self, hashes: Array) -> Buckets:
        """The postings of distinct, untagged hashes. Those of boilerplate are remembered."""
        is_known = np.fromiter(map(self._common.__contains__, hashes.tolist()), bool, len(hashes))
        keys, nodes = store.fingerprints(self.session, self.generation, hashes[~is_known])
        if self._room > 0:
            ordered = Buckets(keys, nodes).by_key()
            starts, sizes = groups_of(ordered.keys)
            for start, size in zip(starts[sizes >= _COMMON].tolist(), sizes[sizes >= _COMMON].tolist(), strict=True):
                if self._takes(2 * size):
                    self._common[int(ordered.keys[start])] = ordered.nodes[start : start + size].copy()
        known = [self._common[key] for key in hashes[is_known].tolist()]
        return Buckets(np.append(keys, hashes[is_known].repeat(list(map(len, known)))), np.concatenate([nodes, *known]))

    def documents(self, sketches: Array, scope: int | None) -> list[CachedDocument]:
        """Those that have these sketches, and pass the filter."""
        found, fetched = list[CachedDocument](), dict[tuple[int, int | None], list[CachedDocument]]()
        for sketch in sketches.tolist():
            if (known := self._documents.get((sketch, scope))) is None:
                fetched[sketch, scope] = []
            else:
                found += known
        if fetched:
            ids = np.array([sketch for sketch, _ in fetched])
            rows = self.session.rows(SQL.documents, ids=ids, scope=scope, conditions=self._conditions)
            found += (new := list(map(CachedDocument._make, rows)))
            if self._takes(_COST_OF_A_DOCUMENT * (len(new) + len(fetched))):
                for document in new:
                    fetched[document.sketch, scope].append(document)
                self._documents |= fetched
        return found

    def read(self, documents: list[CachedDocument]) -> Iterator[tuple[list[CachedDocument], Texts | Located]]:
        """Some at a time, with their words."""
        new = [document for document in documents if document.id not in self._texts]
        known = [document for document in documents if document.id in self._texts]
        for some in _in_parts(known, 2 * PIECE):
            tokens, places = zip(*(self._texts[document.id] for document in some), strict=True)
            joined = Ragged.from_sizes(np.concatenate(tokens), list(map(len, tokens)))
            yield some, Located(joined, np.concatenate(places))
        for page in _in_parts(new, reading.PAGE_BYTES):
            ids = [document.id for document in page]
            stored = dict(self.session.rows(SQL.texts, generation=self.generation.id, ids=ids))
            for some in _in_parts(page, 2 * PIECE):
                texts = [source_text(self.generation, document.id, stored.get(document.id)) for document in some]
                words = words_of(texts, self.generation.settings.rules)
                if self._takes(sum(map(len, texts))):
                    self._remember(some, words)
                yield some, words

    def _takes(self, characters: int) -> bool:
        self._room -= characters
        return self._room > 0

    def _remember(self, documents: list[CachedDocument], words: Texts) -> None:
        spans = np.column_stack(words.all_spans()) if self._spans else np.empty((0, 2))
        places = Ragged(spans.astype(np.int32), words.tokens.offsets)
        for row, document in enumerate(documents):
            self._texts[document.id] = _Remembered(words.tokens[row], places[row])


def source_text(generation: Generation, key: str, text: str | None) -> str:
    return as_code(text or "", generation.settings.language, key) if generation.settings.unit == "code" else text or ""


def _in_parts(documents: list[CachedDocument], characters: int) -> Iterator[list[CachedDocument]]:
    return (documents[part] for part in slices([document.size + 1 for document in documents], characters))
