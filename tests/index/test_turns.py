"""Every writer gets its turn."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

import lshdb
from lshdb.index import generations
from lshdb.jobs.pipeline import turns
from tests import oracle
from tests.oracle import sentence
from tests.servers import eventually, in_time

ADD = "SELECT lshdb.add('texts', %s::text, %s::text)"


@contextmanager
def overlapping_transactions(url):
    """Four connections that each write, do other work for 0.3 s, and commit, so that one is always open."""
    has_ended, numbers = threading.Event(), count()

    def keep_writing(delay):
        has_ended.wait(delay)
        with psycopg.connect(url) as connection, suppress(psycopg.errors.UndefinedObject):  # once it is dropped
            while not has_ended.is_set():
                number = next(numbers)
                connection.execute(ADD, [f"app{number}", sentence(f"app{number}")])
                has_ended.wait(0.3)
                connection.commit()

    with ThreadPoolExecutor(4) as threads:
        writers = [threads.submit(keep_writing, 0.075 * number) for number in range(4)]
        try:
            yield
        finally:
            has_ended.set()
        for writer in writers:
            writer.result()


def test_a_batch_and_a_drop_get_in_between_overlapping_transactions(url, db):
    texts = db.create("texts")
    with overlapping_transactions(url):
        eventually(lambda: len(texts) > 3)
        assert in_time(lambda: texts.add(oracle.texts(17))).added == 17
        in_time(lambda: db.drop("texts"))
    assert db.list() == []


def test_a_vacuum_gets_in_between_overlapping_transactions(empty_url, caplog):
    with lshdb.connect(empty_url) as db:
        texts = db.create("texts")
        with overlapping_transactions(empty_url):
            eventually(lambda: len(texts) > 3)
            in_time(db.vacuum)
        assert "Another transaction is writing" not in caplog.text
        assert db.sql("SELECT count(*) FROM lshdb.runs WHERE state = 'live'").rows == [(1,)]


def test_a_lock_timeout_holds_beside_overlapping_transactions(url, db):
    texts = db.create("texts")
    limited = make_conninfo(url, options="-c lock_timeout=700")
    with overlapping_transactions(url), psycopg.connect(url) as stuck, lshdb.connect(limited) as hasty:
        stuck.execute(ADD, ["stuck", "words"])
        with pytest.raises(lshdb.DatabaseError, match="lock timeout"):
            in_time(lambda: hasty["texts"].add(oracle.texts(17)))
    assert "d0" not in texts


def test_a_deadlock_of_two_batches_in_callers_transactions_is_noticed(url, db):
    db.create("texts"), db.create("other")

    def finish(connection, name):
        try:
            return lshdb.connect(connection)[name].add(oracle.texts(20)).added
        except lshdb.DatabaseError as error:
            return "Retry" in str(error)
        finally:
            connection.rollback()

    with psycopg.connect(url) as first, psycopg.connect(url) as second, ThreadPoolExecutor(2) as threads:
        first.execute("SELECT lshdb.add('texts', 1, 'one')"), second.execute("SELECT lshdb.add('other', 2, 'two')")
        assert in_time(lambda: sorted(threads.map(finish, [first, second], ["other", "texts"]))) == [True, 20]


def test_a_costly_split_does_not_wait_for_an_unrelated_writer(url, db, distributed):
    if distributed:
        pytest.skip("On Citus a collection's writers take turns.")
    sets = db.create("sets", unit="item")
    sets.add({start: range(2 * start, 2 * start + 20) for start in range(120)})
    with psycopg.connect(url) as unrelated:
        unrelated.execute("SELECT lshdb.add('sets', 'unrelated', ARRAY['a'])")
        assert in_time(lambda: sets.remove(60)) == 1
    assert db.check() == []


def test_a_transaction_that_holds_a_collection_does_not_pause_for_its_batch(url, db, sql):
    db.create("texts"), db.create("other")
    pause = "SELECT lshdb._ask_for_pause(id, %s) FROM lshdb.generations WHERE collection = 'texts' AND state = 'live'"
    with psycopg.connect(url, options="-c statement_timeout=4s") as connection:
        connection.execute(ADD, ["first", "words"])
        connection.execute("SELECT lshdb.add('other', 'between', 'words')")
        sql(pause, 9000)
        try:
            assert connection.execute(ADD, ["second", "words"]).fetchone()[0][0] == "added"
        finally:
            sql(pause, 0)


def test_a_statement_timeout_ends_a_batchs_wait(url, db):
    db.create("texts")
    limited = make_conninfo(url, options="-c statement_timeout=700")
    with psycopg.connect(url) as stuck, lshdb.connect(limited) as hasty:
        stuck.execute(ADD, ["stuck", "words"])
        with pytest.raises(lshdb.DatabaseError, match="canceling statement"):
            in_time(lambda: hasty["texts"].add(oracle.texts(17)))


def test_a_statement_timeout_that_the_server_has_lost_still_ends_the_wait(url, db):
    db.create("texts")
    lose_it_and_wait = """DO $$ BEGIN
        BEGIN PERFORM pg_sleep(30); EXCEPTION WHEN query_canceled THEN NULL; END;
        PERFORM lshdb._lock_collection('texts', NULL, NULL);
    END $$"""
    limits = "-c statement_timeout=500 -c lock_timeout=5s"
    with psycopg.connect(url) as stuck, psycopg.connect(url, options=limits, autocommit=True) as hasty:
        stuck.execute(ADD, ["stuck", "words"])
        with pytest.raises(psycopg.errors.QueryCanceled, match="statement timeout"):
            hasty.execute(lose_it_and_wait)


@pytest.mark.parametrize(("own_batches", "stands_back"), [(3, False), (4, True)])
def test_a_large_load_stands_back_for_another_without_holding_the_collection(url, db, own_batches, stands_back):
    texts = db.create("texts")
    with db._connections.session() as session, lshdb.connect(url) as other:
        generation, left_at = generations.live_with_state(session, "texts")
        other["texts"].add((number, "a copy") for number in range(2000))
        meanwhile = threading.Timer(0.3, lambda: other["texts"].add({"late": "another text"}))
        meanwhile.start()
        with turns.locked(session, generation, own_batches, left_at) as lock:
            assert lock.documents == 2000 + stands_back
        meanwhile.join()
    assert len(texts) == 2001
