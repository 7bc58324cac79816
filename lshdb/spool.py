"""A list that lives in a temporary file once it grows, for results that must wait for a commit."""

import pickle
from collections.abc import Iterator, Sequence
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import Any, TypeVar
from weakref import finalize

T = TypeVar("T")


class Spool(Sequence[T]):
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(4 << 20)  # noqa: SIM115
        self._ends, self._length = [0], 0
        finalize(self, self._file.close)

    def extend(self, page: list[T]) -> None:
        if page:
            self._file.seek(self._ends[-1])
            pickle.dump(page, self._file)
            self._ends.append(self._file.tell())
            self._length += len(page)

    def pages(self) -> Iterator[list[T]]:
        for start in self._ends[:-1]:
            self._file.seek(start)
            yield pickle.load(self._file)

    def __iter__(self) -> Iterator[T]:
        return (item for page in self.pages() for item in page)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index] if isinstance(index, slice) else next(islice(self, range(self._length)[index], None))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self)) if self._length <= 20 else f"<{self._length} rows>"
