"""``pairs``: every pair of matching documents, within a collection or across two.

The matches are found between sketches, which copies of a text share, and ``pair_rows`` spells them out for the
documents. Every pair lies inside a stored cluster, so the usual listing reads only the clusters. The other ways here
are for requests that the clusters cannot answer: below the threshold, across collections, unverified, or the nearest.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from lshdb.errors import UsageError
from lshdb.index import clusters_of_two, generations, ownership, reading, reviews, selecting
from lshdb.index.generations import SERIAL_BITS, Generation
from lshdb.index.ownership import Owners, owners_of
from lshdb.index.postings import store
from lshdb.index.search import candidates, matches, recent_pairs, reviewed_pairs
from lshdb.index.search.matches import Search
from lshdb.index.search.pair_rows import ROWS_AT_A_TIME, Matched, as_pair, every_pair, one_to_one
from lshdb.postgres.session import Session
from lshdb.records.filters import Filter
from lshdb.results import Match, Pair
from lshdb.sketch.arrays.ragged import Int64s, distinct, equal_ranges, groups_of, ranges, slices
from lshdb.sketch.banding import hashes_of, keys_of
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.edges import banded_edges, exact_edges
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.joins.jaccard import jaccard
from lshdb.spelling import command, option

_NEIGHBOURS_BYTES = 48 << 20  # for a page of documents with their nearest
_BYTES_A_NEIGHBOUR = 64


class Request(NamedTuple):
    """The arguments of ``Collection.pairs``."""

    threshold: float | None
    against: str | None
    conditions: Filter | None
    exact: bool
    candidates: bool
    top: int | None = None
    one_to_one: bool = False
    since: datetime | None = None
    unreviewed: bool = False


def pairs(session: Session, generation: Generation, request: Request) -> Iterator[Pair]:
    """It refuses at once a request that it cannot answer completely. The pairs are read only when asked for."""
    other = generation if request.against is None else generations.live(session, request.against)
    sides = [generation] if request.against is None else [generation, other]
    threshold = request.threshold or generation.settings.threshold
    selecting.check(session, sides, request.conditions)
    if request.against is not None:
        check_comparable(generation, other)
    _check_options(request, threshold, lowest=min(side.settings.threshold for side in sides))

    needs_every_pair = request.against or request.exact or request.candidates or request.top or request.one_to_one
    if request.since and not needs_every_pair:
        matched = recent_pairs.within_clusters(session, generation, threshold, request.conditions, request.since)
        found = reviews.without_different(reviews.different(session, generation), every_pair(matched, is_across=False))
    else:
        found = _every_pair(session, generation, other, threshold, request)
        if request.since:
            found = recent_pairs.chosen_from(session, generation, other, found, request.since)
    if request.unreviewed:
        found = reviewed_pairs.unreviewed(session, generation, found)
    return found


def _every_pair(
    session: Session, ours: Generation, theirs: Generation, threshold: float, request: Request
) -> Iterator[Pair]:
    """Whenever they were written. ``theirs`` is ``ours`` for the pairs within one collection."""
    conditions = request.conditions
    if request.top:
        return _neighbours(session, ours, theirs, request, request.top)
    if theirs.id != ours.id:
        spell_out = one_to_one if request.one_to_one else every_pair
        return spell_out(_against(session, ours, theirs, threshold, conditions, request.exact), is_across=True)

    twos: Iterator[Pair] = iter(())
    if request.candidates:
        matched = _candidates(session, ours, conditions)
    elif request.exact:
        matched = _exactly(session, ours, threshold, conditions)
    elif request.one_to_one or not clusters_of_two.can_serve(session, conditions):
        matched = _within_clusters(session, ours, threshold, conditions)
    else:
        twos = map(as_pair, chain.from_iterable(clusters_of_two.pages(session, ours, threshold)))
        matched = _within_clusters(session, ours, threshold, only_larger=True)
    different = reviews.different(session, ours)
    if request.one_to_one:  # A pair that is left out must not use up its documents.
        return one_to_one(reviewed_pairs.without_different(different, matched), is_across=False)
    return reviews.without_different(different, chain(twos, every_pair(matched, is_across=False)))


def _check_options(request: Request, threshold: float, lowest: float) -> None:
    """``lowest`` is the similarity down to which the bands serve."""
    if request.unreviewed and request.against is not None:
        raise UsageError(f"Only pairs within one collection have verdicts. Leave out {option('unreviewed', True)}.")
    if request.candidates:
        if request.exact or request.against is not None or request.threshold or request.top or request.one_to_one:
            raise UsageError(
                f"{option('candidates')} lists one collection's band hits, and takes no option on what matches."
            )
    elif request.top:
        if request.one_to_one:
            raise UsageError(f"Give {option('top')} or {option('one_to_one')}, not both.")
    elif threshold < lowest and not request.exact:
        raise UsageError(
            f"The bands find only pairs from {lowest} up, so a list for {threshold} would be incomplete. "
            f"Use {option('exact', True)}, or {command('rebuild', threshold=threshold)}."
        )


def check_comparable(ours: Generation, theirs: Generation) -> None:
    if theirs.id == ours.id:
        raise UsageError(f"{option('against')} names the collection itself. Leave it out.")
    if theirs.settings.kind != ours.settings.kind:
        raise UsageError(
            f'"{ours.name}" holds {ours.settings.kind} and "{theirs.name}" {theirs.settings.kind}, which never match.'
        )
    if (theirs.settings.shingling, theirs.settings.scope) != (ours.settings.shingling, ours.settings.scope):
        raise UsageError(
            f'"{ours.name}" and "{theirs.name}" differ in unit, shingle size, word rules or scope. '
            f"Align them with {command('rebuild')}."
        )


def _within_clusters(
    session: Session,
    generation: Generation,
    threshold: float,
    conditions: Filter | None = None,
    only_larger: bool = False,
) -> Iterator[Matched]:
    banding = generation.settings.banding
    for group in ownership.cluster_groups(session, generation, conditions, only_larger):
        _, cluster_sizes = groups_of(group.clusters)
        passing = group.owners.ordinals.sizes.nonzero()[0]  # the sketches that have a document which passes
        is_one_of_two = (cluster_sizes == 2).repeat(cluster_sizes)[passing]
        clusters = group.clusters[passing]
        owners = group.owners.take(passing)
        yield Matched.copies(owners)

        sets = reading.sets(session, group.sketches[passing])
        graph = Graph(sets, threshold, banding)
        in_larger = (~is_one_of_two).nonzero()[0]
        buckets = Buckets.of_bands(banding.hash_sets(sets.take(in_larger)), apart=clusters[in_larger])
        for edges in banded_edges(graph, Buckets(buckets.keys, in_larger[buckets.nodes])):
            yield Matched(edges, owners, owners)
        # If a cluster has just two sketches, they are known to share a band, so their bands are not computed.
        firsts = (is_one_of_two[:-1] & (clusters[:-1] == clusters[1:])).nonzero()[0]
        yield Matched(graph.verify(firsts, firsts + 1), owners, owners)


def _exactly(
    session: Session, generation: Generation, threshold: float, conditions: Filter | None
) -> Iterator[Matched]:
    """Without bands: each block of sketches is joined with itself, and then with all the later ones."""
    for ids, sets in reading.all_sets(session, generation, 2 * candidates.EXACT_BLOCK_BYTES):
        owners = owners_of(session, ids, conditions)
        yield Matched.copies(owners)
        for edges in exact_edges(sets, threshold, generation.settings.banding):
            yield Matched(edges, owners, owners)
        for edges in candidates.exactly(session, generation, sets, threshold, start=int(ids[-1]) + 1):
            yield _with_stored(session, edges, owners, conditions)


def _against(
    session: Session,
    ours: Generation,
    theirs: Generation,
    threshold: float,
    conditions: Filter | None,
    exact: bool,
) -> Iterator[Matched]:
    """One collection is read, and looked up in the other's bands. If both bandings serve, the smaller is read."""
    our_bands_serve = threshold >= ours.settings.threshold
    their_bands_serve = threshold >= theirs.settings.threshold
    reads_theirs = not exact and (not their_bands_serve or (our_bands_serve and theirs.documents < ours.documents))
    read, probed = (theirs, ours) if reads_theirs else (ours, theirs)
    search = candidates.exactly if exact else candidates.by_bands
    for ids, sets in reading.all_sets(session, read):
        owners = owners_of(session, ids, conditions)
        for edges in search(session, probed, sets, threshold):
            matched = _with_stored(session, edges, owners, conditions)
            yield matched.reversed() if reads_theirs else matched  # Our document is always the first of a pair.


