"""A list that moves to a temporary file once it grows, for what must wait for a commit."""

import os
import pickle
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, starmap
from tempfile import TemporaryFile
from typing import IO, Any, TypeVar
from weakref import finalize

from lshdb.errors import LshdbError

T = TypeVar("T")
_BYTES_IN_MEMORY = 4 << 20


class Scratch:
    """Bytes that can be appended, and read by position. It keeps no file offset, which a forked child would share."""

    def __init__(self) -> None:
        self._memory, self.size = bytearray(), 0
        self._file: IO[bytes] | None = None

    def append(self, data: bytes) -> None:
        if self.size + len(data) <= _BYTES_IN_MEMORY:
            self._memory += data
            self.size += len(data)
            return
        try:
            if self._file is None:
                self._file = TemporaryFile(buffering=0)  # noqa: SIM115
                finalize(self, self._file.close)
                data, self._memory, self.size = bytes(self._memory) + data, bytearray(), 0
            rest = memoryview(data)
            while rest:
                written = os.pwrite(self._file.fileno(), rest, self.size)
                rest, self.size = rest[written:], self.size + written
        except OSError as error:
            raise LshdbError(
                f"Cannot write a temporary file: {error.strerror}. Set TMPDIR to a folder with room."
            ) from error

    def read(self, start: int, end: int) -> bytes:
        return os.pread(self._file.fileno(), end - start, start) if self._file else bytes(self._memory[start:end])


class Spool(Sequence[T]):
    """Items are stored in pages, and indexing reads one page. Pickled or copied, it becomes a plain list.

    A caller that has its pages as bytes already gives them to ``append_page``, and says how to ``decode`` one.
    """

    def __init__(self, page_size: int = 256, decode: Callable[[bytes], list[T]] = pickle.loads) -> None:
        self._scratch = Scratch()
        self._page_size = page_size
        self._decode = decode
        self._offsets, self._starts = [0], [0]  # of each page, in bytes and in items; then the totals
        self._last_read: tuple[int, list[T]] = (-1, [])

    def extend(self, items: Sequence[T]) -> None:
        for start in range(0, len(items), self._page_size):
            page = items[start : start + self._page_size]
            self.append_page(pickle.dumps(page), len(page))

    def append_page(self, page: bytes, items: int) -> None:
        self._scratch.append(page)
        self._offsets.append(self._scratch.size)
        self._starts.append(len(self) + items)

    def pages(self) -> Iterator[list[T]]:
        return map(self._page, range(len(self._starts) - 1))

    def stored_pages(self) -> Iterator[bytes]:
        return starmap(self._scratch.read, pairwise(self._offsets))

    def _page(self, number: int) -> list[T]:
        if (last := self._last_read)[0] != number:
            last = self._last_read = number, self._decode(self._scratch.read(*self._offsets[number : number + 2]))
        return last[1]

    def __iter__(self) -> Iterator[T]:
        return (item for page in self.pages() for item in page)

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[at] for at in chosen]
        number = bisect_right(self._starts, chosen) - 1
        return self._page(number)[chosen - self._starts[number]]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)

    def __repr__(self) -> str:
        return repr(list(self)) if len(self) <= 20 else f"<{len(self)} rows>"
