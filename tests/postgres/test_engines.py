"""An engine's connections stay the engine's, and a pooler's clients stay apart."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg
import pytest
import sqlalchemy
from django.db.utils import ConnectionHandler
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool

import lshdb
from tests import oracle
from tests.oracle import sentence
from tests.servers import eventually, in_time, pgbouncer, scratch_role

TEXTS = oracle.texts(100)
STATE = "SELECT name, setting FROM pg_settings WHERE name !~ '[.]' UNION ALL SELECT 'role', current_user"


@contextmanager
def engine_on(url, **options):
    engine = sqlalchemy.create_engine("postgresql+psycopg://", connect_args=conninfo_to_dict(url), **options)
    try:
        yield engine
    finally:
        engine.dispose()


def ask(engine, statement):
    with engine.connect() as connection:
        return connection.exec_driver_sql(statement).all()


def work_through(db):
    texts = db.create("texts")
    texts.add(TEXTS, batch_size=70)
    texts.add({"one": sentence(1)}, skip_duplicates=True)
    assert texts.search(sentence(1)) != []
    assert len(texts.search_many([sentence(1)] * 600)) == 600
    assert list(texts.pairs()) != []
    assert db.check() == []
    db.sql("SET work_mem = '9MB'; BEGIN")
    db.vacuum()
    return texts


def test_psycopgs_pool_gets_its_connections_back_as_they_came(url, sql):
    with ConnectionPool(url, min_size=2, close_returns=True, timeout=5) as pool:
        engine = sqlalchemy.create_engine("postgresql+psycopg://", poolclass=sqlalchemy.NullPool, creator=pool.getconn)
        before = ask(engine, STATE)
        with lshdb.connect(engine) as db:
            texts = work_through(db)
            with engine.connect() as first, engine.connect() as second:
                for connection in (first, second):
                    assert connection.exec_driver_sql(STATE).all() == before
                    connection.exec_driver_sql("SELECT lshdb.add('texts', 'undone', 'words')")
                    connection.rollback()
            assert "undone" not in texts


def test_a_rollback_does_not_break_the_searches_on_an_engine_that_has_prepared(url):
    with engine_on(url, pool_size=1, max_overflow=0) as engine, lshdb.connect(engine) as db:
        texts = db.create("texts")
        texts.add({"a": sentence(1)})
        for _ in range(2):
            with engine.begin() as connection:
                for _ in range(10):
                    connection.exec_driver_sql("SELECT %s::integer", (1,))
            assert texts.search(sentence(1)) == [("a", 1, {})]
            with pytest.raises(lshdb.UsageError):
                texts.remove(where={"absent": 1})
            assert texts.search(sentence(1)) == [("a", 1, {})]


def test_an_engines_limit_and_encoding_hold(url, db, sql):
    named = psycopg.conninfo.make_conninfo(url, application_name="limited")
    counted = "SELECT pid FROM pg_stat_activity WHERE application_name = 'limited'"
    with engine_on(named, pool_size=1, max_overflow=0, pool_timeout=0.5, client_encoding="latin1") as engine:
        before = ask(engine, STATE)
        texts = work_through(lshdb.connect(engine))
        texts.add({"é": "café 漢字"})
        texts.add({f"é{number}": "café 漢字" for number in range(20)})
        assert {document.text for document in db["texts"].get(["é", "é1"])} == {texts["é"].text} == {"café 漢字"}
        with pytest.raises(lshdb.DatabaseError, match="rebuild needs two connections"):
            texts.rebuild()
        assert ask(engine, STATE) == before
        eventually(lambda: len(sql(counted)) == 1)
    eventually(lambda: not sql(counted))


def test_an_engines_connection_that_the_server_has_closed_is_replaced(url, sql):
    with engine_on(url) as engine, lshdb.connect(engine) as db:
        texts = db.create("texts")
        assert sql("SELECT pg_terminate_backend(%s::integer, 5000)", ask(engine, "SELECT pg_backend_pid()")[0][0]) == [
            (True,)
        ]
        assert len(texts) == 0


def test_clients_in_autocommit_behind_a_pooler_get_their_own_rows(empty_url):
    from django.conf import settings

    if not settings.configured:
        settings.configure()

    def read(name):
        options = conninfo_to_dict(pooled)
        database = {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname"), "OPTIONS": options}
        connection = ConnectionHandler({"default": database})["default"]
        texts = lshdb.connect(connection)[name]
        try:
            return [(list(texts.pairs()), [document.id for document in texts]) for _ in range(10)]
        finally:
            connection.close()

    with lshdb.connect(empty_url) as db, pgbouncer(empty_url, size=2) as pooled, ThreadPoolExecutor(4) as clients:
        for name in "abcd":
            db.create(name).add({f"{name}1": sentence(1), f"{name}2": sentence(1)})
        for name, answers in zip("abcd", clients.map(read, "abcd"), strict=True):
            assert answers == [([(f"{name}1", f"{name}2", 1)], [f"{name}1", f"{name}2"])] * 10
        with psycopg.connect(pooled) as first, psycopg.connect(pooled) as second:
            assert [other.execute("SELECT name FROM pg_cursors").fetchall() for other in (first, second)] == [[], []]


def test_a_rebuild_needs_two_of_a_poolers_connections(empty_url, impatient):
    with pgbouncer(empty_url, size=2) as pooled, lshdb.connect(pooled) as db:
        db.create("texts").add(TEXTS)
        assert in_time(lambda: db["texts"].rebuild(threshold=0.5)).threshold == 0.5
    with pgbouncer(empty_url, size=1) as pooled, lshdb.connect(pooled) as db:
        with pytest.raises(lshdb.DatabaseError, match="needs two connections"):
            in_time(lambda: db["texts"].rebuild(threshold=0.6))
        assert len(db["texts"]) == 100


def test_an_abandoned_iterator_leaves_no_transaction_on_an_engines_connection(url, db):
    db.create("texts").add({number: sentence(number // 2, 40 + number % 2) for number in range(40)})
    with engine_on(url, pool_size=1, max_overflow=0) as engine:
        assert next(lshdb.connect(engine)["texts"].pairs())
        with engine.connect() as connection:
            assert connection.connection.driver_connection.info.transaction_status.name == "IDLE"


def test_a_users_statement_leaves_nothing_on_an_engines_connection(url):
    with engine_on(url, pool_size=1, max_overflow=0) as engine:
        lshdb.connect(engine).sql("SET app.tenant = '7'; CREATE TEMPORARY TABLE left_over ()")
        assert ask(engine, "SELECT current_setting('app.tenant', true), to_regclass('left_over')") == [(None, None)]


def test_an_engine_whose_users_share_a_connection_is_refused(url):
    with engine_on(url, poolclass=sqlalchemy.StaticPool) as engine, pytest.raises(lshdb.UsageError, match="StaticPool"):
        lshdb.connect(engine)


@pytest.mark.parametrize(("scope", "message"), [("", "permission denied|may not write"), ("LOCAL", "without LOCAL")])
def test_the_role_that_an_engines_event_sets_holds(empty_url, scope, message):
    with lshdb.connect(empty_url) as db, scratch_role(empty_url) as (reader, _), engine_on(empty_url) as engine:
        db.create("texts").add({"a": "words"})
        db.grant(reader)
        db.sql(f"GRANT {reader} TO CURRENT_USER")
        sqlalchemy.event.listen(engine, "checkout", lambda raw, *_: raw.execute(f"SET {scope} ROLE {reader}"))
        with pytest.raises(lshdb.LshdbError, match=message):
            lshdb.connect(engine)["texts"].remove("a")
        assert "a" in db["texts"]


def test_opening_a_collection_leaves_no_transaction_that_would_swallow_the_callers_own(db, url):
    db.create("tickets")
    with closing(psycopg.connect(url)) as connection:
        joined = lshdb.connect(connection)
        assert "other" not in joined
        tickets = joined["tickets"]
        with connection.transaction():
            tickets.add({"committed": "one text"})
        tickets.add({"left open": "another text"})
        joined["tickets"]
    assert [document.id for document in db["tickets"]] == ["committed"]
