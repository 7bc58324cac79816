"""A private PostgreSQL server in a folder, for users who name no server of their own.

It is made and started on first use, from the system's PostgreSQL programs, and keeps running afterwards. It listens on
no network port and asks for no password: it is reached only through a socket that no other user can open. A lock file
keeps two processes from making or starting it at once.
"""

import fcntl
import hashlib
import logging
import os
import pwd
import shlex
import shutil
import socket
import stat
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from psycopg.conninfo import make_conninfo
from psycopg.pq import Conninfo, PGconn, Ping

from lshdb.errors import DatabaseError
from lshdb.postgres.connecting import machine
from lshdb.postgres.connecting.urls import open_url
from lshdb.postgres.libpq import OwnConnection
from lshdb.spelling import either

# Not "lshdb": a role of that name would have the schema on its search path.
_ROLE = "postgres"
_SOCKET = ".s.PGSQL.5432"
_LONGEST_SOCKET_PATH = 103  # macOS's limit; Linux allows 107
_WAIT_SECONDS = 600  # crash recovery may have gigabytes of log to replay
_LOG_SEGMENT_BYTES = 16 << 20
# Options of libpq that the environment may set for other servers, and with which this one could not be reached.
_SERVER_OPTIONS = {
    *("hostaddr", "channel_binding", "require_auth", "requirepeer", "target_session_attrs"),
    *("sslmode", "sslrootcert", "sslcertmode", "sslnegotiation", "gssencmode", "min_protocol_version"),
}
_SETTINGS = """
# Set by lshdb for this machine.
listen_addresses = ''
unix_socket_permissions = 0700
shared_buffers = {buffers}MB
effective_cache_size = {cache}MB
maintenance_work_mem = {upkeep}MB
work_mem = 32MB
max_wal_size = 4GB
wal_buffers = 64MB
wal_writer_delay = 20ms
checkpoint_timeout = 15min
random_page_cost = 1.1
"""


