"""The third stage of ``clean``. Within each cluster, it decides which nodes stay.

The nodes take turns in the order that the ``keep`` rule prefers, and one that matches an earlier kept node is dropped.
So every dropped row has a kept near-copy, however long the cluster's chains are. Each task takes some whole clusters.
A node that is dropped anyway, for a benchmark's record or a remembered row, takes no turn.

The stage leaves files that ``Verdicts`` reads. A *member* is a node that is not alone in its cluster.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lshdb.jobs.cleaning.stages.segments import NONE, Segments, by_key, distinct_sets
from lshdb.jobs.tasks.running import Done, Runner, Task, digest_of
from lshdb.jobs.tasks.work_folder import WorkFolder
from lshdb.records.keeping import Keep
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import NOTHING, Array, Bools, Floats, Int32s, Int64s, among
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.duplicates import KEPT, first_kept_match

_WERE_KEPT = "were-kept"
_RECALLED_NODES = "recalled-nodes"
_RECALLED_SIMILARITIES = "recalled-similarities"
_LABELS = "labels"
_MEMBERS = "members"  # sorted; each is its label, above its node's number
_VERDICTS = "verdicts"  # one for each member
_NODE_BITS = 32
_MOST_MEMBERS_IN_A_TASK = 1 << 18
_FEWEST_MEMBERS_IN_A_TASK = 1 << 12
_TASKS_FOR_EACH_WORKER = 4
_NODES_AT_A_TIME = 1 << 16
VERDICT = np.dtype(
    [
        ("keeper", "i8"),  # the node that stays in its place, which may be itself; NONE if it took no turn
        ("keeper_row", "i8"),
        ("remembered", "i8"),  # its place among the recalled nodes, or NONE
        ("similarity", "f8"),
        ("cluster", "i8"),  # the first row of its cluster
        ("size", "i8"),  # of that cluster, in rows
    ]
)


class Recalled(NamedTuple):
    """What a collection knows of this run's rows."""

    nodes: Int64s = NOTHING  # those that match a remembered row, rising
    similarities: Floats = np.empty(0)
    were_kept: Bools = np.empty(0, bool)  # for each row, whether its output holds it already; or empty


