"""All pairs: edges are found between sketches, then spelled out for their documents a chunk at a time."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from lshdb.errors import UsageError
from lshdb.index import clusters_of_two, generations, reading, selecting
from lshdb.index.generations import SERIAL_BITS, Generation
from lshdb.index.postings import store
from lshdb.index.reading import Owners
from lshdb.index.search import candidates, matches
from lshdb.index.search.matches import Search
from lshdb.index.search.pair_rows import ROWS_AT_A_TIME, Found, as_pair, every_pair, one_to_one
from lshdb.postgres.session import Session
from lshdb.records.filters import Filter
from lshdb.results import Pair
from lshdb.sketch.arrays.ragged import Array, distinct, equal_ranges, groups_of, ranges, slices
from lshdb.sketch.banding import hashes_of, keys_of
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.edges import banded_edges, exact_edges
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.joins.jaccard import jaccard
from lshdb.spelling import command, option

_NEIGHBOURS_BYTES, _BYTES_A_NEIGHBOUR = 48 << 20, 64


class Request(NamedTuple):
    threshold: float | None
    against: str | None
    conditions: Filter | None
    exact: bool
    candidates: bool
    top: int | None = None
    one_to_one: bool = False


def pairs(session: Session, generation: Generation, request: Request) -> Iterator[Pair]:
    """Refuses at once what it cannot answer completely."""
    threshold, conditions = request.threshold or generation.settings.threshold, request.conditions
    other = None if request.against is None else generations.live(session, request.against)
    selecting.check(session, [generation, *([other] if other else [])], conditions)
    if other:
        check_comparable(generation, other)
    if request.candidates:
        if request.exact or other or request.threshold or request.top or request.one_to_one:
            raise UsageError(
                f"{option('candidates')} lists one collection's band hits, and takes no option but {option('where')}."
            )
        return every_pair(_candidates(session, generation, conditions), is_across=False)
    if request.top:
        if request.one_to_one:
            raise UsageError(f"Give {option('top')} or {option('one_to_one')}, not both.")
        return _neighbours(session, generation, other or generation, request, request.top)
    lowest = min(side.settings.threshold for side in (generation, other or generation))
    if threshold < lowest and not request.exact:
        raise UsageError(
            f"The bands find only pairs from {lowest} up, so a list for {threshold} would be incomplete. "
            f"Use {option('exact', True)}, or {command('rebuild', threshold=threshold)}."
        )
    if other:
        found = _against(session, generation, other, threshold, conditions, request.exact)
    elif request.exact:
        found = _exactly(session, generation, threshold, conditions)
    elif request.one_to_one or not clusters_of_two.can_serve(session, conditions):
        found = _within_clusters(session, generation, threshold, conditions)
    else:
        others = every_pair(_within_clusters(session, generation, threshold, only_larger=True), is_across=False)
        return chain(map(as_pair, chain.from_iterable(clusters_of_two.pages(session, generation, threshold))), others)
    return (one_to_one if request.one_to_one else every_pair)(found, is_across=other is not None)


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
) -> Iterator[Found]:
    banding = generation.settings.banding
    for group in reading.cluster_groups(session, generation, conditions, only_larger):
        passing, is_two = group.owners.ordinals.sizes.nonzero()[0], (sizes := groups_of(group.clusters)[1]) == 2
        clusters, owners, is_two = group.clusters[passing], group.owners.take(passing), is_two.repeat(sizes)[passing]
        yield Found(None, owners, owners)
        sets, rows = reading.sets(session, group.sketches[passing]), (~is_two).nonzero()[0]
        graph = Graph(sets, threshold, banding)
        buckets = Buckets.of_bands(banding.hash_sets(sets.take(rows)), apart=clusters[rows])
        for edges in banded_edges(graph, Buckets(buckets.keys, rows[buckets.nodes])):
            yield Found(edges, owners, owners)
        # The two sketches of a cluster are known to share a band.
        firsts = (is_two[:-1] & (clusters[:-1] == clusters[1:])).nonzero()[0]
        yield Found(graph.verify(firsts, firsts + 1), owners, owners)


def _exactly(session: Session, generation: Generation, threshold: float, conditions: Filter | None) -> Iterator[Found]:
    for ids, sets in reading.all_sets(session, generation, 2 * candidates.EXACT_BLOCK_BYTES):
        owners = reading.owners(session, ids, conditions)
        yield Found(None, owners, owners)
        for edges in exact_edges(sets, threshold, generation.settings.banding):
            yield Found(edges, owners, owners)
        for edges in candidates.exactly(session, generation, sets, threshold, start=int(ids[-1]) + 1):
            yield _with_stored(session, edges, owners, conditions)


def _against(
    session: Session,
    ours: Generation,
    theirs: Generation,
    threshold: float,
    conditions: Filter | None,
    exact: bool,
) -> Iterator[Found]:
    """``id_a`` is ours. The smaller collection is read and looked up in the other's bands, if they serve."""
    swap = not exact and (
        threshold < theirs.settings.threshold
        or (threshold >= ours.settings.threshold and theirs.documents < ours.documents)
    )
    read, probed = (theirs, ours) if swap else (ours, theirs)
    for ids, sets in reading.all_sets(session, read):
        owners = reading.owners(session, ids, conditions)
        for edges in (candidates.exactly if exact else candidates.by_bands)(session, probed, sets, threshold):
            found = _with_stored(session, edges, owners, conditions)
            yield found.reversed() if swap else found


