"""Live applications: small writes from many processes, from SQL and from asyncio."""

import asyncio
import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress

import click
import numpy as np
import psycopg

import lshdb
from benchmarks import corpora
from benchmarks.distance import five_milliseconds_away
from benchmarks.harness import bench, median_ms, table, timed

_SPAWN = multiprocessing.get_context("spawn")
_WORDS = 40


@click.command("live")
@click.option("--documents", default=100_000, help="How many the collection holds at the start.")
@click.option("--only", type=click.Choice(["gate", "sql", "cluster", "asyncio", "turns"]))
def main(documents, only):
    """Gate submissions, add a table in SQL, write into a large cluster, search from 500 tasks, and wait for a turn."""
    for name, measure in {
        "gate": _gate,
        "sql": _sql,
        "cluster": _cluster,
        "asyncio": _asyncio,
        "turns": _turns,
    }.items():
        if only in (None, name):
            with bench() as run:
                run.db.create("texts").add(corpora.natural(documents, _WORDS))
                run.settle()
                measure(run, documents)


def _gate(run, documents):
    rows, seeds = [], iter(range(2, 1000))
    with five_milliseconds_away(run.url) as far:
        for place, url, count in [("local", run.url, 8000), ("5 ms away", far, 600)]:
            rates = [_rate(url, writers, count // (writers if url is run.url else 1), seeds) for writers in (1, 8)]
            rows.append((place, *rates))
    with psycopg.connect(run.url) as connection:
        connection.execute("SELECT lshdb.add('texts', 'open', 'a transaction that stays open')")
        rows.append(("local, beside an open write", *(_rate(run.url, n, 8000 // n, seeds) for n in (1, 8))))
    table(f"Gated adds a second, one a call, into {documents:,} documents", ["", "1 writer", "8 writers"], rows)


def _rate(url, writers, count, seeds):
    with ProcessPoolExecutor(writers, _SPAWN, _meet_at, [_SPAWN.Barrier(writers)]) as pool:
        spans = list(pool.map(_submit_all, [url] * writers, [count] * writers, [next(seeds) for _ in range(writers)]))
    return writers * count / (max(end for _, end in spans) - min(start for start, _ in spans))


def _meet_at(barrier):
    global _barrier
    _barrier = barrier


def _submit_all(url, count, seed):
    first, *documents = corpora.natural(count + 1, _WORDS, seed)
    with lshdb.connect(url) as db:
        texts = db["texts"]
        texts.add([first], skip_duplicates=True)
        _barrier.wait()
        start = time.monotonic()
        for document in documents:
            texts.add([document], skip_duplicates=True)
        return start, time.monotonic()


def _sql(run, documents):
    with psycopg.connect(run.url, autocommit=True) as connection:
        connection.execute("CREATE TABLE articles (id text, body text)")
        with connection.cursor().copy("COPY articles FROM STDIN") as copy:
            for row in corpora.natural(100_000, _WORDS, seed=2):
                copy.write_row(row)
        gate = "SELECT * FROM lshdb.add('texts', %s, %s::text, skip_duplicates => true)"
        one = median_ms(lambda row: connection.execute(gate, row), corpora.natural(500, _WORDS, seed=3))
        whole = timed(lambda: connection.execute("SELECT count(lshdb.add('texts', id, body)) FROM articles"))[0]
    rows = [("one gated call, ms", one), ("a table of 100,000 rows in one statement, s", whole)]
    table(f"lshdb.add in SQL, into {documents:,} documents", ["", ""], rows)


def _cluster(run, documents):
    generator, texts, count = np.random.default_rng(4), run.db["texts"], 200
    stem = " ".join(corpora.random_words(generator, _WORDS))
    texts.add((f"member-{number}", f"{stem} n{number}") for number in range(100_000))
    run.settle()
    kinds = {
        "an ordinary text": list(corpora.natural(count, _WORDS, seed=5)),
        "a new member": [(f"new-{number}", f"{stem} m{number}") for number in range(count)],
        "a member's copy": [(f"copy-{number}", f"{stem} n{number}") for number in range(count)],
    }
    rows = []
    for kind, some in kinds.items():
        adding = median_ms(lambda document: texts.add([document]), some)
        removing = median_ms(lambda document: texts.remove(document[0]), some)
        # The gate comes last, since what it lets in would be a match for the plain adds.
        gating = median_ms(lambda document: texts.add([document], skip_duplicates=True), some)
        rows.append((kind, gating, adding, removing))
    stored = [f"member-{number}" for number in generator.choice(100_000, count, replace=False)]
    rows.append(("a loaded member", None, None, median_ms(texts.remove, stored)))
    rows.append(("the oldest member", None, None, median_ms(texts.remove, [f"member-{at}" for at in range(5)])))
    table("Milliseconds for one write, beside a cluster of 100,000", ["", "gate", "add", "remove"], rows)


def _asyncio(run, documents):
    queries = [text for _, text in corpora.natural(500, _WORDS)]

    async def measure():
        async with lshdb.aio.connect(run.url) as db:
            texts, rows = db["texts"], []
            for name in ("the first", "the second", "the third"):
                searching = asyncio.gather(*map(texts.search, queries))
                start, longest = time.perf_counter(), 0.0
                while not searching.done():
                    before = time.perf_counter()
                    await asyncio.sleep(0)
                    longest = max(longest, time.perf_counter() - before)
                    await asyncio.sleep(0.0005)
                rows.append((name, len(await searching) / (time.perf_counter() - start), 1000 * longest))
            start = time.perf_counter()
            for document in corpora.natural(2000, _WORDS, seed=2):
                await texts.add([document], skip_duplicates=True)
            rows.append(("gated adds, one task", 2000 / (time.perf_counter() - start), None))
            start = time.perf_counter()
            for query in queries * 8:
                await texts.search(query)
            rows.append(("searches, one task", 8 * len(queries) / (time.perf_counter() - start), None))
            return rows

    table("Bursts of 500 searches", ["", "a second", "longest turn of the loop, ms"], asyncio.run(measure()))


def _turns(run, documents):
    texts, has_ended, waits = run.db["texts"], threading.Event(), []

    def keep_writing(seed):
        generator = np.random.default_rng(seed)
        with psycopg.connect(run.url) as connection, suppress(psycopg.errors.UndefinedObject):  # once it is dropped
            for key, text in corpora.natural(5000, _WORDS, seed):
                start = time.monotonic()
                try:
                    connection.execute("SELECT lshdb.add('texts', %s, %s::text)", [f"{seed}-{key}", text])
                finally:
                    waits.append(time.monotonic() - start)
                if has_ended.wait(generator.uniform(0.1, 2)):
                    return
                connection.commit()

    more = [(f"more-{key}", text) for key, text in corpora.natural(100_000, _WORDS, seed=2)]
    jobs = {
        "an add of 17": lambda: texts.add(corpora.natural(17, _WORDS, seed=3)),
        "a load of 100,000": lambda: texts.add(more),
        "vacuum": run.db.vacuum,
        "rebuild": lambda: texts.rebuild(threshold=0.7),
        "drop": lambda: run.db.drop("texts"),
    }
    rows = []
    with ThreadPoolExecutor(8) as threads:
        writers = [threads.submit(keep_writing, seed) for seed in range(10, 18)]
        try:
            for name, job in jobs.items():
                time.sleep(3)
                waits.clear()
                seconds = timed(job)[0]
                time.sleep(0.5)
                rows.append((name, seconds, max(waits, default=0)))
        finally:
            has_ended.set()
        for writer in writers:
            writer.result()
    table("Beside eight writers whose transactions last 0.1 to 2 s", ["", "seconds", "longest wait of a writer"], rows)
