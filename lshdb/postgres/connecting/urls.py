"""Connecting by a URL, or by libpq's ``host=... dbname=...``, with errors that never show a password."""

import os
import re
from typing import Any
from urllib.parse import urlsplit

import psycopg
from psycopg.conninfo import conninfo_to_dict

from lshdb.errors import DatabaseError, UsageError
from lshdb.postgres.libpq import OwnConnection

_SCHEME = re.compile(r"postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)
_KEYWORDS = re.compile(r"(?:^|\s)(?:host|hostaddr|dbname|user|password|service|port)\s*=")
# It begins with any scheme, with one that lacks its colon, or with USER:PASSWORD@.
_LIKE_A_URL = re.compile(r"\s*[\w+.:-]{2,}:/|postgres(?:ql)?//|[^/]*:[^/]*@")
_CONNECT_SECONDS = 15
# A host that has vanished is noticed within a minute, where the system's default takes two hours.
_KEEPALIVES = {"keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}
_CONNECTION_ADVICE = [
    ("password", "Check the user and the password in the URL, or in ~/.pgpass."),
    ("does not exist", "Check the URL, or create what is missing."),
    ("", "Check that the server is running and that the URL, or LSHDB_DB, names it."),
]


def is_url(target: str) -> bool:
    """True for a mistyped URL too, which must not become a folder with a password in its name."""
    return bool(_KEYWORDS.search(target) or _LIKE_A_URL.match(target))


def checked_url(url: str) -> str:
    """The messages here never quote the URL, since it may hold a password."""
    url = url.strip()
    scheme = _SCHEME.match(url)
    if not scheme and not _KEYWORDS.search(url):
        raise UsageError("That is not a PostgreSQL URL. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE.")
    try:
        if scheme:
            url = "postgresql://" + url[scheme.end() :]
            parts = urlsplit(url)
            # An unescaped @ or / would turn part of the password into a host name, which errors print.
            if parts.netloc.count("@") > 1 or ("@" in url and "@" not in parts.netloc and ":" in parts.netloc):
                raise ValueError
        conninfo_to_dict(url)
    except (ValueError, psycopg.Error):
        raise UsageError(
            "The database URL cannot be read. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with any @ / ? or % in the password percent-encoded (@ is %40)."
        ) from None
    return url


def open_url(url: str) -> OwnConnection:
    defaults = {
        "connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", _CONNECT_SECONDS),
        "application_name": "lshdb",
        **_KEEPALIVES,
    }
    parameters: dict[str, Any] = defaults | conninfo_to_dict(url) | {"client_encoding": "UTF8"}
    try:
        return OwnConnection.connect(autocommit=True, **parameters)
    except psycopg.Error as error:
        raise explain_connecting(error) from error


def explain_connecting(error: Exception) -> DatabaseError:
    message = " ".join(first_line(error).removeprefix("connection failed: ").split())
    advice = next(text for sign, text in _CONNECTION_ADVICE if sign in message)
    return DatabaseError(f"Cannot connect to PostgreSQL: {message}. {advice}")


def first_line(error: Exception) -> str:
    primary = error.diag.message_primary if isinstance(error, psycopg.Error) else None
    return (primary or str(error)).strip().partition("\n")[0].rstrip(".")
