"""lshdb as a guest: of a server with its own rules, and of an application with its own state."""

import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import openpyxl
import psycopg
import pytest
import sqlalchemy
from psycopg.conninfo import conninfo_to_dict, make_conninfo

import lshdb
from lshdb.postgres.connecting import machine
from tests import oracle
from tests.oracle import sentence
from tests.servers import (
    in_time,
    open_folder,
    scratch_database,
    scratch_role,
)
from tests.sources.test_folders import write_pdf

TEXTS = oracle.texts(100)
ROOT = Path(__file__).parents[2]


def python(program, *arguments, **options):
    done = subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments)], capture_output=True, text=True, timeout=60, **options
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_long_jobs_outlive_the_servers_timeouts(empty_url):
    with psycopg.connect(empty_url, autocommit=True) as owner:
        owner.execute("CREATE TABLE notes AS SELECT 1 AS id, 'a note' AS text")
        lshdb.connect(empty_url).migrate()
        for name in ("lock_timeout", "idle_session_timeout", "idle_in_transaction_session_timeout"):
            owner.execute(f"ALTER ROLE CURRENT_USER SET {name} = '200ms'")

        def slowly(records):
            for record in records:
                time.sleep(0.4)
                yield record

        with lshdb.connect(empty_url) as db:
            texts = db.create("texts")
            assert texts.add(slowly([("a", sentence(1)), ("b", sentence(1))]), batch_size=1).added == 2
            query = lshdb.read_query(empty_url, "SELECT n AS id, 'text' AS text FROM generate_series(1, 1001) n")
            texts.add(query, batch_size=600, progress=lambda *_: time.sleep(0.3))
            texts.rebuild(progress=lambda *_: time.sleep(0.4))
            assert texts.check(progress=lambda *_: time.sleep(0.4)) == []
            db.create("notes").follow("notes", once=True)
            owner.execute("UPDATE notes SET text = 'edited'")
            owner.execute("BEGIN; LOCK TABLE notes")
            threading.Timer(0.6, owner.execute, ["COMMIT"]).start()
            assert db["notes"].follow(once=True).updated == 1


def test_under_a_publication_of_all_tables(private_url, empty_url):
    with psycopg.connect(private_url, dbname=conninfo_to_dict(empty_url)["dbname"], autocommit=True) as superuser:
        superuser.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    with lshdb.connect(empty_url) as db:
        texts = db.create("texts", passages=True)
        texts.add(TEXTS)
        assert texts.add(oracle.texts(50, seed=1)).updated == 50
        assert texts.remove(list(TEXTS)[40:]) == 60
        texts.rebuild(threshold=0.5)
        db.vacuum()
        assert db.check() == []
        db.drop("texts")
        # A subscriber reads the whole of such a table for each row that is deleted.
        unindexed = (
            "SELECT relname::text FROM pg_class WHERE relnamespace = 'lshdb'::regnamespace AND relreplident = 'f'"
        )
        assert db.sql(unindexed).rows == [("counter_deltas",)]


@pytest.mark.parametrize("driver", ["psycopg2", "pg8000"])
def test_an_engine_of_another_driver_reaches_its_own_database_or_is_refused(private_url, empty_url, driver):
    target, identity = conninfo_to_dict(empty_url), "SELECT current_database()::text, current_user::text"
    place = {"host": target["host"]} if driver == "psycopg2" else {"unix_sock": f"{target['host']}/.s.PGSQL.5432"}
    url = private_url.replace("postgresql:", f"postgresql+{driver}:")
    arguments = place | {"user": target["user"], "database": target["dbname"]}
    engine = sqlalchemy.create_engine(url, creator=lambda: __import__(driver).connect(**arguments))
    if driver == "psycopg2":
        with lshdb.connect(engine) as db:
            assert db.sql(identity).rows == [(target["dbname"], target["user"])]
        engine.dispose()
        engine = sqlalchemy.create_engine(url)
        sqlalchemy.event.listen(
            engine, "connect", lambda raw, _: raw.cursor().execute(f"SET ROLE {target['user']}; COMMIT")
        )
    with pytest.raises(lshdb.UsageError, match="same database as the same role"):
        lshdb.connect(engine)
    engine.dispose()


