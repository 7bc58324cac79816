"""A followed table that changes behind the trigger's back, and damage that only a closer look finds."""

import csv
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

import lshdb
from lshdb import limits
from tests.oracle import sentence, write_jsonl
from tests.servers import eventually, in_time, scratch_role

PLAIN = "CREATE TABLE notes (id integer PRIMARY KEY, text text)"
PARTITIONED = """CREATE TABLE notes (id integer, text text) PARTITION BY RANGE (id);
    CREATE TABLE early PARTITION OF notes FOR VALUES FROM (0) TO (2);
    CREATE TABLE late PARTITION OF notes FOR VALUES FROM (2) TO (9)"""
SPARE = "CREATE TABLE spare (LIKE notes); INSERT INTO spare VALUES (9, 'nine');"
DRIFTS = {
    "swapped": (PLAIN, f"{SPARE} ALTER TABLE notes RENAME TO early; ALTER TABLE spare RENAME TO notes"),
    "dropped and made again": (PLAIN, f"{SPARE} DROP TABLE notes; ALTER TABLE spare RENAME TO notes"),
    "rewritten": (PLAIN, "ALTER TABLE notes ALTER text TYPE text USING 'redacted'"),
    "column replaced": (PLAIN, "ALTER TABLE notes DROP text, ADD text text DEFAULT 'redacted'"),
    "replicated": (PLAIN, "SET LOCAL session_replication_role = replica; UPDATE notes SET text = 'redacted'"),
    "trigger paused": (
        PLAIN,
        "ALTER TABLE notes DISABLE TRIGGER USER; DELETE FROM notes WHERE id = 1; ALTER TABLE notes ENABLE TRIGGER USER",
    ),
    "child added": (PLAIN, f"{SPARE} ALTER TABLE spare INHERIT notes"),
    "partition dropped": (PARTITIONED, "DROP TABLE early"),
    "partition attached": (PARTITIONED, f"{SPARE} ALTER TABLE notes ATTACH PARTITION spare DEFAULT"),
    "partition replicated": (PARTITIONED, "SET LOCAL session_replication_role = replica; DELETE FROM late"),
}


@pytest.fixture
def own(empty_url):
    with lshdb.connect(empty_url) as database:
        yield database


@pytest.fixture
def as_superuser(private_url, empty_url):
    url = psycopg.conninfo.make_conninfo(private_url, dbname=psycopg.conninfo.conninfo_to_dict(empty_url)["dbname"])
    with lshdb.connect(url) as database:
        yield database.sql


def followed(db, table=PLAIN):
    db.sql(f"{table}; INSERT INTO notes SELECT n, 'secret ' || n FROM generate_series(1, 3) n")
    notes = db.create("notes")
    notes.follow("notes", store_text=True, once=True)
    return notes


def in_step(db):
    return (
        sorted(document[:2] for document in db["notes"]) == db.sql("SELECT id::text, text FROM notes ORDER BY 1").rows
    )


@pytest.mark.parametrize("drift", DRIFTS)
def test_a_running_follower_notices_what_fires_no_trigger(own, as_superuser, drift):
    table, change = DRIFTS[drift]
    notes, stop = followed(own, table), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        follower = pool.submit(notes.follow, stop=stop)
        try:
            (as_superuser if "replica" in change else own.sql)(change)
            eventually(lambda: follower.done() or in_step(own), seconds=10)
            own.sql("INSERT INTO notes VALUES (5, 'later'); UPDATE notes SET text = 'edited' WHERE id = 9")
            eventually(lambda: follower.done() or in_step(own), seconds=10)
        finally:
            stop.set()
        follower.result()
    assert own.check() == []


def test_a_follower_that_does_not_own_the_table_compares_every_row(own, as_superuser, caplog):
    as_superuser(f"{PLAIN}; INSERT INTO notes VALUES (1, 'secret'); GRANT SELECT, TRIGGER ON notes TO PUBLIC")
    own.create("notes").follow("notes", store_text=True, once=True)
    as_superuser(DRIFTS["replicated"][1])
    assert own["notes"].follow(once=True).updated == 1
    assert "every row is compared" in caplog.text


def test_check_compares_with_the_table(own):
    notes = followed(own)
    own.sql("UPDATE notes SET text = 'queued' WHERE id = 3; INSERT INTO notes VALUES (4, 'queued')")
    assert notes.check() == []
    own.sql(
        """ALTER TABLE notes DISABLE TRIGGER USER; DELETE FROM notes WHERE id = 1; INSERT INTO notes VALUES (7, 'new');
           UPDATE notes SET text = 'redacted' WHERE id = 2; ALTER TABLE notes ENABLE TRIGGER USER"""
    )
    (problem,) = notes.check()
    assert (problem.problem, sorted(problem.ids)) == ("documents that differ from their row", ["1", "2", "7"])
    assert [problem.repaired for problem in notes.check(repair=True)] == [True]
    assert in_step(own)


def test_row_level_security_removes_nothing(own, empty_url):
    notes = followed(own)
    with scratch_role(empty_url) as (role, url), lshdb.connect(url) as worker:
        own.grant(role, write=True)
        own.sql(f"GRANT SELECT ON notes TO {role}; UPDATE notes SET text = 'edited'")
        assert worker["notes"].follow(once=True).updated == 3
        own.sql("ALTER TABLE notes ENABLE ROW LEVEL SECURITY; CREATE POLICY one ON notes USING (id = 1)")
        with pytest.raises(lshdb.LshdbError, match="Row-level security"):
            worker["notes"].follow(once=True, resync=True)
        assert worker.check() == []
    assert len(notes) == 3


