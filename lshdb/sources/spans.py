"""A *span* is a stretch of one large file, which can be read without the rest. So several workers can share the file.

In Parquet it is a range of rows. In JSON Lines it is a range of bytes, and stands for the lines that begin in it.
"""

import io
from typing import Any, NamedTuple

_BUFFER_BYTES = 1 << 16


class Span(NamedTuple):
    start: int
    end: int


def lines_of(stream: io.BufferedReader, span: Span) -> io.BufferedReader:
    """A stream of just those lines."""
    start = _next_line(stream, span.start, give_up_at=span.end)
    end = _next_line(stream, span.end) if start < span.end else start
    stream.seek(start)
    return io.BufferedReader(_Limited(stream, end - start), _BUFFER_BYTES)


def _next_line(stream: io.BufferedReader, position: int, give_up_at: float = float("inf")) -> int:
    """Where the first line begins that does not begin before this position; or where the file ends."""
    if position == 0:
        return 0
    stream.seek(position - 1)
    while stream.tell() < give_up_at:
        passed = stream.readline(_BUFFER_BYTES)
        if not passed or passed.endswith(b"\n"):
            break
    return stream.tell()


class _Limited(io.RawIOBase):
    """The next ``size`` bytes of a stream."""

    def __init__(self, stream: io.BufferedReader, size: int) -> None:
        self._stream = stream
        self._size = size
        self._done = 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._done

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(memoryview(buffer)[: self._size - self._done])
        self._done += count
        return count
