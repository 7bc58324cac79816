"""Access for other roles."""

from psycopg import sql

from lshdb.errors import LshdbError, NotFoundError, UsageError
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements

SQL = Statements(__file__)


def grant(session: Session, role: str, write: bool, revoke: bool) -> None:
    """The role ends with exactly this access, whatever it had."""
    with session.transactions.writing():
        if not session.value(SQL.is_role, role=role):
            raise NotFoundError(f'There is no role "{role}". Make it first: CREATE ROLE ... LOGIN')
        owner, may_grant = session.rows(SQL.owner)[0]
        if not may_grant:
            raise LshdbError(f'Only the owner of the lshdb schema, "{owner}", can grant access. Connect as that role.')
        if role == owner:
            raise UsageError(f'"{role}" owns the lshdb schema and has every right already.')
        steps = [SQL.revoke] if revoke else [SQL.revoke, SQL.read, *([SQL.write] if write else [])]
        for step in steps:
            session.script(sql.SQL(step).format(role=sql.Identifier(role)))


def reapplying_script() -> str:
    """Gives each granted role its access to today's tables, and takes away what default privileges gave to others."""
    steps = {name: sql.quote(getattr(SQL, name).format(role="%1$I")) for name in ("revoke", "read", "write")}
    return SQL.reapply.format(**steps)


def is_owner(session: Session) -> bool:
    """Whether the session's role owns lshdb's tables."""
    return bool(session.rows(SQL.owner)[0][1])
