"""Whether the indexes that the definition names exist. Without one, answers stay right and become very slow."""

import re

from lshdb.postgres import waiting
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.schema.migrating import DEFINITION

SQL = Statements(__file__)
_INDEX = re.compile(r"^CREATE (?:UNIQUE )?INDEX (\w+) [^;]+", re.MULTILINE)
_PRIMARY_KEY = re.compile(
    r"^CREATE TABLE lshdb\.(\w+) \([^;]*?(?:(\w+) [^,;\n]*PRIMARY KEY(?! \()|PRIMARY KEY \((.+?)\))", re.M
)
_REPLICA_IDENTITY = r"^ALTER TABLE \S+ REPLICA IDENTITY USING INDEX {};"


def missing(session: Session) -> dict[str, list[str]]:
    """By the name of each index that is absent or invalid, the statements that make it."""
    tables, wanted = (DEFINITION / "tables.sql").read_text("utf-8"), {}
    for table, column, columns in _PRIMARY_KEY.findall(tables):
        wanted[f"{table}_pkey"] = [f"ALTER TABLE lshdb.{table} ADD PRIMARY KEY ({column or columns})"]
    for found in _INDEX.finditer(tables):
        identity = re.findall(_REPLICA_IDENTITY.format(found[1]), tables, re.MULTILINE)
        statements = [f"DROP INDEX IF EXISTS lshdb.{found[1]}", found[0], *identity]
        if identity and session.topology.is_distributed("lshdb.records"):
            statements = [statements[0], found[0].replace("UNIQUE ", "")]
        wanted[found[1]] = statements
    present = set(session.column(SQL.valid))
    return {name: statement for name, statement in wanted.items() if name not in present}


def create(session: Session, statements: list[str]) -> None:
    """Writers wait while the index is built."""

    def attempt() -> None:
        with session.transactions.writing(), session.transactions.settings(waiting.BRIEF_TRY):
            for statement in statements:
                session.script(statement)

    waiting.in_brief_tries(attempt, "lshdb's tables")
