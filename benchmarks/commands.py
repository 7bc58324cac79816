"""Every command on a small and a large collection, to show what grows faster than its job."""

import statistics
import sys

import click

from benchmarks import corpora
from benchmarks.harness import bench, process, table

_COMMANDS = [
    "add corpus {path}",
    "add gate {path} --skip-duplicates",
    "sync corpus {path}",
    "search corpus --id 1-5",
    "search corpus --id 1-5 --top 5",
    "search corpus --from {path}",
    "pairs corpus",
    "pairs corpus --candidates",
    "pairs corpus --exact",
    "pairs corpus --against gate",
    "clusters corpus",
    "dedup corpus",
    "signatures corpus",
    "export corpus",
    "stats corpus",
    "tune corpus",
    "report corpus -o {path}.html",
    "check corpus",
    "rebuild corpus --threshold 0.85",
    "dedup corpus --delete --yes",
    "remove gate --from {path}",
    "vacuum",
    "drop corpus --yes",
]


@click.command("commands")
@click.option("--documents", "sizes", multiple=True, default=[1000, 30_000, 300_000])
def main(sizes):
    """The whole process of each command, at several sizes."""
    columns = []
    for size in sizes:
        with bench() as run:
            path = corpora.write(run.folder / "corpus.jsonl", corpora.natural(size, 60))
            searching = statistics.median(
                run.command("search", run.db.create("corpus", exist_ok=True).name, "some words").seconds
                for _ in range(15)
            )
            columns.append([run.command(*command.format(path=path).split()).seconds for command in _COMMANDS])
    names = [command.replace("{path}", "FILE") for command in _COMMANDS]
    table("Seconds", ["command", *(f"{size:,}" for size in sizes)], zip(names, *columns, strict=True))
    imports = statistics.median(
        process(sys.executable, "-c", "import numpy, psycopg, click").seconds for _ in range(15)
    )
    table(
        "Starting",
        ["lshdb search, s", "importing NumPy, psycopg and click, s", "ratio"],
        [[searching, imports, searching / imports]],
    )
