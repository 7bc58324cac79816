"""Turns an error from psycopg into one of lshdb's, whose message is one line and says what to do."""

import re

import psycopg
from psycopg import errors

from lshdb.errors import DatabaseError, SchemaError
from lshdb.postgres.connecting.urls import first_line

_OTHER_REVISION = "LS001"  # raised by the trigger on lshdb.generations
_INTARRAY = re.compile(r"icount|integer\[\] \S*& integer")
_DISK_FULL = "The database's disk is full. Committed documents are safe: free some space and run this again."
_CONNECTION_LOST = "Committed documents are safe: run this again. The server's log has the cause."
_SERVER_LOST = "Committed documents are safe: run this again when every server is back."
_ADVICE: list[tuple[type[psycopg.Error] | tuple[type[psycopg.Error], ...], str]] = [
    (errors.DiskFull, _DISK_FULL),
    (errors.InsufficientPrivilege, "Ask the owner to run: lshdb grant ROLE (with --write to add or remove)."),
    (errors.ReadOnlySqlTransaction, "This needs a primary server and a transaction that may write."),
    (
        (errors.SerializationFailure, errors.DeadlockDetected),
        "Another writer came first. Retry the transaction.",
    ),
    (errors.LockNotAvailable, "A long transaction is using the table. Try again when it has ended."),
    (errors.ConnectionFailure, _SERVER_LOST),
]


def explain(error: psycopg.Error, disk_full: bool = False) -> DatabaseError:
    """A server with no room for its log just stops. The caller may know that this is why, and says ``disk_full``."""
    message = first_line(error)
    if error.sqlstate == _OTHER_REVISION:
        return SchemaError(f"{message[0].upper()}{message[1:]}. {error.diag.message_hint}")
    if isinstance(error, errors.UndefinedFunction | errors.InvalidSchemaName) and _INTARRAY.search(str(error)):
        return SchemaError("The intarray extension is missing, or has moved to another schema. Run: lshdb migrate")
    is_from_the_client = error.sqlstate is None and isinstance(error, psycopg.OperationalError)
    if is_from_the_client or isinstance(error, errors.AdminShutdown):
        advice = _DISK_FULL if disk_full else _CONNECTION_LOST
        return DatabaseError(f"Lost the connection to PostgreSQL ({message}). {advice}")
    if isinstance(error, errors.IoError) and "COPY to shard" in message:  # a Citus worker, not a disk
        return DatabaseError(f"PostgreSQL: {message}. {_SERVER_LOST}")
    if isinstance(error, errors.DiskFull) and "shared memory segment" in message:
        return DatabaseError(f"PostgreSQL: {message}. Give the server's container a larger /dev/shm, such as 1 GB.")
    advice = next((text for kind, text in _ADVICE if isinstance(error, kind)), error.diag.message_hint or "")
    return DatabaseError(f"PostgreSQL: {message}. {' '.join(advice.split())}".rstrip())
