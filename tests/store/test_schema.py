import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import psycopg
import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import lshdb
from lshdb.store import migrating, schema
from tests.servers import postgres

ROOT = Path(__file__).parents[2]


def test_the_migrations_make_the_declared_schema(empty_url):
    environment = os.environ | {"LSHDB_DB": empty_url}
    subprocess.run([sys.executable, "-m", "alembic", "upgrade", "head"], cwd=ROOT, env=environment, check=True)
    assert lshdb.connect(empty_url).schema_status() == (migrating.LATEST, migrating.LATEST)
    engine = sqlalchemy.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(empty_url))
    with engine.connect() as connection:
        options = {"include_schemas": True, "version_table_schema": "lshdb"}
        differences = compare_metadata(MigrationContext.configure(connection, opts=options), schema.metadata)
    # Comments live in the SQL alone. A column's differences come as a list.
    assert [
        change for change in differences if "comment" not in (change[0][0] if isinstance(change, list) else change[0])
    ] == []
    engine.dispose()


def test_reading_an_empty_database_writes_nothing(empty_url):
    with lshdb.connect(empty_url) as db:
        assert db.list() == db.check() == []
        with pytest.raises(lshdb.NotFoundError):
            db["texts"]
        assert db.schema_status().current is None


def test_a_host_application_keeps_its_history_and_its_intarray(empty_url):
    with lshdb.connect(empty_url) as db:
        db.sql("CREATE EXTENSION intarray; CREATE TABLE alembic_version AS SELECT 'abc' AS version_num")
        texts = db.create("texts")
        texts.add({"a": "some words"})
        assert len(texts.search("some words")) == 1
        assert db.sql("SELECT * FROM public.alembic_version").rows == [("abc",)]


@pytest.mark.parametrize(("revision", "advice"), [("0000", "lshdb migrate"), ("9999", "Upgrade lshdb")])
def test_another_revision_is_named(empty_url, revision, advice):
    with lshdb.connect(empty_url) as db:
        db.create("texts")
        db.sql(f"UPDATE lshdb.alembic_version SET version_num = '{revision}'")
        for use in (db.list, lambda: db["texts"], lambda: db.create("other")):
            with pytest.raises(lshdb.SchemaError, match=advice):
                use()


def migrate(url):
    return lshdb.connect(url).migrate().current


def test_two_processes_migrate_at_once(empty_url):
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        assert list(pool.map(migrate, [empty_url] * 2)) == [migrating.LATEST] * 2


def test_the_offline_sql_sets_a_database_up(empty_url, run):
    postgres("psql", "-v", "ON_ERROR_STOP=1", "-d", empty_url, input=run("migrate", "--sql").out.encode())
    with lshdb.connect(empty_url) as db:
        assert db.schema_status().current == migrating.LATEST
        assert db.sql("SELECT lshdb.words('Größe')").rows == [(["grösse"],)]
