"""Writes of one document, from SQL and from Python, beside each other and beside batches."""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest
from psycopg import IsolationLevel, errors
from psycopg.conninfo import make_conninfo
from psycopg.types.json import Jsonb

import lshdb
from lshdb.index import hot_buckets
from lshdb.index.write import singly
from tests import oracle
from tests.oracle import sentence
from tests.servers import eventually, in_time, scratch_role

ADD = "SELECT * FROM lshdb.add('texts', %s, %s)"
GATE = "SELECT * FROM lshdb.add('texts', %s, %s, skip_duplicates => true)"
REMOVE = "SELECT lshdb.remove('texts', %s)"
WAITING = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
LEVELS = [IsolationLevel.READ_COMMITTED, IsolationLevel.REPEATABLE_READ, IsolationLevel.SERIALIZABLE]


def assert_like_a_fresh_load(db, collection):
    fresh = db.create("fresh", **collection.settings._asdict())
    fresh.add(collection.documents())
    assert oracle.state(collection) == oracle.state(fresh)
    assert list(collection.clusters()) == list(fresh.clusters())
    assert collection.stats().distinct_sets == fresh.stats().distinct_sets
    assert db.check() == []
    db.drop("fresh")


def test_add_in_sql_returns_each_status(db, sql):
    texts = db.create("texts")
    assert sql(GATE, "a", sentence(1)) == [("added", None, None)]
    assert sql(GATE, "a", sentence(1)) == [("unchanged", None, None)]
    assert sql(GATE, "b", sentence(1, 41)) == [("duplicate", "a", 38 / 39)]
    assert sql(GATE, "a", sentence(1, 42)) == [("updated", None, None)]
    assert sql("SELECT status FROM lshdb.add('texts', 7, %s, '{\"n\": 1}')", sentence(1, 42)) == [("added",)]
    assert sql(ADD, "blank", None) == [("added", None, None)]
    assert list(texts) == [("a", sentence(1, 42), {}), ("7", sentence(1, 42), {"n": 1}), ("blank", "", {})]
    assert (len(texts), sql("SELECT documents FROM lshdb.collections")) == (3, [(3,)])
    assert list(texts.clusters()) == [("a", "a", 2), ("a", "7", 2)]
    assert [sql(REMOVE, key) for key in "aa"] == [[(True,)], [(False,)]]
    assert list(texts.clusters()) == db.check() == []


@pytest.mark.parametrize("options", [{}, {"store_text": False}, {"passages": True}, {"unit": "char"}, {"unit": "item"}])
@pytest.mark.parametrize("batch_size", [1, 100])
def test_sql_and_python_store_the_same_and_know_each_others_documents(db, sql, options, batch_size):
    texts, documents = db.create("texts", **options), oracle.texts(30) | {"short": "Größe", "blank": ""}
    kind = "text[]" if options.get("unit") == "item" else "text"
    records = [
        (key, text.split() if kind == "text[]" else text, {"é": 1.5, "a": [key]}) for key, text in documents.items()
    ]

    def add_in_sql(key, content, metadata):
        return sql(f"SELECT status FROM lshdb.add('texts', %s, %s::{kind}, %s)", key, content, Jsonb(metadata))[0][0]

    assert {add_in_sql(*record) for record in records[::2]} == {"added"}
    assert texts.add(records, batch_size=batch_size)[:3] == (16, 0, 16)
    if options != {"store_text": False}:  # where SQL cannot tell whether a text is the one that Python had
        assert {add_in_sql(*record) for record in records} == {"unchanged"}
    assert texts.add([(key, content) for key, content, _ in records], batch_size=batch_size)[:3] == (0, 32, 0)
    fresh = db.create("fresh", **options)
    fresh.add([record[:2] for record in records])
    assert oracle.state(texts) == oracle.state(fresh)
    assert texts.stats().distinct_sets == fresh.stats().distinct_sets
    assert db.check() == []
    if options.get("passages"):
        assert sorted(texts.passages(documents["d0"])) == sorted(fresh.passages(documents["d0"])) != []


@pytest.mark.parametrize("hot_bucket", [256, 4])
@pytest.mark.soak
def test_the_gate_answers_as_a_batch_does(db, sql, constant, monkeypatch, hot_bucket):
    constant("hot_bucket_size", hot_bucket)
    monkeypatch.setattr(hot_buckets, "HOT_SIZE", hot_bucket)
    documents = list(oracle.texts(150, words=60).items())
    texts, batched = db.create("texts"), db.create("batched")
    for collection in (texts, batched):
        collection.add(documents[:90])
    verdicts = [(key, *sql(GATE, key, text)[0][1:]) for key, text in documents[90:]]
    expected = batched.add(documents[90:], skip_duplicates=True).duplicates
    assert [verdict for verdict in verdicts if verdict[1]] == expected != []
    assert db.check() == []


