"""The long runs of the crash and turnover tests."""

import subprocess
from collections import Counter
from contextlib import ExitStack

import click

import lshdb
from benchmarks import corpora
from benchmarks.harness import bench, median_ms, table
from tests.crashes import crash_rounds
from tests.servers import open_folder


@click.command("durability")
@click.option("--rounds", default=50)
@click.option("--documents", default=50_000, help="For the turnovers.")
@click.option("--full-disk", is_flag=True, help="Also fill a small tmpfs, which takes root on Linux.")
def main(rounds, documents, full_disk):
    """Crash writes and verify the result; then replace a corpus ten times."""
    if full_disk:
        _fill_a_disk()
    outcomes = Counter(crash_rounds(rounds, documents=6000))
    table(
        "Rounds that lost nothing",
        ["write", "fault", "cut short", "rounds"],
        [(*key[:2], "yes" if key[2] else "no", count) for key, count in sorted(outcomes.items())],
    )
    with bench() as run:
        corpus, rows = run.db.create("corpus"), []
        for turn in range(11):
            current = list(corpora.natural(documents, 60, seed=turn))
            corpus.sync(current, force=True)
            for vacuumed in (False, True) if turn in (0, 10) else ():
                if vacuumed:
                    run.db.vacuum()
                run.settle()
                searching = median_ms(corpus.search, [text for _, text in current[:3000]])
                rows.append([turn, "after" if vacuumed else "before", corpus.stats().bytes_per_document, searching])
        table(
            f"{documents:,} documents, vacuumed only at the start and the end",
            ["turnovers", "vacuum", "bytes/document", "search, ms"],
            rows,
        )


def _fill_a_disk():
    corpus, acknowledged = list(corpora.natural(100_000, 60)), [0]
    with open_folder() as folder, ExitStack() as stack:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=260m,mode=711", "tmpfs", folder], check=True)
        stack.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
        stack.callback(lshdb.PrivateServer(folder).stop)
        db = stack.enter_context(lshdb.connect(folder))
        texts = db.create("texts")
        try:
            texts.add(corpus, progress=lambda done, _: acknowledged.append(done))
        except lshdb.DatabaseError as error:
            print(f"After {acknowledged[-1]:,} documents: {error}")
        subprocess.run(["mount", "-o", "remount,size=2g", folder], check=True)
        assert acknowledged[-1] <= len(texts) < len(corpus)
        assert db.check() == []
        assert texts.add(corpus).unchanged >= acknowledged[-1]
        print(f"With room again: no damage, and a second run brought it to {len(texts):,}.")