def judge_clusters(
    runner: Runner,
    settings: Settings,
    keep: Keep,
    labels: Int32s,
    recalled: Recalled,
    workers: int,
    report: Callable[[float], None],
) -> None:
    """This is the coordinator's part."""
    for name, array in zip((_RECALLED_NODES, _RECALLED_SIMILARITIES, _WERE_KEPT), recalled, strict=True):
        runner.folder.save_array(name, array)
    members = _members(labels)
    runner.folder.save_array(_LABELS, labels)
    runner.folder.save_array(_MEMBERS, members)

    size = min(
        max(len(members) // (workers * _TASKS_FOR_EACH_WORKER), _FEWEST_MEMBERS_IN_A_TASK), _MOST_MEMBERS_IN_A_TASK
    )
    cluster_starts = members.searchsorted(members[::size] >> _NODE_BITS << _NODE_BITS)
    bounds = sorted({*cluster_starts.tolist(), len(members)})
    calls = [(settings, keep, first, end) for first, end in pairwise(bounds)]
    with runner.folder.writing(_VERDICTS) as file:
        for verdicts in runner.run(f"judge-{digest_of(*recalled)}", judge, calls, lambda done: report(done.fraction)):
            file.write(verdicts.tobytes())


def _members(labels: Int32s) -> Int64s:
    """They are found a few at a time, so that this needs little more memory than its result."""
    steps = [slice(first, first + _NODES_AT_A_TIME) for first in range(0, len(labels), _NODES_AT_A_TIME)]
    is_member = np.zeros(len(labels), bool)
    for step in steps:
        is_member[step] = labels[step] != np.arange(*step.indices(len(labels)), dtype=np.int32)
        is_member[labels[step][is_member[step]]] = True
    members = is_member.nonzero()[0]
    for step in steps:
        members[step] |= labels[members[step]].astype(np.int64) << _NODE_BITS
    members.sort()
    return members


def judge(task: Task, settings: Settings, keep: Keep, first: int, end: int) -> Array:
    """Return a ``VERDICT`` for each of these members."""
    segments = Segments(task.folder, settings)
    members = task.folder.array(_MEMBERS, np.int64)[first:end]
    recalled = _recalled(task.folder)
    verdicts = np.empty(len(members), VERDICT)
    for part in segments.whole_groups(members >> _NODE_BITS):
        numbers = members[part] & ((1 << _NODE_BITS) - 1)
        order = numbers.argsort()
        clusters = members[part][order] >> _NODE_BITS
        verdicts[part][order] = _judge(numbers[order], clusters, segments, settings, keep, recalled)
        task.report(Done(0, part.stop / len(members)))
    return verdicts


def _judge(
    numbers: Int64s, clusters: Int64s, segments: Segments, settings: Settings, keep: Keep, recalled: Recalled
) -> Array:
    """For the nodes of some whole clusters, by rising number."""
    nodes = segments.nodes(numbers)
    verdicts = _as_if_alone(numbers, nodes, keep, recalled)
    labels, cluster_of = np.unique(clusters, return_inverse=True)
    first_rows = np.full(len(labels), np.iinfo(np.int64).max)
    np.minimum.at(first_rows, cluster_of, nodes["first_row"])
    verdicts["cluster"] = first_rows[cluster_of]
    verdicts["size"] = np.bincount(cluster_of, nodes["copies"])[cluster_of]

    turns = (verdicts["keeper"] != NONE).nonzero()[0]
    if not len(turns):
        return verdicts
    turns = turns[_ranking(numbers[turns], nodes[turns], clusters[turns], segments, keep, recalled.were_kept)]

    # Each set is judged once, as its best node. Its other nodes go the same way, or are dropped for that node.
    firsts, set_of = distinct_sets(nodes[turns])
    best = turns[firsts]
    graph = segments.graph(numbers[best], nodes[best])
    buckets = Buckets.of_bands(settings.banding.hash_sets(graph.sets), apart=clusters[best])
    # The paragraphs of one row take their turns one after another, and never drop each other.
    original, similarity = first_kept_match(graph, buckets, groups=nodes["row"][best])

    is_kept = original == KEPT
    keepers = np.where(is_kept, best, best[original])[set_of]
    verdicts["keeper"][turns] = numbers[keepers]
    verdicts["keeper_row"][turns] = nodes["row"][keepers]
    verdicts["similarity"][turns] = np.where(is_kept, 1.0, similarity)[set_of]
    return verdicts


def _ranking(
    numbers: Int64s, nodes: Array, clusters: Int64s, segments: Segments, keep: Keep, were_kept: Bools
) -> Int64s:
    """A row that an earlier run has kept ranks above all others."""
    values = (
        segments.texts(segments.segment_of(numbers), nodes["value_start"], nodes["value_size"]) if keep.keys else []
    )
    ranking = keep.ranking(numbers, nodes["size"], by_key(values), clusters)
    return ranking[(~were_kept[nodes["row"][ranking]]).argsort(kind="stable")] if len(were_kept) else ranking


def _as_if_alone(numbers: Int64s, nodes: Array, keep: Keep, recalled: Recalled) -> Array:
    """The ``VERDICT``s that these nodes would get if each were a cluster."""
    verdicts = np.empty(len(numbers), VERDICT)
    is_recalled = among(numbers, recalled.nodes)
    places = recalled.nodes.searchsorted(numbers[is_recalled])
    verdicts["keeper"] = np.where(is_recalled | nodes["is_leak"] | keep.keeps_all, NONE, numbers)
    verdicts["keeper_row"] = nodes["row"]
    verdicts["remembered"] = NONE
    verdicts["remembered"][is_recalled] = places
    verdicts["similarity"] = 1
    verdicts["similarity"][is_recalled] = recalled.similarities[places]
    verdicts["cluster"] = nodes["first_row"]
    verdicts["size"] = nodes["copies"]
    return verdicts


def _recalled(folder: WorkFolder) -> Recalled:
    nodes = folder.array(_RECALLED_NODES, np.int64)
    return Recalled(nodes, folder.array(_RECALLED_SIMILARITIES, np.float64), folder.array(_WERE_KEPT, bool))


class Verdicts:
    """What this stage has decided, for the next one."""

    def __init__(self, folder: WorkFolder, keep: Keep) -> None:
        self._keep = keep
        self._recalled = _recalled(folder)
        self._labels = folder.array(_LABELS, np.int32)
        self._members = folder.array(_MEMBERS, np.int64)
        self._verdicts = folder.array(_VERDICTS, VERDICT)

    def of(self, numbers: Int64s, nodes: Array) -> Array:
        """A ``VERDICT`` for each of these nodes."""
        verdicts = _as_if_alone(numbers, nodes, self._keep, self._recalled)
        as_members = self._labels[numbers].astype(np.int64) << _NODE_BITS | numbers
        is_member = among(as_members, self._members)
        verdicts[is_member] = self._verdicts[self._members.searchsorted(as_members[is_member])]
        return verdicts
