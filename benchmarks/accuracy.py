"""Answers on a real corpus against brute force, and the SQL sketch against Python's."""

import json
from collections import Counter, defaultdict

import click
import numpy as np
import psycopg
from scipy import sparse
from xopen import xopen

import lshdb
from benchmarks import corpora
from benchmarks.harness import bench, table
from lshdb.records.values import storable

_BLOCK = 500
_CHARACTERS_FOR_SQL = 2_000_000


def brute_force(sets, threshold):
    """Every pair's overlap, as a product of the characteristic matrix with itself."""
    columns = {}
    indexes = [columns.setdefault(shingle, len(columns)) for shingles in sets for shingle in shingles]
    sizes = np.array(list(map(len, sets)))
    matrix = sparse.csr_array((np.ones(len(indexes), np.int32), indexes, np.append(0, sizes.cumsum())))
    transposed, pairs = matrix.T.tocsr(), {}
    for start in range(0, len(sets), _BLOCK):
        shared = (matrix[start : start + _BLOCK] @ transposed).tocoo()
        a, b = shared.row + start, shared.col
        scores = shared.data / (sizes[a] + sizes[b] - shared.data)
        wanted = (a < b) & (scores >= threshold)
        pairs.update(
            zip(zip(a[wanted].tolist(), b[wanted].tolist(), strict=True), scores[wanted].tolist(), strict=True)
        )
    return pairs


_COVER = "I declare that this answer is my own work, and that I have named every source which I have used.\n\n"


@click.command("accuracy")
@click.argument("files", nargs=-1, required=True)
def main(files):
    """Recall, false pairs and wrong scores on JSON Lines files, at 0.8 and 0.5.

    The oracle's shingles are tuples of words, never hashed. Texts with no word are left out.
    """
    rows = []
    for file in files:
        with bench() as run, psycopg.connect(run.url, autocommit=True) as connection:
            firsts = {}
            for _, text in corpora.read(file):
                (words,) = connection.execute("SELECT lshdb.words(%s)", [storable(text)]).fetchone()
                if words:
                    firsts.setdefault(
                        frozenset(tuple(words[at : at + 3]) for at in range(max(len(words) - 2, 1))), text
                    )
            truth = brute_force(list(firsts), 0.5)
            for threshold in (0.8, 0.5):
                collection = run.db.create(str(threshold), threshold=threshold)
                collection.add(enumerate(firsts.values()))
                found = {(int(a), int(b)): score for a, b, score in collection.pairs()}
                true = {pair for pair, score in truth.items() if score >= threshold}
                wrong = sum(score != truth[pair] for pair, score in found.items() if pair in true)
                recall = f"{len(true & found.keys()) / len(true):.4f}" if true else ""
                rows.append(
                    [
                        file.rpartition("/")[2],
                        len(firsts),
                        str(threshold),
                        len(true),
                        recall,
                        len(found.keys() - true),
                        wrong,
                    ]
                )
            rows[-2].append(_sql_differences(run, connection, file))
            rows[-1].append(None)
    table(
        "Pairs of distinct sets",
        ["corpus", "sets", "threshold", "true pairs", "recall", "false pairs", "wrong scores", "SQL differs"],
        rows,
    )


def _sql_differences(run, connection, file):
    """In a sample: documents whose shingles or signature differ when SQL sketches them, plus searches that differ."""
    collection, documents = run.db.create("all"), list(corpora.read(file))
    documents = documents[:: 1 + sum(len(text) for _, text in documents) // _CHARACTERS_FOR_SQL]
    collection.add(documents)
    (sketches,) = connection.execute(
        """SELECT count(*) FROM lshdb.documents d LEFT JOIN lshdb.sketches s ON s.id = d.sketch,
               lshdb._shingle(lshdb._text_tokens(d.text, 'word'), 3) own
           WHERE d.collection = 'all'
           AND CASE WHEN s.id IS NULL THEN cardinality(own.shingles) > 0 ELSE
               (s.shingles, s.confirm, s.signature)
               <> (own.shingles, own.confirm, lshdb._minhash(own.shingles, 70)) END"""
    ).fetchone()
    texts = [storable(text) for _, text in documents[:: 1 + len(documents) // 500]]
    search = "SELECT * FROM lshdb.search('all', %s)"
    return sketches + sum(connection.execute(search, [text]).fetchall() != collection.search(text) for text in texts)


@click.command("essays")
@click.argument("file")
def essays(file):
    """Accuracy on Clough and Stevenson's answers, as JSON Lines with id, text, category and source_id."""
    with open(file) as lines:
        records = list(map(json.loads, lines))
    answers = [record for record in records if record.get("category") in ("cut", "light", "heavy", "non")]
    totals, rows = Counter(answer["category"] for answer in answers), []
    with bench() as run:
        for name, cover, template in [("as they are", "", None), ("with a cover sheet and --template", _COVER, _COVER)]:
            sources = run.db.create(name, passages=True)
            sources.add((record["id"], cover + record["text"]) for record in records if record not in answers)
            flagged = Counter(
                answer["category"]
                for answer in answers
                if any(
                    found.id == answer["source_id"]
                    for found in sources.passages(cover + answer["text"], template=template)
                )
            )
            score = 2 * (flagged.total() - flagged["non"]) / (flagged.total() + totals.total() - totals["non"])
            rows.append([name, *(f"{flagged[kind]} of {totals[kind]}" for kind in totals), f"{score:.4f}"])
    table("Answers that share a passage with their source", ["", *totals, "F1"], rows)


@click.command("programs")
@click.argument("file")
def programs(file):
    """On IR-Plag, as JSON Lines with task, level and text: how well similarity tells disguised from own work."""
    with xopen(file) as lines:
        records = list(map(json.loads, lines))
    originals = {record["task"]: record["text"] for record in records if record["level"] == "original"}
    scores = defaultdict(list)
    for record in records:
        found = lshdb.compare(originals[record["task"]], record["text"], unit="code", language="java")
        scores[record["task"], record["level"]].append(found.similarity)

    def area_under_curve(tasks, level):
        copied, own = (np.concatenate([scores[task, kind] for task in tasks]) for kind in (level, "independent"))
        return f"{(np.sign(copied[:, None] - own).mean() + 1) / 2:.3f}"

    levels = sorted({level for _, level in scores if level.startswith("L")})
    by_task = {level: np.mean([float(area_under_curve([task], level)) for task in originals]) for level in levels}
    table(
        "AUC of the similarity to the task's original",
        ["disguise", "mean of the tasks", "all tasks pooled"],
        [[level, f"{by_task[level]:.3f}", area_under_curve(originals, level)] for level in levels],
    )