def test_a_bad_row_has_no_document_and_is_named(own, caplog, monkeypatch):
    notes = followed(own, PARTITIONED)
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 5000)
    own.sql("UPDATE notes SET text = repeat('long ', 2000) WHERE id = 1; INSERT INTO notes VALUES (2, 'another')")
    own.sql("UPDATE notes SET text = repeat('fine ', 900) WHERE id = 3")
    assert notes.follow(once=True)[:5] == (0, 1, 0, 2, 2)
    assert all(part in caplog.text for part in ('key "1": the document is over', 'key "2": several different rows'))
    assert ([document.id for document in notes], notes.check()) == (["3"], [])


@pytest.mark.slow
def test_a_row_too_large_for_json_is_named_and_skipped(own, caplog):
    notes = followed(own)
    own.sql("ALTER TABLE notes ALTER text SET COMPRESSION lz4")
    own.sql("INSERT INTO notes VALUES (4, repeat(repeat('word ', 1000), 56400)), (5, 'after it')")
    assert notes.follow(once=True)[:5] == (1, 0, 0, 0, 1)
    assert 'key "4"' in caplog.text


def test_unfollowing_behind_a_long_query_holds_no_one_up(own, empty_url, impatient):
    notes = followed(own)
    with psycopg.connect(empty_url) as analyst, psycopg.connect(empty_url, autocommit=True) as application:
        analyst.execute("SELECT FROM notes")
        application.execute("SET lock_timeout = '2s'")
        with ThreadPoolExecutor(1) as pool:
            unfollowing = pool.submit(notes.unfollow)
            while not unfollowing.done():
                application.execute("UPDATE notes SET text = text WHERE id = 1")
        with pytest.raises(lshdb.DatabaseError, match="gave up rather than hold others up"):
            unfollowing.result()
    in_time(notes.unfollow)


METADATA = [
    {"small": 1e-7, "large": 1e22, "whole": 10**22, "zeros": [0.0, -0.0, 10.0, -10.05], "id": 1234567890123456789},
    {"nul": "a\0b", "small": 1e-7, "huge": 2**70, "é": {"z": 1, "a": None}, 'quoted "0.0"': "-0.0 1e22"},
    {2: "a key that is a number", 10: 1.0, "vector": [0.0, -0.0] * 20},
]


def test_metadata_of_every_kind_is_known_to_be_intact(db, sql):
    texts = db.create("texts")
    texts.add((at, "text", metadata) for at, metadata in enumerate(METADATA))
    assert texts.check() == []
    sql("""UPDATE lshdb.records SET metadata = metadata || '{"small": 2}' WHERE id IN ('0', '1')""")
    assert [(problem.problem, problem.ids) for problem in texts.check()] == [("altered metadata", ["0", "1"])]


@pytest.mark.parametrize(
    ("damage", "kind"),
    [
        ("UPDATE lshdb.records SET size = 1", "wrong sizes"),
        ("DROP INDEX lshdb.records_id", "missing index records_id"),
        ("DROP INDEX lshdb.records_sketch", "missing index records_sketch"),
        ("ALTER TABLE lshdb.members DROP CONSTRAINT members_pkey", "missing index members_pkey"),
        ("ALTER TABLE lshdb.hot_buckets DROP CONSTRAINT hot_buckets_pkey", "missing index hot_buckets_pkey"),
    ],
)
def test_quiet_damage_is_found_and_repaired(own, damage, kind):
    own.create("texts").add({"a": sentence(1), "b": sentence(1)})
    indexes = "SELECT pg_get_indexdef(indexrelid), indisreplident FROM pg_index WHERE indrelid > 16000 ORDER BY 1"
    before = own.sql(indexes)
    own.sql(damage)
    assert (
        [problem.problem for problem in own.check()] == [problem.problem for problem in own["texts"].check()] == [kind]
    )
    assert [problem.repaired for problem in own.check(repair=True)] == [True]
    assert (own.check(), own.sql(indexes)) == ([], before)


@pytest.mark.parametrize(
    ("unit", "change"), [("word", "text = 'garbled'"), ("word", "metadata = '[1]'"), ("item", "text = '[garbled'")]
)
def test_a_repair_names_what_only_the_source_can_restore(run, db, sql, unit, change):
    texts = {key: sentence(key).split() if unit == "item" else sentence(key) for key in "ab"}
    run("add", "news", path := write_jsonl(Path("news.jsonl"), texts), "--unit", unit)
    before = list(db["news"])
    sql(f"UPDATE lshdb.records SET {change} WHERE id = 'b'")
    result = run("check", "--repair", status=1)
    assert 'Only their source can restore "b"' in result.err
    assert [row["ids"] for row in csv.DictReader(result.lines) if row["repaired"] == "false"] == ['["b"]']
    run("check", status=1)
    assert run("sync", "news", path).lines[1] == "0,1,1,0"
    assert (list(db["news"]), db.check()) == (before, [])


def test_odd_values_keys_and_labels_do_not_stall_or_mislead_a_follower(own):
    own.sql(r"""CREATE TYPE label AS ENUM ('secret');
        CREATE TABLE notes (id interval PRIMARY KEY, text label, more json);
        INSERT INTO notes VALUES ('1 day', 'secret', '{}'), ('2 days', 'secret', '["x\u0000y", 1e999999]')""")
    notes = own.create("notes")
    notes.follow("notes", metadata_fields=["more"], store_text=True, once=True)
    own.sql("SET LOCAL intervalstyle = iso_8601; DELETE FROM notes WHERE id = '1 day'")
    assert notes.follow(once=True).removed == 1
    own.sql("ALTER TYPE label RENAME VALUE 'secret' TO 'redacted'")
    notes.follow(once=True)
    assert list(notes) == [("2 days", "redacted", {"more": ["x\ufffdy", None]})]
