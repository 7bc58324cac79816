import json
import random
import signal

import psycopg
import pytest

import lshdb
from lshdb.index.admin import rebuilding
from tests import oracle
from tests.oracle import sentence
from tests.servers import eventually, scratch_role

FOLLOW = ("follow", "texts", "--table", "articles", "--text-field", "body")
UPSERT = "INSERT INTO articles VALUES (%(key)s, %(body)s) ON CONFLICT (id) DO UPDATE SET body = excluded.body"
REKEY = "UPDATE articles SET id = %(other)s WHERE id = %(key)s AND %(other)s NOT IN (SELECT id FROM articles)"
DELETE = "DELETE FROM articles WHERE id = %(key)s"


@pytest.fixture
def articles(sql):
    sql("CREATE TABLE articles (id bigint PRIMARY KEY, body text, author text)")
    yield
    sql("DROP TABLE IF EXISTS articles")


def catch_up(db, **options):
    return db.create("texts", exist_ok=True).follow("articles", **{"text_field": "body", "once": True} | options)


def test_random_changes_with_the_follower_killed_meanwhile(url, db, sql, spawn, articles):
    generator, pool = random.Random(1), [*oracle.texts(40).values(), None]
    sql("INSERT INTO articles SELECT n, 'text number ' || n FROM generate_series(1, 30) n")
    catch_up(db)
    follower = spawn(*FOLLOW)
    with psycopg.connect(url) as late:
        for step in range(400):
            values = {"key": generator.randrange(60), "other": generator.randrange(60), "body": generator.choice(pool)}
            with psycopg.connect(url) as connection:
                connection.execute(generator.choice([UPSERT, UPSERT, UPSERT, REKEY, DELETE]), values)
                if step % 7 == 0:
                    connection.rollback()
            if step == 150:
                sql("TRUNCATE articles")
            if step == 200:  # queued now and committed last
                late.execute("INSERT INTO articles VALUES (1000, %s)", (pool[0],))
            if step % 130 == 129:
                follower.stderr.readline()
                follower.kill()
                follower = spawn(*FOLLOW)
        eventually(lambda: db["texts"].stats().backlog == 0)
    eventually(lambda: "1000" in db["texts"])
    follower.send_signal(signal.SIGTERM)
    assert follower.wait(30) == 0
    fresh = db.create("fresh", store_text=False)
    fresh.add(sql("SELECT id, body FROM articles"))
    assert oracle.state(fresh)[1]
    assert oracle.state(db["texts"]) == oracle.state(fresh)
    assert sorted(db["texts"].signatures()) == sorted(fresh.signatures())
    assert db.check() == []


def test_the_follower_reconnects(db, sql, spawn, articles):
    catch_up(db)
    follower = spawn(*FOLLOW)
    for key in (1, 2):
        sql("INSERT INTO articles VALUES (%s, 'some words')", key)
        eventually(lambda key=key: sql("SELECT documents FROM lshdb.collections") == [(key,)])
        sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE application_name = 'lshdb' AND datname = current_database()"
        )
    assert follower.poll() is None


def test_nothing_private_is_copied_unless_asked(db, sql, articles):
    sql("INSERT INTO articles VALUES (1, 'secret words', 'someone')")
    assert catch_up(db)[:4] == (1, 0, 0, 0)
    assert db["texts"][1] == ("1", None, {})
    db.drop("texts")
    catch_up(db, store_text=True, metadata_fields=["AUTHOR"])
    assert db["texts"][1] == ("1", "secret words", {"author": "someone"})


def test_other_writes_are_refused_until_it_is_detached(db, sql, articles):
    sql("INSERT INTO articles VALUES (1, 'some words')")
    catch_up(db)
    texts = db["texts"]
    texts.rebuild(threshold=0.5)
    for write in (
        lambda: texts.add({2: "x"}),
        lambda: texts.sync({}),
        lambda: texts.remove(1),
        lambda: texts.dedup(delete=True),
    ):
        with pytest.raises(lshdb.LshdbError, match="unfollow"):
            write()
    texts.unfollow()
    assert texts.remove(1) == 1
    assert sql("SELECT count(*) FROM pg_trigger WHERE tgname LIKE 'lshdb%'") == [(0,)]


def test_following_does_not_wipe_an_unrelated_collection(db, articles):
    db.create("texts").add(oracle.texts(5))
    with pytest.raises(lshdb.UsageError, match="would remove them"):
        catch_up(db, store_text=True)
    assert len(db["texts"]) == 5


def test_the_tables_writes_never_break(url, db, sql, articles):
    catch_up(db)
    with scratch_role(url) as (role, role_url), psycopg.connect(role_url, autocommit=True) as application:
        sql(f"GRANT INSERT ON articles TO {role}")
        application.execute("INSERT INTO articles VALUES (1, 'before')")
        sql("ALTER TABLE articles RENAME id TO number")
        application.execute("INSERT INTO articles VALUES (2, 'after')")
    with pytest.raises(lshdb.LshdbError, match='no longer has a column "id"'):
        db["texts"].follow(once=True)
    assert catch_up(db, id_field="number").added == 2


