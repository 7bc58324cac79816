"""A persistent near-duplicate index in PostgreSQL.

>>> import lshdb
>>> lshdb.compare("one two three four", "one two three five").similarity
0.3333333333333333
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lshdb.errors import BadRecordError, DatabaseError, LshdbError, NotFoundError, SchemaError, UsageError

if TYPE_CHECKING:
    from lshdb import aio as aio
    from lshdb.cleaning import clean, find
    from lshdb.collection import Collection
    from lshdb.comparing import compare, compare_report, s_curve, shared_passages, signature
    from lshdb.database import Database, connect
    from lshdb.postgres.connecting.private_server import PrivateServer
    from lshdb.postgres.connecting.targets import locate, psql_command
    from lshdb.settings import Settings
    from lshdb.sources.base import Source
    from lshdb.sources.databases import read_query
    from lshdb.sources.files import read, read_document
    from lshdb.sources.frames import read_table
    from lshdb.sources.id_lists import read_ids, read_pairs

__all__ = [
    "BadRecordError",
    "Collection",
    "Database",
    "DatabaseError",
    "LshdbError",
    "NotFoundError",
    "PrivateServer",
    "SchemaError",
    "Settings",
    "Source",
    "UsageError",
    "clean",
    "compare",
    "compare_report",
    "connect",
    "find",
    "locate",
    "psql_command",
    "read",
    "read_document",
    "read_ids",
    "read_pairs",
    "read_query",
    "read_table",
    "s_curve",
    "shared_passages",
    "signature",
]

# Loaded on first use, so that ``lshdb --help`` waits for neither NumPy nor psycopg.
_HOMES = {
    "Collection": "collection",
    "Database": "database",
    "PrivateServer": "postgres.connecting.private_server",
    "Settings": "settings",
    "clean": "cleaning",
    "find": "cleaning",
    "compare": "comparing",
    "connect": "database",
    "read": "sources.files",
    "read_query": "sources.databases",
    "read_table": "sources.frames",
    "s_curve": "comparing",
    "locate": "postgres.connecting.targets",
    "psql_command": "postgres.connecting.targets",
    "read_document": "sources.files",
    "read_ids": "sources.id_lists",
    "read_pairs": "sources.id_lists",
    "Source": "sources.base",
    "compare_report": "comparing",
    "shared_passages": "comparing",
    "signature": "comparing",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "aio":
            return import_module("lshdb.aio")
        if name not in _HOMES:
            raise AttributeError(f"module 'lshdb' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"lshdb.{_HOMES[name]}"), name)
        return globals()[name]
