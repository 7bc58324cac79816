"""Each small call through Python, asyncio, SQL and the command line, near the server and away from it."""

import asyncio
import json
import random
import statistics
from functools import partial
from itertools import islice

import click
import psycopg

import lshdb
from benchmarks import corpora
from benchmarks.distance import five_milliseconds_away
from benchmarks.harness import bench, table, timed

_SECONDS_A_CELL = 0.4
# For a document that is stored by "add", and gone after "remove": the method's call, the statement and the command.
_CALLS = {
    "add": (lambda c, key, text: c.add([(key, text)]), "lshdb.add('c', %(key)s::text, %(text)s::text)", "add c {file}"),
    "search": (lambda c, key, text: c.search(text), "lshdb.search('c', %(text)s::text)", "search c --file {file}"),
    "search by id": (lambda c, key, text: c.similar_to(key), "lshdb.similar_to('c', %(key)s)", "search c --id {key}"),
    "top 10": (
        lambda c, key, text: c.search(text, top=10),
        "lshdb.search('c', %(text)s::text, top => 10)",
        "search c --file {file} --top 10",
    ),
    "containment": (
        lambda c, key, text: c.search(text, measure="containment"),
        "lshdb.search('c', %(text)s::text, measure => 'containment')",
        "search c --file {file} --measure containment",
    ),
    "get": (
        lambda c, key, text: c.get([key]),
        "lshdb.documents WHERE collection = 'c' AND id = %(key)s",
        "get c {key}",
    ),
    "update": (
        lambda c, key, text: c.update(key, {"seen": 1}),
        "lshdb.update('c', %(key)s::text, jsonb_build_object('seen', 1))",
        "update c {key} --set seen=1",
    ),
    "review": (
        lambda c, key, text: c.review([(key, "other", "different")]),
        "lshdb.review('c', %(key)s::text, 'other', 'different')",
        "review c {verdicts}",
    ),
    "remove": (lambda c, key, text: c.remove(key), "lshdb.remove('c', %(key)s::text)", "remove c {key}"),
    "gate": (
        lambda c, key, text: c.add([(key, text)], skip_duplicates=True),
        "lshdb.add('c', %(key)s::text, %(text)s::text, skip_duplicates => true)",
        "add c {file} --skip-duplicates",
    ),
    "gate over 30 days": (
        lambda c, key, text: c.add([(f"{key} again", text)], skip_duplicates=True, where="@added>now-30d"),
        "lshdb.add('c', %(key)s || ' again', %(text)s::text, '{}', true, since => now() - interval '30 days')",
        "add c {again} --skip-duplicates --where @added>now-30d",
    ),
}


@click.command("interfaces")
@click.argument("file")
@click.option("--stored", default=0, help="Seeded texts that the collection holds already.")
@click.option("--threshold", default=0.8)
def main(file, stored, threshold):
    """With the texts of a JSON Lines file. Up to 20,000 are loaded, and the calls are for others."""
    texts = list(corpora.read(file))
    random.Random(0).shuffle(texts)
    spare, rows = iter(texts[:1000]), {name: [name] for name in _CALLS}
    with bench() as run, five_milliseconds_away(run.url) as far:
        collection = run.db.create("c", threshold=threshold)
        collection.add(corpora.natural(stored, 40))
        collection.add([*texts[1000:21_000], ("other", "the other side of each verdict")])
        run.settle()
        for url in (run.url, far):
            for interface in (_python, _asyncio, _sql, partial(_commands, run._replace(url=url))):
                for name, milliseconds in interface(url, list(islice(spare, 100 if url is run.url else 12))).items():
                    rows[name].append(milliseconds)
        title = f"Medians in ms, on {len(collection):,} documents at {threshold}"
    columns = ["Python", "asyncio", "SQL", "command"]
    table(title, ["", *columns, *(f"{name}, 5 ms away" for name in columns)], rows.values())


def _medians(documents, run):
    """``run(call, key, text)`` makes one call. A slow one is made for only a few documents."""
    medians = {}
    for name, call in _CALLS.items():
        times = []
        for document in documents:
            times.append(timed(partial(run, call, *document))[0])
            if name != "add" and len(times) >= 3 and sum(times) > _SECONDS_A_CELL:
                break
        medians[name] = 1000 * statistics.median(times)
    return medians


def _python(url, documents):
    with lshdb.connect(url) as db:
        return _medians(documents, lambda call, *document, c=db["c"]: call[0](c, *document))


def _asyncio(url, documents):
    with asyncio.Runner() as runner:
        db = runner.run(lshdb.aio.connect(url).__aenter__())
        finish = runner.get_loop().run_until_complete
        medians = _medians(documents, lambda call, *document, c=db["c"]: finish(call[0](c, *document)))
        finish(db.close())
    return medians


def _sql(url, documents):
    with psycopg.connect(url, autocommit=True) as connection:

        def run(call, key, text):
            return connection.execute(f"SELECT * FROM {call[1]}", {"key": key, "text": text}).fetchall()

        return _medians(documents, run)


def _commands(run, url, documents):
    def command(call, key, text):
        files = {
            "file": corpora.write(run.folder / "one.jsonl", [(key, text)]),
            "again": corpora.write(run.folder / "again.jsonl", [(f"{key} again", text)]),
            "verdicts": run.folder / "verdicts.jsonl",
        }
        files["verdicts"].write_text(json.dumps({"id_a": key, "id_b": "other", "verdict": "different"}))
        run.command(*(word.format(key=key, **files) for word in call[2].split()))

    return _medians(documents[:3], command)
