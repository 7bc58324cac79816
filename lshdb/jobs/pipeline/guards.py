"""Guards against the wrong source. While one is in doubt, a load holds its changes back and writes nothing."""

from collections.abc import Callable

import numpy as np

from lshdb.errors import LshdbError
from lshdb.index import reading
from lshdb.index.generations import Generation
from lshdb.index.write.changes import Changes
from lshdb.jobs.pipeline.intake import Intake
from lshdb.postgres.session import Session
from lshdb.sketch.arrays.ragged import Ragged, slices
from lshdb.sketch.joins.jaccard import overlap
from lshdb.sources.base import Source
from lshdb.spelling import option

_FEWEST_SUSPICIOUS = 20
# The share of the smaller set that two unrelated documents may have in common by chance, such as "one of the".
_BY_CHANCE = {"word": 0.05, "item": 0.0, "char": 0.25, "byte": 0.05, "code": 0.25}


class Guard:
    in_doubt = False

    def observe(self, session: Session, generation: Generation, changes: Changes) -> None:
        """Learn what a batch would change."""

    def pause(self) -> None:
        """The source has stalled."""

    def conclude(self) -> None:
        """The source has ended: refuse the run, or let it be written."""

    def allows_part(self) -> bool:
        """The source has failed: whether what came before that may be written."""
        return not self.in_doubt


class MassRemovalGuard(Guard):
    """For ``sync``: in doubt until half of the collection has come. ``count_absent`` counts what would be removed."""

    def __init__(self, generation: Generation, intake: Intake, count_absent: Callable[[], int]) -> None:
        self._generation, self._intake, self._count_absent = generation, intake, count_absent
        self._met, self.in_doubt = 0, generation.documents > 0

    def observe(self, session: Session, generation: Generation, changes: Changes) -> None:
        self._met += changes.unchanged + len(changes.replaced)
        repeats = self._intake.ids.repeats if self._intake.ids.overridden else 0
        if 2 * (self._met - repeats) >= self._generation.documents:
            self.in_doubt = False

    def conclude(self) -> None:
        name, documents = self._generation.name, self._generation.documents
        if self.in_doubt and 2 * (lacking := self._count_absent()) > documents:
            raise LshdbError(
                f'The sources lack {lacking} of the {documents} documents of "{name}", '
                f"so nothing was changed. If that is meant, give {option('force', True)}."
            )
        self.in_doubt = False


class MassReplacementGuard(Guard):
    """For files whose ids are row numbers, and so clash with those of yesterday's files.

    It refuses a run if the records that would replace an unrelated document are most of the run, or most of the
    collection. It is in doubt from the first such record, until too few are left for that. Each burst that a pipe
    sends counts as a run.
    """

    def __init__(self, generation: Generation, intake: Intake) -> None:
        self._generation, self._intake = generation, intake
        self._records = self._stored_ids_met = self._unrelated = 0
        self._example = ""

    def observe(self, session: Session, generation: Generation, changes: Changes) -> None:
        self._records += len(changes.batch)
        self._stored_ids_met += changes.unchanged + len(changes.replaced)
        if unrelated := _unrelated(session, generation, changes):
            self._unrelated, self._example = self._unrelated + len(unrelated), self._example or unrelated[0]
        may_yet_replace = max(self._generation.documents - self._stored_ids_met, 0)
        if may_yet_replace + self._unrelated < _FEWEST_SUSPICIOUS or not self._unrelated:
            self.in_doubt = False
            return
        if fraction := changes.batch.fraction_read:
            may_yet_replace = min(may_yet_replace, round(self._records / fraction) - self._records)
        self.in_doubt = self._are_most(may_yet_replace)

    def pause(self) -> None:
        if self._intake.source.is_piped:
            self.conclude()
            self._records = self._unrelated = 0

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
        """Supposing that so many more came, all unrelated."""
        return 2 * (self._unrelated + more) > min(self._records + more, self._generation.documents)


class CutRowGuard(Guard):
    """A table that is cut off in its last column still parses. Only the stored document shows the cut."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def observe(self, session: Session, generation: Generation, changes: Changes) -> None:
        last_rows = filter(self._source.is_open_ended, changes.changed.entries if changes.replaced else ())
        for entry in last_rows:
            for stored in reading.records(session, generation, [entry.id]):
                old, new = reading.parse_metadata(stored.metadata), reading.parse_metadata(entry.metadata.decode())
                cells = [(stored.text, entry.content), *((old.get(name), value) for name, value in new.items())]
                if any(isinstance(was, str) and was != now and was.startswith(str(now)) for was, now in cells):
                    problem = (
                        "the file ends without a line break, in a row that is only the start of its stored version, "
                        "so it may be cut off. Get the whole file; or if it is whole, end it with a line break"
                    )
                    raise entry.origin.error(entry.number, problem, entry.id)


def _unrelated(session: Session, generation: Generation, changes: Changes) -> list[str]:
    """The ids whose stored version shares nothing with its replacement. A blank one has nothing to lose."""
    if not changes.replaced:
        return []
    settings, found = generation.settings, []
    row_of = {key: row for row, key in enumerate(changes.changed.column("id"))}
    new, stored = changes.changed.sets(settings).shingles, reading.costs(session, generation, changes.replaced)
    for part in slices([cost for _, _, cost in stored], reading.PAGE_BYTES):
        ids, sketches, _ = zip(*stored[part], strict=True)
        old = reading.sets(session, np.array(sketches)).shingles
        replacements = new.take(np.array([row_of[key] for key in ids]))
        both, old_rows = Ragged.stack([old, replacements]), np.arange(len(ids))
        shared = overlap(both, old_rows, old_rows + len(ids))
        # What a document also shares with another's replacement is a prompt or a footer, unless it is most of it.
        usual = overlap(both, old_rows, np.roll(old_rows, 1) + len(ids)) if len(ids) > 1 else 0
        smaller = np.minimum(old.sizes, replacements.sizes)
        apart = (shared - usual <= _BY_CHANCE[settings.unit] * smaller) & (2 * shared <= smaller)
        found += [ids[at] for at in (apart & (old.sizes > 0)).nonzero()[0].tolist()]
    return found
