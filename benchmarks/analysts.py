"""The SQL interface beside Python, the command line and pg_trgm."""

from itertools import islice

import click
import psycopg

from benchmarks import corpora
from benchmarks.harness import bench, median_ms, table, timed


@click.command("sql")
@click.option("--documents", default=500_000)
def main(documents):
    """search, similar_to and pairs from SQL."""
    from benchmarks.systems import Trigrams

    with bench() as run, psycopg.connect(run.url, autocommit=True) as connection:
        path = corpora.write(run.folder / "corpus.jsonl", corpora.natural(documents, 50))
        run.command("add", "corpus", path)
        corpus, trigrams = run.db["corpus"], Trigrams(run.url)
        trigrams.add(corpora.read(path))
        run.settle()
        ids, texts = zip(*islice(corpora.read(path), 0, None, documents // 1000), strict=True)

        def query(statement):
            return lambda *values: connection.execute(statement, values).fetchall()

        def warm_ms(work, inputs):
            """The second pass: a new connection first has to map the server's shared memory."""
            median_ms(work, inputs)
            return median_ms(work, inputs)

        rows = [
            ("Python search", warm_ms(corpus.search, texts)),
            ("Python similar_to", warm_ms(corpus.similar_to, ids)),
            ("SQL similar_to", warm_ms(query("SELECT * FROM lshdb.similar_to('corpus', %s)"), ids)),
            ("SQL search", warm_ms(query("SELECT * FROM lshdb.search('corpus', %s)"), texts)),
            ("pg_trgm search", median_ms(trigrams.search, texts[:9])),
            ("lshdb pairs", 1000 * run.command("pairs", "corpus").seconds),
            ("SQL pairs", 1000 * timed(query("SELECT * FROM lshdb.pairs('corpus')"))[0]),
        ]
        for view in ("documents", "clusters"):
            statement = f"SELECT * FROM lshdb.{view} WHERE collection = 'corpus' AND id = %s"
            plan = str(query(f"EXPLAIN {statement}")(ids[0]))
            rows.append(
                (
                    f"{view} by id, {'using' if 'records_id' in plan else 'without'} its index",
                    median_ms(query(statement), ids),
                )
            )
        table(f"{documents:,} documents of about 50 words", ["query", "ms"], rows)
