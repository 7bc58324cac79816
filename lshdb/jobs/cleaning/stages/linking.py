"""The second stage of ``clean``. It finds the clusters: the groups of nodes that chains of matches connect.

Each task takes a range of band keys, reads it from every segment, and compares the nodes that share a key. It returns
*links* only between nodes that truly match. Mere candidates would run together into one huge cluster.

Two near-copies share most of their bands, and would be compared for each. So the keys are taken in *rounds*, each twice
as large as the last. After a round the coordinator joins its links into *labels*, which lead from each node to the
lowest of its cluster, its *root*. The next round's tasks pass over the buckets whose nodes have one root already.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lshdb.jobs.cleaning.stages.segments import KEY_BITS, Segments, distinct_sets
from lshdb.jobs.tasks.running import Done, Runner, Task
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import Array, Int32s, Int64s, distinct, groups_of
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.components import Forest, connect

_LABELS = "labels-so-far"
_MOST_POSTINGS_IN_A_TASK = 1 << 21
_FEWEST_POSTINGS_IN_A_TASK = 1 << 14
_MOST_ROUNDS = 5
_NODES_AT_A_TIME = 1 << 16


class _Links(NamedTuple):
    first: Int32s
    second: Int32s


def find_clusters(runner: Runner, settings: Settings, workers: int, report: Callable[[float], None]) -> Int32s:
    """Return each node's label, which is now its root. This is the coordinator's part."""
    segments = Segments(runner.folder, settings)
    labels = np.arange(segments.node_count, dtype=np.int32)
    postings = segments.node_count * settings.bands
    if not postings:
        return labels

    rounds = min((postings // _FEWEST_POSTINGS_IN_A_TASK).bit_length() or 1, _MOST_ROUNDS)
    ends = [1 / 2**halvings for halvings in reversed(range(rounds))]  # as shares of all keys
    for number, (start, end) in enumerate(pairwise([0.0, *ends])):
        runner.folder.save_array(_LABELS, labels)
        calls = [(settings, *keys) for keys in _key_ranges(start, end, postings, workers)]

        def report_round(done: Done, start: float = start, end: float = end) -> None:
            report(start + (end - start) * done.fraction)

        for links in runner.run(f"link-{number}", link, calls, report_round):
            _join(labels, *links)
    for first in range(0, len(labels), _NODES_AT_A_TIME):
        _roots(labels, slice(first, first + _NODES_AT_A_TIME))
    return labels


def _key_ranges(start: float, end: float, all_postings: int, workers: int) -> list[tuple[int, int]]:
    """Keys are spread evenly, so equal ranges hold about equally many postings."""
    postings = int(all_postings * (end - start))
    for_each_worker = -(-postings // (workers * _MOST_POSTINGS_IN_A_TASK))
    count = max(min(workers * for_each_worker, postings // _FEWEST_POSTINGS_IN_A_TASK), 1)
    first_key = int(start * 2**KEY_BITS)
    end_key = int(end * 2**KEY_BITS)
    return list(pairwise(first_key + (end_key - first_key) * number // count for number in range(count + 1)))


def link(task: Task, settings: Settings, first_key: int, end_key: int) -> _Links:
    """Return links between the clusters that this range of keys shows to be one."""
    segments = Segments(task.folder, settings)
    buckets = segments.buckets(first_key, end_key).shared()
    known_labels = task.folder.array(_LABELS, np.int32)
    buckets = _still_apart(buckets, _roots(known_labels, buckets.nodes))

    # From here on, a node is known by its place among ``numbers``. So are the clusters, by their first nodes.
    numbers = distinct(buckets.nodes)
    buckets = Buckets(buckets.keys, numbers.searchsorted(buckets.nodes))
    known_roots = _roots(known_labels, numbers)
    labels = Forest.of_groups(known_roots).labels
    clusters = distinct(labels)
    for part in segments.whole_groups(buckets.keys):
        some = Buckets(buckets.keys[part], buckets.nodes[part])
        _compare(_still_apart(some, _roots(labels, some.nodes)), numbers, labels, segments)
        task.report(Done(0, part.stop / len(buckets.keys)))

    joined = clusters[labels[clusters] != clusters]
    return _Links(known_roots[joined], known_roots[_roots(labels, joined)])


def _still_apart(buckets: Buckets, roots: Array) -> Buckets:
    """Those of some sorted buckets that hold nodes of several clusters. ``roots`` names each entry's cluster."""
    starts, sizes = groups_of(buckets.keys)
    is_mixed = np.minimum.reduceat(roots, starts) < np.maximum.reduceat(roots, starts)
    return buckets.keep(is_mixed.repeat(sizes))


def _compare(buckets: Buckets, numbers: Int64s, labels: Array, segments: Segments) -> None:
    """Join, in ``labels``, the nodes that share one of these buckets and match."""
    present = distinct(buckets.nodes)
    if not len(present):
        return
    nodes = segments.nodes(numbers[present])
    # Exact copies are joined unread, so that a set is in memory once however often it comes.
    firsts, set_of = distinct_sets(nodes)
    _join(labels, present[firsts[set_of]], present)

    places = present.searchsorted(buckets.nodes)
    of_sets = Buckets(buckets.keys, set_of[places]).keep(firsts[set_of[places]] == places)
    forest = Forest.of_groups(_roots(labels, present[firsts]))
    connect(segments.graph(numbers[present[firsts]], nodes[firsts]), of_sets, forest)
    _join(labels, present[firsts], present[firsts[forest.labels]])


def _join(labels: Array, first: Array, second: Array) -> None:
    """Join the clusters of each two nodes. In each turn, a cluster takes the label of its lowest neighbour."""
    while len(first):
        first = _roots(labels, first)
        second = _roots(labels, second)
        are_apart = first != second
        first, second = np.minimum(first, second)[are_apart], np.maximum(first, second)[are_apart]
        np.minimum.at(labels, second, first)


def _roots(labels: Array, nodes: Array | slice) -> Array:
    """Each label leads to a lower node of the cluster. This follows them to the end, and shortens the way if it may."""
    roots: Array = labels[nodes]
    while not np.array_equal(above := labels[roots], roots):
        roots = above
        if labels.flags.writeable:
            labels[nodes] = roots
    return roots
