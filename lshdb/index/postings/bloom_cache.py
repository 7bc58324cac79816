"""The Bloom filters that a load holds in memory, one for each run of band hashes that is worth it.

Nearly all of a new document's hashes are in no run. A run's Bloom filter says so without asking the database. Without
the filters, adding 400,000 texts to a million takes 61% longer. But reading one takes time and memory, so a short
load reads only the small ones.
"""

from lshdb.index.generations import Generation
from lshdb.index.postings import bloom, runs
from lshdb.index.postings.bloom import Bloom
from lshdb.index.postings.packing import BANDS, Run
from lshdb.postgres.session import Session

# One look-up in a run takes as long as reading the stored Bloom filter of this many postings.
_POSTINGS_READ_PER_LOOK_UP = 250
# A small run stores none. Its Bloom filter is made from its postings, which is ten times as slow.
_POSTINGS_HASHED_PER_LOOK_UP = 25
_MOST_FOLDS = 2  # After more halvings, nearly every key would pass.


class BloomCache:
    """Call ``expect`` and then ``refresh`` before each batch's look-ups."""

    def __init__(self) -> None:
        self.by_run: dict[Run, Bloom] = {}
        self._documents_so_far = 0
        self._documents_to_come = 0.0

    def expect(self, documents: int, fraction_read: float | None) -> None:
        """A batch of so many documents is about to be looked up, and so much of its source has been read."""
        self._documents_so_far += documents
        # At least as many are expected again as have come, since another load may follow.
        times_more = max(1 / fraction_read - 1, 1) if fraction_read else 1
        self._documents_to_come = documents + self._documents_so_far * times_more

    def refresh(self, session: Session, generation: Generation) -> list[Run]:
        """Hold the Bloom filters of live runs only, and read those that will repay it. Return the live runs."""
        while True:
            live = runs.live(session, generation.id, BANDS)
            self.keep_only(live)
            wanted = self._make_room(live, generation)
            # A run that a merge takes away meanwhile has a successor, whose Bloom filter is needed instead.
            if all(self._read(session, generation, run, folds) for run, folds in wanted.items()):
                return live

    def keep_only(self, live: list[Run]) -> None:
        self.by_run = {run: held for run, held in self.by_run.items() if run in live}

    def _make_room(self, live: list[Run], generation: Generation) -> dict[Run, int]:
        """Drop the Bloom filters that no longer fit. Return the runs to read, with how often each must be halved."""
        look_ups = self._documents_to_come * (generation.settings.bands + 1)
        room = bloom.MOST_WORDS
        wanted = {}
        for run in reversed(live):  # The small ones come first, since each spares as many look-ups as a large one.
            folds = (bloom.size(run) // max(room, 1)).bit_length()
            held = self.by_run.get(run)
            if held and held.folds < folds:
                del self.by_run[run]
            if folds > _MOST_FOLDS:
                continue
            room -= bloom.size(run) >> folds
            postings_per_look_up = _POSTINGS_READ_PER_LOOK_UP if run.filter_words else _POSTINGS_HASHED_PER_LOOK_UP
            if run not in self.by_run and run.postings <= look_ups * postings_per_look_up:
                wanted[run] = folds
        return wanted

    def _read(self, session: Session, generation: Generation, run: Run, folds: int) -> bool:
        """False if the run is no longer live, since some of its rows may have been deleted before they were read."""
        with session.transactions.reading():
            session.topology.await_commits("lshdb.generations")
            read = runs.read_bloom(session, run, folds)
        if run not in runs.live(session, generation.id, BANDS):
            return False
        self.by_run[run] = read
        return True
