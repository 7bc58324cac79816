"""Weights, containment and nearest neighbours, beside datasketch's indexes for them."""

import random
import statistics
from functools import partial
from itertools import islice
from pathlib import Path

import click
import numpy as np

from benchmarks import corpora
from benchmarks.harness import bench, median_ms, table, timed

_ITEMS = 20_000
_QUERIES = 300


def baskets(count):
    """Of 10 to 50 items with Zipf frequencies. A fifth are earlier ones with other quantities."""
    generator, made = np.random.default_rng(1), []
    for _ in range(count):
        if made and generator.random() < 0.2:
            items, spread = made[generator.integers(len(made))], generator.random() * 0.4
            made.append({item: round(weight * generator.lognormal(0, spread), 3) for item, weight in items.items()})
        else:
            chosen = (_ITEMS ** generator.random(generator.integers(10, 51))).astype(int).tolist()
            made.append({item: round(0.1 + generator.lognormal(), 3) for item in chosen})
    return [(str(at), items) for at, items in enumerate(made)]


def _trial(name, rate, search, queries, truth):
    """``truth`` has each query's matches. A query's own document is too easy to count."""
    times, answers = zip(*(timed(partial(search, content)) for _, content in queries), strict=True)
    found, wanted = (
        [set(ids) - {key} for (key, _), ids in zip(queries, lists, strict=True)] for lists in (answers, truth)
    )
    right = sum(map(len, map(set.intersection, found, wanted)))
    shares = (f"{right / max(sum(map(len, sets)), 1):.3f}" for sets in (wanted, found))
    return name, rate, 1000 * statistics.median(times), *shares


def _ids(matches):
    return [match.id for match in matches]


def _compare(title, rows):
    ours, theirs = rows[0], rows[-1]
    ratios = ("times better", ours[1] / theirs[1], theirs[2] / ours[2], "", "")
    table(title, ["system", "added/s", "search, ms", "recall", "precision"], [*rows, ratios])


@click.command("weighted")
@click.option("--documents", default=100_000)
def weighted(documents):
    """Seeded baskets, beside WeightedMinHash + Redis at the same bands."""
    from benchmarks import systems

    records = baskets(documents)
    queries = random.Random(0).sample(records, min(documents, 10 * _QUERIES))
    with bench() as run:
        seconds = run.command("add", "sets", corpora.write(run.folder / "sets.jsonl", records), "--weighted").seconds
        sets = run.db["sets"]
        truth = list(map(_ids, sets.search_many([items for _, items in queries], exact=True)))
        run.settle()
        rows = [_trial("lshdb", documents / seconds, lambda items: _ids(sets.search(items)), queries, truth)]
        with systems.redis_server(run.folder) as socket:
            peer = systems.Weighted(socket, sets.settings.banding, _ITEMS)
            rate = documents / timed(partial(peer.add, records))[0]
            rows.append(_trial(peer.name, rate, peer.search, queries, truth))
    _compare(f"{documents:,} weighted sets", rows)


