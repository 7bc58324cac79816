"""What docs/runbooks.md promises beyond the output of its examples, which test_docs.py runs."""

import re
import shlex
import signal
from pathlib import Path

import psycopg
import pytest
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

import lshdb
from lshdb import cli
from tests import examples, oracle
from tests.servers import eventually

PAGE = Path(__file__).parents[2] / "docs" / "runbooks.md"


def block_with(words):
    return next(block for _, block in examples.blocks(PAGE) if words in block)


def test_the_services_command_follows_and_ends_in_order(db, sql, spawn):
    sql("CREATE TABLE feed (id integer, text text)")
    db.create("news").follow("feed", once=True)
    service = spawn(*re.search("ExecStart=.*/lshdb (.*)", PAGE.read_text())[1].split())
    sql("INSERT INTO feed VALUES (1, 'some words')")
    eventually(lambda: "1" in db["news"])
    service.send_signal(signal.SIGTERM)
    assert service.wait(30) == 0
    sql("DROP TABLE feed")


def test_a_tenants_role_reaches_nothing_else_and_its_writes_do_the_upkeep(empty_url):
    with lshdb.connect(empty_url) as db, psycopg.connect(empty_url, autocommit=True) as connection:
        db.create("tickets", scope="tenant")
        connection.execute(block_with("CREATE ROLE").replace("acme", "tenant_test").replace("id, 6", "id, 13"))
        connection.execute("GRANT tenant_test TO CURRENT_USER; SET ROLE tenant_test")
        for statement in ("TABLE lshdb.documents", "SELECT lshdb.search('tickets', 'a'::text)"):
            with pytest.raises(errors.InsufficientPrivilege):
                connection.execute(statement)
        for _ in range(2):
            removed = connection.execute("SELECT for_tenant_test.remove('other/1') FROM generate_series(1, 251)")
            assert not any(row[0] for row in removed)
        connection.execute("RESET ROLE; DROP SCHEMA for_tenant_test CASCADE; DROP ROLE tenant_test")
        assert list(db["tickets"].documents()) == [("other/1", "My parcel has not come", {"tenant": "other"})]
        assert db.sql("SELECT count(*) FROM lshdb.pending_postings WHERE sketch IS NULL").rows == [(1,)]


def test_an_erased_document_is_in_none_of_the_databases_files(private_url, empty_url):
    name = conninfo_to_dict(empty_url)["dbname"]
    with lshdb.connect(empty_url) as db, psycopg.connect(private_url, dbname=name, autocommit=True) as superuser:
        folder = "SELECT current_setting('data_directory') || '/base/' || oid FROM pg_database WHERE datname = %s"
        files = Path(superuser.execute(folder, [name]).fetchone()[0])

        def files_with_it():
            superuser.execute("CHECKPOINT")
            return [file for file in files.iterdir() if b"zq7private" in file.read_bytes()]

        texts = db.create("texts")
        texts.add((key, text, {"n": key}) for key, text in oracle.texts(20).items())
        texts.add((f"zq7private-{n}", "a zq7private letter", {"from": "zq7private"}) for n in range(2))
        db.sql("ANALYZE")
        assert superuser.execute("SELECT FROM pg_stats WHERE most_common_vals::text LIKE '%zq7private%'").fetchall()
        texts.remove(["zq7private-0", "zq7private-1"])
        assert files_with_it()
        for command, _ in examples.commands(block_with("pg_statistic")):
            assert cli.run(["--db", empty_url, *shlex.split(command)[1:]]) == 0
        assert files_with_it() == []
