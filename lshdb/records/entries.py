"""An entry is a record that has been checked, on its way into the index."""

from functools import partial
from typing import Any, NamedTuple

from lshdb import limits
from lshdb.errors import BadRecordError
from lshdb.records import chats
from lshdb.records.values import UNSTORABLE, as_text, is_missing
from lshdb.settings import Settings
from lshdb.sketch.shingles import Content
from lshdb.spelling import option

_SURELY_SHORT_ID = limits.ID_BYTES // 4


class Origin(NamedTuple):
    """The file, query or iterable that a record came from."""

    name: str  # for messages
    place: str  # what its numbers count: "line", "row" or "record"; empty for a file that is one document
    identity: str = ""  # part of made-up ids, so that the same text in two files is two documents

    def locate(self, number: int | None) -> str:
        return ", ".join(filter(None, [self.name, f"{self.place} {number}" if self.place and number else ""]))

    def error(self, number: int | None, problem: object, id: str | None = None) -> BadRecordError:
        error = BadRecordError(f"{self.locate(number)}: {str(problem).rstrip('.')}.", id)
        error._place = self, number, str(problem)
        error._file = self.name
        return error


def further_down(error: BadRecordError, file: str, lines: int) -> BadRecordError:
    """If the error is in this file, the same error so many lines further down."""
    origin, number, problem = error._place or (None, None, None)
    return origin.error(number + lines, problem, error.id) if origin and number and origin.name == file else error


class MadeUpId(str):
    """The id of a record that came without one. Identical records are told apart later, by a suffix."""


class Entry(NamedTuple):
    id: str
    content: Content
    body: bytes  # the content as stored
    metadata: bytes  # JSON
    record: Any = None  # as it was read, for writing the kept records out again
    origin: Origin = Origin("", "")
    number: int = 0  # its line, row or record

    def counted(self, settings: Settings) -> "Entry":
        """Less the turns of a chat that do not count, which are not stored either."""
        try:
            content = chats.counted(self.content, settings)
        except BadRecordError as error:
            raise self.origin.error(self.number, error, self.id) from None
        return self if content is self.content else self._replace(content=content, body=content.encode())

    @property
    def label(self) -> str:
        """What it is called as a query: its id, or its line if it came without one."""
        return str(self.number) if isinstance(self.id, MadeUpId) else self.id

    @property
    def names_its_file(self) -> bool:
        """Whether no record of another file could have this id."""
        identity = self.origin.identity
        return bool(identity) and (isinstance(self.id, MadeUpId) or f"{self.id}:".startswith(f"{identity}:"))


as_entry = partial(tuple.__new__, Entry)  # from all its fields; it skips a call in Python


def as_id(value: Any) -> str:
    """Ids are text: 7, 7.0 and "7" are one id, and "007" is another."""
    if type(value) is int and value.bit_length() < 128:
        return str(value)
    text = as_text(value, "an id")
    if UNSTORABLE.search(text):
        raise BadRecordError(
            "the id holds a NUL or a character that is not valid Unicode. Rename the record or the file"
        )
    if len(text.encode()) > limits.ID_BYTES:
        raise BadRecordError(
            f"the id is longer than {limits.ID_BYTES} bytes. Use a shorter field with {option('id_field')}"
        )
    return text


def given_id(value: Any) -> str | None:
    """None for a missing or blank id."""
    if type(value) is str and len(value) <= _SURELY_SHORT_ID and value.isprintable():
        return value if value.strip() else None
    return None if is_missing(value) or not (key := as_id(value)).strip() else key
