"""lshdb beside its peers."""

import random
import statistics
from contextlib import nullcontext
from itertools import combinations, islice
from typing import NamedTuple

import click

from benchmarks import corpora
from benchmarks.harness import bench, median_ms, table, timed
from lshdb.sketch.minhash import signatures
from lshdb.sketch.shingles import shingle

_QUERIES = 3000
_QUERY_SECONDS = 10
_PEERS = ("datasketch", "datasketch-default", "pg_trgm", "rensa", "gaoya")


class Row(NamedTuple):
    system: str
    added_per_second: float
    search_ms: float
    all_pairs_seconds: float
    bytes_per_document: int | None
    recall: str
    precision: str


@click.command("peers")
@click.argument("file", required=False)
@click.option("--documents", type=int, help="[default: all of the file, or 100,000]")
@click.option("--words", default=60, help="Mean length in the seeded corpus.")
@click.option("--seed", default=1)
@click.option("--peer", "peers", multiple=True, type=click.Choice(_PEERS), default=_PEERS)
@click.option("--chart", metavar="FILE.svg")
def main(file, documents, words, seed, peers, chart):
    """Beside datasketch + Redis, pg_trgm, rensa and gaoya, on a JSON Lines file or a seeded corpus."""
    from benchmarks import systems

    with bench() as run:
        source = corpora.read(file, documents) if file else corpora.natural(documents or 100_000, words, seed)
        path = corpora.write(run.folder / "corpus.jsonl", source)
        seconds = run.command("add", "corpus", path).seconds
        corpus = run.db["corpus"]
        count, banding = len(corpus), corpus.settings.banding
        chosen = set(random.Random(0).sample(range(count), min(count, _QUERIES)))
        queries = [document for at, document in enumerate(corpora.read(path)) if at in chosen]
        random.Random(0).shuffle(queries)
        texts = [text for _, text in queries]
        truth = [{match.id: match.similarity for match in found} for found in corpus.search_many(texts, exact=True)]
        run.settle()
        search_ms, _, *quality = _search(lambda text: [match.id for match in corpus.search(text)], texts, truth)
        many_ms = 1000 * timed(lambda: corpus.search_many(texts))[0] / len(texts)
        pairs_seconds = run.command("pairs", "corpus").seconds
        rows = [Row("lshdb", count / seconds, search_ms, pairs_seconds, corpus.stats().bytes_per_document, *quality)]
        makers = {
            "datasketch": lambda: systems.datasketch(run.folder, banding),
            "datasketch-default": lambda: systems.datasketch(run.folder, None),
            "pg_trgm": lambda: nullcontext(systems.Trigrams(run.url)),
            "rensa": lambda: nullcontext(systems.Rensa(banding)),
            "gaoya": lambda: nullcontext(systems.Gaoya(banding)),
        }
        for name in peers:
            run.settle()
            with makers[name]() as peer:
                adding = timed(lambda peer=peer: peer.add(corpora.read(path)))[0]
                median, mean, *quality = _search(peer.search, texts, truth)
                size = peer.bytes() // count if hasattr(peer, "bytes") else None
                rows.append(Row(peer.name, count / adding, median, mean * count / 1000, size, *quality))
        columns = ["system", "added/s", "search, ms", "all pairs, s", "bytes/document", "recall", "precision"]
        table(f"{count:,} documents of {file or f'about {words} words'}", columns, rows)
        sample = [text for _, text in corpora.read(path, 20_000)]
        ours = timed(lambda: signatures(shingle(sample, "word", 3).shingles, banding.num_perm))[0]
        theirs = timed(lambda: systems.Rensa(banding).sketch(sample))[0]
        ratios = [("text to signatures, against rensa", theirs / ours)]
        if "datasketch" in peers:
            us, them = rows[0], rows[1 + peers.index("datasketch")]
            ratios += [
                ("add", us.added_per_second / them.added_per_second),
                ("search", them.search_ms / us.search_ms),
                (f"search_many ({many_ms:.3g} ms a query)", them.search_ms / many_ms),
                ("all pairs", them.all_pairs_seconds / us.all_pairs_seconds),
                ("Redis's memory to lshdb's disk", them.bytes_per_document / us.bytes_per_document),
            ]
        sets = [set(systems.shingles(text)) for text in sample[:700]]
        loop = timed(lambda: [len(a & b) / len(a | b) for a, b in islice(combinations(sets, 2), 100_000)])[0]
        ratios.append(
            (
                "add and pairs, against a loop over all pairs",
                loop / 1e5 * count * (count - 1) / 2 / (seconds + pairs_seconds),
            )
        )
        table("Times better; against datasketch at lshdb's bands unless stated", ["measure", "ratio"], ratios)
    if chart:
        _draw(rows, chart)


def _search(search, texts, truth):
    """Median and mean milliseconds, recall and precision. Matches with an identical set are too easy to count."""
    times, found, wanted, reported = [], 0, 0, 0
    median_ms(search, texts[:3])
    for text, scores in zip(texts, truth, strict=True):
        seconds, answer = timed(lambda text=text: search(text))
        times.append(seconds)
        near = {key for key, score in scores.items() if score < 1}
        answer = set(answer) - (scores.keys() - near)
        found, wanted, reported = found + len(answer & near), wanted + len(near), reported + len(answer)
        if len(times) >= 5 and sum(times) > _QUERY_SECONDS:
            break
    shares = (f"{found / total:.3f}" if total >= 20 else "" for total in (wanted, reported))
    return 1000 * statistics.median(times), 1000 * statistics.mean(times), *shares


def _draw(rows, file):
    from matplotlib import pyplot

    pyplot.rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(1, 3, figsize=(10.5, 2.8), sharey=True, layout="constrained")
    names = [f"{row.system}\nrecall {row.recall or '?'}, precision {row.precision or '?'}" for row in rows]
    titles = [
        "Documents added a second (more is better)",
        "One search, ms (less is better)",
        "All pairs, s (less is better)",
    ]
    for column, (axis, title) in enumerate(zip(axes, titles, strict=True), 1):
        values = [row[column] for row in rows]
        bars = axis.barh(names, values, color=["#2f5fd0", *["#aab2c2"] * (len(rows) - 1)], log=True)
        axis.bar_label(
            bars, [f"{value:,.0f}" if value >= 100 else f"{value:.2g}" for value in values], padding=3, fontsize=8
        )
        axis.set_title(title, fontsize=9)
        axis.set_xlim(min(values) / 3, max(values) * 8)
        axis.tick_params(labelsize=8)
        axis.spines[["top", "right"]].set_visible(False)
    axes[0].invert_yaxis()
    figure.savefig(file, metadata={"Date": None})
