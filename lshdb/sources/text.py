"""An open file as text, a bounded line at a time."""

import io
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import BinaryIO

from lshdb import limits
from lshdb.errors import BadRecordError
from lshdb.records.entries import Origin
from lshdb.sketch.shingles import Unit
from lshdb.sources.fields import Fields
from lshdb.spelling import option


@dataclass
class Input:
    """A decompressed file and how to read it."""

    stream: BinaryIO
    origin: Origin
    encoding: str
    fields: Fields
    unit: Unit
    sheet: str | None
    piped: bool
    open_ends: set[tuple[Origin, int]] = field(default_factory=set)

    def note_ending(self, number: int, line: str) -> None:
        """For the last line of a record whose format would not show that it was cut off."""
        if line[-1] not in "\r\n":
            self.open_ends.add((self.origin, number))

    def text(self, newline: str | None = None) -> io.TextIOWrapper:
        """Bytes that do not decode come through as surrogates, so that their line can be named."""
        return io.TextIOWrapper(self.stream, self.encoding, "surrogateescape", newline)

    def lines(self, newline: str | None = None) -> Iterator[str]:
        for number, line in enumerate(iter(partial(self.text(newline).readline, limits.RECORD_CHARACTERS), ""), 1):
            if len(line) == limits.RECORD_CHARACTERS:
                raise self.origin.error(number, too_long())
            if number == 1 and line.count("\0") * 4 > len(line):
                raise self.origin.error(1, self.misencoded())
            yield line

    def lines_arrived(self) -> int:
        """Before reading: how many lines can be had without waiting, as far as a pipe tells."""
        if self.piped and hasattr(self.stream, "peek"):
            return int(self.stream.peek(1).count(b"\n"))
        return sys.maxsize

    def misencoded(self) -> BadRecordError:
        name = "UTF-8" if self.encoding == "utf-8-sig" else self.encoding
        return BadRecordError(
            f"this is not {name} text. Name the file's encoding with {option('encoding')}, such as cp1252 or utf-16"
        )


def is_decoded(text: str) -> bool:
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def too_long() -> BadRecordError:
    return BadRecordError(f"a record is over the limit of {limits.RECORD_CHARACTERS >> 20} MiB. Split it into parts")
