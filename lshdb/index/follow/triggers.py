"""Makes a collection follow a user's table, keeps the triggers on that table in place, and removes them again.

The triggers put the key of every changed row into lshdb's queue, and wake the follower. Making or dropping one locks
the user's table, and everyone else would queue up behind that wait. So the lock is only ever asked for briefly.
"""

from contextlib import suppress

from psycopg import errors, sql
from xxhash import xxh3_128_hexdigest

from lshdb.errors import LshdbError, UsageError
from lshdb.index import generations
from lshdb.index.follow import queue, tables
from lshdb.index.follow.tables import Follow, Member
from lshdb.index.generations import Generation, Lock
from lshdb.postgres import waiting
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.spelling import command

SQL = Statements(__file__)
CHANNEL = "lshdb_follow"
# Two values of pg_trigger.tgenabled.
_FIRES_ALWAYS = "A"
_FIRES_UNLESS_REPLICATING = "O"


def attach(session: Session, name: str, wanted: Follow) -> None:
    """The trigger is committed before any row is read, so no change can fall between the two."""

    def attempt() -> None:
        with generations.locked(session, name) as lock:
            current = tables.find(session, lock.generation.follow)
            if current and current._replace(id=wanted.id) == wanted:
                return
            if current and current.table not in (wanted.table, None):
                raise UsageError(
                    f'The collection "{name}" follows {current.table}. Detach it first with {command("unfollow")}.'
                )
            tables.column_types(session, wanted)  # It fails if the table cannot be read.
            if not current and lock.generation.documents:
                _refuse_foreign_documents(session, lock.generation, wanted)
            detach(lock)
            follow = wanted._replace(id=session.value(SQL.create, **wanted._asdict()))
            session.run(SQL.assign, follow=follow.id, generation=lock.generation.id)
            _install(session, follow)

    waiting.in_brief_tries(attempt, wanted.table)


def detach(lock: Lock) -> bool:
    """Return whether the collection followed a table. Call it through ``waiting.in_brief_tries``."""
    session = lock.session
    follow = lock.generation.follow
    if follow is not None:
        with session.transactions.settings(waiting.BRIEF_TRY):
            session.script(sql.SQL(SQL.drop_function).format(function=_function(follow)))
        for statement in SQL.forget.split(";"):
            session.run(statement, follow=follow)
    return follow is not None


def set_store_text(session: Session, name: str, store_text: bool) -> None:
    """Only for an empty collection."""
    with generations.locked(session, name) as lock:
        if lock.documents:
            raise LshdbError(f'Documents were just added to "{name}". Follow into a new collection.')
        session.run(SQL.set_store_text, generation=lock.generation.id, store_text=store_text)


def watch(session: Session, follow: Follow, mend: bool) -> list[str]:
    """Look for changes that fire no trigger. If the table's layout has changed, have every row compared.

    After such a change, or with ``mend``, missing triggers are made if this role may and nobody has to wait for it.
    Return the tables that can still change without queueing a key.
    """
    tables.column_types(session, follow)  # It fails if the table can no longer be read.
    members = tables.family(session, follow)
    known = session.value(SQL.layout, follow=follow.id)
    if (mend or _layout(members) != known) and any(map(_can_be_mended, members)):
        with suppress(errors.LockNotAvailable, errors.InsufficientPrivilege), session.transactions.writing():
            _install(session, follow)
        members = tables.family(session, follow)
    if _layout(members) != known:
        with session.transactions.writing():
            session.run(SQL.note_layout, follow=follow.id, table=follow.table, layout=_layout(members))
            queue.request_resync(session, follow.id)
    return [member.name for member in members if member.trigger_mode != _FIRES_ALWAYS]


def _install(session: Session, follow: Follow) -> None:
    """Make what is missing. A trigger that someone has disabled stays so."""
    names = {"function": _function(follow.id), "trigger": sql.Identifier(f"lshdb_follow_{follow.id}")}
    if not session.value(SQL.has_function, function=f"lshdb.follow_{follow.id}"):
        body = sql.SQL(SQL.body).format(follow=follow.id, key=sql.Identifier(follow.id_field), channel=CHANNEL)
        formats = sql.SQL(" ").join(
            sql.SQL("SET {} = {}").format(sql.SQL(key), value) for key, value in tables.KEY_FORMATS.items()
        )
        session.script(sql.SQL(SQL.function).format(formats=formats, body=body.as_string(session.connection), **names))
    names["truncate_trigger"] = sql.Identifier(f"lshdb_truncate_{follow.id}")
    with session.transactions.settings(waiting.BRIEF_TRY):
        # A partition gets its parent's row trigger by itself; a table that inherits does not.
        for member in tables.family(session, follow):
            if member.trigger_mode is None and not member.is_partition:
                session.script(sql.SQL(SQL.triggers).format(table=sql.SQL(member.name), **names))
        for member in tables.family(session, follow):
            if member.trigger_mode == _FIRES_UNLESS_REPLICATING and member.is_ours:
                session.script(sql.SQL(SQL.fire_always).format(table=sql.SQL(member.name), **names))


def _can_be_mended(member: Member) -> bool:
    return member.trigger_mode is None or (member.trigger_mode == _FIRES_UNLESS_REPLICATING and member.is_ours)


def _layout(members: list[Member]) -> str:
    return xxh3_128_hexdigest("\n".join(member.layout for member in members).encode())


def _function(follow: int) -> sql.Identifier:
    return sql.Identifier("lshdb", f"follow_{follow}")


def _refuse_foreign_documents(session: Session, generation: Generation, follow: Follow) -> None:
    """Following mirrors the table, so it would remove every document that came from elsewhere."""
    with session.transactions.settings(tables.READING_SETTINGS):
        foreign = len(queue.without_a_row(session, generation, follow))
    if 2 * foreign > generation.documents:
        raise UsageError(
            f'{foreign} of the {generation.documents} documents of "{generation.name}" are not in {follow.table}, '
            "and following would remove them. Follow into a new collection, or remove them first."
        )
