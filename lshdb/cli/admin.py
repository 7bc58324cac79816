"""Commands about the database itself."""

from __future__ import annotations

import os
import sys

import click

import lshdb
from lshdb.cli.options import command, database, output_options, target
from lshdb.cli.printing import Output, mention_old_rules, say, show
from lshdb.results import UpgradeNote


@command()
@click.option("--status", is_flag=True, help="Only show the schema's revision.")
@click.option("--check", is_flag=True, help="Only say what would happen. It exits with 1 if something is in the way.")
@click.option("--sql", "offline", is_flag=True, help="Print the SQL and connect to nothing.")
@click.option(
    "--since",
    metavar="REVISION",
    help="With --sql: the revision to start from.  [default: an empty database]",
)
@output_options
def migrate(status: bool, check: bool, offline: bool, since: str | None, output: Output) -> None:
    """Set up or upgrade the schema."""
    if since and not offline:
        raise click.UsageError("--since goes with --sql.")
    if check and (status or offline):
        raise click.UsageError("--check goes with neither --status nor --sql.")
    if check:
        notes = database().migrate(check=True)
        output.rows(UpgradeNote._fields, notes)
        if any(note.kind == "obstacle" for note in notes):
            raise click.exceptions.Exit(1)
    elif not offline:
        db = database()
        output.record(db.schema_status() if status else db.migrate())
        for name in () if status else db:
            settings = db[name].settings
            mention_old_rules(name, settings.word_rules, settings.unit, settings.store_text)
    elif output.file and not output.to_stdout:
        from lshdb.output.atomic import atomic_file

        with atomic_file(output.file) as file:
            file.write(lshdb.Database.migration_sql(since).encode())
    else:
        show(lshdb.Database.migration_sql(since))


@command()
@click.argument("role")
@click.option("--write", is_flag=True, help="Also let it create, add, remove and rebuild.")
@click.option("--revoke", is_flag=True, help="Take all access away.")
def grant(role: str, write: bool, revoke: bool) -> None:
    """Let a PostgreSQL role read every collection."""
    database().grant(role, write=write, revoke=revoke)
    say(f'"{role}" now has {"no" if revoke else "read and write" if write else "read-only"} access.')


@command()
@click.argument("query", required=False)
@output_options
def sql(query: str | None, output: Output) -> None:
    """Run a query; with none, open psql."""
    if query is None and (output.format or output.file):
        query = sys.stdin.read()
    if query is None:
        arguments, environment = lshdb.psql_command(target())
        os.execve(arguments[0], arguments + ["--set=ON_ERROR_STOP=1"] * (not sys.stdin.isatty()), environment)
    result = database().sql(query)
    if result.columns:
        # JSON and Parquet need distinct names, and a join often has two columns called id.
        copies = [result.columns[:at].count(name) for at, name in enumerate(result.columns)]
        output.rows(
            [f"{name}_{n + 1}" if n else name for name, n in zip(result.columns, copies, strict=True)], result.rows
        )


@command()
@click.option("--shards", type=int, help="Of each table.  [default: Citus's setting]")
def distribute(shards: int | None) -> None:
    """Spread the index over the workers of a Citus cluster."""
    database().distribute(shards=shards)
    say("The index is distributed. lshdb stats shows each node's share.")


@command()
@click.argument("action", type=click.Choice(["start", "stop", "status", "url"]))
def server(action: str) -> None:
    """Control the private server.

    It starts by itself when needed; url starts it too.
    """
    private = lshdb.locate(target())
    if isinstance(private, str):
        raise click.UsageError("The database is a URL, so its server is not lshdb's. Give a folder with --db.")
    if action == "url":
        show(private.start())
    elif action == "start":
        private.start()
        say(f"The server in {private.folder} is running.")
    elif action == "stop":
        say(f"The server in {private.folder} {'has stopped' if private.stop() else 'was not running'}.")
    else:
        show(f"{'running' if private.running else 'stopped'}: {private.folder}")


COMMANDS = [migrate, grant, sql, distribute, server]
