"""The SQL interface beside Python, the command line and pg_trgm."""

import random
import statistics
from datetime import UTC, datetime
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


_BANDS = "SELECT hash FROM lshdb.documents JOIN lshdb.bands USING (sketch) WHERE collection = 'grown' AND id = %s"
_BAND_JOINS = {
    "its bands": _BANDS,
    "its candidates": "SELECT other, shared_bands FROM lshdb.candidates WHERE collection = 'grown' AND id = %s",
    "the same by a join on id": """SELECT other FROM unnest(ARRAY[%s]) AS wanted (id) JOIN lshdb.candidates USING (id)
        WHERE collection = 'grown'""",
    "the same through lshdb.bucket": f"""WITH own AS MATERIALIZED ({_BANDS}), shared AS MATERIALIZED (
            SELECT sketch, count(*) FROM own, lshdb.bucket('grown', own.hash) AS bucket (sketch) GROUP BY sketch
        ) SELECT id, count FROM shared JOIN lshdb.documents USING (sketch)""",
}


def time_band_joins(run, ids):
    """For ``growth``, beside another collection. Each id is asked for once, and each statement is planned anew."""
    run.db.create("other").add(corpora.natural(100_000, 40))
    with psycopg.connect(run.url, autocommit=True, prepare_threshold=None) as connection:
        rows = [
            (name, median_ms(lambda key, query=query: connection.execute(query, [key]).fetchall(), islice(ids, 300)))
            for name, query in _BAND_JOINS.items()
        ]
    table("One document", ["query", "median ms"], rows)


@click.command("reviews")
@click.option("--documents", default=1_000_000)
@click.option("--verdicts", default=100_000)
def reviews(documents, verdicts):
    """What verdicts cost pairs and dedup, and what a review takes. Half of the verdicts are "different"."""
    with bench() as run:
        news = run.db.create("news")
        news.add(corpora.natural(documents, 40))
        since = datetime.now(UTC).isoformat()
        news.add(corpora.natural(documents // 100, 40, seed=2))
        run.settle()

        def median_seconds(*arguments):
            return statistics.median(run.command(*arguments).seconds for _ in range(7))

        without = [median_seconds(command, "news") for command in ("pairs", "dedup")]
        workbook = run.folder / "review.xlsx"
        steps = [
            ("pairs --since, for the newest 1%", median_seconds("pairs", "news", "--since", since)),
            ("all pairs --with-text, as CSV", run.command("pairs", "news", "--with-text").seconds),
            ("the same as a workbook", run.command("pairs", "news", "--with-text", "-o", workbook).seconds),
            ("review of that workbook", run.command("review", "news", workbook).seconds),
        ]
        pairs = list(news.pairs())
        with open(run.folder / "verdicts.csv", "w") as file:
            file.write("id_a,id_b,verdict\n")
            for number, pair in enumerate(random.Random(0).sample(pairs, verdicts)):
                file.write(f"{pair.id_a},{pair.id_b},{'same' if number % 2 else 'different'}\n")
        steps.append((f"review of {verdicts:,} verdicts", run.command("review", "news", file.name).seconds))
        run.settle()
        rows = [
            (command, before, after := median_seconds(command, "news"), after / before)
            for command, before in zip(("pairs", "dedup"), without, strict=True)
        ]
        steps.append(("pairs --unreviewed", median_seconds("pairs", "news", "--unreviewed")))
    title = f"{documents:,} documents with {len(pairs):,} pairs, in seconds"
    table(title, ["command", "no verdicts", f"{verdicts:,} verdicts", "times"], rows)
    table(title, ["step", "seconds"], steps)
