"""Every error that lshdb raises on purpose. Each message says where, why and what to do."""

import re
import shlex
import sys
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
    _file: str | None = None  # the one that it lies in, as the user would write it

    def __init__(self, message: str, id: str | None = None) -> None:
        super().__init__(message)
        self.id = id


class DatabaseError(LshdbError):
    """PostgreSQL could not be reached, or refused. The driver's error is the ``__cause__``."""


class SchemaError(DatabaseError):
    """The database holds another version of lshdb's schema, or cannot hold one."""


@contextmanager
def needing_extra(extra: str, file: str | None = None) -> Iterator[None]:
    """Wraps the import of an optional library. A ``file`` that cannot be read without it is a bad record."""
    try:
        yield
    except ImportError as error:
        advice = f"needs lshdb's {extra} extra. Install it with: {_install_command(extra)}"
        raise BadRecordError(f"{file}: reading this {advice}") if file else LshdbError(f"This {advice}") from error


def _install_command(extra: str) -> str:
    """It names the extra's own libraries and this Python, so it works in any folder, however lshdb was installed."""
    from importlib.metadata import requires

    declared = (requirement.partition(";") for requirement in requires("lshdb") or ())
    libraries = [library.strip() for library, _, marker in declared if re.search(f"extra == .{extra}.", marker)]
    return shlex.join([sys.executable, "-m", "pip", "install", *libraries])
