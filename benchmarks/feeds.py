"""Keeping a corpus current: file formats, sync and follow."""

import csv
import subprocess
import sys
import time

import click
import psycopg
import pyarrow
import pyarrow.parquet

from benchmarks import corpora
from benchmarks.harness import bench, median_ms, table


@click.command("feeds")
@click.option("--documents", default=300_000)
def main(documents):
    """Load CSV and Parquet, sync a small change, and follow a table."""
    corpus, rows = list(corpora.natural(documents, 60)), []
    for format in ("jsonl", "csv", "parquet"):
        with bench() as run:
            path = run.folder / f"corpus.{format}"
            _save(path, corpus)
            rows.append((f"add, {format}", run.command("add", "corpus", path).seconds))
            if format == "jsonl":
                run.settle()
                _save(
                    path, [(key, f"{text} changed" if at % 100 == 0 else text) for at, (key, text) in enumerate(corpus)]
                )
                rows.append(("sync with 1% changed", run.command("sync", "corpus", path).seconds))
    with bench() as run, psycopg.connect(run.url, autocommit=True) as connection:
        connection.execute("CREATE TABLE articles (id text PRIMARY KEY, text text)")
        with connection.cursor().copy("COPY articles FROM STDIN") as copy:
            for row in corpus:
                copy.write_row(row)
        rows.append(
            ("follow --once, the first time", run.command("follow", "corpus", "--table", "articles", "--once").seconds)
        )
        followed = run.db["corpus"]

        def change(document):
            connection.execute("INSERT INTO articles VALUES (%s, %s)", document)
            while document[0] not in [match.id for match in followed.search(document[1])]:
                time.sleep(0.001)

        command = [sys.executable, "-m", "lshdb", "--db", run.url, "follow", "corpus"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as follower:
            try:
                rows.append(
                    ("a followed insert, until it is found", median_ms(change, corpora.natural(51, 60, seed=2)) / 1000)
                )
            finally:
                follower.terminate()
    table(
        f"{documents:,} documents of about 60 words",
        ["job", "seconds", "to add, jsonl"],
        [(*row, row[1] / rows[0][1]) for row in rows],
    )


def _save(path, corpus):
    if path.suffix == ".jsonl":
        corpora.write(path, corpus)
    elif path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([("id", "text"), *corpus])
    else:
        pyarrow.parquet.write_table(pyarrow.table(list(zip(*corpus, strict=True)), ["id", "text"]), path)
