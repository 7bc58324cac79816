"""lshdb inside the transactions of SQLAlchemy's sessions and of Django."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy
from django.db.utils import ConnectionHandler
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy.orm import Session, scoped_session, sessionmaker

import lshdb
from tests import oracle
from tests.oracle import sentence
from tests.servers import eventually, in_time


@pytest.fixture
def engine(url):
    engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(url))
    yield engine
    engine.dispose()


def test_a_session_decides_what_is_committed(db, engine):
    texts = db.create("texts")
    with Session(engine) as session:
        lent = lshdb.connect(session)["texts"]
        lent.add({"undone": sentence(1)})
        session.rollback()
        lent.add({"kept": sentence(1)})
        with session.begin_nested() as nested:
            lent.add(oracle.texts(30))
            nested.rollback()
        assert (len(lent), len(texts)) == (1, 0)
        session.commit()
        assert lent.remove("kept") == 1
    assert [document.id for document in texts] == ["kept"]


def test_threads_of_a_scoped_session_do_not_wait_for_each_others_turn(db, sql, engine):
    texts, sessions = db.create("texts"), scoped_session(sessionmaker(engine))
    lent = lshdb.connect(sessions)["texts"]

    def submit(key):
        try:
            return lent.add({key: sentence(1)}, skip_duplicates=True).added
        finally:
            sessions.commit()
            sessions.remove()

    lent.add({"first": sentence(1)})
    with ThreadPoolExecutor(1) as threads:
        second = threads.submit(submit, "second")
        eventually(lambda: sql("SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'"))
        assert submit("third") == in_time(second.result) == 0
    assert len(texts) == 1


def test_a_session_of_another_driver_is_told_what_to_do(url):
    engine = sqlalchemy.create_engine("postgresql+psycopg2://", connect_args=conninfo_to_dict(url))
    with Session(engine) as session, pytest.raises(lshdb.UsageError, match=r"Use postgresql\+psycopg"):
        lshdb.connect(session)
    engine.dispose()


def test_a_write_joins_the_transaction_of_djangos_connection(url, db):
    from django.conf import settings

    if not settings.configured:
        settings.configure()
    texts, options = db.create("texts"), conninfo_to_dict(url)
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname"), "OPTIONS": options}
    connection = ConnectionHandler({"default": database})["default"]
    lent = lshdb.connect(connection)["texts"]
    lent.add([("at once", sentence(1), {"n": 1})])
    assert texts.search(sentence(1)) == lent.search(sentence(1)) == [("at once", 1, {"n": 1})]
    connection.close()
    connection.set_autocommit(False)  # as atomic() does
    lent.add({"undone": sentence(2)})
    lent.add(oracle.texts(30))
    assert len(lent) == 32
    connection.rollback()
    connection.close()
    assert len(texts) == 1
