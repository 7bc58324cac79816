"""How a message names an option or a command: as a Python caller would write it, or as the command line does.

>>> option("ids", "last"), command("rebuild", passages=True)
("ids='last'", 'rebuild(passages=True)')
>>> with on_the_command_line():
...     option("ids", "last"), command("rebuild", passages=True)
('--ids last', 'lshdb rebuild --passages')
"""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

# Not a context variable, which lshdb's worker threads would not see.
_command_line = False


@contextmanager
def on_the_command_line() -> Iterator[None]:
    global _command_line
    _command_line = True
    try:
        yield
    finally:
        _command_line = False


def is_for_the_command_line() -> bool:
    return _command_line


def follow_caller(is_command_line: bool) -> None:
    """In a worker process, whose errors will be shown by the process that called it."""
    global _command_line
    _command_line = is_command_line


def either(python: str, command_line: str) -> str:
    return command_line if _command_line else python


def option(name: str, value: object = None) -> str:
    """With the value True, a flag."""
    flag = f"--{name.replace('_', '-')}"
    if value is None:
        return either(name, flag)
    return either(f"{name}={value!r}", flag if value is True else f"{flag} {value}")


def command(name: str, collection: str | None = None, **options: object) -> str:
    """In Python it is a method of the collection, so only the command line names that."""
    given = [option(*pair) for pair in options.items()]
    named = [shlex.quote(collection)] if collection else []
    return either(f"{name}({', '.join(given)})", " ".join(["lshdb", name, *named, *given]))
