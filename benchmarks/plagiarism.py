"""What passages cost."""

import random
import statistics

import click

import lshdb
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
            size = stored.stats().bytes_per_document
            run.db.vacuum()
            loads.append([" ".join(options) or "plain", seconds, size, stored.stats().bytes_per_document])
            for kind, shape in kinds.items() if options else ():
                essays = [essay(*shape) for _ in range(31)]
                sources = statistics.median(len({passage.id for passage in stored.passages(text)}) for text in essays)
                summing = median_ms(
                    lambda text, stored=stored: list(stored.passages_from([text], summary=True)), essays
                )
                checks.append(
                    [kind, sources, median_ms(stored.search, essays), median_ms(stored.passages, essays), summing]
                )
            if options:
                _edited_copies(stored, corpus, generator)
    table(f"{len(corpus):,} documents", ["collection", "add, s", "bytes/document", "after vacuum"], loads)
    table(
        "Essays of 1,000 words, medians",
        ["essay", "sources found", "search, ms", "passages, ms", "summary, ms"],
        checks,
    )
    with bench() as run:
        path = corpora.write(run.folder / "some.jsonl", generator.sample(corpus, 2000))
        run.command("add", "some", path, "--passages", "--ids", "by-file")
        seconds = [
            run.command("passages", "some", "--from", path, "--ids", "by-file", *more).seconds
            for more in ([], ["--summary"])
        ]
    table("2,000 documents against each other", ["every passage, s", "--summary, s"], [seconds])


def _edited_copies(stored, corpus, generator):
    """100 words with every sixth changed, among as many others."""
    filler, shares = " ".join(f"filler{number}" for number in range(50)), []
    for key, text in generator.sample([document for document in corpus if len(document[1].split()) > 400], 300):
        words = text.split()
        start = generator.randrange(len(words) - 100)
        copy = " ".join(word if at % 6 != 5 else "other" for at, word in enumerate(words[start : start + 100]))
        found = [passage for passage in stored.passages(f"{filler} {copy} {filler}") if passage.id == key]
        covered = {at for passage in found for at in range(passage.query_start, passage.query_end)}
        shares.append(len(covered) / len(copy))
    row = [
        len(shares),
        sum(share > 0 for share in shares),
        sum(share >= 0.75 for share in shares),
        statistics.median(shares),
    ]
    table(
        "Passages of 100 words with every sixth changed", ["planted", "found", "0.75 or more covered", "median"], [row]
    )


@click.command("strangers")
@click.argument("file")
def strangers(file):
    """How many random pairs of a file's lines, each an id and a text, share a passage."""
    with open(file) as lines:
        texts, generator = [line.partition(" ")[2] for line in lines], random.Random(0)
    pairs = [generator.sample(texts, 2) for _ in range(30_000)]
    flagged = [sum(bool(lshdb.shared_passages(*pair, max_gap=gap)) for pair in pairs) for gap in (0, None)]
    table("Random pairs", ["pairs", "share a verbatim run", "share a passage"], [[len(pairs), *flagged]])
