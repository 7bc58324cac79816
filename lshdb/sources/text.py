"""An open file as text, a bounded line at a time."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import BinaryIO

from lshdb import limits
from lshdb.errors import BadRecordError
from lshdb.records.entries import Origin
from lshdb.sketch.shingles import Unit
from lshdb.sources import encodings
from lshdb.sources.fields import Fields
from lshdb.sources.spans import Span


class FirstLine(int):
    """The number of the line on which a record of several lines begins."""

    count: int  # of its lines


@dataclass
class Input:
    """A decompressed file and how to read it."""

    stream: BinaryIO
    origin: Origin
    fields: Fields
    unit: Unit
    known_encoding: str | None = None  # by a byte order mark, or from the user
    is_kind_given: bool = False  # by the user, and not by the file's name
    sheet: str | None = None
    piped: bool = False
    is_skipped_if_bad: bool = False  # so that no message need say how to leave it out
    open_ends: set[tuple[Origin, int]] = field(default_factory=set)
    span: Span | None = None  # if only a stretch of the file is to be read
    lines_read: int = 0  # It is set when ``lines`` has come to the end.
    # The rest is for a document that holds other files, and for those files.
    part_readers: Mapping[str, Callable[[Input], str]] = field(default_factory=dict)  # by kind
    label: str | None = None  # of the encoding, as the outer document gives it
    depth: int = 0
    unpacked: list[int] = field(default_factory=list)  # the bytes of each zip so far, which share one limit

    @property
    def encoding(self) -> str:
        return self.known_encoding or encodings.UTF_8

    def note_ending(self, number: int, line: str) -> None:
        """For the last line of a record whose format would not show that it was cut off."""
        if line[-1] not in "\r\n":
            self.open_ends.add((self.origin, number))

    def text(self, newline: str | None = None) -> io.TextIOWrapper:
        """Bytes that do not decode come through as surrogates, so that their line can be named."""
        text = io.TextIOWrapper(self.stream, self.encoding, "surrogateescape", newline)
        # In Python's usual pieces of 8 kB, reading a compressed file takes twice as long.
        text._CHUNK_SIZE = 1 << 17  # type: ignore[attr-defined]
        return text

    def lines(self, newline: str | None = None) -> Iterator[str]:
        number = 0
        for number, line in enumerate(iter(partial(self.text(newline).readline, limits.RECORD_CHARACTERS), ""), 1):
            if len(line) == limits.RECORD_CHARACTERS:
                raise self.origin.error(number, too_long())
            if number == 1 and not self.span and line.count("\0") * 4 > len(line):
                raise self.origin.error(1, self.misencoded())
            yield line
        self.lines_read = number

    def lines_arrived(self) -> int:
        """Before reading: how many lines can be had without waiting, as far as a pipe tells."""
        if self.piped and hasattr(self.stream, "peek"):
            return int(self.stream.peek(1).count(b"\n"))
        return sys.maxsize

    def misencoded(self) -> BadRecordError:
        return encodings.misencoded(self.encoding)


def is_decoded(text: str) -> bool:
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def too_long() -> BadRecordError:
    return BadRecordError(f"a record is over the limit of {limits.RECORD_CHARACTERS >> 20} MiB. Split it into parts")
