import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import psycopg
import pytest
from psycopg.rows import dict_row

import lshdb
from lshdb.schema import migrating, revisions
from lshdb.sketch.text.characters import tables
from tests.servers import postgres, scratch_database

ROOT = Path(__file__).parents[2]


def dumped(url):
    """Everything that pg_dump knows of the schema: columns, defaults, indexes, views, functions and comments."""
    options = ("--schema-only", "--no-owner", "--no-privileges", "-n", "lshdb", "-T", "lshdb.alembic_version")
    lines = postgres("pg_dump", *options, url).stdout.decode().splitlines()
    # From release 18 on, PostgreSQL names NOT NULL constraints after their columns, and keeps those names on a rename.
    lines = [re.sub(r"CONSTRAINT \w+_not_null ", "", line) for line in lines]
    return [line for line in lines if not line.startswith(("\\restrict", "\\unrestrict"))]


def test_the_migrations_make_the_defined_schema(empty_url, private_url):
    with lshdb.connect(empty_url) as migrated, scratch_database(private_url) as url, lshdb.connect(url) as defined:
        assert migrated.migrate() == (migrating.LATEST, migrating.LATEST)
        files = [*migrating.REPLACEABLE[:2], "tables", *migrating.REPLACEABLE[2:]]
        assert sorted(files) == sorted(file.stem for file in migrating.DEFINITION.glob("*.sql"))
        defined.sql("CREATE SCHEMA lshdb")
        for name in files:
            defined.sql((migrating.DEFINITION / f"{name}.sql").read_text())
        assert dumped(empty_url) == dumped(url)
        assert len(dumped(url)) > 1000


def test_an_upgrade_keeps_a_users_view_and_grant_on_what_is_public(empty_url):
    postgres("pg_restore", "--no-owner", "--exit-on-error", "-d", empty_url, ROOT / "tests/fixtures/0.2.0.dump")
    with lshdb.connect(empty_url) as db, psycopg.connect(empty_url, autocommit=True) as connection:
        db.sql(
            "CREATE VIEW mine AS SELECT c.name, s.id FROM lshdb.collections c, lshdb.search('words', 'STRASSE') s "
            "WHERE c.name = 'words'; GRANT SELECT ON lshdb.collections TO pg_monitor"
        )
        db.migrate()
        assert connection.execute("TABLE mine").fetchall() == [("words", "short")]
        assert db.sql("SELECT has_table_privilege('pg_monitor', 'lshdb.collections', 'SELECT')").rows == [(True,)]


def test_migrate_restores_a_dropped_function_without_waiting_for_the_readers_of_a_view(empty_url, impatient):
    with lshdb.connect(empty_url) as db, psycopg.connect(empty_url) as analyst:
        db.migrate()
        db.sql("DROP FUNCTION lshdb.compare")
        analyst.execute("TABLE lshdb.documents")
        db.migrate()
        assert db.sql("SELECT lshdb.compare('some words', 'Some words!')").rows == [(1.0,)]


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


def test_revisions_import_nothing_that_may_change():
    for file in (ROOT / "migrations").rglob("*.py"):
        assert not re.search(r"(from|import) lshdb", file.read_text())


def test_a_revision_may_backfill_in_python_inside_the_callers_transaction(empty_url, tmp_path, monkeypatch):
    (tmp_path / "9000_backfill.py").write_text(
        f"""from alembic import op
revision, down_revision = "9000", "{migrating.LATEST}"
def upgrade():
    (count,) = op.get_bind().exec_driver_sql("SELECT count(*) FROM lshdb.records").one()
    op.execute(f"CREATE TABLE lshdb.filled AS SELECT {{count * 7}} AS value")"""
    )
    with psycopg.connect(empty_url, row_factory=dict_row) as connection, lshdb.connect(connection) as db:
        db.create("texts").add({"a": "text"})
        connection.commit()
        monkeypatch.setattr(revisions, "FOLDERS", [*revisions.FOLDERS, tmp_path])
        monkeypatch.setattr(migrating, "LATEST", "9000")
        assert (db.migrate().current, db.sql("TABLE lshdb.filled").rows) == ("9000", [(7,)])
        connection.rollback()
        assert db.schema_status().current < "9000"


def test_the_character_tables_in_sql_are_those_that_python_reads(sql):
    kinds, starts = tables()["kinds"], tables()["starts"]
    found = sql("SELECT chr(lshdb._character_kind(point)) FROM unnest(%s::integer[]) AS point", starts)
    assert ("".join(row[0] for row in found), sql("SELECT lshdb._case_folds()")) == (kinds, [(tables()["folds"],)])


@pytest.mark.parametrize("release", [None, "0.1.0", "0.2.0"])
def test_only_the_documented_functions_lack_an_underscore(empty_url, release):
    if release:
        postgres(
            "pg_restore", "--no-owner", "--exit-on-error", "-d", empty_url, ROOT / f"tests/fixtures/{release}.dump"
        )
    with lshdb.connect(empty_url) as db:
        db.migrate()
        functions = db.sql(
            "SELECT proname::text, obj_description(oid, 'pg_proc') FROM pg_proc "
            "WHERE pronamespace = 'lshdb'::regnamespace "
            "AND oid NOT IN (SELECT objid FROM pg_depend WHERE deptype = 'e')"
        ).rows
    manual = (ROOT / "docs" / "sql.md").read_text()
    assert [name for name, comment in functions if name.startswith("_") != comment.startswith("Internal:")] == []
    assert [name for name, _ in functions if not name.startswith("_") and f"{name}(" not in manual] == []
