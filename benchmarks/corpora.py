"""Seeded corpora, and JSON Lines files in and out."""

import json
from functools import cache
from itertools import islice

import numpy as np
from xopen import xopen

_LETTERS = list("etaoinshrdlcumwfgypbvk")


@cache
def _vocabulary():
    """50,000 words with Zipf-like frequencies; the frequent ones are short."""
    generator, ranks = np.random.default_rng(0), np.arange(50_000)
    lengths = 2 + np.log10(ranks + 1).astype(int) + generator.integers(0, 3, len(ranks))
    weights = 1 / (ranks + 20)
    return np.array(["".join(generator.choice(_LETTERS, n)) for n in lengths], object), (
        weights / weights.sum()
    ).cumsum()


def random_words(generator, *shape):
    words, shares = _vocabulary()
    return words[shares.searchsorted(generator.random(shape)).clip(max=len(words) - 1)]


def natural(count, words, seed=1, copies=0.2):
    """(id, text). A fifth are edits of one of 2,000 earlier texts, at similarities from about 0.6 to 1."""
    generator, pool = np.random.default_rng(seed), []
    for start in range(0, count, 1000):
        for number, row in enumerate(random_words(generator, min(1000, count - start), words * 3 // 2), start):
            if pool and generator.random() < copies:
                text = pool[generator.integers(len(pool))].copy()
                changed = generator.random(len(text)) < generator.random() * 0.07
                text[changed] = row[: changed.sum()]
            else:
                text = row[: generator.integers(words // 2, len(row) + 1)].copy()
            if len(pool) < 2000:
                pool.append(text)
            else:
                pool[generator.integers(2000)] = text
            yield f"{seed}-{number}", " ".join(text).capitalize() + "."


def write(path, documents):
    with open(path, "w") as file:
        file.writelines(json.dumps({"id": key, "text": text}) + "\n" for key, text in documents)
    return path


def read(path, count=None):
    with xopen(path, threads=0) as file:
        for record in map(json.loads, islice(file, count)):
            yield str(record["id"]), record["text"]
