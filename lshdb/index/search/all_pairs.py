"""All pairs: edges are found between sketches, then spelled out for their documents a chunk at a time."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from lshdb.errors import UsageError
from lshdb.index import generations, reading, selecting
from lshdb.index.generations import SERIAL_BITS, Generation
from lshdb.index.postings import store
from lshdb.index.reading import Owners
from lshdb.index.search import candidates
from lshdb.postgres.session import Session
from lshdb.records.filters import Filter
from lshdb.results import Pair
from lshdb.sketch.arrays.ragged import Array, distinct, equal_ranges, ranges, slices
from lshdb.sketch.joins.buckets import Buckets, Join
from lshdb.sketch.joins.edges import banded_edges, exact_edges
from lshdb.sketch.joins.graph import Edges, Graph
from lshdb.sketch.joins.jaccard import jaccard
from lshdb.spelling import command, option

_ROWS_AT_A_TIME = 1 << 15
_as_pair = partial(tuple.__new__, Pair)  # skips a call in Python, which is a quarter of a long list's time


class Request(NamedTuple):
    threshold: float | None
    against: str | None
    conditions: Filter | None
    exact: bool
    candidates: bool


def pairs(session: Session, generation: Generation, request: Request) -> Iterator[Pair]:
    """Refuses at once what it cannot answer completely."""
    threshold = request.threshold or generation.settings.threshold
    other = None if request.against is None else generations.live(session, request.against)
    selecting.check(session, [generation, *([other] if other else [])], request.conditions)
    if request.candidates:
        if request.exact or other or request.threshold:
            raise UsageError(
                f"{option('candidates')} lists one collection's band hits: "
                f"it takes no {option('exact')}, {option('against')} or {option('threshold')}."
            )
        return _candidates(session, generation, request.conditions)
    lowest = min(side.settings.threshold for side in (generation, other or generation))
    if threshold < lowest and not request.exact:
        raise UsageError(
            f"The bands find only pairs from {lowest} up, so a list for {threshold} would be incomplete. "
            f"Use {option('exact', True)}, or {command('rebuild', threshold=threshold)}."
        )
    if other is None:
        return (_exactly if request.exact else _within_clusters)(session, generation, threshold, request.conditions)
    if other.id == generation.id:
        raise UsageError(f"{option('against')} names the collection itself. Leave it out.")
    if (other.settings.shingling, other.settings.scope) != (generation.settings.shingling, generation.settings.scope):
        raise UsageError(
            f'"{generation.name}" and "{other.name}" differ in unit, shingle size, word rules or scope. '
            f"Align them with {command('rebuild')}."
        )
    return _against(session, generation, other, threshold, request.conditions, request.exact)


def _within_clusters(
    session: Session, generation: Generation, threshold: float, conditions: Filter | None
) -> Iterator[Pair]:
    banding = generation.settings.banding
    for sketches, clusters in reading.cluster_groups(session, generation):
        sets, owners = reading.sets(session, sketches), reading.owners(session, sketches, conditions)
        yield from _identical(owners)
        buckets = Buckets.of_bands(banding.hash_sets(sets), apart=clusters)
        for edges in banded_edges(
            Graph(sets, threshold, banding), buckets.keep(owners.ordinals.sizes[buckets.nodes] > 0)
        ):
            yield from _spell_out(edges, owners, owners)


def _exactly(session: Session, generation: Generation, threshold: float, conditions: Filter | None) -> Iterator[Pair]:
    for ids, sets in reading.all_sets(session, generation, candidates.EXACT_BLOCK_BYTES):
        owners = reading.owners(session, ids, conditions)
        yield from _identical(owners)
        for edges in exact_edges(Graph(sets, threshold, generation.settings.banding)):
            yield from _spell_out(edges, owners, owners)
        for edges in candidates.exactly(session, generation, sets, threshold, start=int(ids[-1]) + 1):
            yield from _with_stored(session, edges, owners, conditions)


def _against(
    session: Session,
    ours: Generation,
    theirs: Generation,
    threshold: float,
    conditions: Filter | None,
    exact: bool,
) -> Iterator[Pair]:
    """``id_a`` is ours. The smaller collection is read and looked up in the other's bands, if they serve."""
    swap = not exact and (
        threshold < theirs.settings.threshold
        or (threshold >= ours.settings.threshold and theirs.documents < ours.documents)
    )
    read, probed = (theirs, ours) if swap else (ours, theirs)
    for ids, sets in reading.all_sets(session, read):
        owners = reading.owners(session, ids, conditions)
        for edges in (candidates.exactly if exact else candidates.by_bands)(session, probed, sets, threshold):
            pairs = _with_stored(session, edges, owners, conditions, oldest_first=False)
            yield from (Pair(b, a, similarity) for a, b, similarity in pairs) if swap else pairs


