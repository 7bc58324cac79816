"""The two stages of a load that ask the database about a page before it is written: for its ids, and for its bands.

Writes to a collection go one after another, under its lock. These stages need no lock, so they take the slowest
questions off that chain. By the time of the write their answers may be out of date. Each therefore comes with the
``State`` that the collection was in, from which ``write`` works out what it must ask again.
"""

from collections.abc import Iterator

from lshdb.index import generations, hot_buckets
from lshdb.index.generations import Generation, State
from lshdb.index.postings import probing
from lshdb.index.postings.bloom_cache import BloomCache
from lshdb.index.write import writing
from lshdb.index.write.batches import Batch
from lshdb.index.write.changes import Changes
from lshdb.jobs.pipeline.messages import FoundBands, FoundIds, Page
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session
from lshdb.sketch.arrays.ragged import is_group_start


class IdLookUp:
    """Finds which records are new, which replace a document, and which are stored as they are.

    A small page is left to its write, which finds that out by itself, unless ``every_page`` must be looked up.
    """

    def __init__(self, connections: Connections, generation: Generation, every_page: bool) -> None:
        self._connections = connections
        self._generation = generation
        self._every_page = every_page
        self._while_empty: FoundIds | None = None

    def __call__(self, page: Page) -> Iterator[Page]:
        if len(page.batch) and (self._every_page or not page.is_small):
            page.found_ids = self._look_up(page.batch)
        yield page

    def _look_up(self, batch: Batch) -> FoundIds:
        if self._while_empty:
            # A first load need not ask again: in the state that it found at first, every id was new.
            return self._while_empty._replace(changes=Changes.all_new(batch))
        with self._connections.session() as session, session.transactions.reading():
            generation, state = _live(session, self._generation)
            if not generation.documents:
                self._while_empty = FoundIds(Changes.all_new(Batch.of([])), generation, state)
            return FoundIds(Changes.find(session, generation, batch), generation, state)


class BandLookUp:
    """Finds the stored sketches that share a band hash, or their whole set's hash, with a page's changed records."""

    def __init__(self, connections: Connections, generation: Generation, blooms: BloomCache) -> None:
        self._connections = connections
        self._generation = generation
        self._blooms = blooms

    def __call__(self, page: Page) -> Iterator[Page]:
        changed = page.found_ids.changes.changed if page.found_ids else page.batch
        if len(changed) and not page.is_small:
            changed.sketch(self._generation.settings)  # if the sketching stage has not
            self._blooms.expect(len(changed), page.fraction_read)
            page.found_bands = self._look_up(changed)
        yield page

    def _look_up(self, batch: Batch) -> FoundBands | None:
        with self._connections.session() as session:
            with session.transactions.reading():
                self._generation, state = _live(session, self._generation)
                keys = batch.prepared(self._generation.settings).postings.bands.keys
                # A hot bucket has too many sketches to list. The write deals with those by itself.
                keys, _ = hot_buckets.set_aside(session, self._generation, keys[is_group_start(keys)])
            postings = probing.find_ahead(session, self._generation, keys, self._blooms)
        return FoundBands(postings, state) if postings else None


def _live(session: Session, last_seen: Generation) -> tuple[Generation, State]:
    """The collection as it is now. A rebuild may have given it a new generation, with other settings."""
    generation, state = generations.live_with_state(session, last_seen.name)
    writing.refuse_if_followed(generation)
    writing.refuse_other_kind(generation, last_seen)
    return generation, state
