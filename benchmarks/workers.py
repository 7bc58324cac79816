"""What more workers bring to ``clean`` and to ``add``, and how much of ``clean`` they cannot share."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import islice, repeat
from pathlib import Path
from typing import NamedTuple

import click
from xopen import xopen

from benchmarks import corpora
from benchmarks.harness import bench, table

# The command line, which at its end writes down what it and its workers have used.
_COMMAND = """
import atexit, json, resource, sys
def note(file=sys.argv.pop(1)):
    own, workers = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    used = [own.ru_utime + own.ru_stime, workers.ru_utime + workers.ru_stime, own.ru_maxrss, workers.ru_maxrss]
    open(file, "w").write(json.dumps(used))
atexit.register(note)
from lshdb.cli import main
main()
"""
# A child's peak memory starts at that of the process that forked it, so a small one stands between.
_LAUNCH = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"
_LONG = 132_000  # documents of 500 words on average


class Used(NamedTuple):
    seconds: float
    own_cpu: float
    workers_cpu: float
    own_megabytes: float
    worker_megabytes: float


def lshdb(*arguments, checkout=None):
    """``checkout`` is a folder with another release."""
    with tempfile.NamedTemporaryFile("r") as report:
        command = [
            sys.executable,
            "-S",
            "-c",
            _LAUNCH,
            sys.executable,
            "-c",
            _COMMAND,
            report.name,
            *map(str, arguments),
        ]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=checkout, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        seconds = time.perf_counter() - start
        if done.returncode:
            raise RuntimeError(done.stderr)
        own_cpu, workers_cpu, *peaks = json.load(report)
    return Used(seconds, own_cpu, workers_cpu, *(peak / (1e6 if sys.platform == "darwin" else 1e3) for peak in peaks))


def write_shards(folder, documents, count, shards, name="{:04}.jsonl.zst"):
    for shard in range(shards):
        with xopen(folder / name.format(shard), "w", threads=0) as file:
            some = islice(documents, -(-count // shards))
            file.writelines(json.dumps({"id": key, "text": text}) + "\n" for key, text in some)


def write_parquet(folder):
    import pyarrow.parquet

    ids, texts = zip(*corpora.natural(_LONG, 500), strict=True)
    pyarrow.parquet.write_table(pyarrow.table({"id": ids, "text": texts}), folder / "all.parquet")


def write_files(folder):
    for key, text in corpora.natural(20_000, 500):
        (folder / f"{key}.txt").write_text(text)


def with_paragraphs(count):
    """Each text of 500 words gets a paragraph for every 60, and every other one a footer with a changing day."""
    for number, (key, text) in enumerate(corpora.natural(count, 500)):
        words = text.split()
        paragraphs = [" ".join(words[start : start + 60]) for start in range(0, len(words), 60)]
        if number % 2:
            footer = " ".join(f"site{number % 500}word{word}" for word in range(30))
            paragraphs.append(f"{footer} day{number % 365}")
        yield key, "\n\n".join(paragraphs)


INPUTS = {
    "16 shards": lambda folder: write_shards(folder, corpora.natural(_LONG, 500), _LONG, 16),
    "2,000 shards": lambda folder: write_shards(folder, corpora.natural(_LONG, 500), _LONG, 2000),
    "one JSON Lines file": lambda folder: corpora.write(folder / "all.jsonl", corpora.natural(_LONG, 500)),
    "one Parquet file": write_parquet,
    "20,000 files": write_files,
    "1,000 rows": lambda folder: corpora.write(folder / "all.jsonl", corpora.natural(1000, 500)),
    "start": lambda folder: write_shards(folder, corpora.natural(2000, 500), 2000, 4, "{}.jsonl"),
    "a million copies": lambda folder: write_shards(
        folder, repeat(next(corpora.natural(1, 60))), 10**6, 16, "{:02}.jsonl"
    ),
    "a million short rows": lambda folder: write_shards(folder, corpora.natural(10**6, 60), 10**6, 16),
    "a million long rows": lambda folder: write_shards(folder, corpora.natural(10**6, 500), 10**6, 64),
    "ten million short rows": lambda folder: write_shards(folder, corpora.natural(10**7, 60), 10**7, 64),
}
_FOR_SPEED = list(INPUTS)[:6]
_FOR_THE_SERIAL_PART = list(INPUTS)[7:]


def prepared(data, name):
    folder = data / name
    if not folder.exists():
        draft = data / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        INPUTS[name](draft)
        draft.rename(folder)
    return folder


def clean(run, source, *options, checkout=None):
    shutil.rmtree(run.folder / "out", ignore_errors=True)
    os.sync()  # so that no run waits for the disk to catch up with the one before
    return lshdb("--db", run.url, "clean", source, "--output-dir", run.folder / "out", *options, checkout=checkout)


def medians(rounds, runs):
    """Of the seconds of each run. The runs alternate, so that a busy spell of the machine slows them all."""
    results = [[run and run().seconds for run in runs] for _ in range(rounds)]
    return [statistics.median(seconds) if seconds[0] else None for seconds in zip(*results, strict=True)]


@click.command("workers")
@click.option("--data", type=click.Path(path_type=Path, resolve_path=True), help="Keeps the inputs for the next run.")
@click.option("--only", type=click.Choice(list(INPUTS)), multiple=True)
@click.option("--release", type=click.Path(exists=True), help="A checkout of an earlier release, to run beside.")
@click.option("--rounds", default=3, show_default=True)
@click.option("--dask", is_flag=True, help="Also on a local Dask cluster of two workers.")
def cleaning(data, only, release, rounds, dask):
    """Clean inputs of many shapes with one worker and with two, and measure the coordinator."""
    with bench() as run, ExitStack() as stack:
        data = data or run.folder / "data"
        if dask:
            from distributed import LocalCluster

            cluster = stack.enter_context(
                LocalCluster(2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
            )
        rows = []
        for name in [name for name in _FOR_SPEED if name in only or not only]:
            source = prepared(data, name)
            old, one, two, on_dask = medians(
                rounds,
                [
                    release and (lambda source=source: clean(run, source, checkout=release)),
                    lambda source=source: clean(run, source, "--workers", 1),
                    lambda source=source: clean(run, source),
                    dask and (lambda source=source: clean(run, source, "--scheduler", cluster.scheduler_address)),
                ],
            )
            rows.append([name, old, one, two, on_dask, one / two, old and old / two])
        columns = ["input", "release, s", "one worker, s", "every core, s", "Dask, s", "gain", "on the release"]
        table("The whole process", columns, rows)

        start = min(
            (clean(run, prepared(data, "start"), "--workers", 2) for _ in range(5)), key=lambda used: used.own_cpu
        )
        rows = []
        for name in [name for name in _FOR_THE_SERIAL_PART if name in only or not only]:
            used = clean(run, prepared(data, name), "--workers", 2)
            serial = used.own_cpu - start.own_cpu
            cpu = used.own_cpu + used.workers_cpu
            megabytes = used.own_megabytes - start.own_megabytes
            rows.append([name, used.seconds, cpu, serial, 100 * serial / cpu, megabytes, used.worker_megabytes])
        columns = ["input", "s", "CPU, s", "coordinator, s", "%", "coordinator, MB", "worker, MB"]
        table(
            f"Two workers. The coordinator's start is left out: {start.own_cpu:.2f} s, {start.own_megabytes:.0f} MB",
            columns,
            rows,
        )


@click.command("annotating")
@click.argument("sources", nargs=-1, type=click.Path(exists=True, resolve_path=True))
@click.option("--documents", default=50_000, show_default=True, help="Seeded ones; ten times as many are run too.")
@click.option("--rounds", default=3, show_default=True)
def annotating(sources, documents, rounds):
    """What --annotate and --paragraphs add to the time and the memory of a plain clean."""
    with bench() as run:
        seeded = {count: run.folder / f"{count:,} seeded" for count in (documents, 10 * documents) if count}
        for count, folder in seeded.items():
            folder.mkdir()
            write_shards(folder, with_paragraphs(count), count, 16)
        rows = []
        for source in [*sources, *seeded.values()]:
            options = ([], ["--annotate"], ["--paragraphs"])
            results = [[clean(run, source, *option) for option in options] for _ in range(rounds)]
            plain, *others = (statistics.median(used.seconds for used in same) for same in zip(*results, strict=True))
            megabytes = [max(used.own_megabytes, used.worker_megabytes) for used in results[0]]
            rows.append([Path(source).name, plain, *(seconds / plain for seconds in others), *megabytes])
        columns = ["input", "plain, s", "--annotate, times", "--paragraphs, times", "plain, MB", "MB", "MB"]
        table("The whole process on every core; the memory is that of the largest process", columns, rows)


@click.command("adding-workers")
@click.argument("sources", nargs=-1, type=click.Path(exists=True, resolve_path=True))
@click.option("--code", multiple=True, type=click.Path(exists=True, resolve_path=True), help="A folder of source code.")
@click.option("--release", type=click.Path(exists=True), help="A checkout of an earlier release, to run beside.")
@click.option("--rounds", default=3, show_default=True)
def adding(sources, code, release, rounds):
    """Add each source to an empty collection, with one worker and with every core."""

    def add(source, *options, checkout=None):
        with bench() as run:
            run.db.sql("DROP SCHEMA lshdb CASCADE")  # Each release makes its own.
            lshdb("--db", run.url, "migrate", checkout=checkout)
            return lshdb("--db", run.url, "add", "c", source, "--skip-bad", *options, checkout=checkout)

    rows = []
    for arguments in [*([source] for source in sources), *([source, "--unit", "code"] for source in code)]:
        old, one, every = medians(
            rounds,
            [
                release and (lambda arguments=arguments: add(*arguments, checkout=release)),
                lambda arguments=arguments: add(*arguments, "--workers", 1),
                lambda arguments=arguments: add(*arguments),
            ],
        )
        rows.append([Path(arguments[0]).name, old, one, every, one / every, old and old / every])
    table(
        "The whole process", ["source", "release, s", "one worker, s", "every core, s", "gain", "on the release"], rows
    )