@click.command("containment")
@click.argument("file", required=False)
@click.option("--documents", default=5000, help="The peer takes some minutes for each 10,000.")
def containment(file, documents):
    """Stretches of stored texts, beside LSH Ensemble + Redis."""
    from benchmarks import systems

    texts = list(corpora.read(file, documents) if file else corpora.natural(documents, 60))
    long = [(key, words) for key, text in texts if len(words := text.split()) >= 20]
    queries = [(key, " ".join(words[len(words) // 3 :][:50])) for key, words in random.Random(0).sample(long, _QUERIES)]
    with bench() as run:
        path = corpora.write(run.folder / "texts.jsonl", texts)
        seconds, stored = run.command("add", "texts", path, "--containment").seconds, run.db["texts"]
        # A pass over every set, which the postings have no part in.
        (scanned := run.db.create("scanned")).add(texts)
        truth = list(map(_ids, scanned.search_many([text for _, text in queries], measure="containment")))
        run.settle()
        search = partial(stored.search, measure="containment")
        rows = [_trial("lshdb", len(texts) / seconds, lambda text: _ids(search(text)), queries, truth)]
        with systems.redis_server(run.folder) as socket:
            peer = systems.Ensemble(socket)
            rate = len(texts) / timed(partial(peer.add, texts))[0]
            rows.append(_trial(peer.name, rate, peer.search, queries, truth))
    _compare(f"Containment of 0.8 in {len(texts):,} texts", rows)


@click.command("nearest")
@click.argument("file", required=False)
@click.option("--documents", type=int, help="[default: all of the file, or a million]")
def nearest(file, documents):
    """The ten nearest, with every shingle indexed and by a scan."""
    rows = []
    with bench() as run:
        source = corpora.read(file, documents) if file else corpora.natural(documents or 1_000_000, 40)
        path = corpora.write(run.folder / "texts.jsonl", source)
        for name, flags, count in [("scanned", [], 5), ("indexed", ["--containment"], _QUERIES)]:
            seconds, texts = run.command("add", name, path, *flags).seconds, run.db[name]
            run.settle()
            queries = [text for _, text in islice(corpora.read(path), 0, None, len(texts) // count)]
            times = [1000 * timed(partial(texts.search, text, top=10))[0] for text in queries]
            below = median_ms(partial(texts.search, threshold=0.5), queries)
            size = texts.stats().bytes_per_document
            rows.append((name, len(texts) / seconds, size, statistics.median(times), statistics.mean(times), below))
            run.db.drop(name)
            run.db.vacuum()
    table("One search", ["", "added/s", "bytes/document", "top 10, ms", "mean", "threshold 0.5, ms"], rows)


@click.command("binaries")
@click.argument("folder", default="/usr/bin", type=click.Path(path_type=Path))
def binaries(folder):
    """All exact pairs of the first 250 programs of 20 to 600 kB."""
    files = [file for file in sorted(folder.iterdir()) if file.is_file() and not file.is_symlink()]
    files = [file for file in files if 20_000 < file.stat().st_size < 600_000][:250]
    with bench() as run:
        rows = [("add", *run.command("add", "files", *files, "--unit", "byte", "--no-text"))]
        for options in ["--exact --threshold 0.001", "--exact --threshold 0.1", "--exact --threshold 0.5", "--top 3"]:
            rows.append((f"pairs {options}", *run.command("pairs", "files", *options.split())))
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    table(f"{len(files)} files of {megabytes:.0f} MB", ["command", "seconds", "peak MB"], rows)


@click.command("loose")
@click.argument("file")
@click.option("--documents", default=16_000)
def loose(file, documents):
    """Character shingles at a threshold of 0.3, where most documents share a band."""
    with bench() as run:
        path = corpora.write(run.folder / "texts.jsonl", corpora.read(file, documents))
        rows = [("add", *run.command("add", "texts", path, "--unit", "char", "--threshold", "0.3"))]
        rows += [
            (f"pairs {' '.join(options)}", *run.command("pairs", "texts", *options)) for options in ([], ["--top", "5"])
        ]
    table(f"{documents:,} texts", ["command", "seconds", "peak MB"], rows)


@click.command("linkage")
@click.argument("files", nargs=3)
def linkage(files):
    """Two tables and their true links: what tune advises, and the F1 of the one-to-one pairs then."""
    import lshdb

    with bench() as run:
        for name, file in zip("ab", files, strict=False):
            run.db.create(name).add(lshdb.read(file, text_field="*"))
        truth = set(lshdb.read_pairs(files[2]))
        seconds, tuning = timed(partial(run.db["a"].tune, truth=truth, against="b"))
        run.command(*tuning.command.split()[1:])
        found = {pair[:2] for pair in run.db["a"].pairs(against="b", one_to_one=True)}
    row = (
        tuning.command,
        seconds,
        f"{tuning.trials[0].f1:.4f}",
        f"{2 * len(found & truth) / (len(found) + len(truth)):.4f}",
    )
    table("Record linkage", ["advice", "tune, s", "F1 foretold", "F1"], [row])
