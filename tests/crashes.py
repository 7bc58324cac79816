"""Writes cut short by a killed client, a stopped server or a cut connection."""

import random
import subprocess
import sys
import time
from itertools import cycle, islice, product

import psycopg

import lshdb
from tests import oracle
from tests.servers import eventually, open_folder, postgres, temporary_server, unprivileged

# The last three batch as lshdb chooses, from a file in which most records are unchanged: their changes are held back.
WRITES = ("add", "sync", "remove", "rebuild", "add by default", "sync by default", "gate by default")
FAULTS = ("client killed", "server stopped", "connection cut")
_BATCH = 200
# It prints how many documents have been acknowledged.
_WRITER = f"""
import sys, pathlib, lshdb
from lshdb.index.postings import merging, store
url, write, path, busy = sys.argv[1:]
if busy == "True":  # every batch makes a run, and nearly every run a merge
    store.WORTH_A_RUN, merging.MOST_RUNS, merging.FEWEST_REMOVED = 1, 1, 1
texts = lshdb.connect(url)["texts"]
acknowledge = lambda done, _=None: print(done, flush=True)
acknowledge(0)
if write == "rebuild":
    texts.rebuild(threshold=0.7)
elif write == "remove":
    ids = [entry.id for entry in lshdb.read(path).entries("word", print)]
    for start in range(0, len(ids), {_BATCH}):
        texts.remove(ids[start : start + {_BATCH}])
        acknowledge(start + {_BATCH})
elif write == "gate by default":
    texts.add(pathlib.Path(path), skip_duplicates=True, progress=acknowledge)
elif write.endswith("by default"):
    getattr(texts, write.split()[0])(pathlib.Path(path), progress=acknowledge)
else:
    getattr(texts, write)(pathlib.Path(path), ids="last", batch_size={_BATCH}, progress=acknowledge)
"""


def crash_rounds(rounds, documents):
    """Yields (write, fault, whether the write was cut short) for each round that passed its checks."""
    generator = random.Random(0)
    base = oracle.texts(documents, seed=1)
    shifted = {f"d{at + documents // 3}": text for at, text in enumerate(oracle.texts(documents, seed=2).values())}
    edited = {key: f"{text} edited" if at % 9 == 0 else text for at, (key, text) in enumerate(base.items()) if at % 50}
    edited |= {f"n{at}": oracle.sentence(f"new {at}") for at in range(4 * documents)}
    with temporary_server() as server, open_folder() as folder:
        expected, durations = {}, {}

        def start(write, busy=False):
            writer = subprocess.Popen(
                [sys.executable, "-c", _WRITER, server.url, write, folder / "new.jsonl", str(busy)],
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            writer.stdout.readline()
            return writer

        def finish(write):
            writer, started = start(write), time.monotonic()
            writer.communicate()
            assert writer.returncode == 0
            return time.monotonic() - started

        db = lshdb.connect(server.folder)
        for fault, write in islice(cycle(product(FAULTS, WRITES)), rounds):
            new = edited if "default" in write else shifted
            oracle.write_jsonl(folder / "new.jsonl", new)
            if write not in expected:
                db.create("texts").add(base)
                durations[write], expected[write] = finish(write), oracle.state(db["texts"])
                db.drop("texts")
            texts = db.create("texts")
            texts.add(base)
            with start(write, busy=generator.random() < 0.6) as writer:
                time.sleep(generator.uniform(0.05, 0.6) * durations[write])
                _strike(fault, writer, server)
                acknowledged = list(new)[: int([0, *writer.communicate()[0].split()][-1])]
            server.start()
            eventually(lambda: db.sql("SELECT FROM pg_locks WHERE locktype = 'transactionid'").rows == [])
            stored = {document.id: document.text for document in texts}
            assert all(stored.get(key) == expected[write][0].get(key, [None])[0] for key in acknowledged)
            assert write == "gate by default" or all(
                stored.get(key) == (None if write == "remove" else new[key]) for key in acknowledged
            )
            assert all(text in (base.get(key), new.get(key)) for key, text in stored.items())
            assert all(
                key in stored
                for key in base
                if (key in new) != (write == "remove") or write.split()[0] in ("add", "rebuild", "gate")
            )
            assert db.check() == []
            finish(write)
            assert oracle.state(texts) == expected[write]
            db.drop("texts")
            assert db.sql("SELECT FROM lshdb.postings UNION SELECT FROM lshdb.pending_postings").rows == []
            yield write, fault, writer.returncode != 0
        db.close()


def _strike(fault, writer, server):
    if fault == "client killed":
        writer.kill()
    elif fault == "server stopped":
        postgres("pg_ctl", "stop", "-m", "immediate", "-D", server.folder / "postgres", **unprivileged())
    else:
        with psycopg.connect(server.url) as connection:
            connection.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'lshdb'"
            )
