"""Corpora that crowd the buckets, against unrelated texts of the same length."""

import click
import numpy as np

from benchmarks import corpora
from benchmarks.harness import bench, median_ms, table

_WORDS = 200


def unrelated(generator, count):
    return (" ".join(corpora.random_words(generator, _WORDS)) for _ in range(count))


def identical(generator, count):
    return [next(unrelated(generator, 1))] * count


def one_word_apart(generator, count):
    words = list(corpora.random_words(generator, _WORDS))
    for number, at in enumerate(generator.integers(_WORDS, size=count)):
        yield " ".join([*words[:at], f"other{number}", *words[at + 1 :]])


def template(generator, count):
    """160 words shared and 40 of their own. The last 100 copy earlier texts with one more word."""
    shared, planted = " ".join(corpora.random_words(generator, 160)), []
    for number in range(count - 100):
        text = f"{shared} {' '.join(corpora.random_words(generator, 40))}"
        planted += [f"{text} more"] * (number % (count // 101) == 0)
        yield text
    yield from planted[:100]


def chain(generator, count):
    words = corpora.random_words(generator, 15 * count + _WORDS)
    return (" ".join(words[15 * number : 15 * number + _WORDS]) for number in range(count))


@click.command("skew")
@click.option("--scale", default=1.0, help="Multiplies the sizes.")
def main(scale):
    """Load, cluster and dedup corpora with huge clusters and hot buckets."""
    rows, baselines = [], {}
    for size, shapes in [(100_000, [identical, one_word_apart]), (50_000, [template]), (20_000, [chain])]:
        for shape in (unrelated, *shapes):
            count = int(size * scale)
            with bench() as run:
                texts = iter(shape(np.random.default_rng(1), count + 50 * (shape is not template)))
                path = corpora.write(run.folder / "corpus.jsonl", zip(map(str, range(count)), texts, strict=False))
                costs = [
                    run.command("add", "corpus", path),
                    run.command("clusters", "corpus"),
                    run.command("dedup", "corpus"),
                ]
                corpus, seconds = run.db["corpus"], sum(cost.seconds for cost in costs)
                stats = corpus.stats()
                run.settle()
                more = list(enumerate(texts)) or [(n, f"{corpus[n].text} again") for n in range(10)]
                adding = median_ms(lambda new, corpus=corpus: corpus.add([(f"new{new[0]}", new[1])]), more)
                removing = median_ms(corpus.remove, np.random.default_rng(2).choice(count, 21, replace=False).tolist())
                gate = run.command("add", "gate", path, "--skip-duplicates").seconds
            baselines.setdefault(size, seconds)
            peak = max(cost.megabytes for cost in costs)
            rows.append(
                [
                    shape.__name__.replace("_", " "),
                    count,
                    stats.clusters,
                    stats.largest_cluster,
                    seconds,
                    seconds / baselines[size],
                    peak,
                    adding,
                    removing,
                    gate,
                ]
            )
    columns = [
        "corpus",
        "documents",
        "clusters",
        "largest",
        "add, clusters, dedup: s",
        "to unrelated",
        "peak MB",
        "add one, ms",
        "remove one, ms",
        "--skip-duplicates, s",
    ]
    table(f"Texts of {_WORDS} words", columns, rows)
