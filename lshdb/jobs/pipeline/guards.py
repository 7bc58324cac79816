"""Guards against loading the wrong source, or a source that is cut off.

A guard sees each page's changes before they are written. It cannot always tell at once, and is then *in doubt*. While
any guard is in doubt, the load holds its changes back and writes nothing. A guard refuses a load by raising an error.
"""

from collections.abc import Callable, Iterator

import numpy as np

from lshdb.errors import LshdbError
from lshdb.index import reading
from lshdb.index.generations import Generation
from lshdb.index.write.changes import Changes
from lshdb.jobs.pipeline.messages import FoundIds, Page
from lshdb.postgres.session import Session
from lshdb.records.entries import Entry
from lshdb.sketch.arrays.ragged import Ragged, slices
from lshdb.sketch.joins.jaccard import overlap
from lshdb.sketch.shingles import Sets
from lshdb.sources.base import Source
from lshdb.spelling import option

_FEWEST_SUSPICIOUS = 20  # replacements by an unrelated text; fewer are never refused
# The share of the smaller set that two unrelated documents may have in common by chance, such as "one of the".
_BY_CHANCE = {"word": 0.05, "item": 0.0, "char": 0.25, "byte": 0.05, "code": 0.25}


class Guard:
    in_doubt = False

    def observe(self, session: Session, page: Page, found: FoundIds) -> None:
        """Learn what a page would change."""

    def pause(self) -> None:
        """The source has sent nothing for a while."""

    def conclude(self) -> None:
        """The source has ended: refuse the load, or let it be written."""

    def allows_part(self) -> bool:
        """The source has failed: whether what came before that may be written."""
        return not self.in_doubt


def guards_for(source: Source, generation: Generation) -> list[Guard]:
    """Those that both ``add`` and ``sync`` have. Only files and pipes need them, and only if something can be lost."""
    if not (source.from_files and generation.documents):
        return []
    if source.fields.ids == "last":  # The user has said that replacing is meant.
        return [CutRowGuard(source)]
    return [CutRowGuard(source), OtherScopeGuard(), MassReplacementGuard(source, generation)]


class MassRemovalGuard(Guard):
    """Refuses a ``sync`` that would remove over half of the collection. It is in doubt until half has been met.

    ``count_absent`` counts what would be removed. It is called only once the source has ended.
    """

    def __init__(self, generation: Generation, count_absent: Callable[[], int]) -> None:
        self.in_doubt = generation.documents > 0
        self._generation = generation
        self._count_absent = count_absent
        self._stored_ids_met = 0

    def observe(self, session: Session, page: Page, found: FoundIds) -> None:
        self._stored_ids_met += found.changes.stored - len(page.repeated_ids)
        if 2 * self._stored_ids_met >= self._generation.documents:
            self.in_doubt = False

    def conclude(self) -> None:
        documents = self._generation.documents
        absent = self._count_absent() if self.in_doubt else 0
        if 2 * absent > documents:
            raise LshdbError(
                f'The sources lack {absent} of the {documents} documents of "{self._generation.name}", '
                f"so nothing was changed. If that is meant, give {option('force', True)}."
            )
        self.in_doubt = False


class MassReplacementGuard(Guard):
    """Refuses files whose ids are mere row numbers, and so clash with the ids of yesterday's files.

    The sign is that records would replace documents with which they share nothing. The load is refused if such records
    are most of the load, or most of the collection. From the first of them the guard is in doubt, until the records
    that are still to come are too few to make them most. Each burst that a pipe sends is judged by itself.
    """

    def __init__(self, source: Source, generation: Generation) -> None:
        self._source = source
        self._documents = generation.documents
        self._records = 0
        self._stored_ids_met = 0
        self._unrelated = 0
        self._example = ""

    def observe(self, session: Session, page: Page, found: FoundIds) -> None:
        unrelated_ids = _replaced_by_unrelated(session, found.generation, found.changes)
        self._records += len(page.batch)
        self._stored_ids_met += found.changes.stored
        self._unrelated += len(unrelated_ids)
        if unrelated_ids and not self._example:
            self._example = unrelated_ids[0]

        may_yet_be_replaced = max(self._documents - self._stored_ids_met, 0)
        if not self._unrelated or self._unrelated + may_yet_be_replaced < _FEWEST_SUSPICIOUS:
            self.in_doubt = False
            return
        if page.fraction_read:
            records_to_come = round(self._records / page.fraction_read) - self._records
            may_yet_be_replaced = min(may_yet_be_replaced, records_to_come)
        self.in_doubt = self._are_most(more=may_yet_be_replaced)

    def pause(self) -> None:
        if self._source.is_piped:
            self.conclude()
            self._records = 0
            self._unrelated = 0

    def conclude(self) -> None:
        if self._unrelated >= _FEWEST_SUSPICIOUS and self._are_most():
            raise LshdbError(
                f"{self._unrelated:,} of these {self._records:,} records would replace documents that they share "
                f'nothing with, such as "{self._example}", so lshdb stopped before replacing them. '
                f"If the ids only count rows, give {option('ids', 'by-file')} or {option('ids', 'ignore')}. "
                f"If replacing is meant, give {option('ids', 'last')}."
            )
        self.in_doubt = False

    def allows_part(self) -> bool:
        return not (self.in_doubt and self._are_most())

    def _are_most(self, more: int = 0) -> bool:
        """Whether the unrelated records would be most of the load or of the collection, if so many more came."""
        return 2 * (self._unrelated + more) > min(self._records + more, self._documents)