def _candidates(session: Session, generation: Generation, conditions: Filter | None) -> Iterator[Found]:
    """Every pair that shares a band, verified or not."""
    for group in reading.cluster_groups(session, generation, conditions):
        yield Found(None, group.owners, group.owners)
    for pairs in _sharing_a_band(session, generation):
        sketches = distinct(pairs)
        first, second = sketches.searchsorted(pairs)
        sets = reading.sets(session, sketches)
        owners = reading.owners(session, sketches, conditions)
        yield Found(Edges(first, second, jaccard(sets, first, second)), owners, owners)


def _sharing_a_band(session: Session, generation: Generation) -> Iterator[Array]:
    """Shape (2, pairs): sketch ids, the lower first."""
    shared = store.shared_bands(session, generation)
    for ids, sets in reading.all_sets(session, generation):
        hashes = generation.settings.banding.hash_sets(sets) | generation.tag
        later = store.find(
            session, generation, hashes_of(shared(distinct(keys_of(hashes)))), first=int(ids[0])
        ).by_key()
        starts, counts = (column.reshape(hashes.shape) for column in equal_ranges(later.keys, hashes.ravel()))
        for part in slices(counts.sum(axis=1), ROWS_AT_A_TIME):
            rows = np.arange(len(ids))[part].repeat(counts[part].sum(axis=1))
            others = later.nodes[ranges(starts[part].ravel(), counts[part].ravel())]
            both = distinct((rows << SERIAL_BITS | others - generation.blank)[others > ids[rows]])
            if len(both):
                yield np.stack([ids[both >> SERIAL_BITS], (both & (1 << SERIAL_BITS) - 1) + generation.blank])


def _with_stored(session: Session, edges: Edges, owners: Owners, conditions: Filter | None) -> Found:
    """For edges whose second ends are sketch ids."""
    sketches = distinct(edges.second)
    others = reading.owners(session, sketches, conditions) if len(sketches) else owners
    return Found(edges._replace(second=sketches.searchsorted(edges.second)), owners, others)


def _neighbours(session: Session, ours: Generation, theirs: Generation, request: Request, top: int) -> Iterator[Pair]:
    """Our documents, oldest first, each with its nearest."""
    is_own, page = theirs.id == ours.id, list[tuple[Any, ...]]()
    search = Search(request.threshold or 0.0, top + is_own, request.conditions, request.exact)
    for listed in chain(reading.listing(session, ours, request.conditions), [[]]):
        page += listed
        # Each page may take a pass over all of their sets, so pages are large.
        if not listed or sum(row[2] for row in page) + _BYTES_A_NEIGHBOUR * top * len(page) >= _NEIGHBOURS_BYTES:
            for part in slices([_BYTES_A_NEIGHBOUR * top] * len(page), _NEIGHBOURS_BYTES):
                sketches, sketch_at = np.unique([row[1] for row in page[part]], return_inverse=True)
                found = matches.many(session, theirs, reading.sets(session, sketches), search)
                for (key, _, _), at in zip(page[part], sketch_at.tolist(), strict=True):
                    others = (match for match in found[at] if not (is_own and match.id == key))
                    yield from (Pair(key, match.id, match.similarity) for match in islice(others, top))
            page = []
