"""The third stage of ``clean``. Within each cluster, it decides which nodes stay.

The nodes take turns in the order that the ``keep`` rule prefers, and one that matches an earlier kept node is dropped.
So every dropped row has a kept near-copy, however long the cluster's chains are. Each task takes some whole clusters.

The stage leaves three files, which ``Verdicts`` reads. A *member* is a node that is not alone in its cluster.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from lshdb.jobs.cleaning.stages.segments import Segments, distinct_sets
from lshdb.jobs.tasks.running import Done, Runner, Task
from lshdb.jobs.tasks.work_folder import WorkFolder
from lshdb.records.keeping import Keep
from lshdb.settings import Settings
from lshdb.sketch.arrays.ragged import Array, Bools, Int32s, Int64s, among
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.duplicates import KEPT, first_kept_match

WERE_KEPT = "were-kept"  # the file that says for each row whether its output holds it already; empty if none does
_LABELS = "labels"
_MEMBERS = "members"  # sorted; each is its label, above its node's number
_VERDICTS = "verdicts"  # one for each member
_NODE_BITS = 32
_MOST_MEMBERS_IN_A_TASK = 1 << 18
_FEWEST_MEMBERS_IN_A_TASK = 1 << 12
_TASKS_FOR_EACH_WORKER = 4
_NODES_AT_A_TIME = 1 << 16
# The keeper is the row that stays in a node's place. That of a kept node is its own row, with a similarity of 1.
VERDICT = np.dtype([("keeper", "i8"), ("similarity", "f8")])


def judge_clusters(
    runner: Runner,
    stage: str,
    settings: Settings,
    keep: Keep,
    labels: Int32s,
    workers: int,
    report: Callable[[Done], None],
) -> None:
    """This is the coordinator's part."""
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
        for verdicts in runner.run(stage, judge, calls, report):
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
    were_kept = task.folder.array(WERE_KEPT, bool)
    verdicts = np.empty(len(members), VERDICT)
    for part in segments.whole_groups(members >> _NODE_BITS):
        numbers = members[part] & ((1 << _NODE_BITS) - 1)
        order = numbers.argsort()
        clusters = members[part][order] >> _NODE_BITS
        verdicts[part][order] = _judge(numbers[order], clusters, segments, settings, keep, were_kept)
        task.report(Done(0, part.stop / len(members)))
    return verdicts


def _judge(
    numbers: Int64s, clusters: Int64s, segments: Segments, settings: Settings, keep: Keep, were_kept: Bools
) -> Array:
    """For the nodes of some whole clusters, by rising number."""
    nodes = segments.nodes(numbers)
    ranking = keep.ranking(numbers, nodes["size"], segments.values(numbers, nodes) if keep.key else [], clusters)
    if len(were_kept):  # A row that an earlier run has kept ranks above all others.
        ranking = ranking[(~were_kept[nodes["row"][ranking]]).argsort(kind="stable")]

    # Each set is judged once, as its best node. Its other nodes go the same way, or are dropped for that node.
    firsts, set_of = distinct_sets(nodes[ranking])
    best = ranking[firsts]
    graph = segments.graph(numbers[best], nodes[best])
    buckets = Buckets.of_bands(settings.banding.hash_sets(graph.sets), apart=clusters[best])
    original, similarity = first_kept_match(graph, buckets)

    is_kept = original == KEPT
    verdicts = np.empty(len(nodes), VERDICT)
    verdicts["keeper"][ranking] = nodes["row"][np.where(is_kept, best, best[original])][set_of]
    verdicts["similarity"][ranking] = np.where(is_kept, 1.0, similarity)[set_of]
    return verdicts


class Verdicts:
    """What this stage has decided, for the next one."""

    def __init__(self, folder: WorkFolder) -> None:
        self._labels = folder.array(_LABELS, np.int32)
        self._members = folder.array(_MEMBERS, np.int64)
        self._verdicts = folder.array(_VERDICTS, VERDICT)

    def of(self, numbers: Int64s, rows: Int64s) -> Array:
        """A ``VERDICT`` for each of these nodes, whose own rows are given."""
        verdicts = np.ones(len(numbers), VERDICT)
        verdicts["keeper"] = rows
        as_members = self._labels[numbers].astype(np.int64) << _NODE_BITS | numbers
        is_member = among(as_members, self._members)
        verdicts[is_member] = self._verdicts[self._members.searchsorted(as_members[is_member])]
        return verdicts
