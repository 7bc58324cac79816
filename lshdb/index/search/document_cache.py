"""What a check for shared passages reads of a collection: postings, documents, and those documents' words.

Texts that are checked together, such as the essays of one class, mostly lead to the same sources. So all three are
remembered from one text to the next, until the room is used up. A ``DocumentCache`` serves one snapshot of the
database. Its ``Memory`` of words serves any, since a text's digest says whether it is still the same.
"""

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
from lshdb.sketch.arrays.ragged import Array, Int32s, Int64s, Ragged, groups_of, slices
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.text.code import Code
from lshdb.sketch.text.offsets import Located, Texts, words_of
from lshdb.sketch.text.words import PIECE

SQL = Statements(__file__)
# Room is counted in characters of text, each of which takes about four bytes to remember.
_MOST_CHARACTERS = 1 << 25
_COST_OF_A_DOCUMENT = 100
_COST_OF_A_POSTING = 2
_COMMON = 16  # A fingerprint with this many postings is boilerplate, and is likely to be asked for again.


class CachedDocument(NamedTuple):
    digest: bytes  # of its text
    size: int
    ordinal: int
    id: str
    sketch: int
    submission: str | None  # the path of the one that it was added as a file of


class _Words(NamedTuple):
    tokens: Array  # the hash of each word
    spans: Int32s  # shape (words, 2): where each begins and ends in the text. It is empty if nobody will ask.


class Memory:
    """The words of sources, and the room that is left for remembering anything."""

    def __init__(self) -> None:
        # The key has a generation and a digest; and an id, since that may decide a program's language.
        self.words: dict[tuple[int, bytes, str], _Words] = {}
        self.room = _MOST_CHARACTERS


