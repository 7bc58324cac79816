"""Every error that lshdb raises on purpose. Each message says where, why and what to do."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lshdb import passwords


class LshdbError(Exception):
    """The root of lshdb's errors. Messages quote what the user gave, so any password in them is hidden."""

    def __init__(self, message: str) -> None:
        super().__init__(passwords.hide(message))


class UsageError(LshdbError, ValueError):
    """An argument or setting cannot work. Nothing was written."""


class NotFoundError(LshdbError, LookupError):
    """No such collection or document."""


class BadRecordError(LshdbError, ValueError):
    """A record or a file cannot be indexed. ``id`` is the record's, if it could be read."""

    _place: Any = None  # the parts of its message, for ``entries.further_down``

    def __init__(self, message: str, id: str | None = None) -> None:
        super().__init__(message)
        self.id = id


class DatabaseError(LshdbError):
    """PostgreSQL could not be reached, or refused. The driver's error is the ``__cause__``."""


class SchemaError(DatabaseError):
    """The database holds another version of lshdb's schema, or cannot hold one."""


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Wraps the import of an optional library."""
    try:
        yield
    except ImportError as error:
        raise LshdbError(
            f'This needs the "{extra}" extra, which brings {error.name}. '
            f"Install it from lshdb's folder: pip install '.[{extra}]'"
        ) from error