def documented(heading, **variables):
    """Runs the first shell block under a heading of the operations page."""
    page = (ROOT / "docs" / "operations.md").read_text().partition(f"# {heading}\n")[2]
    path = f"{Path(sys.executable).parent}:{machine.newest_programs()}:{os.environ['PATH']}"
    commands = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1]
    with open_folder() as folder:
        subprocess.run(["sh", "-ec", commands], check=True, cwd=folder, env=os.environ | {"PATH": path} | variables)


@pytest.mark.parametrize(
    ("source", "target"),
    [("extensions", None), (None, "extensions"), ("public", "extensions"), (None, None)],
)
def test_the_documented_dump_restores_wherever_intarray_is(private_url, empty_url, source, target):
    with lshdb.connect(empty_url) as db, scratch_database(private_url) as other, lshdb.connect(other) as restored:
        for database, schema in [(db, source), (restored, target)]:
            if schema:
                database.sql(f"CREATE SCHEMA IF NOT EXISTS {schema}; CREATE EXTENSION intarray SCHEMA {schema}")
        db.create("texts").add(TEXTS)
        documented("Backup and restore", LSHDB_DB=empty_url, NEW_DB=other)
        assert restored["texts"].search(TEXTS["d0"]) == db["texts"].search(TEXTS["d0"]) != []


def test_the_application_can_have_intarray_afterwards(empty_url):
    with lshdb.connect(empty_url) as db:
        texts = db.create("texts")
        texts.add(TEXTS)
        found = texts.search(TEXTS["d0"])
        documented("If your application needs intarray", LSHDB_DB=empty_url)
        assert db.sql("SELECT sort(ARRAY[2, 1])").rows == [([1, 2],)]
        assert texts.search(TEXTS["d0"]) == found
        db.sql("DROP EXTENSION intarray")
        with pytest.raises(lshdb.SchemaError, match="migrate"):
            db.check()
        with pytest.raises(lshdb.SchemaError, match="migrate"):
            texts.search(TEXTS["d0"])


def test_default_privileges_give_no_access(empty_url):
    with (
        lshdb.connect(empty_url) as db,
        scratch_role(empty_url) as (role, url),
        psycopg.connect(url, autocommit=True) as other,
    ):
        for things in ("TABLES", "SCHEMAS", "SEQUENCES"):
            db.sql(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {things} TO {role}, PUBLIC")
        db.create("texts").add(TEXTS)
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            other.execute("SELECT FROM lshdb.documents")
        db.grant(role)
        db.migrate()
        assert other.execute("SELECT FROM lshdb.documents").rowcount == 100
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            other.execute("DELETE FROM lshdb.records")


def test_a_reader_can_block_neither_a_rebuild_nor_a_write(url, db, sql):
    texts, seen = db.create("texts"), set()
    texts.add(TEXTS)
    advisory = "SELECT classid::integer, objid::integer FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2"
    texts.rebuild(progress=lambda *_: seen.update(sql(advisory)))
    with scratch_role(url) as (role, role_url), psycopg.connect(role_url) as reader:
        db.grant(role)
        for key in seen:
            reader.execute("SELECT pg_advisory_lock(%s, %s)", key)
        reader.execute("SELECT pg_advisory_lock(x'6c736877'::integer, id) FROM lshdb.generations")
        in_time(lambda: (texts.add({"new": "text"}), texts.rebuild(threshold=0.5)))
    assert texts.settings.threshold == 0.5


def test_a_collection_that_is_open_during_a_migration_is_refused(empty_url):
    with lshdb.connect(empty_url) as db:
        texts = db.create("texts")

        def records():
            yield "a", "before"
            db.sql("UPDATE lshdb.alembic_version SET version_num = '9999'")
            yield "b", "after"

        for use in (lambda: texts.add(records(), batch_size=1), lambda: texts.remove("a"), texts.pairs):
            with pytest.raises(lshdb.SchemaError, match="Upgrade lshdb"):
                use()
        with pytest.raises(lshdb.SchemaError, match="Upgrade lshdb"):  # how release 0.1 begins a write
            db.sql("UPDATE lshdb.generations SET version = version + 1")
        assert db.sql("SELECT id FROM lshdb.documents").rows == [("a",)]


@pytest.mark.parametrize(
    "command",
    [
        "add news postgresql://me:s3cret@localhost/db",
        "add postgresql://me:s3cret@localhost/db -",
        "postgresql://me:s3@cret@localhost/db list",
        "list postgresql://localhost/db?password=s3cret",
        "search news --from me:s3cret@localhost/db",
        "compare password=s3cret b",
    ],
)
def test_a_password_in_the_wrong_place_is_not_printed(spawn, db, command):
    db.create("news")
    shown = "".join(spawn(*command.split(), stdin=subprocess.DEVNULL).communicate())
    assert ("cret" in shown, "***" in shown, list(db)) == (False, True, ["news"])


def test_a_password_in_a_path_is_not_in_pythons_error():
    with pytest.raises(lshdb.UsageError, match=r"postgresql://me:\*\*\*@localhost/db"):
        lshdb.read("postgresql://me:s3cret@localhost/db")


@contextmanager
def relay(url):
    """Gives a URL that leads to the server, and an event that makes the link go dead."""
    dead, links = threading.Event(), []

    def forward(source, target):
        with suppress(OSError):
            while (data := source.recv(65536)) and not dead.is_set():
                target.sendall(data)

    def serve():
        with suppress(OSError):
            while True:
                links.extend([listener.accept()[0], socket.socket(socket.AF_UNIX)])
                links[-1].connect(f"{conninfo_to_dict(url)['host']}/.s.PGSQL.5432")
                for ends in (links[-2:], links[:-3:-1]):
                    threading.Thread(target=forward, args=ends, daemon=True).start()

    with open_folder() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / ".s.PGSQL.5432"))
        listener.listen()
        threading.Thread(target=serve, daemon=True).start()
        yield make_conninfo(url, host=str(folder)), dead
        for link in links:
            link.close()


