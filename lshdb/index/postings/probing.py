"""A load's look-ups of band hashes. Each run is asked only for those that pass its filter."""

import numpy as np

from lshdb.index.generations import Generation
from lshdb.index.postings import bloom, runs, store
from lshdb.index.postings.bloom import Probes
from lshdb.index.postings.packing import BANDS, Postings, Run
from lshdb.index.postings.run_cache import Answers, RunCache
from lshdb.postgres.session import Session
from lshdb.sketch.arrays.ragged import NOTHING, Array, among
from lshdb.sketch.banding import hashes_of, keys_of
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


def look_ahead(session: Session, generation: Generation, keys: Array, cache: RunCache) -> None:
    """Without the lock: ask the filtered runs for sorted keys now, so that ``find`` need not."""
    live, probes = runs.live(session, generation.id, BANDS), Probes.of(keys)
    session.topology.await_commits("lshdb.generations")
    answers, asked = dict[Run, Postings](), dict[Run, Array]()
    for run in live:
        if run_filter := cache.filters.get(run):
            passing = keys[run_filter.passes(probes)]
            if cached := cache.postings.get(run):
                answers[run] = cached.find(passing)
            else:
                asked[run] = passing
    ranges = [(own, run.base + 1, run.base + run.span) for run, own in asked.items()]
    hashes, sketches = store.find_in_ranges(session, generation, ranges)
    found = Postings(keys_of(hashes), sketches)
    for run in asked:
        answers[run] = found.keep((sketches > run.base) & (sketches <= run.base + run.span))
    cache.answers = [*cache.answers[-1:], Answers(keys, answers)]


def find(session: Session, generation: Generation, keys: Array, last: int, cache: RunCache) -> Buckets:
    """The postings of sorted, distinct keys, by hash, for the sketch ids up to ``last``."""
    if not (cache.filters and len(keys)):
        return store.find_in_ranges(session, generation, [(keys, generation.blank, last)])
    probes, own = Probes.of(keys), [Postings(NOTHING, NOTHING)]
    answers = next((early.by_run for early in cache.answers if early.cover(keys)), {})
    asked, done = list[tuple[Array, int, int]](), generation.blank  # keys with a range of ids; the last id so far
    for run in live_bands(session, generation, cache):
        if run.base < last and (run_filter := cache.filters.get(run)):
            if done < run.base:
                asked.append((keys, done + 1, run.base))
            done = min(run.base + run.span, last)
            if run in answers:
                own.append(answers[run].keep(among(answers[run].keys, keys)))
            elif cached := cache.postings.get(run):
                own.append(cached.find(keys[run_filter.passes(probes)]))
            else:
                asked.append((keys[run_filter.passes(probes)], run.base + 1, done))
    if done < last:
        asked.append((keys, done + 1, last))
    found = Postings.joined(own)
    found = found.keep((found.sketches <= last) & ~store.are_removed(session, generation, found.sketches))
    stored = store.find_in_ranges(session, generation, asked)
    return Buckets(
        np.append(stored.keys, hashes_of(found.keys) | generation.tag), np.append(stored.nodes, found.sketches)
    )