class PrivateServer:
    """The server of a folder; with none, the user's own. It keeps running until it is stopped."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = Path(os.path.realpath(os.path.expanduser(folder or _default_folder())))
        self._data = self.folder / "postgres"

    @property
    def url(self) -> str:
        """For other programs, once the server is running."""
        return f"postgresql://{_ROLE}@/postgres?host={quote(str(self._sockets))}&port=5432"

    @property
    def conninfo(self) -> str:
        """The URL, with each option reset that the environment sets for other servers, such as PGCHANNELBINDING."""
        options = {
            option.keyword.decode(): option
            for option in Conninfo.get_defaults()
            if option.envvar and option.val != option.compiled
        }
        reset = {name: (option.compiled or b"").decode() for name, option in options.items() if name in _SERVER_OPTIONS}
        return make_conninfo(self.url, **reset)

    @property
    def exists(self) -> bool:
        """Whether the folder holds a database. One that cannot be looked into may."""
        try:
            return self._data.exists()
        except OSError:
            return True

    @property
    def running(self) -> bool:
        """Whether it accepts connections."""
        try:
            state = (self._data / "postmaster.pid").read_text().splitlines()[7:8]  # Its eighth line is the state.
            with socket.socket(socket.AF_UNIX) as probe:
                probe.connect(str(self._sockets / _SOCKET))
        except OSError:
            return False
        self._check_sockets()
        return [line.strip() for line in state] == ["ready"]

    def start(self) -> str:
        """Create and start it as needed, and return its URL."""
        if not self.running:
            with self._locked():
                if not self.running:
                    self._launch()
        return self.url

    def connect(self) -> OwnConnection:
        """A psycopg connection in autocommit mode, after starting the server if need be."""
        try:
            self.start()
            return open_url(self.conninfo)
        except DatabaseError:
            # After a crash it restarts by itself, and turns everyone away until it has recovered.
            deadline = time.monotonic() + _WAIT_SECONDS
            while PGconn.ping(self.conninfo.encode()) == Ping.REJECT and time.monotonic() < deadline:
                time.sleep(0.05)
        self.start()
        return open_url(self.conninfo)

    def disk_is_full(self) -> bool:
        """Whether there is no room for another segment of the server's log."""
        return self.folder.is_dir() and shutil.disk_usage(self.folder).free < _LOG_SEGMENT_BYTES

    def stop(self) -> bool:
        """Stop it, and return whether it was running."""
        if not self._data.exists():
            return False
        with self._locked():
            if not self._alive():
                return False
            self._run(machine.programs_for(self._data) / "pg_ctl", "stop", "-m", "fast", *self._control)
        return True

    @property
    def _control(self) -> tuple[str | Path, ...]:
        return ("-D", self._data, "-w", "-t", str(_WAIT_SECONDS))

    @property
    def _sockets(self) -> Path:
        """The socket's folder: inside the server's own if that path can be used, and otherwise in /tmp."""
        inside = self.folder / "socket"
        # PostgreSQL reads a comma in this setting as a list of folders.
        if len(os.fsencode(inside / _SOCKET)) <= _LONGEST_SOCKET_PATH and not set(str(inside)) & set(",\"'\\\n"):
            return inside
        return Path(f"/tmp/lshdb-{hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:24]}")

    @property
    def _account(self) -> tuple[int, int]:
        """PostgreSQL refuses to run as root, so root borrows an unprivileged account."""
        if os.geteuid():
            return os.geteuid(), os.getegid()
        owner = self._data.stat() if self._data.exists() else None
        if owner and owner.st_uid:
            return owner.st_uid, owner.st_gid
        try:
            entry = pwd.getpwnam("postgres")
        except KeyError:
            entry = pwd.getpwnam("nobody")
        return entry.pw_uid, entry.pw_gid

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self._make_folder()
            with os.fdopen(os.open(self.folder / "lock", os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)) as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield
        except OSError as error:
            raise DatabaseError(
                f"Cannot keep a database in {self.folder}: {error.strerror} ({error.filename}). "
                f"Give {either('lshdb.connect', '--db')} a folder of your own, or a URL."
            ) from error

    def _make_folder(self) -> None:
        """With its parents, all of which the server's account must be able to enter."""
        user, group = self._account
        for folder in reversed([self.folder, *self.folder.parents]):
            if not folder.is_dir():
                folder.mkdir(exist_ok=True)
                folder.chmod(0o700 if user == os.geteuid() else 0o711)
            info = folder.stat()
            bit = stat.S_IXUSR if info.st_uid == user else stat.S_IXGRP if info.st_gid == group else stat.S_IXOTH
            if user != os.geteuid() and not info.st_mode & bit:
                raise DatabaseError(
                    f"As root, lshdb runs PostgreSQL under an unprivileged account, which cannot enter {folder}. "
                    f"Give {either('lshdb.connect', '--db')} a folder elsewhere, such as /var/lib/lshdb."
                )

    def _own_folder(self, folder: Path) -> None:
        if not os.path.lexists(folder):
            folder.mkdir(0o700)
            os.chown(folder, *self._account, follow_symlinks=False)

    def _check_sockets(self) -> None:
        info = self._sockets.lstat()
        if not stat.S_ISDIR(info.st_mode) or info.st_uid != self._account[0] or info.st_mode & 0o077:
            raise DatabaseError(f"{self._sockets} is open to, or owned by, another user. Remove it and try again.")

    def _launch(self) -> None:
        if not self._data.exists():
            self._initialise()
        if not (self._data / "PG_VERSION").exists():
            raise DatabaseError(
                f"{self._data} is not a PostgreSQL data folder. Give {either('lshdb.connect', '--db')} another folder."
            )
        control = machine.programs_for(self._data) / "pg_ctl"
        self._own_folder(self._sockets)
        self._check_sockets()
        deadline = time.monotonic() + _WAIT_SECONDS
        while self._alive() and time.monotonic() < deadline:  # recovering from a crash, or shutting down
            if self.running:
                return
            if not (self._sockets / _SOCKET).exists():  # a cleaner of temporary folders took it
                self._run(control, "stop", "-m", "fast", *self._control, check=False)
            time.sleep(0.05)
        options = f"-p 5432 -k {shlex.quote(str(self._sockets))}"
        if machine.has_little_shared_memory():
            options += " -c dynamic_shared_memory_type=sysv"
        self._run(control, "start", "-l", self._data / "server.log", "-o", options, *self._control)
        is_usual = self.folder == PrivateServer().folder and not os.environ.get("LSHDB_DB")
        stop = "lshdb server stop" + ("" if is_usual else f" --db {shlex.quote(str(self.folder))}")
        logging.getLogger("lshdb").info(
            "Started a private PostgreSQL server, which keeps running. To stop it: %s", stop
        )

    def _alive(self) -> bool:
        return self._run(machine.programs_for(self._data) / "pg_ctl", "status", "-D", self._data, check=False)

    def _initialise(self) -> None:
        """The data folder appears whole or not at all."""
        initdb = machine.newest_programs() / "initdb"
        draft = self.folder / "postgres.new"
        shutil.rmtree(draft, ignore_errors=True)
        self._own_folder(draft)
        authentication = ("--auth-local=trust", "--auth-host=reject")
        self._run(initdb, "-D", draft, "-U", _ROLE, "-E", "UTF8", "--locale=C", *authentication)
        memory = machine.megabytes_of_memory()
        with (draft / "postgresql.conf").open("a") as settings:
            share = max(memory // 8, 32)
            settings.write(_SETTINGS.format(buffers=min(share, 8192), upkeep=min(share, 256), cache=memory // 2))
        draft.rename(self._data)
        logging.getLogger("lshdb").info("Made a new database in %s.", self.folder)

    def _run(self, *command: str | Path, check: bool = True) -> bool:
        """Run one of PostgreSQL's programs under the server's account, and return whether it succeeded."""
        user, group = self._account
        borrowed = user != os.geteuid()
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            cwd="/",
            env={name: value for name, value in os.environ.items() if not name.startswith("PG")} | {"LC_ALL": "C"},
            start_new_session=True,
            user=user if borrowed else None,
            group=group if borrowed else None,
            extra_groups=[] if borrowed else None,
            check=False,
        )
        if done.returncode and check:
            log = self._data / "server.log"
            output = log.read_text(errors="replace") if "start" in command and log.exists() else done.stderr
            lines = output.splitlines()
            cause = next((line for line in reversed(lines) if "FATAL" in line or "error" in line), done.stderr.strip())
            raise DatabaseError(f"{Path(command[0]).name} failed in {self.folder}: {cause} (the log is {log}).")
        return not done.returncode


def _default_folder() -> Path:
    if os.geteuid() == 0:
        return Path("/var/lib/lshdb")
    from platformdirs import user_data_path

    return user_data_path("lshdb")
