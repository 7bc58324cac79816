"""The long runs of the crash and turnover tests."""

from collections import Counter

import click

from benchmarks import corpora
from benchmarks.harness import bench, median_ms, table
from tests.crashes import crash_rounds


@click.command("durability")
@click.option("--rounds", default=50)
@click.option("--documents", default=50_000, help="For the turnovers.")
def main(rounds, documents):
    """Crash writes and verify the result; then replace a corpus ten times."""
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
            if turn in (0, 10):
                run.db.vacuum()
                run.settle()
                rows.append(
                    [
                        turn,
                        corpus.stats().bytes_per_document,
                        median_ms(corpus.search, [text for _, text in current[:3000]]),
                    ]
                )
        table(
            f"{documents:,} documents, vacuumed only at the start and the end",
            ["turnovers", "bytes/document", "search, ms"],
            rows,
        )