@pytest.mark.parametrize(
    ("call", "hint"),
    [
        ("add('nothing', 'a', 'text')", "lshdb.collections"),
        ("add('texts', NULL, 'text')", "Give each document an id"),
        ("add('texts', ' ', 'text')", "Give each document an id"),
        ("remove('texts', repeat('é', 1001))", "shorter"),
        ("add('texts', 'a', repeat('x', 67108865))", "Split it"),
        ("add('texts', 'a', 'text', '[1]')", "jsonb_build_object"),
        ("add('texts', 'a', 'text', jsonb_build_object('a', repeat('x', 8388608)))", "Drop some fields"),
        ("add('texts', 'a', 'text', (repeat('{\"a\":', 65) || '1' || repeat('}', 65))::jsonb)", "Flatten"),
        ("add('texts', 'a', ARRAY['tea'])", "Pass a text"),
        ("add('sets', 'a', 'tea')", "text[]"),
    ],
)
def test_bad_input_gets_a_hint(db, sql, call, hint):
    texts, _ = db.create("texts"), db.create("sets", unit="item")
    with pytest.raises(psycopg.Error) as caught:
        sql(f"SELECT * FROM lshdb.{call}")
    assert hint in caught.value.diag.message_hint
    assert len(texts) == 0


def test_a_followed_collection_refuses_small_writes(db, sql):
    texts, opened_before = db.create("texts"), db["texts"]
    sql("CREATE TABLE notes (id integer PRIMARY KEY, text text)")
    try:
        texts.follow("notes", once=True)
        for statement in (REMOVE % "1", ADD % (1, "'text'")):
            with pytest.raises(psycopg.Error, match="follows a table"):
                sql(statement)
        for write in (lambda: opened_before.add({1: "text"}), lambda: opened_before.remove(1)):
            with pytest.raises(lshdb.LshdbError, match="follows a table"):
                write()
        texts.unfollow()
        assert texts.add({1: "text"}).added == 1
    finally:
        sql("DROP TABLE notes")


@pytest.mark.parametrize("count", [1, 5])
def test_a_small_write_is_one_round_trip(db, monkeypatch, count):
    texts, waits = db.create("texts"), []

    def write(seed):
        documents = {f"{seed}-{number}": sentence(number % 2, 40 + seed) for number in range(count)}
        texts.add(documents)
        texts.add({key: f"{text} more" for key, text in documents.items()}, skip_duplicates=True)
        texts.remove(list(documents))

    write(0)
    usual = psycopg.Connection.wait
    monkeypatch.setattr(psycopg.Connection, "wait", lambda *given, **named: waits.append(1) or usual(*given, **named))
    write(1)
    assert len(waits) == 3


def test_an_open_transaction_delays_only_those_it_could_match(url, db, sql, distributed):
    texts = db.create("texts")
    texts.add({"old": sentence(3), "copy": sentence(3, 41)})
    with psycopg.connect(url) as open_one, ThreadPoolExecutor() as threads:
        open_one.execute(GATE, ["open", sentence(1)])
        rivals = [threads.submit(texts.add, {"near": sentence(1, 41)}, skip_duplicates=True)]
        rivals.append(threads.submit(texts.add, {"open": sentence(1, 42)}))
        rivals.append(threads.submit(texts.add, oracle.texts(100)))
        eventually(lambda: sql(WAITING) == [(3,)])
        if not distributed:  # where writers take turns
            assert in_time(lambda: texts.add({"other": sentence(2)}, skip_duplicates=True)).added == 1
            assert in_time(lambda: sql(ADD, "third", sentence(3, 42))) == [("added", None, None)]
            assert in_time(lambda: texts.remove("old")) == 1
        assert not any(rival.done() for rival in rivals)
        open_one.commit()
        assert [rival.result()[:2] for rival in rivals] == [(0, 0), (0, 1), (100, 0)]
    assert_like_a_fresh_load(db, texts)


