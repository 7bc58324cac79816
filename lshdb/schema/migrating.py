"""Which revision of the schema a database holds, and bringing it to the latest."""

import re
from pathlib import Path

from psycopg import errors

from lshdb.errors import SchemaError
from lshdb.postgres import waiting
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.schema import dependents

SQL = Statements(__file__)
# Revisions are numbered in order, so that a newer one is told from an older one without loading Alembic.
LATEST = "0003"
DEFINITION = Path(__file__).with_name("definition")
# The files of the definition that hold functions and views, each after those whose names it uses.
REPLACEABLE = (
    *("intarray", "revision", "layout", "characters", "sketching", "filters", "postings", "views", "scoring"),
    *("reviewing", "searching", "pairs", "clusters", "locking", "linking", "removing", "screening", "writing"),
    *("adding", "upkeep", "health"),
)
_USUAL_STRINGS = {"standard_conforming_strings": "on"}  # the released revisions have backslashes in plain strings
# A statement goes up to a semicolon outside quotes and comments.
_STATEMENT = re.compile(r"(?:(\$\w*\$).*?\1|'[^']*'|--[^\n]*|[^;])++(?=;)", re.DOTALL)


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
            with session.transactions.settings(waiting.BRIEF_TRY | _USUAL_STRINGS):
                if revision != LATEST:
                    _refuse_obstacles(session, revision)
                    for statement in _preparing_statements(revision):
                        session.script(statement)
                    revisions.upgrade(session)
                for statement in _finishing_statements(revision):
                    session.script(statement)

    try:
        waiting.in_brief_tries(attempt, "lshdb's tables")
    except (errors.UniqueViolation, errors.DuplicateSchema, errors.DuplicateTable):  # another process set it up first
        waiting.in_brief_tries(attempt, "lshdb's tables")


def script(since: str | None) -> str:
    """What ``migrate`` runs on an empty database, or on one at that revision."""
    from lshdb.schema import revisions

    start = "" if since else f"{SQL.create_schema};\n\n"
    prepare = "".join(f"{statement};\n\n" for statement in _preparing_statements(since) if since != LATEST)
    finish = "".join(f"{statement};\n\n" for statement in _finishing_statements(since))
    settings = "".join(f"SET LOCAL {name} = {value};\n\n" for name, value in _USUAL_STRINGS.items())
    return f"BEGIN;\n\n{settings}{start}{prepare}{revisions.upgrade_script(since)}{finish}COMMIT;\n"


def _refuse_obstacles(session: Session, revision: str | None) -> None:
    obstacles = dependents.obstacles(session) if revision else []
    if obstacles:
        raise SchemaError(" ".join(["Nothing was changed.", *(obstacle.message for obstacle in obstacles)]))


def _preparing_statements(revision: str | None) -> list[str]:
    from lshdb.schema import distribution

    return [distribution.SQL.in_sequence, SQL.stop_writers, *dependents.before_upgrade(revision)] if revision else []


def _finishing_statements(since: str | None) -> list[str]:
    """What follows the revisions: today's functions and views, the grants, and the distribution over Citus.

    Functions and views are replaced in place, so users' own views and grants on them survive. Replacing a view waits
    for its readers, so a database that was up to date keeps its views as they are.

    The statements are listed apart, because Citus sends its workers the whole message that a statement came in.
    """
    from lshdb.schema import distribution, grants

    is_upgrade = since != LATEST
    statements = [distribution.SQL.in_sequence]
    if is_upgrade:
        statements.append(SQL.drop_internal_functions)
    for name in REPLACEABLE:
        if is_upgrade or name not in ("views", "health"):
            text = (DEFINITION / f"{name}.sql").read_text("utf-8")
            statements += [found[0].strip() for found in _STATEMENT.finditer(text)]
    if since and is_upgrade:
        statements.append(dependents.after_upgrade())
    return [*statements, grants.reapplying_script(), distribution.reapplying_script()]


def _refuse_newer(revision: str | None) -> None:
    if revision is not None and revision > LATEST:
        raise SchemaError(
            f"This database has lshdb's schema {revision}, newer than this program's {LATEST}. Upgrade lshdb."
        )
