"""Every test that needs a database gets a real one. None skips for want of it."""

import os
import subprocess
import sys
from contextlib import ExitStack
from typing import NamedTuple

import psycopg
import pytest
from hypothesis import HealthCheck, settings

import lshdb
from lshdb import cli
from tests.servers import scratch_database, temporary_server

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--docker", action="store_true", help="Run PostgreSQL in a container.")


@pytest.fixture(scope="session")
def private_url():
    """A superuser's URL on a private server, for tests that need databases or settings of their own."""
    with temporary_server() as server:
        with psycopg.connect(server.url, autocommit=True) as connection:  # No test cuts this server's power.
            connection.execute("ALTER SYSTEM SET fsync = off")
            connection.execute("SELECT pg_reload_conf()")
        yield server.url


@pytest.fixture(scope="session")
def admin_url(request):
    if os.environ.get("LSHDB_TEST_DB"):
        yield os.environ["LSHDB_TEST_DB"]
    elif request.config.getoption("--docker"):
        from testcontainers.postgres import PostgresContainer

        with PostgresContainer("postgres:17", driver=None) as container:
            yield container.get_connection_url()
    else:
        yield request.getfixturevalue("private_url")


@pytest.fixture(scope="session")
def distributed(admin_url):
    with psycopg.connect(admin_url) as connection:
        return bool(connection.execute("SELECT 1 FROM pg_extension WHERE extname = 'citus'").fetchone())


@pytest.fixture(scope="session")
def shared_url(admin_url, distributed):
    """A scratch database. Citus cannot make one across its nodes, so there it is the given database itself."""
    with ExitStack() as stack:
        url = admin_url if distributed else stack.enter_context(scratch_database(admin_url))
        with lshdb.connect(url) as db:
            if db.list():
                pytest.exit("The tests drop every collection, and LSHDB_TEST_DB has some. Give an empty database.")
            db.distribute(shards=4) if distributed else db.migrate()
        yield url


@pytest.fixture
def url(shared_url):
    yield shared_url
    with lshdb.connect(shared_url) as db:
        for info in db.list():
            db.drop(info.name)


@pytest.fixture
def empty_url(private_url):
    with scratch_database(private_url) as url:
        yield url


@pytest.fixture
def db(url):
    with lshdb.connect(url) as database:
        yield database


@pytest.fixture
def sql(url):
    """Runs a statement and returns its rows."""
    with psycopg.connect(url, autocommit=True) as connection:

        def run(statement, *parameters):
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description is not None else None

        yield run


@pytest.fixture
def constant(sql):
    """Sets what one of the schema's constant functions returns, for the length of a test."""
    with ExitStack() as stack:

        def replace(name, value):
            stack.callback(sql, sql(f"SELECT pg_get_functiondef('lshdb._{name}'::regproc)")[0][0])
            sql(f"CREATE OR REPLACE FUNCTION lshdb._{name}() RETURNS integer LANGUAGE sql IMMUTABLE RETURN {value}")

        yield replace


@pytest.fixture
def impatient(monkeypatch):
    """lshdb's bounded waits end after half a second."""
    monkeypatch.setattr("lshdb.postgres.waiting.PATIENCE_SECONDS", 0.5)


@pytest.fixture
def packed(monkeypatch):
    """A few documents already make runs of many slots, merges and filters, as millions would."""
    for name, value in {
        "store.WORTH_A_RUN": 40,
        "store.MOST_PENDING": 100,
        "deriving._AT_A_TIME": 512,
        "packing.USUAL_ENTRIES": {0: 8, 1: 8},
        "packing.MOST_ENTRIES": 12,
        "runs._SLOTS_AT_A_TIME": {0: 64, 1: 64},
        "merging.MOST_RUNS": 3,
        "merging.FEWEST_REMOVED": 4,
        "merging._WORTH_TWO_CONNECTIONS": 600,
        "packing.WORTH_A_BLOOM": 200,
        "probing._MOST_WRITTEN_POSTINGS": 600,
    }.items():
        monkeypatch.setattr(f"lshdb.index.postings.{name}", value)
    monkeypatch.setattr("lshdb.index.write.singly.MOST_DOCUMENTS", 1)


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return self.out.splitlines()


@pytest.fixture
def run(url, capfd, monkeypatch, tmp_path):
    """The command line, in this process and in an empty folder."""
    monkeypatch.setenv("LSHDB_DB", url)
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, status=0):
        capfd.readouterr()
        result = Run(cli.run(list(map(str, arguments))), *capfd.readouterr())
        assert result.status == status, result
        return result

    return invoke


@pytest.fixture
def spawn(url):
    """The command line as a process of its own."""
    with ExitStack() as stack:

        def start(*arguments, **options):
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
            command = [sys.executable, "-m", "lshdb", "--db", url, *map(str, arguments)]
            process = stack.enter_context(subprocess.Popen(command, **options))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def tiny_tasks(monkeypatch):
    """A few kilobytes are cut up as terabytes would be. Workers in other processes keep their usual buffers."""
    for name, value in {
        "spool._BYTES_IN_MEMORY": 2000,
        "jobs.pipeline.read._FIRST_PAGE": 4,
        "jobs.tasks.sizes._WORK_OF_OPENING": 100,
        "jobs.cleaning.pieces._SMALLEST_PIECE": 500,
        "jobs.cleaning.stages.segment_writer._MOST_POSTINGS": 100,
        "jobs.cleaning.stages.segment_writer._POSTINGS_IN_A_SLOT": 8,
        "jobs.cleaning.stages.segments._SHINGLES_AT_A_TIME": 500,
        "jobs.cleaning.stages.linking._FEWEST_POSTINGS_IN_A_TASK": 50,
        "jobs.cleaning.stages.linking._NODES_AT_A_TIME": 16,
        "jobs.cleaning.stages.judging._FEWEST_MEMBERS_IN_A_TASK": 4,
        "jobs.cleaning.stages.rewriting.lines._BYTES_AT_A_TIME": 52,
        "jobs.cleaning.stages.dropping._ROWS_IN_A_PAGE": 3,
        "jobs.cleaning.stages.paragraph_sketching.LARGEST_BATCH": 3,
        "jobs.cleaning.stages.judging._NODES_AT_A_TIME": 16,
    }.items():
        monkeypatch.setattr(f"lshdb.{name}", value)