@pytest.mark.parametrize("level", LEVELS, ids=lambda level: level.name)
@pytest.mark.soak
def test_of_eight_racing_near_duplicates_one_is_kept(url, db, level):
    texts, start, families = db.create("texts"), threading.Barrier(8), 10

    def race(racer):
        with psycopg.connect(url) as connection:
            connection.isolation_level = level
            for family in range(families):
                connection.execute("SELECT")  # takes the snapshot
                start.wait()
                while True:
                    with suppress(errors.SerializationFailure):
                        status = connection.execute(
                            GATE, [f"{family}-{racer}", sentence(family, 90 + racer)]
                        ).fetchone()
                        connection.commit()
                        break
                    connection.rollback()
                yield status[0]

    with ThreadPoolExecutor(8) as threads:
        by_racer = list(threads.map(lambda racer: list(race(racer)), range(8)))
    assert [sorted(statuses) for statuses in zip(*by_racer, strict=True)] == [["added"] + ["duplicate"] * 7] * families
    assert (len(texts), db.check()) == (families, [])


@pytest.mark.parametrize("setting", ["default_transaction_isolation = serializable", "statement_timeout = 200"])
def test_pythons_own_writes_outlast_the_servers_defaults(empty_url, setting):
    with lshdb.connect(empty_url) as db:
        db.create("texts")
        db.sql(f"ALTER ROLE CURRENT_USER SET {setting}")
    with lshdb.connect(empty_url) as db, psycopg.connect(empty_url) as rival, ThreadPoolExecutor() as threads:
        rival.execute("SET statement_timeout = 0")
        rival.execute(ADD, ["first", sentence(1)])
        adding = threads.submit(db["texts"].add, {"second": sentence(1, 41)}, skip_duplicates=True)
        eventually(lambda: db.sql(f"{WAITING} AND query_start < now() - interval '0.3 s'").rows == [(1,)])
        rival.commit()
        assert [duplicate.duplicate_of for duplicate in adding.result().duplicates] == ["first"]


def test_a_deadlock_does_not_reach_the_caller(url, db, sql):
    texts = db.create("texts")
    with psycopg.connect(url) as rival, ThreadPoolExecutor() as threads:
        rival.execute(ADD, ["first", sentence(1)])
        adding = threads.submit(texts.add, {"second": sentence(1, 41)})
        eventually(lambda: sql(f"{WAITING} AND query_start < now() - interval '0.3 s'") == [(1,)])
        assert rival.execute(ADD, ["second", sentence(2)]).fetchone()[0] == "added"
        rival.commit()
        assert adding.result().updated == 1
    assert list(texts.clusters()) == [("first", "first", 2), ("first", "second", 2)]


@pytest.mark.parametrize("earlier", [1, 50])
@pytest.mark.parametrize("later", [1, 50])
def test_no_write_overlooks_one_that_its_snapshot_misses(url, db, earlier, later):
    texts = db.create("texts")
    with psycopg.connect(url) as connection:
        connection.isolation_level = IsolationLevel.REPEATABLE_READ
        lent = lshdb.connect(connection)["texts"]
        connection.execute("SELECT 1")  # The first statement takes the snapshot.
        texts.add({f"a{number}": sentence(number) for number in range(earlier)})
        with pytest.raises(lshdb.DatabaseError, match="Retry the transaction"):
            lent.add({f"b{number}": sentence(number) for number in range(later)})
        assert connection.execute("SELECT 1").fetchone() == (1,)


def test_a_stream_of_small_writes_does_not_keep_a_batch_out(url, db):
    texts, stop = db.create("texts"), threading.Event()

    def keep_writing(writer):
        with psycopg.connect(url) as connection:
            while not stop.is_set():
                connection.execute(ADD, [writer, sentence(writer)])
                connection.execute("SELECT pg_sleep(0.01)")
                connection.commit()

    with ThreadPoolExecutor() as threads:
        writers = [threads.submit(keep_writing, writer) for writer in range(4)]
        try:
            eventually(lambda: len(texts) == 4)
            assert in_time(lambda: texts.add(oracle.texts(100))).added == 100
        finally:
            stop.set()
    assert [writer.result() for writer in writers] == [None] * 4