@pytest.mark.parametrize("obstacle", ["lock", "dead link"])
@pytest.mark.parametrize("call", ["search('text')", "search_many(['text'] * 1000)", "get('a')"])
def test_ctrl_c_ends_a_read_that_waits(empty_url, obstacle, call):
    program = f"""import signal, sys, lshdb
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with Ctrl-C ignored.
texts = lshdb.connect(sys.argv[1])["texts"]
texts.{call}
input("ready\\n")
try:
    print(flush=True), texts.{call}
except KeyboardInterrupt:
    print("interrupted")"""
    with lshdb.connect(empty_url) as db, relay(empty_url) as (url, dead), psycopg.connect(empty_url) as blocker:
        db.create("texts").add({"a": "text"})
        with subprocess.Popen(
            [sys.executable, "-c", program, url], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as reader:
            try:
                reader.stdout.readline()
                blocker.execute("LOCK TABLE lshdb.records") if obstacle == "lock" else dead.set()
                print(file=reader.stdin, flush=True)
                reader.stdout.readline()
                time.sleep(0.3)
                reader.send_signal(signal.SIGINT)
                assert reader.communicate(timeout=15)[0] == "interrupted\n"
            finally:
                reader.kill()


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("isolation", ["REPEATABLE READ", "READ COMMITTED"])
def test_vacuum_beside_an_open_reader_ends_and_holds_no_one_up(empty_url, impatient, caplog, isolation, full):
    with lshdb.connect(empty_url) as db, psycopg.connect(empty_url) as reader:
        texts = db.create("texts")
        texts.add({number: sentence(number, 9) for number in range(3000)})
        texts.remove(range(2900))
        reader.execute(
            f"SET TRANSACTION ISOLATION LEVEL {isolation}; SELECT count(*) FROM lshdb.documents, lshdb.bands"
        )
        if full:
            with pytest.raises(lshdb.DatabaseError, match="gave up"):
                in_time(lambda: db.vacuum(full=True))
        else:
            in_time(db.vacuum)
            assert "A long transaction is open" in caplog.text
        reader.rollback()
        db.vacuum(full=full)
        assert db.check() == []


def test_a_repair_does_not_wait_for_another_collections_transaction(url, db, sql):
    db.create("a")
    db.create("b").add(TEXTS)
    sql("INSERT INTO lshdb.members VALUES (1, 1)")
    with psycopg.connect(url) as connection:
        lshdb.connect(connection)["a"].add({"open": "transaction"})
        assert [problem.repaired for problem in in_time(lambda: db.check("b", repair=True))] == [True]
    assert (db.check(), len(db["a"])) == ([], 1)


def test_a_forked_child_leaves_its_parents_streams_alone(url, db):
    db.create("texts").add((number, "the same") for number in range(30_000))
    program = """import os, sys, lshdb
with lshdb.connect(sys.argv[1]) as db:
    query = lshdb.read_query(sys.argv[1], "SELECT 'text' AS text FROM generate_series(1, 30000)")
    streams = [db["texts"].clusters(), db["texts"].documents(), query.entries("word", print)]
    list(map(next, streams))
    if not os.fork():
        print(len(db["texts"]), flush=True)
        sys.exit()
    os.wait()
    print(*(1 + sum(1 for _ in stream) for stream in streams))"""
    assert python(program, url) == ["30000"] * 4


def test_open_iterators_cannot_use_up_the_server(url, db):
    texts = db.create("texts")
    texts.add(TEXTS)
    streams = [texts.documents() for _ in range(100)]
    with pytest.raises(lshdb.DatabaseError, match=r"All 20 connections .* pool are in use. An open iterator"):
        list(map(next, streams))
    streams.clear()
    assert len(texts) == 100


def test_threads_wait_for_a_connection(url):
    with lshdb.connect(url, max_connections=4) as db, ThreadPoolExecutor(12) as pool:
        assert len(list(pool.map(db.sql, ["SELECT pg_sleep(0.05)"] * 24))) == 24


def test_the_host_program_is_left_as_it_was(url, tmp_path):
    (tmp_path / "a.csv").write_text(f"id,text\na,{'word ' * 100_000}\n")
    write_pdf(tmp_path / "b.pdf", "words")
    book = openpyxl.Workbook()
    book.active.append(["id", "text"])
    book.active.append(["c", "words"])
    book.save(tmp_path / "c.xlsx")
    program = """import csv, gc, logging, pathlib, sys, warnings, lshdb, openpyxl, pypdf
texts, states = lshdb.connect(sys.argv[1]).create("texts"), set()
def note(*_):
    levels = [(logger.level, logger.handlers) for logger in map(logging.getLogger, ["", "pypdf", "lshdb"])]
    states.add(repr([sys.getswitchinterval(), csv.field_size_limit(), gc.get_threshold(), levels, warnings.filters]))
def load(*arguments, usual=openpyxl.load_workbook, **options):
    return note() or usual(*arguments, **options)
openpyxl.load_workbook = load
note()
print(texts.add(pathlib.Path(sys.argv[2]), progress=note).added, len(states))"""
    assert python(program, url, tmp_path) == ["3", "1"]


@pytest.mark.parametrize(
    "variables",
    [
        {"PGCHANNELBINDING": "require"},
        {"PGSSLMODE": "verify-full", "PGTARGETSESSIONATTRS": "standby", "PGREQUIREPEER": "nobody"},
    ],
)
def test_the_private_server_ignores_what_is_set_for_other_servers(private_url, variables):
    folder = Path(conninfo_to_dict(private_url)["host"]).parent
    program = "import sys, lshdb; print(lshdb.connect(sys.argv[1]).sql('SELECT 7').rows[0][0])"
    assert python(program, folder, env=os.environ | variables) == ["7"]


def test_distribute_is_refused_without_citus(empty_url):
    with lshdb.connect(empty_url) as db:
        assert db.create("texts").stats().node_bytes == {}
        with pytest.raises(lshdb.LshdbError, match="has no Citus"):
            db.distribute()


def test_a_view_cannot_be_followed(empty_url):
    with lshdb.connect(empty_url) as db:
        db.sql("CREATE VIEW seen AS SELECT 1 AS id, 'words' AS text")
        with pytest.raises(lshdb.UsageError, match=r"sync with lshdb\.read_query"):
            db.create("texts").follow("seen", once=True)
