"""Which revision of the schema a database holds, and bringing it to the latest."""

from lshdb.errors import SchemaError
from lshdb.store.queries import Queries
from lshdb.store.session import Session

SQL = Queries("migrating")
# Revisions are numbered in order, so that a newer one is told from an older one without loading Alembic.
LATEST = "0001"


def current(session: Session) -> str | None:
    return str(found) if session.value(SQL.has_versions) and (found := session.value(SQL.version)) else None


def is_set_up(session: Session) -> bool:
    """False for an empty database. One at another revision is an error."""
    revision = current(session)
    _refuse_newer(revision)
    if revision not in (None, LATEST):
        raise SchemaError(f"This database has lshdb's schema {revision}, and {LATEST} is needed. Run: lshdb migrate")
    return revision == LATEST


def migrate(session: Session) -> None:
    """One transaction; of two processes at once, the second finds nothing left to do."""
    with session.writing(), session.scanning():
        session.run(SQL.lock)
        revision = current(session)
        _refuse_newer(revision)
        if revision != LATEST:
            session.script(script(revision, own_transaction=False))


def script(revision: str | None, own_transaction: bool = True) -> str:
    from alembic.util import CommandError

    from lshdb.store.revisions import upgrade_script

    try:
        return upgrade_script(revision, own_transaction)
    except CommandError as error:
        raise SchemaError(f'No release of lshdb made the schema "{revision}". The latest is {LATEST}.') from error


def _refuse_newer(revision: str | None) -> None:
    if revision is not None and revision > LATEST:
        raise SchemaError(
            f"This database has lshdb's schema {revision}, newer than this program's {LATEST}. Upgrade lshdb."
        )
