"""lshdb beside its peers."""

import random
import statistics
from contextlib import nullcontext
from functools import partial
from itertools import combinations, islice
from typing import NamedTuple

import click

from benchmarks import corpora
from benchmarks.harness import bench, median_ms, table, timed
from lshdb.sketch.minhash import signatures
from lshdb.sketch.shingles import shingle

_QUERIES = 3000
_QUERIES_A_TURN = 300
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
        ours = _Trial(lambda text: [match.id for match in corpus.search(text)], texts, truth)
        pairs_seconds, size = run.command("pairs", "corpus").seconds, corpus.stats().bytes_per_document
        rows = []
        makers = {
            "datasketch": lambda: systems.datasketch(run.folder, banding),
            "datasketch-default": lambda: systems.datasketch(run.folder, None),
            "pg_trgm": lambda: nullcontext(systems.Trigrams(run.url)),
            "rensa": lambda: nullcontext(systems.Rensa(banding)),
            "gaoya": lambda: nullcontext(systems.Gaoya(banding)),
        }
        peers = sorted(set(peers), key=_PEERS.index)
        for name in peers:
            run.settle()
            with makers[name]() as peer:
                adding = timed(lambda peer=peer: peer.add(corpora.read(path)))[0]
                theirs = _Trial(peer.search, texts, truth)
                # A shared machine's speed changes from second to second, so lshdb takes turns with the first peer.
                while not (ours.done and theirs.done):
                    ours.take_turn()
                    theirs.take_turn()
                held = peer.bytes() // count if hasattr(peer, "bytes") else None
                rows.append(theirs.row(peer.name, count / adding, statistics.mean(theirs.times) * count, held))
        rows.insert(0, ours.row("lshdb", count / seconds, pairs_seconds, size))
        many_ms = 1000 * timed(lambda: corpus.search_many(texts))[0] / len(texts)
        columns = ["system", "added/s", "search, ms", "all pairs, s", "bytes/document", "recall", "precision"]
        table(f"{count:,} documents of {file or f'about {words} words'}", columns, rows)
        sample = [text for _, text in corpora.read(path, 20_000)]
        sketching = timed(lambda: signatures(shingle(sample, "word", 3).shingles, banding.num_perm))[0]
        in_rust = timed(lambda: systems.Rensa(banding).sketch(sample))[0]
        ratios = [("text to signatures, against rensa", in_rust / sketching)]
        if "datasketch" in peers:
            us, them = rows[:2]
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


class _Trial:
    """One system's searches, each text once. Matches with an identical set are too easy to count."""

    def __init__(self, search, texts, truth):
        self._search, self._texts, self._truth = search, texts, truth
        self.times, self._found, self._wanted, self._reported = [], 0, 0, 0

    @property
    def done(self):
        return len(self.times) == len(self._texts) or (len(self.times) >= 5 and sum(self.times) > _QUERY_SECONDS)

    def take_turn(self):
        if not self.times:
            median_ms(self._search, self._texts[:3])
        for _ in range(_QUERIES_A_TURN):
            if self.done:
                return
            scores = self._truth[len(self.times)]
            seconds, answer = timed(partial(self._search, self._texts[len(self.times)]))
            self.times.append(seconds)
            near = {key for key, score in scores.items() if score < 1}
            answer = set(answer) - (scores.keys() - near)
            self._found += len(answer & near)
            self._wanted += len(near)
            self._reported += len(answer)

    def row(self, system, added_per_second, all_pairs_seconds, size):
        shares = (f"{self._found / total:.3f}" if total >= 20 else "" for total in (self._wanted, self._reported))
        return Row(system, added_per_second, 1000 * statistics.median(self.times), all_pairs_seconds, size, *shares)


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
