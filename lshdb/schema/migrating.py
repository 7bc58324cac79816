"""Which revision of the schema a database holds, and bringing it to the latest."""

from pathlib import Path

from psycopg import errors

from lshdb.errors import SchemaError
from lshdb.postgres import waiting
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements

SQL = Statements(__file__)
# Revisions are numbered in order, so that a newer one is told from an older one without loading Alembic.
LATEST = "0002"
DEFINITION = Path(__file__).with_name("definition")


def current(session: Session) -> str | None:
    return str(found) if session.value(SQL.has_versions) and (found := session.value(SQL.version)) else None


def is_set_up(session: Session) -> bool:
    """False for an empty database. One at another revision is an error."""
    if revision := current(session):
        require_latest(revision)
    return revision is not None


def require_latest(revision: str) -> None:
    _refuse_newer(revision)
    if revision != LATEST:
        raise SchemaError(f"This database has lshdb's schema {revision}, and {LATEST} is needed. Run: lshdb migrate")


def migrate(session: Session) -> None:
    """One transaction. Of two processes at once, the second waits and then finds nothing left to do."""
    from lshdb.schema import revisions

    def attempt() -> None:
        with session.transactions.writing(), session.transactions.scanning():
            if session.value(SQL.has_versions):
                session.script(SQL.await_other_migration)
            else:
                session.script(f"{SQL.create_schema}; {SQL.create_versions}")
            revision = current(session)
            _refuse_newer(revision)
            with session.transactions.settings(waiting.BRIEF_TRY):
                if revision != LATEST:
                    session.script(_preamble(revision))
                    revisions.upgrade(session.connection)
                session.script(finishing_script())

    try:
        waiting.in_brief_tries(attempt, "lshdb's tables")
    except (errors.UniqueViolation, errors.DuplicateSchema, errors.DuplicateTable):  # another process set it up first
        waiting.in_brief_tries(attempt, "lshdb's tables")


def script(since: str | None) -> str:
    """What ``migrate`` runs on an empty database, or on one at that revision."""
    from lshdb.schema import revisions

    start = "" if since else f"{SQL.create_schema};\n\n"
    return f"BEGIN;\n\n{start}{_preamble(since)}{revisions.upgrade_script(since)}{finishing_script()}\nCOMMIT;\n"


def _preamble(revision: str | None) -> str:
    from lshdb.schema import distribution

    return f"{distribution.SQL.in_sequence};\n\n{SQL.stop_writers};\n\n" if revision else ""


def finishing_script() -> str:
    from lshdb.schema import distribution, grants

    steps = [distribution.SQL.in_sequence, (DEFINITION / "intarray.sql").read_text("utf-8").rstrip(";\n")]
    return "".join(f"{step};\n\n" for step in [*steps, grants.reapplying_script(), distribution.reapplying_script()])


def _refuse_newer(revision: str | None) -> None:
    if revision is not None and revision > LATEST:
        raise SchemaError(
            f"This database has lshdb's schema {revision}, newer than this program's {LATEST}. Upgrade lshdb."
        )
