"""What passages cost."""

import random

import click

from benchmarks import corpora
from benchmarks.harness import bench, median_ms, table


@click.command("passages")
@click.argument("file", required=False)
def main(file):
    """Check essays of 1,000 words against a JSON Lines file, or a seeded corpus."""
    corpus, generator = list(corpora.read(file) if file else corpora.natural(15_000, 700)), random.Random(0)
    long = [words for words in (text.split() for _, text in corpus) if len(words) >= 300]

    def essay():
        """Ten excerpts of 100 words: all of it is copied."""
        starts = [(words, generator.randrange(len(words) - 100)) for words in generator.sample(long, 10)]
        return " ".join(word for words, start in starts for word in words[start : start + 100])

    essays, rows = [essay() for _ in range(101)], []
    for options in ([], ["--passages"]):
        with bench() as run:
            seconds = run.command("add", "corpus", corpora.write(run.folder / "corpus.jsonl", corpus), *options).seconds
            run.settle()
            stored = run.db["corpus"]
            checking = median_ms(stored.passages, essays) if options else None
            rows.append(
                [
                    " ".join(options) or "plain",
                    seconds,
                    stored.stats().bytes_per_document,
                    median_ms(stored.search, essays),
                    checking,
                ]
            )
    table(f"{len(corpus):,} documents", ["collection", "add, s", "bytes/document", "search, ms", "passages, ms"], rows)
