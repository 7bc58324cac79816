"""The user's table that a collection follows, as the server's catalogs describe it now.

Its owner may rename it, swap it for another, change its columns or add partitions at any time. So the follower asks
again at every step: which table is it, can this role still read all of it, and has its *layout* changed? The layout is
a text that differs after any change which fires no trigger, such as a rewritten column.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from psycopg import errors, sql

from lshdb.errors import DatabaseError, LshdbError, NotFoundError, UsageError
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.spelling import command, either, option

SQL = Statements(__file__)
# A row's key is queued as text. These settings make it read the same in the trigger, whoever writes, as in the
# follower.
KEY_FORMATS = {
    "timezone": "UTC",
    "datestyle": "ISO",
    "bytea_output": "hex",
    "extra_float_digits": "1",
    "intervalstyle": "postgres",
}
# With row security off, a policy that would hide rows raises an error.
READING_SETTINGS = KEY_FORMATS | {"row_security": "off"}


class Follow(NamedTuple):
    """A row of ``lshdb.follows``. ``table`` is the one that has the followed name now, else the renamed one."""

    id: int
    table: str  # qualified and quoted by the server
    id_field: str
    text_fields: list[str]
    metadata_fields: list[str]
    conditions: str | None  # the filter that a row must pass, as JSON
    filter_fields: list[str]  # the columns that the filter reads
    text_paths: list[str]  # for each text field, the dotted keys inside it; or "*" for a row that is taken whole

    @property
    def fields(self) -> list[str]:
        return [self.id_field, *self.text_fields, *self.metadata_fields]

    @property
    def columns(self) -> list[str]:
        """All that are read."""
        return list(dict.fromkeys([*self.fields, *self.filter_fields]))

    def statement(self, session: Session, template: str, **parts: sql.Composable) -> str:
        """Fill a statement in. ``{table}`` becomes the rows that pass the filter, and ``{key}`` the id column."""
        table: sql.Composable = sql.SQL(self.table.replace("%", "%%"))
        if self.conditions:
            table = sql.SQL(SQL.passing).format(
                table=table,
                columns=sql.SQL(", ").join(map(column, dict.fromkeys(self.fields))),
                filtered=sql.SQL(", ").join(map(column, self.filter_fields)),
                conditions=sql.Literal(self.conditions.replace("%", "%%")),
            )
        parts |= {"table": table, "key": column(self.id_field)}
        return sql.SQL(template).format(**parts).as_string(session.connection)


class Member(NamedTuple):
    """The table itself, one of its partitions, or a table that inherits from it."""

    name: str
    is_partition: bool
    is_ours: bool  # whether this role may alter it
    trigger_mode: str | None  # pg_trigger.tgenabled: A always fires, O unless replicating; None if there is none
    layout: str


def column(name: str) -> sql.Identifier:
    """In a statement with parameters, a per cent sign in a name must be doubled."""
    return sql.Identifier(name.replace("%", "%%"))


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
    ((name, kind),) = rows
    instead = either("sync with lshdb.read_query", "lshdb sync --source-db --query")
    if kind not in ("r", "p"):  # an ordinary table, or a partitioned one
        raise UsageError(f"{name} is not a table, so it cannot have a trigger. Use {instead} instead.")
    if session.topology.is_distributed(name):
        raise UsageError(f"Citus allows no trigger on the distributed table {name}. Use {instead} instead.")
    names = columns(session, name)
    spelled = []
    for field in fields:
        matches = [field] if field in names else [column for column in names if column.lower() == field.lower()]
        if len(matches) != 1:
            raise UsageError(f'{name} has no column "{field}" (found: {", ".join(names)}).')
        spelled += matches
    return name, spelled


def columns(session: Session, table: str) -> dict[str, str]:
    """Each one's type."""
    return dict(session.rows(SQL.columns, table=table))


def find(session: Session, number: int | None) -> Follow | None:
    rows = session.rows(SQL.find, follow=number)
    return Follow(*rows[0]) if rows else None


def column_types(session: Session, follow: Follow) -> dict[str, str]:
    """Fails if the table can no longer be followed as it was."""
    if follow.table is None:
        raise LshdbError(f"The followed table is gone. Follow another, or detach with {command('unfollow')}.")
    if session.value(SQL.hides_rows, table=follow.table):
        raise LshdbError(
            f"Row-level security may hide rows of {follow.table} from this role, and their documents would be "
            "removed. Follow it as a role that it does not apply to: the table's owner, or one with BYPASSRLS."
        )
    types = columns(session, follow.table)
    for field in follow.columns:
        if field not in types:
            raise LshdbError(
                f'{follow.table} no longer has a column "{field}". Follow it again, with {option("table")} '
                "and the new name. Repeat the filter and the other fields too, since they are all replaced."
            )
    if not is_readable(session, follow):
        raise DatabaseError(
            f"This role cannot follow {follow.table}: permission denied. "
            "It needs SELECT on that table, and lshdb grant ROLE --write."
        )
    return types


def is_readable(session: Session, follow: Follow) -> bool:
    """Whether this role sees all of the table and of its queue."""
    return bool(session.value(SQL.is_readable, follow=follow.id, table=follow.table, fields=follow.columns))


def family(session: Session, follow: Follow) -> list[Member]:
    """The table, and then all its partitions and the tables that inherit from it."""
    rows = session.rows(SQL.family, table=follow.table, fields=follow.columns, trigger=f"lshdb_follow_{follow.id}")
    return list(map(Member._make, rows))
