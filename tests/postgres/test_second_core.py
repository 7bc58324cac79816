"""Reading on a spare connection gives what the caller's own would, and never waits for the caller."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import psycopg
import pytest

import lshdb
from lshdb.postgres.connecting import second_core
from tests.servers import eventually


@contextmanager
def reading(url):
    with lshdb.connect(url, max_connections=4) as db:
        db.sql("CREATE TABLE numbers AS SELECT generate_series(1, 3) AS n")
        with db._connections.session() as session, session.transactions.reading():
            session.value("SELECT count(*) FROM numbers")
            yield db._connections, session


def numbers(session):
    yield from session.rows("SELECT n, pg_backend_pid() FROM numbers ORDER BY n")


def by_beside(connections, session):
    with second_core.beside(connections, session, lambda own: list(numbers(own))) as result:
        return result()


def by_one_ahead(connections, session):
    with second_core.one_ahead(connections, session, numbers) as rows:
        return list(rows)


@pytest.mark.parametrize("read", [by_beside, by_one_ahead])
@pytest.mark.parametrize("spare", [0, 1])
def test_a_second_read_takes_a_spare_connection_if_there_is_one(empty_url, read, spare):
    with reading(empty_url) as (connections, session), ExitStack() as others:
        for _ in range(2 - spare):
            others.enter_context(connections.session())
        found, processes = zip(*read(connections, session), strict=True)
        assert found == (1, 2, 3)
        assert (processes[0] != session.connection.info.backend_pid) == spare


def test_a_second_read_sees_the_callers_snapshot(empty_url):
    with reading(empty_url) as (connections, session), psycopg.connect(empty_url, autocommit=True) as other:
        other.execute("DELETE FROM numbers")
        assert len(by_beside(connections, session)) == 3


@pytest.mark.parametrize("read", [by_beside, by_one_ahead])
def test_a_second_read_does_not_queue_behind_someone_who_waits_for_the_caller(empty_url, read):
    with (
        psycopg.connect(empty_url, autocommit=True) as other,
        ThreadPoolExecutor() as threads,
        reading(empty_url) as (connections, session),
    ):
        threads.submit(other.execute, "TRUNCATE numbers")
        eventually(lambda: session.value("SELECT true FROM pg_locks WHERE NOT granted"))
        assert len(read(connections, session)) == 3


def test_the_callers_error_ends_the_helpers_statement(empty_url):
    with (
        reading(empty_url) as (connections, session),
        pytest.raises(ZeroDivisionError),
        second_core.beside(connections, session, lambda own: own.value("SELECT pg_sleep(3600)")),
    ):
        raise ZeroDivisionError


def test_a_second_read_does_without_a_connection_that_cannot_see_the_snapshot(empty_url, monkeypatch):
    with reading(empty_url) as (connections, session):
        monkeypatch.setattr(session.topology, "export_snapshot", lambda: "00000099-00000099-1")
        assert by_beside(connections, session) == list(numbers(session))
