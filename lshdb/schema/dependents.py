"""Takes users' own views, functions and grants through an upgrade, and names what cannot be taken.

Most need no help, since lshdb replaces its views and functions in place. Two things cannot be replaced so: a function
whose arguments change, and the table ``bands`` of release 0.1, which becomes a view.
"""

from typing import NamedTuple

from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements

SQL = Statements(__file__)
_FIRST_REVISION = "0001"


def before_upgrade(revision: str) -> list[str]:
    statements = [SQL.forward_functions, *([SQL.let_go_of_bands] if revision == _FIRST_REVISION else [])]
    return list(map(_filled_in, statements))


def after_upgrade() -> str:
    return SQL.afterwards


class Obstacle(NamedTuple):
    name: str  # of the user's object, such as "view public.report"
    message: str  # It says why an upgrade would break that object, and what to do.


def obstacles(session: Session) -> list[Obstacle]:
    found = []
    for name, used, uses_bands, owner in session.verbatim(_filled_in(SQL.obstacles))[1]:
        if uses_bands and owner:
            advice = f'Upgrade as a superuser or as a member of "{owner}", its owner.'
        elif uses_bands:
            advice = "Drop it, and make it again after the upgrade."
        else:
            advice = "That is internal, so drop it or rewrite it with what docs/sql.md lists."
        found.append(Obstacle(name, f"The {name} uses the {used}, which the upgrade replaces. {advice}"))
    return found


def names(session: Session) -> list[str]:
    """The names of all the users' objects that depend on lshdb's."""
    return [name for (name,) in session.verbatim(_filled_in(SQL.names))[1]]


def sessions(session: Session) -> list[tuple[int, str, str]]:
    """The process, the role and the program of each other transaction that has used lshdb's tables."""
    return session.rows(SQL.sessions)


def granted_to_everyone(session: Session) -> list[str]:
    return session.column(SQL.public_grants)


def _filled_in(statement: str) -> str:
    return statement.replace("{dependents}", SQL.dependents)
