"""Every command on a small and a large collection, to show what grows faster than its job."""

import statistics
import sys
from contextlib import nullcontext

import click

from benchmarks import corpora
from benchmarks.distance import five_milliseconds_away
from benchmarks.harness import bench, process, table

_COMMANDS = [
    "find {path}",
    "find {path} -o {path}.html",
    "clean {path} --output-dir {path}.cleaned",
    "add corpus {path}",
    "add gate {path} --skip-duplicates",
    "sync corpus {path}",
    "search corpus --id {key}",
    "search corpus --id {key} --top 5",
    "search corpus --from {path}",
    "pairs corpus",
    "pairs corpus --candidates",
    "pairs corpus --exact",
    "pairs corpus --against gate",
    "pairs corpus --one-to-one",
    "pairs corpus --top 3",
    "pairs corpus --since now-1d",
    "pairs corpus --with-text -o {path}.xlsx",
    "review corpus {path}.xlsx",
    "clusters corpus",
    "dedup corpus",
    "signatures corpus",
    "signatures corpus --features",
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
@click.argument("file", required=False)
@click.option("--documents", "sizes", multiple=True, default=[1000, 100_000])
@click.option("--threshold", default=0.8)
@click.option("--far", is_flag=True, help="With the server 5 ms away.")
def main(file, sizes, threshold, far):
    """The whole process of each command, at several sizes of a JSON Lines file or of a seeded corpus."""
    columns = []
    for size in sizes:
        with bench() as run, five_milliseconds_away(run.url) if far else nullcontext(run.url) as url:
            path = corpora.write(
                run.folder / "corpus.jsonl", corpora.read(file, size) if file else corpora.natural(size, 60)
            )
            for name in ("corpus", "gate"):
                run.db.create(name, threshold=threshold)
            searching = statistics.median(run.command("search", "corpus", "some words").seconds for _ in range(15))
            given = {"path": path, "key": next(corpora.read(path))[0]}
            commands = ([word.format(**given) for word in command.split()] for command in _COMMANDS)
            columns.append([run._replace(url=url).command(*command).seconds for command in commands])
    names = [command.format(path="FILE", key="ID") for command in _COMMANDS]
    table("Seconds", ["command", *(f"{size:,}" for size in sizes)], zip(names, *columns, strict=True))
    imports = statistics.median(
        process(sys.executable, "-c", "import numpy, psycopg, click").seconds for _ in range(15)
    )
    table(
        "Starting",
        ["lshdb search, s", "importing NumPy, psycopg and click, s", "ratio"],
        [[searching, imports, searching / imports]],
    )
