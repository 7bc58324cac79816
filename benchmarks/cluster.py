"""A Citus cluster beside one server."""

import click

import lshdb
from benchmarks import corpora
from benchmarks.harness import bench, median_ms, table, timed


def answers(collection, texts):
    searches = [collection.search(text) for text in texts]
    return (
        sorted(collection.pairs()),
        list(collection.clusters()),
        searches,
        [collection.passages(text) for text in texts[:50]],
    )


@click.command("citus")
@click.argument("coordinator")
@click.argument("file", required=False)
@click.option("--add-worker", metavar="HOST:PORT", help="Then add this worker, rebalance, and compare again.")
def main(coordinator, file, add_worker):
    """Compare costs and answers. COORDINATOR is the URL of an empty database with workers."""
    corpus = list(corpora.read(file) if file else corpora.natural(60_000, 60))
    texts, rows = [text for _, text in corpus[:: len(corpus) // 500]], []
    with bench() as run, lshdb.connect(coordinator) as cluster:
        cluster.distribute()
        for name, db in [("one server", run.db), ("Citus", cluster)]:
            plain = db.create("plain")
            rate = len(corpus) / timed(lambda plain=plain: plain.add(corpus))[0]
            adding = median_ms(lambda document, plain=plain: plain.add([document]), corpora.natural(50, 60, seed=2))
            many = 1000 * timed(lambda plain=plain: plain.search_many(texts))[0] / len(texts)
            rows.append(
                [
                    name,
                    rate,
                    adding,
                    median_ms(plain.search, texts),
                    many,
                    timed(lambda plain=plain: list(plain.pairs()))[0],
                ]
            )
            db.drop("plain")
            db.create("corpus", passages=True).add(corpus)
        table(
            f"{len(corpus):,} documents",
            ["", "added/s", "add one, ms", "search, ms", "search_many, ms", "pairs, s"],
            rows,
        )
        expected = answers(run.db["corpus"], texts)

        def compare():
            same = answers(cluster["corpus"], texts) == expected
            print(
                f"\nSame pairs, clusters, searches and passages: {same}. Bytes: {cluster['corpus'].stats().node_bytes}"
            )

        compare()
        if add_worker:
            host, port = add_worker.replace("'", "''").rsplit(":", 1)
            cluster.sql(f"SELECT citus_add_node('{host}', {int(port)})")
            cluster.sql("SELECT rebalance_table_shards(shard_transfer_mode => 'block_writes')")
            compare()
        cluster.drop("corpus")
