"""A load's look-ups of band hashes. Each run is asked only for those that pass its filter."""

import numpy as np

from lshdb.index.generations import Generation
from lshdb.index.postings import bloom, runs, store
from lshdb.index.postings.bloom import Bloom, Probes
from lshdb.index.postings.packing import BANDS, Postings, Run, keys_of
from lshdb.index.postings.run_cache import Answers, CachedPostings, RunCache
from lshdb.postgres.session import Session
from lshdb.sketch.arrays.ragged import NOTHING, Array, among
from lshdb.sketch.joins.buckets import Buckets

FEWEST_DOCUMENTS = 256  # in a batch that reads filters
# In the time of one look-up, the filter of so many postings can be read; or where none is stored, made.
_READ_FOR_A_LOOK_UP, _MADE_FOR_A_LOOK_UP = 250, 25
_MOST_FOLDS = 2  # after more, nearly every key would pass


def prepare(
    session: Session, generation: Generation, cache: RunCache, documents: int, fraction_read: float | None
) -> None:
    """Outside the lock, before a batch of so many documents: read the filters that will pay for themselves."""
    if documents < FEWEST_DOCUMENTS:
        return
    cache.looked_up += documents
    # Where the end is not in sight, what has been spent on look-ups is likely to be spent again.
    to_come = documents + cache.looked_up * (max(1 / fraction_read - 1, 1) if fraction_read else 1)
    look_ups, room = to_come * (generation.settings.bands + 1), bloom.MOST_WORDS
    for run in reversed(live_bands(session, generation, cache)):  # a small run's filter spares as much as a large one's
        folds = (bloom.size(run) // max(room, 1)).bit_length()
        if folds > _MOST_FOLDS:
            cache.filters.pop(run, None)
            continue
        room -= bloom.size(run) >> folds
        if known := cache.filters.get(run):
            is_due = known.folds < folds
        else:
            is_due = run.postings <= look_ups * (_READ_FOR_A_LOOK_UP if run.filter_words else _MADE_FOR_A_LOOK_UP)
        if is_due:
            _read_filter(session, generation, run, folds, cache)


def live_bands(session: Session, generation: Generation, cache: RunCache) -> list[Run]:
    """The runs of bands, oldest first. On the way the cache forgets those that are dead."""
    cache.forget_dead(generation, live := runs.live(session, generation.id))
    return [run for run in live if run.kind == BANDS]


def _read_filter(session: Session, generation: Generation, run: Run, folds: int, cache: RunCache) -> None:
    cache.filters.pop(run, None)
    with session.transactions.reading():
        session.topology.await_commits("lshdb.generations")
        made = runs.read_filter(session, run, folds)
    if run in runs.live(session, generation.id):  # or a merge may have deleted its rows first
        cache.filters[run] = made


def has_runs_to_ask(cache: RunCache) -> bool:
    return bool(_on_the_server(cache))


def look_ahead(session: Session, generation: Generation, hashes: Array, cache: RunCache) -> None:
    """Without the lock: ask the runs for distinct hashes now, so that ``find`` need not."""
    live, probes = runs.live(session, generation.id, BANDS), Probes.of(np.sort(keys_of(hashes)))
    session.topology.await_commits("lshdb.generations")
    keys = {run: probes.keys[own.passes(probes)] for run, own in _on_the_server(cache).items() if run in live}
    found = store.find_in_ranges(
        session, generation, [(own, run.base + 1, run.base + run.span) for run, own in keys.items()]
    )
    postings, answers = Postings(keys_of(found.keys), found.nodes).in_order(), {}
    for run, own in keys.items():
        inside = postings.keep((postings.sketches > run.base) & (postings.sketches <= run.base + run.span))
        answers[run] = Answers(own, CachedPostings(0, *inside))
    cache.answers = [*cache.answers[-1:], answers]


def _on_the_server(cache: RunCache) -> dict[Run, Bloom]:
    return {run: run_filter for run, run_filter in cache.filters.copy().items() if run not in cache.postings}


def find(session: Session, generation: Generation, hashes: Array, last: int, cache: RunCache) -> Buckets:
    """The postings of distinct hashes, for the sketch ids up to ``last``."""
    if not (cache.filters and len(hashes)):
        return store.find(session, generation, hashes, last=last)
    probes, own = Probes.of(np.sort(keys_of(hashes))), [Postings(NOTHING, NOTHING)]
    asked, done = list[tuple[Array, int, int]](), generation.blank  # keys with a range of ids; the last id so far
    for run in live_bands(session, generation, cache):
        if run.base < last and (run_filter := cache.filters.get(run)):
            if done < run.base:
                asked.append((probes.keys, done + 1, run.base))
            keys, done = probes.keys[run_filter.passes(probes)], min(run.base + run.span, last)
            if cached := cache.postings.get(run):
                own.append(cached.find(keys))
                continue
            for answers in (batch[run] for batch in cache.answers if run in batch):
                is_answered = among(keys, answers.keys)
                own.append(answers.postings.find(keys[is_answered]))
                keys = keys[~is_answered]
            asked.append((keys, run.base + 1, done))
    if done < last:
        asked.append((probes.keys, done + 1, last))
    found = Postings.joined(own)
    found = found.keep((found.sketches <= last) & ~store.are_removed(session, generation, found.sketches))
    stored = store.find_in_ranges(session, generation, asked)
    return Buckets(
        np.append(stored.keys, keys_of(found.keys) | generation.tag), np.append(stored.nodes, found.sketches)
    )