def test_partitions_and_awkward_names_and_keys(db, sql):
    table = '"My 100% Table"'
    sql(f'CREATE TABLE {table} ("the %s key" timestamptz, "te""xt" text) PARTITION BY RANGE ("the %s key")')
    sql(f"CREATE TABLE part PARTITION OF {table} DEFAULT")
    try:
        texts = db.create("texts")
        texts.follow(table, id_field="the %s key", text_field='te"xt', once=True)
        sql("SET timezone = 'Asia/Seoul'")
        sql("INSERT INTO part VALUES ('2020-01-01 09:00', %s)", sentence(1))
        texts.follow(once=True)
        assert [match.id for match in texts.search(sentence(1))] == ["2020-01-01 00:00:00+00"]
        sql("TRUNCATE part")
        assert texts.follow(once=True).removed == 1
    finally:
        sql(f"DROP TABLE {table}")


def test_a_key_of_a_new_type_and_a_table_that_inherits(db, sql):
    sql("CREATE TABLE parent (id text, text text); CREATE TABLE child () INHERITS (parent)")
    try:
        texts = db.create("texts")
        texts.follow("parent", once=True)
        sql("INSERT INTO child VALUES ('x', 'one'), ('2', 'two'); DELETE FROM parent WHERE id = 'x'")
        sql("ALTER TABLE parent ALTER id TYPE integer USING id::integer")
        texts.follow(once=True)
        assert [document.id for document in texts] == ["2"]
    finally:
        sql("DROP TABLE parent CASCADE")
    with pytest.raises(lshdb.LshdbError, match="is gone"):
        texts.follow(once=True)


@pytest.mark.parametrize("text_field", ["Doc.body", "*", ["title", "doc.parts.text"]], ids=str)
def test_a_row_gives_the_text_that_a_file_of_it_would(db, sql, articles, text_field):
    doc = {"body": "the body", "parts": [{"text": "one"}, {"text": "two"}]}
    sql("ALTER TABLE articles DROP body, DROP author, ADD title text, ADD doc jsonb, ADD year integer")
    sql("INSERT INTO articles VALUES (1, 'A title', %s, 2020)", json.dumps(doc))
    catch_up(db, text_field=text_field, store_text=True)
    record = {"id": 1, "title": "A title", "doc": doc, "year": 2020}
    db.create("read").add(lshdb.read_table([record], text_field=text_field))
    assert db["texts"]["1"].text == db["read"]["1"].text != ""
    assert db["texts"].check() == []


def test_a_follower_applies_a_step_of_several_batches(db, sql, articles, monkeypatch):
    monkeypatch.setattr("lshdb.index.follow.rows.KEYS_AT_A_TIME", 7)
    texts = dict(enumerate(oracle.texts(40, seed=5).values()))
    sql("INSERT INTO articles (id, body) SELECT * FROM unnest(%s::integer[], %s::text[])", [*texts], [*texts.values()])
    assert catch_up(db).added == len(texts)
    sets = {str(key): oracle.word_shingles(text) for key, text in texts.items()}
    assert oracle.scores(db["texts"].pairs()) == oracle.true_pairs(sets, 0.8)


def test_two_spellings_of_a_key_in_one_step(db, sql, articles, monkeypatch):
    monkeypatch.setattr("lshdb.index.follow.rows.KEYS_AT_A_TIME", 1)
    sql("ALTER TABLE articles ALTER id TYPE numeric")
    catch_up(db)
    sql("INSERT INTO articles VALUES (1.0, 'some text'); UPDATE articles SET id = 1.00")
    catch_up(db)
    assert [document.id for document in db["texts"]] == ["1.00"]


def test_a_rebuild_with_other_shingles_reads_the_table(db, sql, articles):
    documents = dict(enumerate(oracle.texts(30).values()))
    for key, body in documents.items():
        sql("INSERT INTO articles VALUES (%s, %s, 'someone')", key, body)
    catch_up(db, metadata_fields=["author"])
    added = sql("SELECT id, added_at FROM lshdb.documents WHERE id <> '3' ORDER BY id")
    sql("DELETE FROM articles WHERE id = 3")
    sql("UPDATE articles SET body = %s WHERE id = 4", documents[0])
    db["texts"].rebuild(shingle_size=2)
    db["texts"].follow(once=True)

    fresh = db.create("fresh", shingle_size=2, store_text=False)
    fresh.add(sql("SELECT id, body, jsonb_build_object('author', author) FROM articles ORDER BY id"))
    assert oracle.state(db["texts"]) == oracle.state(fresh)
    assert list(db["texts"].clusters()) == list(fresh.clusters())
    assert sql("SELECT id, added_at FROM lshdb.documents WHERE collection = 'texts' ORDER BY id") == added
    assert db.check() == []


def test_a_row_that_changes_back_during_such_a_rebuild_is_read_again(url, db, sql, articles, monkeypatch):
    sql("INSERT INTO articles VALUES (1, 'the first text'), (2, 'the second text')")
    catch_up(db)
    sql("DELETE FROM articles WHERE id = 1; UPDATE articles SET body = 'something else'")
    copy_all = rebuilding._Copier.copy_all

    def and_change_back(*arguments):
        copy_all(*arguments)
        sql("UPDATE articles SET body = 'the second text'; INSERT INTO articles VALUES (1, 'the first text')")
        with lshdb.connect(url) as other:
            assert other["texts"].follow(once=True).unchanged == 2

    monkeypatch.setattr(rebuilding._Copier, "copy_all", and_change_back)
    db["texts"].rebuild(shingle_size=2)
    assert ([match.id for match in db["texts"].search("the second text")], len(db["texts"])) == (["2"], 2)
