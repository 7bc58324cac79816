"""A collection that grows: each load is a new process, beside datasketch + Redis in the same run."""

import uuid
from functools import partial
from itertools import islice
from pathlib import Path

import click
import numpy as np

from benchmarks import analysts, corpora, unattended
from benchmarks.harness import bench, median_ms, table, timed

_WORDS = 40
_MILLION = 1_000_000


def documents(load, count=_MILLION):
    """Texts under random ids. A tenth have one word changed from a text of this load or of any earlier one."""
    generator = np.random.default_rng([load, 0])

    def originals(load, block):
        return corpora.random_words(np.random.default_rng([load, block + 1]), 1000, _WORDS)

    for block in range(count // 1000):
        texts, earlier = originals(load, block), int(generator.integers(load + 1))
        edits = originals(earlier, int(generator.integers(block + 1 if earlier == load else 1000)))
        edits = edits[generator.integers(100, 1000, 100)]
        edits[np.arange(100), generator.integers(_WORDS, size=100)] = texts[:100, 0]
        texts[:100] = edits
        for text in texts[generator.permutation(1000)].tolist():
            yield str(uuid.UUID(bytes=generator.bytes(16))), " ".join(text)


def _file(folder, load):
    path = folder / f"{load}.jsonl"
    return path if path.exists() else corpora.write(path, documents(load))


def _load(run, path):
    """Seconds, peak megabytes and bytes of WAL."""
    (before,) = run.db.sql("SELECT pg_current_wal_lsn()::text").rows[0]
    cost = run.command("add", "grown", path)
    return *cost, float(run.db.sql(f"SELECT pg_current_wal_lsn() - '{before}'").rows[0][0])


def _searching(collection, texts):
    """The median of 3,000 texts, on a connection that has asked for 3,000 others."""
    median_ms(collection.search, list(islice(texts, 3000)))
    return median_ms(collection.search, list(islice(texts, 3000)))


@click.command("growth")
@click.option("--millions", default=8)
@click.option("--shared-buffers", help="Such as 128MB.  [default: the private server's]")
@click.option("--corpus", type=click.Path(path_type=Path), help="A folder that keeps the texts for the next run.")
def main(millions, shared_buffers, corpus):
    """A million documents at a time; then small batches, searches, joins and reports on all of them."""
    from benchmarks import systems

    with bench() as run:
        if shared_buffers:
            run.db.sql(f"ALTER SYSTEM SET shared_buffers = '{shared_buffers}'")
            run.restart()
        file, rows = partial(_file, corpus or run.folder), []
        with systems.datasketch(run.folder, run.db.create("grown").settings.banding) as peer:
            peer_rate = 30_000 / timed(partial(peer.add, corpora.read(file(0), 30_000)))[0]
        for load in range(millions):
            seconds, megabytes, wal = _load(run, file(load))
            stats = run.db["grown"].stats()
            rate = _MILLION / seconds
            rows.append([load + 1, rate, rate / peer_rate, wal / _MILLION, stats.bytes_per_document, megabytes])
            click.echo(rows[-1], err=True)
        columns = ["million", "added/s", "times datasketch", "WAL, B", "disk, B", "peak MB"]
        table(f"Loads; datasketch + Redis added {peer_rate:,.0f} a second", columns, rows)
        analysts.time_band_joins(run, (key for key, _ in islice(corpora.read(file(0)), 0, None, 20)))
        run.settle()
        grown = run.db["grown"]
        texts = (text for _, text in islice(corpora.read(file(millions // 2)), 0, None, 20))
        at_rest = _searching(grown, texts)
        costs = [
            (name, *run.command(name, "grown"), run.command(name, "grown").seconds)
            for name in ("stats", "clusters", "pairs")
        ]
        table("The whole process", ["command", "seconds", "peak MB", "again, with its pages cached"], costs)
        more = corpora.read(file(millions))
        rate = (
            200_000
            / run.command("add", "grown", corpora.write(run.folder / "more.jsonl", islice(more, 200_000))).seconds
        )
        # Ever smaller writes leave as many runs, and as many pending rows, as there ever are.
        for size in (40_000, 8000, 1500, 300, *[200] * 10):
            grown.add(list(islice(more, size)))
        run.settle()
        worst = _searching(grown, texts)
        batches = 100_000 / sum(timed(partial(grown.add, list(islice(more, 1000))))[0] for _ in range(100))
        table(
            "Then",
            ["search, ms", "at its worst", "200,000 more, added/s", "times datasketch", "batches of 1,000, added/s"],
            [[at_rest, worst, rate, rate / peer_rate, batches]],
        )
        unattended.time_health(run)
