import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy
from psycopg.rows import dict_row

import lshdb
from lshdb import views
from tests import oracle
from tests.oracle import sentence
from tests.servers import eventually


def churn(url, seed):
    generator, pool = oracle.seeded(seed), list(oracle.texts(60).values())
    with lshdb.connect(url) as db:
        texts = db.create("texts", exist_ok=True)
        for _ in range(25):
            texts.add(((generator.randrange(50), generator.choice(pool)) for _ in range(8)), ids="last")
            texts.remove(generator.sample(range(50), 4))


@pytest.mark.soak
def test_four_processes_add_and_remove_the_same_ids(url, db):
    with ProcessPoolExecutor(4, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(churn, [url] * 4, range(4)))
    fresh = db.create("fresh")
    fresh.add(db["texts"].documents())
    assert oracle.state(fresh)[1]
    assert oracle.state(db["texts"]) == oracle.state(fresh)
    assert list(db["texts"].clusters()) == list(fresh.clusters())
    assert db.check() == []


def test_of_two_racing_near_duplicates_one_is_kept(url, db, sql, spawn, tmp_path):
    texts = db.create("texts")
    with psycopg.connect(url) as blocker:
        blocker.execute("UPDATE lshdb.generations SET version = version")
        files = [
            oracle.write_jsonl(tmp_path / f"{words}.jsonl", {str(words): sentence(1, words)}) for words in (50, 51)
        ]
        racers = [spawn("add", "texts", file, "--skip-duplicates") for file in files]
        eventually(lambda: sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'") == [(2,)])
    assert sorted(len(racer.communicate()[0].splitlines()) for racer in racers) == [1, 2]
    assert len(texts) == 1


def test_an_open_write_holds_up_neither_readers_nor_other_collections(url, db):
    texts, other = db.create("texts"), db.create("other")
    texts.add({"a": sentence(1), "b": sentence(1)})
    with psycopg.connect(url) as connection, ThreadPoolExecutor(1) as pool:
        lshdb.connect(connection)["texts"].add({"a": sentence(2), "c": sentence(1)})

        def carry_on():
            other.add({"a": sentence(1), "b": sentence(1, 41)})
            other.remove("a")
            db.drop("other")
            return [match.id for match in texts.search(sentence(1))], list(texts.pairs()), len(list(texts.clusters()))

        try:
            assert pool.submit(carry_on).result(30) == (["a", "b"], [("a", "b", 1.0)], 2)
        finally:
            connection.rollback()


def test_a_first_load_notices_another_writer(db):
    texts = db.create("texts")

    def documents():
        yield "a", sentence(1)
        db["texts"].add({"b": sentence(2), "c": sentence(3)})
        yield from [("b", sentence(4)), ("d", sentence(3, 41))]

    assert texts.add(documents(), batch_size=1)[:2] == (2, 1)
    assert [pair[:2] for pair in texts.pairs()] == [("c", "d")]


def test_threads_share_a_database(db):
    texts = db.create("texts")

    def work(number):
        texts.add({number: sentence(number)})
        return texts.search(sentence(number))[0].id

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(60))) == list(map(str, range(60)))


def test_a_rollback_on_the_callers_connection_takes_everything_along(empty_url):
    with psycopg.connect(empty_url, row_factory=dict_row) as connection:
        connection.execute("SET LOCAL enable_hashjoin = off")
        texts = lshdb.connect(connection).create("texts")
        texts.add(oracle.texts(50), batch_size=20)
        assert list(texts.pairs())
        with pytest.raises(lshdb.NotFoundError):
            texts.similar_to("nobody")
        shown = connection.execute("SELECT current_setting('enable_seqscan') a, current_setting('enable_hashjoin') b")
        assert shown.fetchone() == {"a": "on", "b": "off"}
        connection.rollback()
        assert lshdb.connect(connection).list() == []
        assert connection.execute("SELECT to_regnamespace('lshdb') AS schema").fetchone() == {"schema": None}


def test_an_idle_callers_connection_is_not_committed(url, db):
    texts = db.create("texts")
    with psycopg.connect(url) as connection:
        lent = lshdb.connect(connection)["texts"]
        connection.commit()
        lent.add({"a": "some words"})
        assert len(texts) == 0
    assert len(texts) == 1


def test_a_stale_snapshot_cannot_write(url, db):
    texts = db.create("texts")
    with psycopg.connect(url) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        lent = lshdb.connect(connection)["texts"]
        connection.execute("SELECT 1")  # The first statement takes the snapshot.
        texts.add({"a": sentence(1)})
        with pytest.raises(lshdb.DatabaseError, match="Retry the transaction"):
            lent.add({"b": sentence(1)}, skip_duplicates=True)


def test_sqlalchemys_engines_connections_and_views_are_served(url, db):
    engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(url))
    with lshdb.connect(engine) as own:
        own.create("texts").add({"a": sentence(1)})
    with engine.connect() as connection:
        lent = lshdb.connect(connection)["texts"]
        lent.add({"b": sentence(1)})
        connection.rollback()
        lent.add({"c": sentence(1)})
        connection.commit()
        assert sorted(connection.scalars(sqlalchemy.select(views.clusters.c.id))) == ["a", "c"]
        for view in (views.collections, views.documents, views.bands, views.clusters):
            assert list(connection.exec_driver_sql(f"SELECT * FROM {view.fullname}").keys()) == view.c.keys()
    engine.dispose()


@pytest.mark.slow
@pytest.mark.soak
def test_searches_and_writes_go_on_during_a_rebuild(db):
    texts, model, changes = db.create("texts"), oracle.texts(300), iter(oracle.texts(5000, seed=1).values())
    texts.add(model)
    done = threading.Event()

    def write():
        generator = oracle.seeded(0)
        while not done.wait(0.005):
            key, gone = (f"d{generator.randrange(400)}" for _ in range(2))
            model[key] = next(changes)
            texts.add({key: model[key]})
            assert key in [match.id for match in texts.search(model[key])]
            model.pop(gone, None)
            texts.remove(gone)

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            for options in (
                {"threshold": 0.6},
                {"unit": "char"},
                {"unit": "word", "shingle_size": 2, "passages": True},
            ):
                db["texts"].rebuild(**options)
        finally:
            done.set()
        writer.result()
    fresh = db.create("fresh", threshold=0.6, shingle_size=2)
    fresh.add(model)
    assert oracle.state(texts) == oracle.state(fresh)
    assert list(texts.clusters()) == list(fresh.clusters())
    assert db.check() == []


def test_a_read_on_the_callers_connection_is_never_cut_short_in_silence(url, db, monkeypatch):
    monkeypatch.setattr("lshdb.index.reading.PAGE_BYTES", 10_000)
    db.create("texts").add(oracle.texts(600))
    with psycopg.connect(url) as connection:
        documents = lshdb.connect(connection)["texts"].documents()
        next(documents)
        db["texts"].rebuild()
        with pytest.raises(lshdb.LshdbError, match="was rebuilt"):
            list(documents)
