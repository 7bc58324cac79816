"""The stored documents that share runs of words with a text."""

from lshdb.errors import UsageError
from lshdb.results import Passage
from lshdb.sketch.ragged import slices
from lshdb.sketch.runs import Evidence, Query
from lshdb.sketch.winnowing import fingerprints
from lshdb.store.generations import Generation
from lshdb.store.queries import Queries
from lshdb.store.reading import PAGE_BYTES
from lshdb.store.session import Session

SQL = Queries("passages")


def check(generation: Generation, min_containment: float) -> None:
    if not generation.settings.passages:
        raise UsageError(
            f'The collection "{generation.name}" does not index passages. Add them with lshdb rebuild --passages.'
        )
    if not 0 <= min_containment <= 1:
        raise UsageError(f"--min-containment is a share from 0 to 1, not {min_containment}.")


def find(
    session: Session, generation: Generation, text: str, min_containment: float, except_id: str | None
) -> list[Passage]:
    """Best source first. No fingerprint is ever dropped for being common, so boilerplate costs time, not recall."""
    check(generation, min_containment)
    min_words = generation.settings.min_words or 0
    hashes = fingerprints([text], min_words).values | generation.tag
    sketches = session.integers(SQL.sketches, hashes=hashes, generation=generation.id)[0]
    # Copies of one text are read and compared once.
    copies: dict[bytes, list[tuple[int, str]]] = {}
    sizes = {}
    for digest, size, ordinal, key in session.rows(SQL.documents, ids=sketches):
        if key != except_id:
            copies.setdefault(digest, []).append((ordinal, key))
            sizes[copies[digest][0][1]] = size
    groups, query = list(copies.values()), Query(text, min_words)
    found: list[tuple[int, str, Evidence]] = []
    for part in slices(list(sizes.values()), PAGE_BYTES):
        ids = [group[0][1] for group in groups[part]]
        stored = dict(session.rows(SQL.texts, generation=generation.id, ids=ids))
        for row, evidence in query.evidence([stored.get(key, "") for key in ids]):
            if evidence.containment >= min_containment:
                found += [(ordinal, key, evidence) for ordinal, key in groups[part.start + row]]
    found.sort(key=lambda source: (-source[2].containment, source[0]))
    return [passage for _, key, evidence in found for passage in Passage.of(key, text, *evidence)]
