"""A corpus that runs for years: written only through SQL, expired oldest first, and watched by a monitor."""

import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import click
import numpy as np
import psycopg
from psycopg.conninfo import make_conninfo

import lshdb
from benchmarks import corpora
from benchmarks.harness import bench, median_ms, table, timed
from lshdb.postgres.connecting import machine
from tests.servers import standby_of

_WORDS = 40
# Every tenth text is that of the fifth before it, with another last word.
_APPLICATION = """
CREATE SEQUENCE numbers;
CREATE FUNCTION text_of(number bigint) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT string_agg('w' || abs(hashint8(64 * CASE WHEN number % 10 = 0 AND word < 40 THEN number - 5 ELSE number END
        + word) % 50000), ' ')
    FROM generate_series(1, 40) AS word
$$
"""
_WRITER = r"""
SELECT nextval('numbers') AS number \gset
SELECT lshdb.add('texts', :number::bigint, text_of(:number)), lshdb.remove('texts', :number::bigint - :live);
"""
_SIZE = """
SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
WHERE relnamespace = 'lshdb'::regnamespace AND relkind = 'r'
"""
_SEARCH = "SELECT count(*) FROM lshdb.search('texts', text_of((SELECT last_value FROM numbers) - %s))"


@click.command("turnover")
@click.option("--documents", default=100_000, show_default=True, help="How many each turnover replaces.")
@click.option("--packed", default=0, help="Start from so many that a load has packed, and keep so many.")
@click.option("--turnovers", default=10, show_default=True)
def turnover(documents, packed, turnovers):
    """pgbench adds a document and removes the oldest, while a reader searches. Only autovacuum helps."""
    live = packed or documents
    with bench() as run:
        run.db.sql(_APPLICATION)
        texts = run.db.create("texts")
        (run.folder / "writer.sql").write_text(_WRITER)
        if packed:
            query = f"SELECT n AS id, text_of(n) AS text FROM generate_series(1, {packed}) n"
            texts.add(lshdb.read_query(run.url, query))
            run.db.sql(f"SELECT setval('numbers', {packed})")
        else:
            _write(run, documents, live)

        rows = []
        for number in range(1, turnovers + 1):
            with _calling(run.url, _SEARCH, lambda generator: [int(generator.integers(live))], rest=0.05) as searches:
                milliseconds = _write(run, documents, live)
            rows.append([number, run.db.sql(_SIZE).rows[0][0] / 1e6, milliseconds, 1000 * np.median(searches)])
            click.echo(rows[-1], err=True)
        table(f"With {live:,} live documents", ["turnover", "MB", "an add and a remove, ms", "a search, ms"], rows)

        add = "SELECT lshdb.add('texts', n, text_of(n)) FROM nextval('numbers') n"
        with _calling(run.url, add, lambda _: [], rest=0.01) as writes:
            seconds = timed(run.db.vacuum)[0]
        row = [seconds, max(writes), run.db.sql(_SIZE).rows[0][0] / 1e6, len(run.db.check())]
        table("Then lshdb vacuum", ["seconds", "longest wait of a writer, s", "MB", "problems that check finds"], [row])


def _write(run, count, live):
    """Return the mean milliseconds of a transaction."""
    options = ["-n", "-M", "prepared", "-t", str(count), "-D", f"live={live}", "-f", run.folder / "writer.sql"]
    done = subprocess.run([machine.newest_programs() / "pgbench", *options, run.url], capture_output=True, check=True)
    return float(re.search(rb"latency average = ([\d.]+)", done.stdout)[1])


@contextmanager
def _calling(url, statement, parameters, rest):
    """A thread runs the statement again and again. Gives the list of the seconds that each call took."""
    has_ended = threading.Event()
    seconds = []

    def call():
        generator = np.random.default_rng(1)
        with psycopg.connect(url, autocommit=True) as connection:
            while not has_ended.wait(rest):
                seconds.append(timed(lambda: connection.execute(statement, parameters(generator)))[0])

    with ThreadPoolExecutor(1) as thread:
        calling = thread.submit(call)
        try:
            yield seconds
        finally:
            has_ended.set()
        calling.result()