def _with_stored(session: Session, edges: Edges, owners: Owners, conditions: Filter | None) -> Matched:
    """For edges from rows of ``owners`` to sketch ids."""
    sketches = distinct(edges.second)
    others = owners_of(session, sketches, conditions) if len(sketches) else owners
    return Matched(edges._replace(second=sketches.searchsorted(edges.second)), owners, others)


def _candidates(session: Session, generation: Generation, conditions: Filter | None) -> Iterator[Matched]:
    """Every pair that shares a band, with its similarity, whether or not that reaches the threshold."""
    for group in ownership.cluster_groups(session, generation, conditions):
        yield Matched.copies(group.owners)
    for lower_ids, higher_ids in _sharing_a_band(session, generation):
        sketches = distinct(np.append(lower_ids, higher_ids))
        first = sketches.searchsorted(lower_ids)
        second = sketches.searchsorted(higher_ids)
        similarity = jaccard(reading.sets(session, sketches), first, second)
        owners = owners_of(session, sketches, conditions)
        yield Matched(Edges(first, second, similarity), owners, owners)


def _sharing_a_band(session: Session, generation: Generation) -> Iterator[tuple[Int64s, Int64s]]:
    """Each such pair of sketches once, as two columns of ids."""
    only_shared = store.shared_bands(session, generation)
    for ids, sets in reading.all_sets(session, generation):
        hashes = generation.settings.banding.hash_sets(sets) | generation.tag  # shape (sketches, bands)
        asked = hashes_of(only_shared(distinct(keys_of(hashes))))
        postings = store.find(session, generation, asked, first=int(ids[0])).by_key()
        starts, counts = equal_ranges(postings.keys, hashes)
        postings_per_sketch = counts.sum(axis=1)
        for part in slices(postings_per_sketch, ROWS_AT_A_TIME):
            rows = np.arange(len(ids))[part].repeat(postings_per_sketch[part])
            others = postings.nodes[ranges(starts[part].ravel(), counts[part].ravel())]
            # Two sketches may share several bands. A pair is made one number, to drop the repeats.
            as_numbers = (rows << SERIAL_BITS) | (others - generation.blank)
            rows, serials = np.divmod(distinct(as_numbers[others > ids[rows]]), 1 << SERIAL_BITS)
            if len(rows):
                yield ids[rows], serials + generation.blank


