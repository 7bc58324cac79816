"""A fresh server with lshdb's default settings, and ways to time things on it."""

import compileall
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import lshdb
from tests.servers import open_folder, temporary_server

# Measured from a small parent, since a child's peak memory starts at that of the process that forked it.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, status)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


class Bench(NamedTuple):
    db: lshdb.Database
    url: str
    folder: Path
    server: lshdb.PrivateServer

    def command(self, *arguments):
        """The whole process, with its output discarded."""
        return process(Path(sys.executable).with_name("lshdb"), "--db", self.url, *arguments)

    def restart(self):
        self.server.stop()
        self.server.start()

    def settle(self):
        """What autovacuum and the checkpointer would soon do, done now so that it falls in nobody's timing."""
        self.db.sql("VACUUM")
        self.db.sql("CHECKPOINT")


def process(*command):
    done = subprocess.run(
        [sys.executable, "-S", "-c", _MEASURE, *map(str, command)], capture_output=True, text=True, check=True
    )
    seconds, peak, status = done.stdout.split()
    if int(status):
        raise RuntimeError(done.stderr)
    return Cost(float(seconds), int(peak) / (1e6 if sys.platform == "darwin" else 1e3))


@contextmanager
def bench():
    compileall.compile_dir(Path(lshdb.__file__).parent, quiet=1)  # as installing does, or each process might do it
    with temporary_server() as server, open_folder() as folder, lshdb.connect(server.url) as db:
        db.migrate()
        yield Bench(db, server.url, folder, server)


def timed(work):
    """The seconds that it took, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def median_ms(work, inputs):
    return 1000 * statistics.median(timed(lambda value=value: work(value))[0] for value in inputs)


def table(title, columns, rows):
    """As Markdown."""

    def cell(value):
        if isinstance(value, float):
            return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        return f"{value:,}" if isinstance(value, int) else value or ""

    lines = [columns, ["---"] * len(columns), *([cell(value) for value in row] for row in rows)]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)
