"""A trigger queues the keys that change in a table; the follower re-reads those rows under the lock."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from psycopg import errors, sql

from lshdb.errors import LshdbError, NotFoundError, UsageError
from lshdb.results import SyncResult
from lshdb.store import citus, generations
from lshdb.store.batches import Batch
from lshdb.store.generations import Generation, Lock
from lshdb.store.loading import upsert
from lshdb.store.queries import Queries
from lshdb.store.reading import PAGE_BYTES
from lshdb.store.session import Session
from lshdb.store.writing import Writer

SQL = Queries("following")
CHANNEL = "lshdb_follow"
_KEYS_AT_A_TIME = 8000
_ROWS_AT_A_TIME = 200
# A key must read the same in the trigger, whoever writes, as in the follower.
_KEY_FORMATS = {"timezone": "UTC", "datestyle": "ISO", "bytea_output": "hex", "extra_float_digits": "1"}
# The application's statements queue up behind one that waits for its table.
_IMPATIENT = {"lock_timeout": "5s"}

# From rows of a key and a JSON array of the text and metadata fields, to a batch, and how many rows were rejected.
Convert = Callable[["Follow", list[tuple[Any, ...]]], tuple[Batch, int]]


class Follow(NamedTuple):
    id: int
    table: str  # qualified and quoted by the server
    id_field: str
    text_fields: list[str]
    metadata_fields: list[str]


def resolve(session: Session, table: str, fields: Sequence[str]) -> tuple[str, list[str]]:
    """The table's full name, and the columns as it spells them."""
    try:
        rows = session.rows(SQL.table, table=table)
    except (errors.InvalidName, errors.SyntaxError):
        rows = []
    if not rows:
        raise NotFoundError(
            f'There is no table "{table}" in this database. Name it as SQL would, such as shop."My Table".'
        )
    name, kind = rows[0]
    if kind not in ("r", "p"):
        raise UsageError(
            f"{name} is not a table, so it cannot have a trigger. Use lshdb sync --source-db --query instead."
        )
    if citus.is_distributed(session, name):
        raise UsageError(
            f"Citus allows no trigger on the distributed table {name}. Use lshdb sync --source-db --query instead."
        )
    columns = _columns(session, name)
    spelled = []
    for field in fields:
        matches = [field] if field in columns else [column for column in columns if column.lower() == field.lower()]
        if len(matches) != 1:
            raise UsageError(f'{name} has no column "{field}" (found: {", ".join(columns)}).')
        spelled += matches
    return name, spelled


def attach(session: Session, name: str, wanted: Follow) -> None:
    """The trigger is committed before any row is read, so no change can fall between the two."""
    with generations.locked(session, name) as lock, session.settings(_IMPATIENT):
        current = _follow(session, lock.generation)
        if current and current[1:] == wanted[1:] and session.value(SQL.has_trigger, **_identify(current)):
            return
        if current and current.table not in (wanted.table, None):
            raise UsageError(f'The collection "{name}" follows {current.table}. Detach it first with lshdb unfollow.')
        if not current and lock.generation.documents:
            _refuse_foreign_documents(session, lock.generation, wanted)
        detach(lock)
        follow = wanted._replace(id=session.value(SQL.create, **wanted._asdict()))
        session.run(SQL.assign, follow=follow.id, generation=lock.generation.id)
        names = _names(follow)
        body = sql.SQL(SQL.trigger_body).format(follow=follow.id, key=sql.Identifier(follow.id_field), channel=CHANNEL)
        formats = sql.SQL(" ").join(
            sql.SQL("SET {} = {}").format(sql.SQL(key), value) for key, value in _KEY_FORMATS.items()
        )
        session.script(sql.SQL(SQL.trigger).format(formats=formats, body=body.as_string(session.connection), **names))
        for table, is_partition in session.rows(SQL.family, table=follow.table):
            # A partition gets its parent's row trigger by itself; a table that inherits does not.
            for statement in [SQL.truncate_trigger] + [SQL.row_trigger] * (not is_partition):
                session.script(sql.SQL(statement).format(**names | {"table": sql.SQL(table)}))
        request_resync(session, follow.id)


def detach(lock: Lock) -> bool:
    follow = lock.generation.follow
    if follow is not None:
        with lock.session.settings(_IMPATIENT):
            lock.session.script(sql.SQL(SQL.drop_trigger).format(function=sql.Identifier("lshdb", f"follow_{follow}")))
        for statement in SQL.forget.split(";"):
            lock.session.run(statement, follow=follow)
    return follow is not None


def set_store_text(session: Session, name: str, store_text: bool) -> None:
    """Only for an empty collection."""
    with generations.locked(session, name) as lock:
        if lock.documents:
            raise LshdbError(f'Documents were just added to "{name}". Follow into a new collection.')
        session.run(SQL.set_store_text, generation=lock.generation.id, store_text=store_text)


def request_resync(session: Session, follow: int) -> None:
    session.run(SQL.request_resync, follow=follow)


def backlog(session: Session, generation: Generation) -> tuple[str | None, int | None]:
    """The followed table and how many changes wait."""
    rows = session.rows(SQL.backlog, follow=generation.follow) if generation.follow else []
    return (rows[0][0], rows[0][1]) if rows else (None, None)