def _neighbours(session: Session, ours: Generation, theirs: Generation, request: Request, top: int) -> Iterator[Pair]:
    """Our documents, oldest first, each with the ``top`` nearest of theirs."""
    is_same = theirs.id == ours.id
    different = reviews.different(session, ours) if is_same else {}

    def nearest(sketch_of: dict[str, int], most: int) -> Iterator[tuple[str, list[Match]]]:
        sketches, rows = np.unique(list(sketch_of.values()), return_inverse=True)
        search = Search(request.threshold or 0.0, most, request.conditions, request.exact)
        found = matches.many(session, theirs, reading.sets(session, sketches), search)
        return zip(sketch_of, map(found.__getitem__, rows.tolist()), strict=True)

    for page in _large_pages(session, ours, request.conditions, extra_bytes=_BYTES_A_NEIGHBOUR * top):
        # A document asks for as many more as it may have to leave out: itself, and those that it was judged different
        # from. That number is rounded up to a power of two, so that a few searches serve the whole page.
        by_extra: dict[int, dict[str, int]] = defaultdict(dict)
        for key, sketch, _ in page:
            by_extra[is_same << len(different.get(key, ())).bit_length()][key] = sketch
        found = dict(chain.from_iterable(nearest(some, top + extra) for extra, some in by_extra.items()))

        for key, _, _ in page:
            left_out = {key, *different.get(key, ())} if is_same else ()
            for match in islice((match for match in found[key] if match.id not in left_out), top):
                yield Pair(key, match.id, match.similarity)


def _large_pages(
    session: Session, generation: Generation, conditions: Filter | None, extra_bytes: int
) -> Iterator[list[tuple[str, int, int]]]:
    """``reading.listing`` in pages as large as the memory allows, since each may take a pass over a collection."""
    page = []
    room = _NEIGHBOURS_BYTES
    for key, sketch, cost in chain.from_iterable(reading.listing(session, generation, conditions)):
        page.append((key, sketch, cost))
        room -= cost + extra_bytes
        if room <= 0:
            yield page
            page = []
            room = _NEIGHBOURS_BYTES
    if page:
        yield page
