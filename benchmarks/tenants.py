"""Scopes, filters and expiry on a large collection."""

import statistics
from datetime import datetime, timedelta

import click

from benchmarks import corpora
from benchmarks.harness import bench, table, timed

_TENANTS = 10_000
_START = datetime(2020, 1, 1)


@click.command("tenants")
@click.option("--documents", default=1_000_000)
def main(documents):
    """Search with a scope or a filter, expire the oldest 1%, and give every tenant the same texts."""
    records = [
        (key, text, {"tenant": at % _TENANTS, "published": (_START + timedelta(minutes=at)).isoformat(), "score": at})
        for at, (key, text) in enumerate(corpora.natural(documents, 40))
    ]
    with bench() as run:
        plain, scoped = run.db.create("plain"), run.db.create("scoped", scope="tenant")
        load = timed(lambda: plain.add(records))[0]
        run.settle()
        rows = []
        for percent, key in enumerate(["published", "score"], 1):
            where = f"{key}<{records[documents // 100 * percent][2][key]}"
            seconds, removed = timed(lambda where=where: plain.remove(where=where))
            rows.append((where, removed, seconds, 100 * seconds / load))
        table(f"Expiry, after a load of {load:.1f} s", ["filter", "removed", "seconds", "% of the load"], rows)
        scoped_load = timed(lambda: scoped.add(records))[0]
        run.settle()
        searches = {
            "plain": lambda record: plain.search(record[1]),
            "scoped": lambda record: scoped.search(record[1], where={"tenant": record[2]["tenant"]}),
            "tenant=N": lambda record: plain.search(record[1], where={"tenant": record[2]["tenant"]}),
            "published>2020-01-02": lambda record: plain.search(record[1], where="published>2020-01-02"),
            "@added>now-30d": lambda record: plain.search(record[1], where="@added>now-30d"),
        }
        seconds, queries = {name: [] for name in searches}, iter(records[:: -max(1, documents // 16_000)])
        for _ in range(10):  # in turns, which evens out the host's busy spells
            for name, search in searches.items():
                seconds[name] += [timed(lambda search=search: search(next(queries)))[0] for _ in range(300)]
        medians = {name: 1000 * statistics.median(values) for name, values in seconds.items()}
        table("One search", ["", "ms", "to plain"], [(name, ms, ms / medians["plain"]) for name, ms in medians.items()])
    rows = [
        (f"{documents:,} texts, without a scope", documents / load),
        ("the same, with one", documents / scoped_load),
    ]
    for name, texts in [("unrelated texts", records[:100_000]), ("the same ten texts", records[:10] * _TENANTS)]:
        with bench() as run:
            shared = [(at, record[1], {"tenant": at // 10}) for at, record in enumerate(texts)]
            seconds = timed(lambda run=run, shared=shared: run.db.create("texts", scope="tenant").add(shared))[0]
            rows.append((f"10,000 tenants with {name}", len(shared) / seconds))
    table("Loading", ["", "documents a second"], rows)