def mix(url, seed):
    """Overlapping ranges form chains, which additions merge and removals split."""
    generator = oracle.seeded(seed)

    def some(count):
        starts = [generator.randrange(3) * 100 + generator.randrange(14) for _ in range(count)]
        return {generator.randrange(60): " ".join(f"w{start + at}" for at in range(20)) for start in starts}

    with lshdb.connect(url) as db, psycopg.connect(url, autocommit=True) as connection:
        texts = db["texts"]
        steps = [
            lambda: texts.add(some(1), skip_duplicates=generator.random() < 0.3),
            lambda: texts.add(some(4)),
            lambda: texts.remove(list(some(2))),
            lambda: connection.execute(generator.choice([ADD, ADD, GATE]), some(1).popitem()),
            lambda: connection.execute(REMOVE, list(some(1))),
        ]
        for step in range(70):
            with suppress(errors.DeadlockDetected):  # lshdb's own errors are of other classes
                generator.choice(steps)()
            if step % 16 == seed:
                texts.add(some(40))
            if step == 35:
                [texts.rebuild, db.vacuum, lambda: texts.remove(range(0, 60, 3)), texts.stats][seed]()


@pytest.mark.soak
def test_four_processes_mix_every_kind_of_write(url, db):
    texts = db.create("texts")
    with ProcessPoolExecutor(4, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(mix, [url] * 4, range(4)))
    assert list(texts.clusters())
    assert_like_a_fresh_load(db, texts)


def test_one_statement_takes_no_lock_for_each_row(url, db):
    texts, documents = db.create("texts"), oracle.texts(600, words=20)
    with psycopg.connect(url) as connection:
        statement = "SELECT count(lshdb.add('texts', id, text)) FROM unnest(%s::text[], %s::text[]) AS t (id, text)"
        connection.execute(statement, [list(documents), list(documents.values())])
        assert connection.execute("SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()").fetchone()[0] < 200
        assert len(texts) == 0
    assert [document.id for document in texts] == list(documents)
    assert_like_a_fresh_load(db, texts)


def test_a_costly_split_goes_over_to_a_batch(db, monkeypatch):
    monkeypatch.setattr(singly, "_EFFORT", "0")
    sets = db.create("sets", unit="item")
    sets.add({start: range(start, start + 12) for start in range(9)})
    assert (sets.remove(2), sets.add({5: ["other"]}).updated) == (1, 1)
    assert [member.cluster for member in sets.clusters()] == ["6"] * 3 + ["0"] * 2 + ["3"] * 2
    assert db.check() == []


def test_small_writes_get_packed_by_themselves(url, db, sql, constant):
    constant("most_pending", 100)
    documents = oracle.texts(260)
    with lshdb.connect(url) as own:
        texts = own.create("texts")
        for document in documents.items():
            texts.add([document])
    assert sql("SELECT count(*) > 0 FROM lshdb.runs WHERE state = 'live'") == [(True,)]
    assert_like_a_fresh_load(db, db["texts"])


def test_a_role_needs_only_the_right_to_write(admin_url, url, db):
    texts = db.create("texts")
    with scratch_role(admin_url) as (role, role_url):
        login = psycopg.conninfo.conninfo_to_dict(role_url)
        role_url = make_conninfo(url, user=role, password=login["password"])
        with psycopg.connect(role_url, autocommit=True) as connection, lshdb.connect(role_url) as theirs:
            try:
                db.grant(role)
                with pytest.raises(errors.InsufficientPrivilege) as caught:
                    connection.execute(ADD, ["a", "text"])
                assert "--write" in caught.value.diag.message_hint
                with pytest.raises(lshdb.DatabaseError, match="--write"):
                    theirs["texts"].add({"a": "text"})
                db.grant(role, write=True)
                for key in "abc":
                    connection.execute(ADD, [key, sentence(1)])
                connection.execute(REMOVE, ["a"])
                assert theirs["texts"].add({"d": sentence(1, 41), "e": sentence(2)}).added == 2
            finally:
                db.grant(role, revoke=True)
    assert [member.id for member in texts.clusters()] == ["b", "c", "d"]


@pytest.mark.parametrize("autocommit", [True, False])
def test_the_callers_connection_keeps_its_timeouts_and_fails_quietly(url, db, caplog, autocommit):
    db.create("texts")
    with psycopg.connect(url) as rival, psycopg.connect(url, autocommit=autocommit) as connection:
        connection.execute("SET lock_timeout = 20")
        texts = lshdb.connect(connection)["texts"]
        texts.add({"a": "text"})
        for _ in range(20):
            with pytest.raises(lshdb.UsageError):
                texts.update("a", {".".join("k" * 70): 1})
        connection.commit()
        rival.execute(ADD, ["b", "other"])
        for count in (1, 30):
            with pytest.raises(lshdb.DatabaseError, match="lock timeout"):
                in_time(lambda count=count: texts.add(dict.fromkeys(["b", *range(count - 1)], "other")))
    assert caplog.records == []