class OtherScopeGuard(Guard):
    """Refuses a record that has the id of another scope's document, as when two tenants both count from 1.

    A record that has that document's text too only moves it, and loses nothing.
    """

    def observe(self, session: Session, page: Page, found: FoundIds) -> None:
        if not found.generation.settings.scope:
            return
        for entries, old, new in _replacements(session, found.generation, found.changes):
            if old.scopes is None:  # They are all blank.
                continue
            for row in ((old.scopes != new.scopes) & (old.shingles.sizes > 0)).nonzero()[0].tolist():
                if not np.array_equal(old.shingles[row], new.shingles[row]):
                    entry = entries[row]
                    problem = (
                        f'the id "{entry.id}" is that of a document in another scope, which has another text. All '
                        f"scopes share the ids. To keep both, give {option('ids', 'by-file')}, or put the scope into "
                        f"the id. If replacing is meant, give {option('ids', 'last')}"
                    )
                    raise entry.origin.error(entry.number, problem, entry.id)


class CutRowGuard(Guard):
    """Refuses a table that is cut off in its last column.

    It still parses, so only the stored document shows the cut.
    """

    def __init__(self, source: Source) -> None:
        self._source = source

    def observe(self, session: Session, page: Page, found: FoundIds) -> None:
        if not found.changes.replaced:
            return
        for entry in filter(self._source.is_open_ended, found.changes.changed.entries):
            stored = reading.records(session, found.generation, [entry.id])
            if stored and _is_start_of(entry, stored[0]):
                problem = (
                    "the file ends without a line break, in a row that is only the start of its stored version, "
                    "so it may be cut off. Get the whole file; or if it is whole, end it with a line break"
                )
                raise entry.origin.error(entry.number, problem, entry.id)


def _is_start_of(entry: Entry, stored: reading.Record) -> bool:
    """Whether the text, or a value of the metadata, is only the beginning of what is stored."""
    old = reading.parse_metadata(stored.metadata)
    new = reading.parse_metadata(entry.metadata.decode())
    cells = [(stored.text, entry.content), *((old.get(name), value) for name, value in new.items())]
    return any(isinstance(was, str) and was != now and was.startswith(str(now)) for was, now in cells)


def _replacements(
    session: Session, generation: Generation, changes: Changes
) -> Iterator[tuple[list[Entry], Sets, Sets]]:
    """The records that replace a document, some at a time, with the stored sets and their own."""
    if not changes.replaced:
        return
    batch = changes.changed
    row_of = {key: row for row, key in enumerate(batch.column("id"))}
    new_sets = batch.sets(generation.settings)
    stored = reading.costs(session, generation, changes.replaced)
    for part in slices([cost for _, _, cost in stored], reading.PAGE_BYTES):
        ids, sketches, _ = zip(*stored[part], strict=True)
        rows = [row_of[key] for key in ids]
        entries = [batch.entries[row] for row in rows]
        yield entries, reading.sets(session, np.array(sketches)), new_sets.take(np.array(rows))


def _replaced_by_unrelated(session: Session, generation: Generation, changes: Changes) -> list[str]:
    """The ids whose stored document shares nothing with its replacement. A blank document has nothing to lose."""
    settings = generation.settings
    found = []
    for entries, old_sets, new_sets in _replacements(session, generation, changes):
        ids = [entry.id for entry in entries]
        old = old_sets.shingles
        new = new_sets.shingles
        both = Ragged.stack([old, new])
        old_rows = np.arange(len(ids))
        new_rows = old_rows + len(ids)
        shared = overlap(both, old_rows, new_rows)
        # What a document also shares with another's replacement is a prompt or a footer, unless it is most of it.
        boilerplate = overlap(both, old_rows, np.roll(new_rows, 1)) if len(ids) > 1 else 0
        smaller = np.minimum(old.sizes, new.sizes)
        is_unrelated = (shared - boilerplate <= _BY_CHANCE[settings.unit] * smaller) & (2 * shared <= smaller)
        found += [ids[row] for row in (is_unrelated & (old.sizes > 0)).nonzero()[0].tolist()]
    return found
