"""``clean`` beside datatrove's MinHash pipeline, and ``--against`` beside a set of 8-grams."""

import random
import re
from itertools import islice

import click

import lshdb
from benchmarks import corpora
from benchmarks.harness import bench, process, table, timed

_SHARDS = 8
# Its four stages on two workers, with lshdb's shingles and bands.
_DATATROVE = """
import sys
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter

if __name__ == "__main__":
    source, work = sys.argv[1:]
    config = minhash.MinhashConfig(n_grams=3, num_buckets=14, hashes_per_bucket=5)
    writer = JsonlWriter(f"{work}/out", compression=None)
    stages = [
        (2, JsonlReader(source), minhash.MinhashDedupSignature(f"{work}/signatures", config=config)),
        (14, minhash.MinhashDedupBuckets(f"{work}/signatures", f"{work}/buckets", config=config)),
        (1, minhash.MinhashDedupCluster(f"{work}/buckets", f"{work}/remove", config=config)),
        (2, JsonlReader(source), minhash.MinhashDedupFilter(f"{work}/remove"), writer),
    ]
    for number, (tasks, *steps) in enumerate(stages):
        LocalPipelineExecutor(steps, tasks, min(tasks, 2), f"{work}/log{number}", start_method="fork").run()
"""


@click.command("clean")
@click.argument("files", nargs=-1)
@click.option("--documents", type=int, multiple=True, help="Also on this many seeded texts of 60 words; repeatable.")
@click.option("--datatrove", metavar="PYTHON", help="A Python that has datatrove[processing], orjson and spacy.")
def main(files, documents, datatrove):
    """Clean each corpus as eight shards of JSON Lines, and look for 10,000 of its own runs of words."""
    rows = []
    for name in [*files, *documents]:
        with bench() as run:
            count = name if isinstance(name, int) else sum(1 for _ in corpora.read(name))
            corpus = corpora.natural(name, 60) if isinstance(name, int) else corpora.read(name)
            (source := run.folder / "in").mkdir()
            for shard in range(_SHARDS):
                corpora.write(source / f"{shard}.jsonl", islice(corpus, -(-count // _SHARDS)))
            cost = run.command("clean", source, "--output-dir", run.folder / "out")
            row = [str(name).rpartition("/")[2], count / cost.seconds, cost.megabytes, *[None] * 5]
            if datatrove and count <= 300_000:
                (script := run.folder / "pipeline.py").write_text(_DATATROVE)
                theirs = process(datatrove, script, source, run.folder / "work").seconds
                row[3:5] = count / theirs, theirs / cost.seconds
            if count <= 300_000:
                row[5:] = _against(run, source, cost.seconds)
            rows.append(row)
    columns = ["corpus", "rows/s", "peak MB", "datatrove, rows/s", "times", "--against, s", "8-grams, s", "found"]
    table("The whole process", columns, rows)


def _against(run, source, plain_seconds):
    """Each question is a run of 6 to 40 words of one row, in upper case."""
    texts = [text for shard in sorted(source.iterdir()) for _, text in corpora.read(shard)]
    generator, planted = random.Random(0), {}
    for row in generator.sample(range(len(texts)), min(len(texts), 10_000)):
        words, size = texts[row].split(), generator.randint(6, 40)
        start = generator.randrange(max(len(words) - size, 0) + 1)
        if sum(bool(re.search(r"[^\W_]", word)) for word in words[start : start + size]) >= 6:
            planted[row] = " ".join(words[start : start + size]).upper()
    questions = corpora.write(run.folder / "questions.jsonl", planted.items())
    cost = run.command("clean", source, "--output-dir", run.folder / "out", "--against", questions)
    result = lshdb.clean([{"text": text} for text in texts], against=questions)
    found = planted.keys() & {dropped.row for dropped in result if dropped.reason == "contaminated"}

    def grams(text):
        words = re.findall(r"\w+", text.lower())
        return zip(*(words[at:] for at in range(8)), strict=False)

    def by_a_set():
        known = {gram for question in planted.values() for gram in grams(question)}
        return [not known.isdisjoint(grams(text)) for text in texts]

    return cost.seconds - plain_seconds, timed(by_a_set)[0], f"{len(found):,} of {len(planted):,}"
