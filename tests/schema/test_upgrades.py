"""An upgrade keeps what users have built on lshdb, or names it before anything changes."""

from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

import lshdb
from lshdb import cli
from tests.servers import postgres

FIXTURES = Path(__file__).parents[1] / "fixtures"
OWN_OBJECTS = """
CREATE VIEW found AS SELECT id FROM lshdb.search('words', 'STRASSE'::text);
CREATE MATERIALIZED VIEW paired AS SELECT count(*) FROM lshdb.pairs('words') WITH NO DATA;
CREATE VIEW banded WITH (security_barrier) AS
SELECT count(*) > 0 AS has_bands, 'x' COLLATE "C" AS name FROM lshdb.bands;
CREATE VIEW above AS TABLE banded;
CREATE FUNCTION look(query text DEFAULT 'STRASSE') RETURNS TABLE (id text) LANGUAGE sql
BEGIN ATOMIC SELECT s.id FROM lshdb.search('words', query) s WHERE EXISTS (TABLE lshdb.bands); END;
GRANT SELECT ON lshdb.bands, banded TO pg_monitor;
"""
ANSWERS = """
REFRESH MATERIALIZED VIEW paired;
SELECT (TABLE found), (TABLE paired), (SELECT has_bands FROM above), (SELECT look()),
    (SELECT reloptions::text FROM pg_class WHERE relname = 'banded'),
    has_table_privilege('pg_monitor', 'lshdb.bands', 'SELECT'), has_table_privilege('pg_monitor', 'banded', 'SELECT')
"""


def restored(url, release):
    postgres("pg_restore", "--no-owner", "--exit-on-error", "-d", url, FIXTURES / f"{release}.dump")
    return lshdb.connect(url)


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize(("release", "revision"), [("0.1.0", "0001"), ("0.2.0", "0002")])
def test_views_functions_and_grants_survive(empty_url, release, revision, offline):
    with restored(empty_url, release) as db:
        db.sql(f"CREATE EXTENSION IF NOT EXISTS intarray SCHEMA lshdb; {OWN_OBJECTS}")
        notes = db.migrate(check=True)
        assert {note.kind for note in notes} == {"step", "kept", "wait"}
        kept = [note.text.split(" goes on")[0].split()[-1] for note in notes if note.kind == "kept"]
        assert sorted(kept) == ["banded", "found", "look(text)", "paired"]
        assert db.schema_status().current == revision
        if offline:
            postgres("psql", "-v", "ON_ERROR_STOP=1", "-d", empty_url, input=db.migration_sql(revision).encode())
        else:
            db.migrate()
        pairs = len(list(db["words"].pairs()))
        assert db.sql(ANSWERS).rows == [("short", pairs, True, "short", "{security_barrier=true}", True, True)]


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_function_that_gains_arguments_keeps_its_grants(empty_url, release):
    with restored(empty_url, release) as db:
        db.sql("REVOKE ALL ON ALL FUNCTIONS IN SCHEMA lshdb FROM PUBLIC")
        db.sql("GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA lshdb TO pg_monitor")
        db.migrate()
        rights = (
            "SELECT DISTINCT has_function_privilege('pg_monitor', oid, 'EXECUTE'), "
            "has_function_privilege('public', oid, 'EXECUTE') FROM pg_proc WHERE proname IN ('search', 'pairs')"
        )
        assert db.sql(rights).rows == [(True, False)]


def test_what_another_role_has_built_on_release_0_2_survives(private_url, empty_url):
    as_superuser = make_conninfo(private_url, dbname=conninfo_to_dict(empty_url)["dbname"])
    with restored(empty_url, "0.2.0") as db, psycopg.connect(as_superuser, autocommit=True) as other:
        other.execute("CREATE VIEW found AS SELECT id FROM lshdb.search('words', 'STRASSE'::text)")
        other.execute(
            "CREATE FUNCTION gate(id integer, body text) RETURNS text LANGUAGE sql "
            "RETURN (lshdb.add('words', id, body, skip_duplicates => true)).duplicate_of"
        )
        db.migrate()
        assert other.execute("SELECT id, gate(1, 'STRASSE') FROM found").fetchall() == [("short", "short")]


@pytest.mark.parametrize(
    ("release", "statement", "message"),
    [
        ("0.1.0", "CREATE MATERIALIZED VIEW mine AS TABLE lshdb.bands", "view mine uses the table lshdb.bands"),
        ("0.1.0", "CREATE VIEW mine AS TABLE lshdb.fingerprints", "view mine uses the table lshdb.fingerprints"),
        ("0.1.0", "CREATE VIEW mine AS SELECT b FROM lshdb.bands b", "view mine uses the table lshdb.bands"),
        ("0.2.0", "CREATE VIEW mine AS SELECT lshdb.mix(1)", "view mine uses the function lshdb.mix"),
    ],
)
def test_what_cannot_survive_is_named_before_anything_changes(empty_url, capfd, release, statement, message):
    with restored(empty_url, release) as db:
        db.sql(statement)
        assert cli.run(["--db", empty_url, "migrate", "--check"]) == 1
        assert message in capfd.readouterr().out
        with pytest.raises(lshdb.SchemaError, match=f"Nothing was changed.*{message}"):
            db.migrate()
        assert db.schema_status().current < db.schema_status().latest


def test_the_check_names_who_is_in_the_way_and_does_not_wait_for_them(empty_url):
    with restored(empty_url, "0.2.0") as db, psycopg.connect(empty_url, application_name="dashboard") as reader:
        reader.execute("TABLE lshdb.documents")
        assert sum("(dashboard)" in note.text for note in db.migrate(check=True)) == 1


def test_the_check_makes_no_schema(empty_url):
    with lshdb.connect(empty_url) as db:
        assert [note.kind for note in db.migrate(check=True)] == ["step"]
        assert db.schema_status().current is None
        db.migrate()
        assert ["up to date" in note.text for note in db.migrate(check=True)] == [True]
