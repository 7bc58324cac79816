"""Settings, collations and moments that an application may bring."""

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

import lshdb
from tests.oracle import sentence
from tests.postgres.test_hosting import python

CALLS = [
    "SELECT id FROM rows, lshdb.search(name, body)",
    "SELECT id FROM rows, lshdb.search(items_name, items)",
    "SELECT id FROM rows, lshdb.similar_to(name, key)",
    "SELECT lshdb.similarity(name, key, upper(key)) FROM rows",
    "SELECT lshdb.words(body), lshdb.words(name, body) FROM rows",
    "SELECT lshdb.compare(body, body || ' more') FROM rows",
    "SELECT lshdb.pairs(name), lshdb.pairs(items_name, against => items_name || '2') FROM rows",
    "SELECT lshdb.add(name, key || '2', body, skip_duplicates => true) FROM rows",
    "SELECT lshdb.add(items_name, key || '2', items) FROM rows",
    "SELECT lshdb.add(name, key, body || ' edited', '{\"n\": 1}') FROM rows",
    "SELECT lshdb.remove(name, key) FROM rows",
]
TEXT = f"Größe pаypal {sentence(1)}"  # with a look-alike letter


def answers(url, collation="default"):
    with lshdb.connect(url) as db, psycopg.connect(url) as connection:
        db.create("texts", exist_ok=True, passages=True, ignore="markup").add(
            [(key, TEXT, {"day": "6 Apr. 2026 9:01:02.5"}) for key in "aA"]
        )
        for name in ("sets", "sets2"):
            db.create(name, unit="item", exist_ok=True).add({"a": ["x", "X"]})
        assert db["texts"].count(where="day>2026-04-01") == 2
        notices = []
        connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        connection.execute("CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false)")
        columns = ", ".join(f'{name} text COLLATE "{collation}"' for name in ("name", "items_name", "key", "body"))
        connection.execute(f'CREATE TABLE rows ({columns}, items text[] COLLATE "{collation}")')
        connection.execute("INSERT INTO rows VALUES ('texts', 'sets', 'a', %s, '{x,X}')", [TEXT])
        found = [connection.execute(call).fetchall() for call in CALLS]
        connection.rollback()
    assert all(found)
    return found, notices


def test_sql_takes_columns_with_a_nondeterministic_collation(empty_url):
    assert answers(empty_url, "blind") == answers(empty_url)


def test_answers_are_the_same_where_backslashes_escape(empty_url):
    assert answers(make_conninfo(empty_url, options="-c standard_conforming_strings=off")) == answers(empty_url)


@pytest.mark.parametrize(
    "start",
    ["atexit.register(add)", "threading.Thread(target=lambda: (threading.main_thread().join(), add())).start()"],
)
def test_an_add_after_the_main_thread_has_ended(url, db, start):
    db.create("texts")
    program = f"""import atexit, sys, threading
def add():
    import lshdb
    with lshdb.connect(sys.argv[1]) as db:
        print(db["texts"].add((number, f"text {{number}}") for number in range(100)).added)
{start}"""
    assert python(program, url) == ["100"]