def _candidates(session: Session, generation: Generation, conditions: Filter | None) -> Iterator[Pair]:
    """Every pair that shares a band, verified or not."""
    for sketches, _ in reading.cluster_groups(session, generation):
        yield from _identical(reading.owners(session, sketches, conditions))
    for pairs in _sharing_a_band(session, generation):
        sketches = distinct(pairs)
        first, second = sketches.searchsorted(pairs)
        sets = reading.sets(session, sketches)
        owners = reading.owners(session, sketches, conditions)
        yield from _spell_out(Edges(first, second, jaccard(sets, first, second)), owners, owners)


def _sharing_a_band(session: Session, generation: Generation) -> Iterator[Array]:
    """Shape (2, pairs): sketch ids, the lower first."""
    for ids, sets in reading.all_sets(session, generation):
        hashes = generation.settings.banding.hash_sets(sets) | generation.tag
        later = store.find(session, generation, distinct(hashes), first=int(ids[0])).by_key()
        starts, counts = (column.reshape(hashes.shape) for column in equal_ranges(later.keys, hashes.ravel()))
        for part in slices(counts.sum(axis=1), _ROWS_AT_A_TIME):
            rows = np.arange(len(ids))[part].repeat(counts[part].sum(axis=1))
            others = later.nodes[ranges(starts[part].ravel(), counts[part].ravel())]
            both = distinct((rows << SERIAL_BITS | others - generation.blank)[others > ids[rows]])
            if len(both):
                yield np.stack([ids[both >> SERIAL_BITS], (both & (1 << SERIAL_BITS) - 1) + generation.blank])


def _with_stored(
    session: Session, edges: Edges, owners: Owners, conditions: Filter | None, oldest_first: bool = True
) -> Iterator[Pair]:
    """For edges whose second ends are sketch ids."""
    if len(sketches := distinct(edges.second)):
        edges = edges._replace(second=sketches.searchsorted(edges.second))
        yield from _spell_out(edges, owners, reading.owners(session, sketches, conditions), oldest_first)


def _identical(owners: Owners) -> Iterator[Pair]:
    documents = np.arange(len(owners.ids))
    join = Join.within(Buckets(owners.ordinals.owners(), documents))
    return _pairs(join.probes, join.starts, join.counts, np.ones(len(documents)), owners, owners, oldest_first=False)


def _spell_out(edges: Edges, left: Owners, right: Owners, oldest_first: bool = True) -> Iterator[Pair]:
    copies = left.ordinals.sizes[edges.first]
    for part in slices(copies, _ROWS_AT_A_TIME):
        documents = ranges(left.ordinals.offsets[edges.first[part]], copies[part])
        second, similarity = (
            edges.second[part].repeat(copies[part]),
            edges.similarity[part].repeat(copies[part]),
        )
        starts, counts = right.ordinals.offsets[second], right.ordinals.sizes[second]
        yield from _pairs(documents, starts, counts, similarity, left, right, oldest_first)


def _pairs(
    documents: Array,
    starts: Array,
    counts: Array,
    similarity: Array,
    left: Owners,
    right: Owners,
    oldest_first: bool,
) -> Iterator[Pair]:
    """Each of the left documents with a range of right ones."""
    for part in slices(counts, _ROWS_AT_A_TIME):
        a, b = documents[part].repeat(counts[part]), ranges(starts[part], counts[part])
        id_a, id_b = left.ids[a], right.ids[b]
        if oldest_first:
            swap = left.ordinals.values[a] > right.ordinals.values[b]
            id_a, id_b = np.where(swap, id_b, id_a), np.where(swap, id_a, id_b)
        yield from map(
            _as_pair,
            zip(id_a.tolist(), id_b.tolist(), similarity[part].repeat(counts[part]).tolist(), strict=True),
        )
