"""Servers, databases and roles that exist for one test or one run."""

import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

import lshdb
from lshdb.postgres.connecting import machine


@contextmanager
def open_folder():
    """A temporary folder that the server's account can enter when the tests run as root."""
    folder = Path(tempfile.mkdtemp(prefix="lshdb-test-"))
    folder.chmod(0o711)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def temporary_server():
    with open_folder() as folder:
        server = lshdb.PrivateServer(folder)
        try:
            server.start()
            yield server
        finally:
            server.stop()


@contextmanager
def scratch_role(admin_url, options=""):
    """Gives the role's name, and the URL with which it logs in."""
    name, password = f"lshdb_test_{secrets.token_hex(4)}", secrets.token_hex(8)
    with psycopg.connect(admin_url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{password}' {options}")
    try:
        yield name, make_conninfo(admin_url, user=name, password=password)
    finally:
        with psycopg.connect(admin_url, autocommit=True) as admin:
            admin.execute(f"GRANT {name} TO CURRENT_USER")
            admin.execute(f"DROP OWNED BY {name}")
            admin.execute(f"DROP ROLE {name}")


@contextmanager
def scratch_database(admin_url, options="ENCODING 'UTF8'"):
    """A database in the C locale whose owner is no superuser."""
    with scratch_role(admin_url, "CREATEROLE") as (name, url):
        with psycopg.connect(admin_url, autocommit=True) as admin:
            admin.execute(f"GRANT {name} TO CURRENT_USER")
            admin.execute(f"CREATE DATABASE {name} OWNER {name} TEMPLATE template0 LOCALE 'C' {options}")
        try:
            yield make_conninfo(url, dbname=name)
        finally:
            with psycopg.connect(admin_url, autocommit=True) as admin:
                admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def unprivileged():
    """Arguments for subprocess, for programs that refuse to run as root."""
    return {"user": pwd.getpwnam("postgres").pw_uid, "cwd": "/"} if os.geteuid() == 0 else {}


def postgres(program, *arguments, **options):
    return subprocess.run(
        [machine.newest_programs() / program, *map(str, arguments)], check=True, capture_output=True, **options
    )


@contextmanager
def standby_of(superuser_url):
    """Gives the folder of its socket."""
    with open_folder() as folder:
        account = unprivileged()
        if account:
            os.chown(folder, account["user"], -1)
        data = folder / "standby"
        postgres("pg_basebackup", "-d", superuser_url, "-D", data, "-R", "-c", "fast", "-N", **account)
        postgres("pg_ctl", "start", "-w", "-D", data, "-l", folder / "log", "-o", f"-k {folder}", **account)
        try:
            yield str(folder)
        finally:
            postgres("pg_ctl", "stop", "-D", data, "-m", "immediate", **account)


def eventually(condition, seconds=30):
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def in_time(work, seconds=30):
    """The result of work that a defect would keep waiting for ever."""
    outcome = Future()

    def attempt():
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    return outcome.result(seconds)


@contextmanager
def pgbouncer(url, size=20):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "Install PgBouncer: make test does it."
    target, account = conninfo_to_dict(url), unprivileged()
    with open_folder() as folder:
        os.chown(folder, account.get("user", -1), -1)
        (folder / "pool.ini").write_text(
            f"[databases]\n{target['dbname']} = host={target['host']} user={target['user']}\n[pgbouncer]\n"
            f"unix_socket_dir = {folder}\nlisten_port = 5432\nauth_type = any\n"
            f"default_pool_size = {size}\npool_mode = transaction\nserver_round_robin = 1\n"
        )
        with subprocess.Popen([program, "-q", folder / "pool.ini"], **account) as pooler:
            try:
                eventually((folder / ".s.PGSQL.5432").exists)
                yield make_conninfo(url, host=str(folder))
            finally:
                pooler.kill()
