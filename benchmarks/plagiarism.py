"""What passages cost."""

import random
import statistics

import click

from benchmarks import corpora
from benchmarks.harness import bench, median_ms, table


@click.command("passages")
@click.argument("file", required=False)
def main(file):
    """Check essays of 1,000 words against a JSON Lines file, or a seeded corpus."""
    corpus, generator = list(corpora.read(file) if file else corpora.natural(15_000, 700)), random.Random(0)
    words = [text.split() for _, text in corpus]

    prose = " ".join(text for _, text in corpora.natural(100, 100, seed=9)).split()

    def essay(excerpts, length, filling):
        """Excerpts of stored documents, filled up to 1,000 words with words drawn from these texts."""
        sources = generator.sample([text for text in words if len(text) > length], excerpts)
        starts = [generator.randrange(len(text) - length) for text in sources]
        copied = [word for text, start in zip(sources, starts, strict=True) for word in text[start : start + length]]
        return " ".join(
            copied + [generator.choice(generator.choice(filling) or prose) for _ in range(1000 - len(copied))]
        )

    kinds = {
        "a copied paragraph among unrelated words": (1, 100, [prose]),
        "all from one document": (1, 1000, []),
        "a copied paragraph among the corpus's words and URLs": (1, 100, words),
        "all from ten documents": (10, 100, []),
    }
    loads, checks = [], []
    for options in ([], ["--passages"]):
        with bench() as run:
            path = corpora.write(run.folder / "corpus.jsonl", corpus)
            seconds = run.command("add", "corpus", path, *options).seconds
            run.settle()
            stored = run.db["corpus"]
            loads.append([" ".join(options) or "plain", seconds, stored.stats().bytes_per_document])
            for kind, shape in kinds.items() if options else ():
                essays = [essay(*shape) for _ in range(31)]
                sources = statistics.median(len({passage.id for passage in stored.passages(text)}) for text in essays)
                searching, checking = median_ms(stored.search, essays), median_ms(stored.passages, essays)
                checks.append([kind, sources, searching, checking, checking / searching])
    table(f"{len(corpus):,} documents", ["collection", "add, s", "bytes/document"], loads)
    table("Essays of 1,000 words, medians", ["essay", "sources found", "search, ms", "passages, ms", "ratio"], checks)
