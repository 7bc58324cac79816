"""Data to stdout; progress and messages to stderr."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, TypeVar

import click

from lshdb import passwords
from lshdb.errors import UsageError, needing_extra
from lshdb.formats import format_of, is_page
from lshdb.output.terminal import console, harmless
from lshdb.results import Status

T = TypeVar("T")
_QUIET_SECONDS = 0.4  # quicker work shows no progress bar


def say(message: str, one_line: bool = False) -> None:
    message = passwords.hide(message)
    print(harmless(message.replace("\n", "\\n") if one_line else message), file=sys.stderr, flush=True)


def mention_old_rules(name: str, word_rules: int, unit: str, has_text: bool) -> None:
    if unit in ("item", "byte") or word_rules > 2:
        return
    fault = "C++ equals C#" if word_rules == 1 else "a * b equals a / b"
    if unit == "code":
        fault = "R is read as REBOL"
    way = "lshdb rebuild moves it to the new ones" if has_text else "rebuild needs stored text, so load it anew"
    say(f'"{name}" keeps the word rules of lshdb 0.{word_rules}, under which {fault}; {way}.')


def show_log() -> None:
    """lshdb's notices become messages. The driver's warnings only repeat the error that follows."""
    import logging

    class Messages(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            say(record.getMessage(), one_line=True)

    logging.getLogger("psycopg").setLevel(logging.ERROR)
    logging.getLogger("pypdfium2").setLevel(logging.CRITICAL)
    logger = logging.getLogger("lshdb")
    logger.handlers = [Messages()]
    logger.setLevel(logging.INFO)


class Output(NamedTuple):
    format: str | None
    file: str | None

    @classmethod
    def checked(cls, format: str | None, file: str | None) -> Output:
        """A command may write to the database first, so an output that cannot work must fail now."""
        output, command = cls(format, file), click.get_current_context().command.name
        if file and not output.to_stdout:
            if not (output.page and command in ("find", "passages", "compare")):
                format = format or format_of(file, "csv", may_be_xlsx=command == "pairs")
        elif format == "parquet" and sys.stdout.isatty():
            raise UsageError("Parquet is not for a terminal. Give -o FILE.")
        if format == "npz" and command != "signatures":
            raise UsageError("Only lshdb signatures writes .npz files.")
        if format == "parquet":
            with needing_extra("parquet"):
                import pyarrow  # noqa: F401
        return output

    @property
    def to_stdout(self) -> bool:
        return self.file in (None, "-")

    @property
    def chosen_format(self) -> str:
        if self.file and not self.to_stdout:
            return self.format or format_of(self.file, "csv", may_be_xlsx=True)
        return self.format or ("table" if sys.stdout.isatty() else "csv")

    @property
    def for_people(self) -> bool:
        """Whether charts and marked text are welcome."""
        return self.to_stdout and (self.format == "table" or (self.format is None and sys.stdout.isatty()))

    @property
    def page(self) -> str | None:
        """The file, if it is to be an HTML page."""
        return self.file if self.file and not self.format and is_page(self.file) else None

    def rows(self, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        from lshdb.output import rows as formats

        if self.file and not self.to_stdout:
            with progress("Writing", "rows") as advance:
                formats.save(self.file, columns, _counted(rows, advance), self.chosen_format)
            return
        with closing_pipe():
            if sys.stdout.isatty():
                formats.show(sys.stdout, columns, rows, self.chosen_format)
            else:
                formats.write(sys.stdout.buffer, columns, rows, self.chosen_format)

    def record(self, record: Any, columns: Sequence[str] | None = None) -> None:
        columns = columns or record._fields
        self.rows(columns, [[getattr(record, name) for name in columns]])


class ClosedPipe(click.exceptions.Exit):
    pass


@contextmanager
def closing_pipe() -> Iterator[None]:
    """A reader that has seen enough, such as ``head``, is no failure."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise ClosedPipe from None


def show(text: str) -> None:
    with closing_pipe():
        print(harmless(text))


@contextmanager
def progress(label: str, things: str = "documents") -> Iterator[Callable[[int, float | None], None]]:
    """Gives the function that takes the count done and, if it is known, the fraction."""
    started = time.monotonic()
    with _bar() as draw:

        def advance(done: int, fraction: float | None) -> None:
            draw(label, fraction, f"{done:,} {things}, {done / max(time.monotonic() - started, 1e-9):,.0f}/s")

        yield advance


@contextmanager
def stage_progress() -> Iterator[Callable[[Status], None]]:
    """For a job of several stages. The bar and the time left are those of the whole job."""
    with _bar() as draw:

        def advance(status: Status) -> None:
            unit, size = ("GB", 1e9) if status.bytes >= 1e9 else ("MB", 1e6)
            done = f"{status.bytes_done / size:,.1f} of {status.bytes / size:,.1f} {unit}"
            draw(status.stage.capitalize(), status.fraction, done)

        yield advance


@contextmanager
def _bar() -> Iterator[Callable[[str, float | None, str], None]]:
    """Gives the function that takes a label, the fraction and a detail. Only a terminal is shown a bar."""
    started = time.monotonic()
    is_wanted = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    bars: list[tuple[Any, Any]] = []
    with ExitStack() as stack:

        def draw(label: str, fraction: float | None, detail: str) -> None:
            if not is_wanted or time.monotonic() - started < _QUIET_SECONDS:
                return
            if not bars:
                from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

                columns = (
                    "{task.fields[label]}",
                    BarColumn(),
                    TaskProgressColumn(),
                    "{task.description}",
                    TimeRemainingColumn(),
                )
                bar = Progress(
                    *columns, console=console(sys.stderr), transient=True, redirect_stdout=False, refresh_per_second=4
                )
                task = bar.add_task("", total=None if fraction is None else 1, label=label)
                bars.append((stack.enter_context(bar), task))
            bar, task = bars[0]
            bar.update(task, completed=fraction, description=detail, label=label)

        yield draw


def _counted(rows: Iterable[T], advance: Callable[[int, float | None], None]) -> Iterator[T]:
    for done, row in enumerate(rows):
        if not done % 4096:
            advance(done, None)
        yield row