def step(session: Session, name: str, convert: Convert) -> SyncResult | None:
    """Apply some queued changes in one transaction. None if there were none."""
    generation = generations.live(session, name)
    if generation.follow is None:
        raise LshdbError(f'The collection "{name}" no longer follows a table.')
    if not session.value(SQL.waiting, follow=generation.follow):
        # A quiet queue may also mean that nothing feeds it.
        if (follow := _follow(session, generation)) and not (
            follow.table and session.value(SQL.has_trigger, **_identify(follow))
        ):
            raise LshdbError(f'The table that "{name}" follows, or its trigger, is gone. Follow it again, or unfollow.')
        return None
    try:
        return _step(session, name, convert, start_over=False)
    except errors.DataError:  # the key column has a new type, which some queued key does not fit
        return _step(session, name, convert, start_over=True)


def _step(session: Session, name: str, convert: Convert, start_over: bool) -> SyncResult | None:
    with generations.locked(session, name) as lock, session.settings(_KEY_FORMATS):
        follow = _follow(session, lock.generation)
        if follow is None:
            return None
        key_type = _key_type(session, follow)
        # Queue rows are deleted as they are read: a high-water mark would lose a late commit.
        keys = list(dict.fromkeys(session.column(SQL.dequeue, follow=follow.id, most=_KEYS_AT_A_TIME)))
        removed = 0
        if None in keys or start_over:
            session.run(SQL.clear, follow=follow.id)
            session.run(sql.SQL(SQL.enqueue_table).format(**_names(follow, escape=True)), follow=follow.id)
            keys, removed = [], _remove_foreign(lock, follow)
        result = _apply(lock, follow, keys, key_type, convert)
        return result._replace(removed=result.removed + removed)


def _remove_foreign(lock: Lock, follow: Follow) -> int:
    statement = sql.SQL(SQL.foreign).format(**_names(follow, escape=True)).as_string(lock.session.connection)
    with lock.session.scanning():
        pages = list(lock.session.stream(statement, **lock.generation.span))
    return sum(Writer(lock).remove([row[0] for row in page]) for page in pages)


def _apply(lock: Lock, follow: Follow, keys: list[str], key_type: str, convert: Convert) -> SyncResult:
    session, names = lock.session, _names(follow, escape=True)
    columns = sql.SQL(", ").join(
        sql.Identifier(field.replace("%", "%%")) for field in follow.text_fields + follow.metadata_fields
    )
    statement = sql.SQL(SQL.read).format(columns=columns, type=sql.SQL(key_type.replace("%", "%%")), **names)
    gone, added, updated, unchanged, rejected = set(keys), 0, 0, 0, 0
    for rows in _gathered(session.stream(statement.as_string(session.connection), _ROWS_AT_A_TIME, keys=keys)):
        batch, refused = convert(follow, rows)
        outcome = upsert(lock, batch)
        gone.difference_update(row[0] for row in rows)
        added, updated, unchanged = (
            added + outcome.added,
            updated + len(outcome.updated),
            unchanged + outcome.unchanged,
        )
        rejected += refused
    return SyncResult(added, updated, unchanged, Writer(lock).remove(list(gone)), rejected)


def _gathered(pages: Iterable[list[tuple[Any, ...]]]) -> Iterator[list[tuple[Any, ...]]]:
    """Rows are fetched a few at a time, since they may be long, and written in batches of a fair size."""
    rows, size = [], 0
    for page in pages:
        rows += page
        if (size := size + sum(len(row[1]) for row in page)) > PAGE_BYTES // 2:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def _follow(session: Session, generation: Generation) -> Follow | None:
    rows = session.rows(SQL.find, follow=generation.follow)
    return Follow(*rows[0]) if rows else None


def _columns(session: Session, table: str) -> dict[str, str]:
    return dict(session.rows(SQL.columns, table=table))


def _key_type(session: Session, follow: Follow) -> str:
    if follow.table is None:
        raise LshdbError(
            "The followed table was dropped. Follow another, or detach the collection with lshdb unfollow."
        )
    columns = _columns(session, follow.table)
    for field in [follow.id_field, *follow.text_fields, *follow.metadata_fields]:
        if field not in columns:
            raise LshdbError(
                f'{follow.table} no longer has a column "{field}". Run lshdb follow again with the new name.'
            )
    return columns[follow.id_field]


def _refuse_foreign_documents(session: Session, generation: Generation, follow: Follow) -> None:
    """Following mirrors the table, so it would remove every document that came from elsewhere."""
    statement = sql.SQL(f"SELECT count(*) FROM ({SQL.foreign}) AS ids").format(**_names(follow, escape=True))
    with session.scanning(), session.settings(_KEY_FORMATS):
        foreign = session.value(statement, **generation.span)
    if 2 * foreign > generation.documents:
        raise UsageError(
            f'{foreign} of the {generation.documents} documents of "{generation.name}" are not in {follow.table}, '
            "and following would remove them. Follow into a new collection, or remove them first."
        )


def _identify(follow: Follow) -> dict[str, str]:
    return {"table": follow.table, "trigger": f"lshdb_follow_{follow.id}"}


def _names(follow: Follow, escape: bool = False) -> dict[str, sql.Composable]:
    """``escape`` is for statements with parameters, where a per cent sign in a name must be doubled."""
    table, key = (name.replace("%", "%%") if escape else name for name in (follow.table, follow.id_field))
    return {
        "table": sql.SQL(table),
        "key": sql.Identifier(key),
        "function": sql.Identifier("lshdb", f"follow_{follow.id}"),
        "trigger": sql.Identifier(f"lshdb_follow_{follow.id}"),
        "truncate_trigger": sql.Identifier(f"lshdb_truncate_{follow.id}"),
    }
