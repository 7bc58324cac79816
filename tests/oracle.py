"""Brute force over plain Python sets, and seeded documents to apply it to."""

import json
import os
import random
from itertools import combinations
from pathlib import Path

import networkx

from lshdb.sketch.shingles import shingle

# 0, as in CI, makes the same choices every time. "make soak" sets others.
SEED = int(os.environ.get("LSHDB_TEST_SEED", "0"))


def seeded(seed):
    """A generator of random choices for a test that must pass whatever they are."""
    return random.Random(f"{SEED} {seed}" if SEED else seed)


def jaccard(a, b):
    return len(a & b) / len(a | b) if a and b else 0.0


def word_shingles(text, size=3):
    words = text.split()
    return {tuple(words[start : start + size]) for start in range(max(len(words) - size + 1, bool(words)))}


def true_pairs(sets, threshold):
    """By (older id, newer id)."""
    scores = {(a, b): jaccard(set(sets[a]), set(sets[b])) for a, b in combinations(sets, 2)}
    return {pair: score for pair, score in scores.items() if score >= threshold}


def as_texts(item_sets):
    return {key: " ".join(f"w{item}" for item in items) for key, items in item_sets.items()}


def findable_pairs(item_sets, settings):
    """The true pairs that also share a band: exactly what the index must report. Words are made by ``as_texts``."""
    contents = [[str(item) for item in items] for items in item_sets.values()]
    if settings.unit == "word":
        contents = list(as_texts(item_sets).values())
        item_sets = {key: word_shingles(text, settings.shingle_size) for key, text in as_texts(item_sets).items()}
    sets = shingle(contents, settings.unit, settings.shingle_size)
    bands = dict(zip(item_sets, map(set, settings.banding.hash_sets(sets).tolist()), strict=True))
    return {(a, b): score for (a, b), score in true_pairs(item_sets, settings.threshold).items() if bands[a] & bands[b]}


def without(pairs, different):
    """``different`` has sets of two ids."""
    return {pair: score for pair, score in pairs.items() if frozenset(pair) not in different}


def components(pairs, order):
    """(cluster, id, size) rows, where ``order`` lists the ids oldest first."""
    age = {key: place for place, key in enumerate(order)}
    groups = networkx.connected_components(networkx.Graph(list(pairs)))
    return {(min(group, key=age.get), key, len(group)) for group in groups for key in group}


def greedy_duplicates(pairs, order):
    kept, dropped = [], {}
    for key in order:
        original = next((other for other in kept if (other, key) in pairs or (key, other) in pairs), None)
        if original is None:
            kept.append(key)
        else:
            dropped[key] = original
    return dropped


def scores(pairs):
    rows = list(pairs)
    assert len({frozenset(row[:2]) for row in rows}) == len(rows), "a pair came twice"
    return {(a, b): similarity for a, b, similarity in rows}


def state(collection):
    """All that a user can see of a collection, whatever the order in which it was loaded."""
    clusters = {}
    for member in collection.clusters():
        clusters.setdefault((member.cluster, member.size), set()).add(member.id)
    return (
        {document.id: document[1:] for document in collection},
        {frozenset(pair[:2]): pair.similarity for pair in collection.pairs()},
        {frozenset(members) for members in clusters.values()},
    )


def sentence(seed, words=40):
    generator = random.Random(seed)
    return " ".join(f"w{generator.randrange(100_000)}" for _ in range(words))


def texts(count, seed=0, words=40):
    """By id. Half are copies of an earlier text with up to three words changed."""
    generator, made = random.Random(seed), []
    for number in range(count):
        text = (
            generator.choice(made) if made and generator.random() < 0.5 else sentence(f"{seed}-{number}", words)
        ).split()
        for _ in range(generator.randrange(4)):
            text[generator.randrange(words)] = f"x{generator.randrange(100_000)}"
        made.append(" ".join(text))
    return {f"d{number}": text for number, text in enumerate(made)}


def write_jsonl(path, documents):
    records = (
        [{"id": key, "text": text} for key, text in documents.items()] if isinstance(documents, dict) else documents
    )
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_files(contents):
    """Texts or bytes, by their paths."""
    for name, content in contents.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
