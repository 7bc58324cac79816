"""The private server, crashes, backups, poolers and failures to connect."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

import lshdb
from lshdb.postgres.connecting import machine
from tests import crashes, oracle
from tests.servers import open_folder, pgbouncer, postgres, scratch_database, temporary_server

TEXTS = oracle.texts(100)


@pytest.mark.slow
def test_each_write_survives_each_fault():
    outcomes = list(crashes.crash_rounds(len(crashes.WRITES) * len(crashes.FAULTS), documents=600))
    assert {fault for _, fault, cut_short in outcomes if cut_short} == set(crashes.FAULTS)
    assert {write for write, _, cut_short in outcomes if cut_short} == set(crashes.WRITES)


def test_a_full_disk_is_named_and_leaves_no_half_batch(empty_url):
    """The server's own error for a full disk, raised part of the way through a batch's writes."""
    with lshdb.connect(empty_url) as db:
        texts = db.create("texts")
        db.sql(
            """CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                   IF (SELECT count(*) FROM lshdb.records) > 50 THEN RAISE disk_full; END IF; RETURN NULL; END $$;
               CREATE TRIGGER fill AFTER INSERT ON lshdb.records EXECUTE FUNCTION fill()"""
        )
        with pytest.raises(lshdb.DatabaseError, match=r"disk is full.*run this again"):
            texts.add(TEXTS, batch_size=20)
        assert (len(texts), db.check()) == (40, [])
        db.sql("DROP FUNCTION fill CASCADE")
        assert texts.add(TEXTS)[:3] == (60, 0, 40)


def test_a_dump_restores_into_another_database(empty_url, private_url):
    with lshdb.connect(empty_url) as db, scratch_database(private_url) as other, lshdb.connect(other) as restored:
        db.create("texts", passages=True).add(TEXTS)
        dump = postgres("pg_dump", "-Fc", "-n", "lshdb", "-e", "intarray", empty_url).stdout
        postgres("pg_restore", "--no-owner", "--exit-on-error", "-d", other, input=dump)
        for database in (db, restored):
            database["texts"].add({"new": TEXTS["d0"]})
        assert oracle.state(restored["texts"]) == oracle.state(db["texts"])
        assert restored["texts"].passages(TEXTS["d1"]) == db["texts"].passages(TEXTS["d1"])
        assert restored["texts"].search(TEXTS["d0"]) == db["texts"].search(TEXTS["d0"])
        restored.create("other").add(TEXTS)
        assert restored.check() == []


def test_the_jobs_work_through_pgbouncer_in_transaction_mode(empty_url):
    with pgbouncer(empty_url) as pooled, lshdb.connect(pooled) as db, lshdb.connect(empty_url) as direct:
        texts = db.create("texts")
        texts.add(TEXTS, batch_size=9)
        texts.remove("d0")
        texts.rebuild(threshold=0.7)
        assert db.sql("SELECT status FROM lshdb.add('texts', 'sql', 'some words')").rows == [("added",)]
        with ThreadPoolExecutor(4) as pool:
            gated = pool.map(lambda key: texts.add({key: oracle.sentence("racer")}, skip_duplicates=True), range(8))
            assert sum(result.added for result in gated) == 1
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(texts.search, TEXTS.values())) == direct["texts"].search_many(TEXTS.values())
        assert oracle.state(texts) == oracle.state(direct["texts"])
        assert db.check() == []


def assert_one_clear_line(result, cause):
    assert cause in result.err
    assert result.err.count("\n") == 1
    assert "s3cret" not in result.err


def test_a_failure_to_connect_names_its_cause_and_no_password(run, private_url):
    with temporary_server() as server:
        (server.folder / "postgres" / "pg_hba.conf").write_text("local all all scram-sha-256\n")
        server.stop()
        url = server.url.replace("postgres@", "postgres:s3cret@")
        assert_one_clear_line(run("list", "--db", url, status=1), "server is running")
        server.start()
        assert_one_clear_line(run("list", "--db", url, status=1), "password authentication failed")
    for url in (
        "postgresql://me:x@s3cret@localhost/db",
        "postgresql://me:s3cret%zz@localhost/db",
        "mysql://me:s3cret@localhost/db",
    ):
        assert_one_clear_line(run("list", "--db", url, status=2), "USER:PASSWORD")
    with scratch_database(private_url, "ENCODING 'LATIN1'") as latin:
        assert_one_clear_line(run("list", "--db", latin, status=1), "needs UTF8")
    with scratch_database(private_url) as own:
        assert_one_clear_line(
            run("create", "x", "--db", make_conninfo(own, dbname="postgres"), status=1), "permission denied"
        )


def test_a_lost_worker_is_told_from_a_failing_disk(run):
    fail = "DO $$ BEGIN RAISE io_error USING MESSAGE = '{}', HINT = 'Check the disk.'; END $$".format
    assert "when every server is back" in run("sql", fail("failed to COPY to shard 7 on worker:5432"), status=1).err
    assert run("sql", fail("could not read block 7"), status=1).err.endswith("block 7. Check the disk.\n")


def test_a_private_server_starts_and_stops_in_a_folder_with_a_long_name(run):
    with open_folder() as parent:
        folder = parent / ("a long name, with spaces " * 5)
        server = lshdb.PrivateServer(folder)
        assert run("server", "status", "--db", folder).out.startswith("stopped")
        try:
            with ThreadPoolExecutor(3) as pool:
                (url,) = set(pool.map(lambda _: server.start(), range(3)))
            assert run("--db", folder, "server", "url").out == url + "\n"
            with lshdb.connect(folder) as db:
                db.create("texts").add(TEXTS)
                assert db.sql("SELECT current_setting('listen_addresses'), current_setting('fsync')").rows == [
                    ("", "on")
                ]
                assert stat.S_IMODE(os.stat(conninfo_to_dict(url)["host"]).st_mode) == 0o700
                run("server", "stop", "--db", folder)
                assert not server.running
                assert len(db["texts"]) == len(TEXTS)
        finally:
            server.stop()
            os.rmdir(conninfo_to_dict(server.url)["host"])
        (folder / "postgres" / "PG_VERSION").write_text("12\n")
        assert "made by PostgreSQL 12" in run("list", "--db", folder, status=1).err


@pytest.mark.parametrize("command", ["pairs news", "check news", "drop news --yes", "sync news - --dry-run"])
def test_a_mistyped_folder_gets_no_database(run, command):
    with open_folder() as folder:
        assert f"{folder / 'typo'} holds no database" in run(*command.split(), "--db", folder / "typo", status=1).err
        assert not (folder / "typo").exists()


def test_missing_server_programs_get_advice_on_installing(run, monkeypatch):
    with open_folder() as folder:
        monkeypatch.setenv("LSHDB_PG_BIN", str(folder))
        assert "apt install postgresql" in run("list", "--db", folder, status=1).err


def test_a_folder_that_the_server_cannot_enter_is_named_and_left_alone(run, tmp_path):
    tmp_path.chmod(0o700 if os.geteuid() == 0 else 0o500)
    before = tmp_path.stat().st_mode
    closed = next(folder for folder in [*reversed(tmp_path.parents), tmp_path] if not folder.stat().st_mode & 0o001)
    assert str(closed) in run("list", "--db", tmp_path / "db", status=1).err
    assert tmp_path.stat().st_mode == before


def test_the_private_server_keeps_within_a_containers_limits(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text(f"{512 << 20}\n")
    monkeypatch.setattr(machine, "_MEMORY_LIMITS", [tmp_path / "absent", tmp_path / "memory.max"])
    monkeypatch.setattr(machine, "_ENOUGH_SHARED_BYTES", 1 << 60)
    with temporary_server() as server, lshdb.connect(server.url) as db:
        settings = [db.sql(f"SHOW {name}").rows for name in ("shared_buffers", "dynamic_shared_memory_type")]
        assert settings == [[("64MB",)], [("sysv",)]]
        db.create("texts").add(TEXTS)
        db.sql("SET min_parallel_index_scan_size = 0; CREATE INDEX ON lshdb.records (size)")
        db.vacuum()
