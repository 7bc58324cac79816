"""The view ``lshdb.health``, and the advice that ``stats`` repeats."""

import signal

import psycopg
import pytest

from tests.servers import eventually, scratch_role

HEALTH = "SELECT documents, backlog, backlog_since IS NOT NULL, follower_seen_at IS NOT NULL, advice FROM lshdb.health"


@pytest.fixture
def followed(db, sql):
    sql("CREATE TABLE notes AS SELECT 1 AS id, 'some words' AS text")
    db.create("texts").follow("notes", once=True)
    yield db["texts"]
    sql("DROP TABLE notes")


def test_a_reader_sees_that_all_is_well(admin_url, url, db):
    db.create("texts").add({"a": "some words"})
    with scratch_role(admin_url) as (name, own_url):
        db.grant(name)
        database = psycopg.conninfo.conninfo_to_dict(url).get("dbname")
        with psycopg.connect(own_url, dbname=database) as monitor:
            monitor.read_only = True
            assert monitor.execute(HEALTH).fetchall() == [(1, 0, False, False, None)]
        db.grant(name, revoke=True)
    assert db["texts"].stats().advice is None


def test_changes_that_wait_for_no_follower_get_advice(followed, sql, run):
    assert sql(HEALTH) == [(1, 0, False, True, None)]
    sql("DELETE FROM notes")
    ((*counts, advice),) = sql(HEALTH)
    assert (counts, "no follower is running" in advice) == ([1, 1, True, True], True)
    assert run("stats", "texts").err.strip() == followed.stats().advice == advice
    sql("INSERT INTO notes SELECT n, 'text' FROM generate_series(2, 10500) n")
    assert sql("SELECT backlog FROM lshdb.health") == [(10500,)]


@pytest.mark.parametrize(("ending", "has_died"), [(signal.SIGKILL, True), (signal.SIGTERM, False)])
def test_a_follower_that_dies_is_told_from_one_that_was_stopped(followed, sql, spawn, ending, has_died):
    follower = spawn("follow", "texts")
    eventually(lambda: sql("SELECT is_running FROM lshdb.follows") == [(True,)])
    follower.send_signal(ending)
    follower.wait(30)
    sql("UPDATE lshdb.follows SET seen_at = seen_at - interval '1 minute'")
    assert ("has stopped reporting" in (followed.stats().advice or "")) == has_died


def test_a_follower_that_falls_behind_gets_advice(followed, sql):
    sql("DELETE FROM notes")
    sql("UPDATE lshdb.follows SET is_running = true")
    assert followed.stats().advice is None
    sql("UPDATE lshdb.follow_queue SET queued_at = queued_at - interval '1 hour'")
    assert "behind" in followed.stats().advice
