"""Whether costs stay flat as a collection grows."""

import time
from itertools import islice

import click

from benchmarks import corpora
from benchmarks.harness import bench, median_ms, table, timed


def single_operations(collection, texts, seed):
    """Milliseconds for one search, one add and one remove."""
    fresh = list(corpora.natural(200, 60, seed))
    median_ms(collection.search, texts[:20])
    return (
        median_ms(collection.search, texts),
        median_ms(lambda document: collection.add([document]), fresh),
        median_ms(lambda document: collection.remove(document[0]), fresh),
    )


@click.command("scale")
@click.option("--documents", default=1_000_000)
def main(documents):
    """Memory, load rate and single operations at a million documents."""
    with bench() as run:
        small, few = run.db.create("small"), list(corpora.natural(10_000, 60, seed=2))
        small.add(few)
        run.settle()
        alone = single_operations(small, [text for _, text in few[::10]], 3)
        path = corpora.write(run.folder / "corpus.jsonl", corpora.natural(documents, 60))
        marks, large = [(0, time.perf_counter())], run.db.create("large")
        large.add(path, progress=lambda done, _: marks.append((done, time.perf_counter())))
        first = next(mark for mark in marks if mark[0] >= documents / 10)
        last = next(mark for mark in reversed(marks) if mark[0] <= documents * 0.9)
        rates = [first[0] / (first[1] - marks[0][1]), (documents - last[0]) / (marks[-1][1] - last[1])]
        table("Load rate, documents a second", ["first tenth", "last tenth", "ratio"], [[*rates, rates[0] / rates[1]]])
        run.settle()
        at_scale = single_operations(
            large, [text for _, text in islice(corpora.read(path), 0, None, documents // 1000)], 4
        )
        beside = single_operations(small, [text for _, text in few[::10]], 5)
        columns = ["ms", "10,000 alone", f"{documents:,}", f"10,000 beside {documents:,}"]
        table("One operation", columns, zip(["search", "add", "remove"], alone, at_scale, beside, strict=True))
        commands = [
            ("pairs", "large"),
            ("clusters", "large"),
            ("dedup", "large"),
            ("export", "large", "--format", "jsonl"),
        ]
        costs = [(command[0], *run.command(*command)) for command in commands]
        costs.append(("report", *run.command("report", "large", "-o", run.folder / "report.html")))
        stats = large.stats()
        run.db.drop("large")
        run.db.vacuum()
        costs.append(("add", *run.command("add", "again", path)))
        table("The whole process", ["command", "seconds", "peak MB"], costs)
        table("Bytes a document", list(stats.table_bytes), [[size // documents for size in stats.table_bytes.values()]])
        tiny = run.db.create("two words")
        tiny.add((number, f"w{number // 1000} w{number % 1000}") for number in range(documents))
        seconds, pairs = timed(lambda: len(list(tiny.pairs())))
        print(f"\nReport: {(run.folder / 'report.html').stat().st_size:,} bytes.")
        print(f"{documents:,} distinct two-word texts: {pairs} pairs, in {seconds:.2f} s.")
