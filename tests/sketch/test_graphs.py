"""The joins, components and greedy pass, against brute force, on inputs that crowd the buckets."""

import random

import numpy as np
import pytest

from lshdb.settings import resolve
from lshdb.sketch.joins import duplicates, edges
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.components import Forest, connect
from lshdb.sketch.joins.graph import Graph
from lshdb.sketch.shingles import shingle
from tests import oracle


def family(shape, generator):
    if shape == "template":  # most of each set is shared, and few match
        return [*range(32), *(generator.randrange(100, 130) for _ in range(generator.randrange(4, 14)))]
    if shape == "chain":
        start = generator.randrange(300)
        return list(range(start, start + generator.randrange(18, 24)))
    return generator.sample(range(9), generator.randrange(1, 7))


@pytest.fixture(
    params=[(shape, threshold) for shape in ("template", "chain", "tiny") for threshold in (0.5, 0.8, 0.9, 1)], ids=str
)
def case(request, monkeypatch):
    shape, threshold = request.param
    for module in ("buckets", "edges", "duplicates"):
        monkeypatch.setattr(f"lshdb.sketch.joins.{module}.CHUNK", 500)
    generator = random.Random(shape)
    items = {node: family(shape, generator) for node in range(300)}
    settings = resolve({"threshold": threshold, "unit": "item"})
    sets = shingle([list(map(str, values)) for values in items.values()], "item", 1)
    graph, buckets = (
        Graph(sets, threshold, settings.banding),
        Buckets.of_bands(settings.banding.hash_sets(sets)),
    )
    return items, graph, buckets, oracle.findable_pairs(items, settings)


def listed(chunks):
    return oracle.scores(row for edges in chunks for row in zip(*(column.tolist() for column in edges), strict=True))


def across(pairs, split):
    return {(a, b): score for (a, b), score in pairs.items() if split is None or a < split <= b}


@pytest.mark.parametrize("split", [None, 100])
@pytest.mark.parametrize("counting_below", [0, 1])
def test_the_joins_list_the_pairs_that_brute_force_finds(case, split, counting_below, monkeypatch):
    monkeypatch.setattr(edges, "_LOW", counting_below)
    items, graph, buckets, findable = case
    graph.split = split
    assert listed(edges.banded_edges(graph, buckets)) == across(findable, split)
    exact, rows = edges.exact_edges(graph.sets, graph.threshold, graph.banding), np.arange(len(items))
    if split:
        blocks = [(part, graph.sets.take(part)) for part in np.array_split(rows[split:], 2)]
        exact = edges.exact_edges_to(graph.sets.take(rows[:split]), blocks, graph.threshold, graph.banding)
    assert listed(exact) == across(oracle.true_pairs(items, graph.threshold), split)


@pytest.mark.parametrize("split", [None, 100])
def test_connecting_gives_the_components_that_brute_force_finds(case, split):
    items, graph, buckets, findable = case
    graph.split, forest = split, Forest(np.arange(len(items)))
    connect(graph, buckets, forest)
    links = list(zip(forest.links.first.tolist(), forest.links.second.tolist(), strict=True))
    assert set(links) <= set(findable)
    assert oracle.components(links, items) == oracle.components(across(findable, split), items)
    assert len(links) == len(items) - len(set(forest.labels.tolist()))


def test_duplicates_are_those_of_judging_one_at_a_time(case):
    items, graph, buckets, findable = case
    original, similarity = duplicates.first_kept_match(graph, buckets)
    dropped = {node: int(original[node]) for node in items if original[node] != duplicates.KEPT}
    assert dropped == oracle.greedy_duplicates(findable, items)
    assert all(similarity[node] == findable[kept, node] for node, kept in dropped.items())
