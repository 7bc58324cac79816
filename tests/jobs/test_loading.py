"""A load looks each batch up before it has the lock, and reads on while earlier batches are being written."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event, main_thread

import psycopg
import pytest

import lshdb
from tests import oracle
from tests.oracle import sentence
from tests.servers import eventually, scratch_role

TEXTS = oracle.texts(200)
WAITING_FOR_THE_LOCK = "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"


def assert_as_a_fresh_load(db, expected):
    texts = db["texts"]
    sets = {key: oracle.word_shingles(text) for key, text in expected.items()}
    assert {document.id: document.text for document in texts} == expected
    true_pairs = {frozenset(pair): score for pair, score in oracle.true_pairs(sets, 0.8).items()}
    assert {frozenset(pair): score for pair, score in oracle.scores(texts.pairs()).items()} == true_pairs
    assert db.check() == []


@pytest.mark.parametrize("stored", [0, 100])
@pytest.mark.parametrize("write", ["add an id", "add a near-copy", "remove", "edit"])
def test_a_batch_sees_what_another_writer_commits_while_it_waits_for_the_lock(db, url, sql, packed, stored, write):
    before = dict(list(TEXTS.items())[:stored])
    db.create("texts").add(before)
    key = next(iter(TEXTS))
    others = {"copy": f"{TEXTS[key]} more"} if write == "add a near-copy" else {}
    with psycopg.connect(url) as connection, ThreadPoolExecutor(1) as threads:
        theirs = lshdb.connect(connection)["texts"]
        if write == "remove":
            theirs.remove(key)
        else:
            theirs.add(others or {key if write == "edit" else list(TEXTS)[-1]: "quite another text"})
        loading = threads.submit(db["texts"].add, TEXTS)
        eventually(lambda: sql(WAITING_FOR_THE_LOCK))
        connection.commit()
        loading.result()
    assert_as_a_fresh_load(db, TEXTS | others)


@pytest.mark.soak
@pytest.mark.parametrize("batch_size", [None, 3, 40])
def test_the_last_record_of_an_id_wins_over_earlier_ones_that_are_still_on_their_way(
    db, packed, monkeypatch, batch_size
):
    monkeypatch.setattr("lshdb.jobs.pipeline.read._FIRST_PAGE", 4)
    generator = oracle.seeded(0)
    texts = list(TEXTS.values())[:30]
    stored = {f"id{number}": texts[number % 30] for number in range(60)}
    db.create("texts").add(stored)
    # Most records are as stored, and so undo an earlier change to their id.
    ids = generator.choices([*stored, "new1", "new2"], k=400)
    records = [
        (key, stored[key] if key in stored and generator.random() < 0.7 else generator.choice(texts)) for key in ids
    ]
    db["texts"].add(records, ids="last", batch_size=batch_size)
    assert_as_a_fresh_load(db, stored | dict(records))


def test_the_first_bad_record_is_the_one_that_is_named(db):
    records = [*TEXTS.items(), (next(iter(TEXTS)), "another text"), ("late", object())]
    with pytest.raises(lshdb.BadRecordError, match="came before"):
        db.create("texts").add(records)
    assert_as_a_fresh_load(db, TEXTS)


def test_a_load_goes_on_rightly_after_the_caller_rolls_its_batches_back(db, url, packed):
    db.create("texts")
    keys = list(TEXTS)
    others = {f"other-{key}": f"{TEXTS[key]} more" for key in keys[100:140]}
    with psycopg.connect(url) as connection:

        def roll_back(done, _):
            if done == 100:
                connection.rollback()
                db["texts"].add(others)  # They get the sketch ids that the load has just given up.

        lshdb.connect(connection)["texts"].add(TEXTS, batch_size=20, progress=roll_back)
    assert_as_a_fresh_load(db, others | {key: TEXTS[key] for key in keys[100:]})


@pytest.mark.parametrize("connections", [1, 2])
def test_a_load_does_with_the_few_connections_that_its_role_may_have(empty_url, packed, connections):
    with lshdb.connect(empty_url) as db, scratch_role(empty_url) as (role, url):
        db.create("texts").add({"first": sentence(1)})
        db.grant(role, write=True)
        db.sql(f"ALTER ROLE {role} CONNECTION LIMIT {connections}")
        with lshdb.connect(url) as limited:
            limited["texts"].sync(TEXTS, force=True, batch_size=20)
        assert_as_a_fresh_load(db, TEXTS)


def test_one_ctrl_c_ends_a_load_that_waits_for_the_lock(db, url, sql, packed, monkeypatch):
    monkeypatch.setattr("lshdb.jobs.pipeline.read._FIRST_PAGE", 4)
    db.create("texts")
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    ended = Event()

    def press_ctrl_c():
        eventually(lambda: sql(WAITING_FOR_THE_LOCK))
        time.sleep(0.2)  # The caller reads on, until every stage before the write waits.
        signal.pthread_kill(main_thread().ident, signal.SIGINT)
        has_ended = ended.wait(20)
        connection.rollback()
        return has_ended

    with psycopg.connect(url) as connection, ThreadPoolExecutor(1) as threads:
        lshdb.connect(connection)["texts"].add({"theirs": "a text that holds the lock"})
        pressing = threads.submit(press_ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            db["texts"].add(TEXTS)
        ended.set()
        assert pressing.result()
    signal.signal(signal.SIGINT, handler)
    assert len(db["texts"]) == 0


def test_an_error_in_the_progress_callback_ends_the_load_and_is_not_raised_twice(db, packed):
    calls = []

    def give_up(done, fraction):
        calls.append(done)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        db.create("texts").add(TEXTS, batch_size=5, progress=give_up)
    assert calls == [5]
    assert len(db["texts"]) < 50