class DocumentCache:
    """With ``spans``, it also remembers where the words lie. Without a ``memory`` it only reads."""

    def __init__(
        self, session: Session, generation: Generation, conditions: Filter | None, spans: bool, memory: Memory | None
    ) -> None:
        self.session = session
        self.generation = generation
        self._conditions = conditions
        self._needs_spans = spans
        self._memory = memory or Memory()
        self._room = memory.room if memory else 0
        self._postings: dict[int, Int64s] = {}  # by fingerprint
        self._holders: dict[tuple[int, int | None], Int64s] = {}  # by shingle and scope
        self._documents: dict[tuple[int, int | None], list[CachedDocument]] = {}  # by sketch and scope
        self._queries: dict[str, tuple[str, Texts]] = {}  # by the id that each has if it is stored

    def note_query(self, key: str, text: str, words: Texts) -> None:
        """A class is stored too, so each query is likely a source. Cutting a program into tokens again is slow."""
        if isinstance(text, Code):
            self._queries[key] = text, words

    def holders(self, shingles: Int64s, scope: int | None, most: int) -> dict[int, Int64s]:
        """As ``store.holders``, but it may know some that more sketches hold."""
        known = {one: self._holders[one, scope] for one in shingles.tolist() if (one, scope) in self._holders}
        unknown = shingles[[shingle not in known for shingle in shingles.tolist()]]
        fetched = store.holders(self.session, self.generation, unknown, scope, most)
        for shingle, sketches in fetched.items():
            if self._take_room(_COST_OF_A_POSTING * (len(sketches) + _COMMON)):
                self._holders[shingle, scope] = sketches
        return known | fetched

    def fingerprints(self, hashes: Int64s) -> Buckets:
        """The sketches that have each of these distinct hashes, which are without the generation's tag."""
        is_known = np.fromiter(map(self._postings.__contains__, hashes.tolist()), bool, len(hashes))
        fetched = store.fingerprints(self.session, self.generation, hashes[~is_known])
        if self._room > 0:
            self._remember_common(fetched.by_key())
        known = [self._postings[fingerprint] for fingerprint in hashes[is_known].tolist()]
        known_hashes = hashes[is_known].repeat(list(map(len, known)))
        return Buckets(np.append(fetched.keys, known_hashes), np.concatenate([fetched.nodes, *known]))

    def _remember_common(self, postings: Buckets) -> None:
        starts, sizes = groups_of(postings.keys)
        is_common = sizes >= _COMMON
        for start, size in zip(starts[is_common].tolist(), sizes[is_common].tolist(), strict=True):
            if self._take_room(_COST_OF_A_POSTING * size):
                self._postings[int(postings.keys[start])] = postings.nodes[start : start + size].copy()

    def documents(self, sketches: Int64s, scope: int | None) -> list[CachedDocument]:
        """Those that have these sketches, lie in the scope, and pass the filter."""
        found = []
        unknown = []
        for sketch in sketches.tolist():
            if (sketch, scope) in self._documents:
                found += self._documents[sketch, scope]
            else:
                unknown.append(sketch)
        if not unknown:
            return found

        rows = self.session.rows(SQL.documents, ids=np.array(unknown), scope=scope, conditions=self._conditions)
        fetched = list(map(CachedDocument._make, rows))
        if self._take_room(_COST_OF_A_DOCUMENT * (len(fetched) + len(unknown))):
            self._documents.update(((sketch, scope), []) for sketch in unknown)
            for document in fetched:
                self._documents[document.sketch, scope].append(document)
        return found + fetched

    def read(self, documents: list[CachedDocument]) -> Iterator[tuple[list[CachedDocument], Texts | Located]]:
        """Some of the documents at a time, with their words."""
        known: list[CachedDocument] = []
        unknown: list[CachedDocument] = []
        for document in documents:
            (known if self._key(document) in self._memory.words else unknown).append(document)
        for some in _in_parts(known, 2 * PIECE):
            tokens, spans = zip(*(self._memory.words[self._key(document)] for document in some), strict=True)
            joined = Ragged.from_sizes(np.concatenate(tokens), list(map(len, tokens)))
            yield some, Located(joined, np.concatenate(spans))
        for page in _in_parts(unknown, reading.PAGE_BYTES):
            yield from self._read_afresh(page)

    def _read_afresh(self, documents: list[CachedDocument]) -> Iterator[tuple[list[CachedDocument], Texts]]:
        ids = [document.id for document in documents]
        stored = dict(self.session.rows(SQL.texts, generation=self.generation.id, ids=ids))
        others = []
        for document in documents:
            text, words = self._queries.get(document.id, (None, None))
            if words and text == stored.get(document.id):
                self._remember_words([document], words)
                yield [document], words
            else:
                others.append(document)
        for some in _in_parts(others, 2 * PIECE):
            texts = [source_text(self.generation, document.id, stored.get(document.id)) for document in some]
            words = words_of(texts, self.generation.settings.rules)
            self._remember_words(some, words)
            yield some, words

    def _remember_words(self, documents: list[CachedDocument], words: Texts) -> None:
        characters = sum(document.size for document in documents)
        if not self._take_room(characters):
            return
        self._memory.room -= characters
        all_spans = np.column_stack(words.all_spans()) if self._needs_spans else np.empty((0, 2))
        spans = Ragged(all_spans.astype(np.int32), words.tokens.offsets)
        for row, document in enumerate(documents):
            self._memory.words[self._key(document)] = _Words(words.tokens[row], spans[row])

    def _key(self, document: CachedDocument) -> tuple[int, bytes, str]:
        return self.generation.id, document.digest, document.id

    def _take_room(self, characters: int) -> bool:
        """Once this has returned False, it always does."""
        self._room -= characters
        return self._room > 0


def source_text(generation: Generation, key: str, text: str | None) -> str:
    """A stored text, ready to be cut into words. A program must carry its language for that."""
    if generation.settings.unit == "code":
        return as_code(text or "", generation.settings.language, key)
    return text or ""


def _in_parts(documents: list[CachedDocument], characters: int) -> Iterator[list[CachedDocument]]:
    return (documents[part] for part in slices([document.size + 1 for document in documents], characters))