@click.command("expiry")
@click.option("--members", default=[10_000, 100_000], multiple=True, show_default=True)
def expiry(members):
    """Remove one cluster's members oldest first, through SQL."""
    stem = " ".join(corpora.random_words(np.random.default_rng(4), _WORDS))
    remove = "SELECT lshdb.remove('texts', %s)"
    rows = []
    for count in members:
        for kind, ending in (("near-copies", "n{}"), ("exact copies", "")):
            with bench() as run, psycopg.connect(run.url, autocommit=True) as connection:
                run.db.create("texts").add((number, f"{stem} {ending.format(number)}") for number in range(count))
                run.settle()
                first = median_ms(lambda number: connection.execute(remove, [number]), range(100))
                rest = f"SELECT count(lshdb.remove('texts', n)) FROM generate_series(100, {count - 1}) n"
                seconds = timed(lambda rest=rest: connection.execute(rest))[0]
                rows.append([f"{count:,} {kind}", first, 1000 * seconds / (count - 100)])
    table("Milliseconds for each", ["cluster", "the first hundred", "all the others, in one transaction"], rows)


def time_health(run):
    """For ``growth``: lshdb.health, with another collection whose follower is 200,000 changes behind."""
    run.db.sql("CREATE TABLE notes (id integer, text text)")
    run.db.create("notes").follow("notes", once=True)
    run.db.sql("INSERT INTO notes SELECT n, 'a note' FROM generate_series(1, 200000) n")
    rows = []
    with standby_of(run.url) as host:
        for place, url in (("primary", run.url), ("standby", make_conninfo(run.url, host=host))):
            with psycopg.connect(url, autocommit=True) as connection:
                query = partial(connection.execute, prepare=False)
                first = median_ms(query, ["TABLE lshdb.health"])
                rows.append([place, first, median_ms(query, ["TABLE lshdb.health"] * 50)])
    table("lshdb.health, ms", ["", "on a new connection", "later"], rows)


@click.command("transactions")
def transactions():
    """What savepoints, SERIALIZABLE and a second load cost, and the WAL of a small write."""
    with bench() as run, psycopg.connect(run.url, autocommit=True) as connection:
        rows = [[count, _in_savepoints(run, connection, count)] for count in (200, 800, 3200)]
        table("Copies of one text, each added in a savepoint", ["copies", "s"], rows)

        run.db.create("texts").add(corpora.natural(100_000, _WORDS))
        run.db.vacuum()
        rows = [["just after vacuum", _failures(run.url, seed=2)]]
        run.settle()
        add = "SELECT lshdb.add('texts', %s, %s::text)"
        wal = [_wal(connection, add, list(corpora.natural(10_000, _WORDS, seed))) for seed in (3, 4, 5)]
        wal.append(_wal(connection, "SELECT lshdb.remove('texts', %s::text)", [[f"5-{n}"] for n in range(10_000)]))
        rows.append(["with 20,000 documents pending", _failures(run.url, seed=6)])
        table("Of 600 adds by four SERIALIZABLE writers", ["", "failed"], rows)
        table("WAL, kB", ["an add, just after a checkpoint", "later", "a remove"], [[wal[0], wal[2], wal[3]]])

    with bench() as run, ThreadPoolExecutor(2) as threads:
        halves = [corpora.write(run.folder / f"{n}.jsonl", corpora.natural(500_000, _WORDS, n)) for n in (1, 2)]
        in_turn = timed(lambda: [run.command("add", "first", half) for half in halves])[0]
        run.db.drop("first")
        run.db.vacuum(full=True)
        at_once = timed(lambda: list(threads.map(lambda half: run.command("add", "second", half), halves)))[0]
        table("Two loads of half a million, s", ["one after the other", "at once"], [[in_turn, at_once]])


def _in_savepoints(run, connection, count):
    run.db.create(str(count))

    def add_all():
        with connection.transaction():
            for number in range(count):
                with connection.transaction():
                    connection.execute("SELECT lshdb.add(%s, %s, 'one and the same text')", [str(count), number])

    return timed(add_all)[0]


def _failures(url, seed):
    def write(writer):
        failed = 0
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("SET default_transaction_isolation = serializable")
            for document in corpora.natural(150, _WORDS, 100 * seed + writer, copies=0):
                try:
                    connection.execute("SELECT lshdb.add('texts', %s, %s::text)", document)
                except psycopg.errors.SerializationFailure:
                    failed += 1
        return failed

    with ThreadPoolExecutor(4) as threads:
        return sum(threads.map(write, range(4)))


def _wal(connection, statement, calls):
    (start,) = connection.execute("SELECT pg_current_wal_insert_lsn()").fetchone()
    for parameters in calls:
        connection.execute(statement, parameters)
    (written,) = connection.execute("SELECT pg_current_wal_insert_lsn() - %s::pg_lsn", [start]).fetchone()
    return float(written) / len(calls) / 1000
