"""What ``find`` could not read. A folder of real life holds pictures and programs too, so none of that stops it.

Such files can still be the same byte for byte, and those that are make clusters of their own.
"""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress

from lshdb.errors import BadRecordError
from lshdb.jobs.cleaning.shards import Shard
from lshdb.results import Unreadable
from lshdb.sketch.arrays.ragged import Int64s
from lshdb.sources.fields import Reject
from lshdb.sources.files import is_table

_MESSAGES_KEPT = 5


class Rejections:
    """A file is *unreadable* if it has bad records and no good one."""

    def __init__(self, skip_bad: bool | Reject) -> None:
        self._skip_bad = skip_bad
        self._counts = Counter[str | None]()  # by file
        self._firsts: dict[str | None, BadRecordError] = {}
        self._unreadable: list[Shard] = []

    def note(self, error: BadRecordError) -> None:
        self._counts[error._file] += 1
        self._firsts.setdefault(error._file, error)
        if callable(self._skip_bad):
            self._skip_bad(error)

    def of_whole_files(self, shards: list[Shard], good_rows: Int64s) -> list[Unreadable]:
        """Once all have been read. If there are only tables, and none has a good row, their first error is raised."""
        if self._firsts and not good_rows.any() and all(not shard.file or is_table(shard.kind) for shard in shards):
            raise next(iter(self._firsts.values()))
        found = []
        for shard, good in zip(shards, good_rows.tolist(), strict=True):
            if shard.file and not good and shard.file.path in self._firsts:
                self._unreadable.append(shard)
                del self._counts[shard.file.path]
                message = str(self._firsts.pop(shard.file.path))
                found.append(
                    Unreadable(shard.file.path, shard.name, message.removeprefix(shard.file.path).lstrip(":, "))
                )
        return found

    def count_in_other_files(self) -> int:
        return self._counts.total()

    def first_in_other_files(self) -> list[str]:
        return list(map(str, self._firsts.values()))[:_MESSAGES_KEPT]

    def identical_files(self) -> list[list[Shard]]:
        """Among the unreadable ones. Only a file that has the size of another is read again."""
        of_one_size = _groups(self._unreadable, lambda shard: shard.file and shard.file.size)
        return [group for same_size in of_one_size for group in _groups(same_size, _digest)]


def _groups(shards: list[Shard], key_of: Callable[[Shard], Hashable]) -> list[list[Shard]]:
    """Those of two or more. A shard whose key is empty is in none."""
    by_key = defaultdict(list)
    for shard in shards:
        by_key[key_of(shard)].append(shard)
    return [group for key, group in by_key.items() if key and len(group) > 1]


def _digest(shard: Shard) -> bytes | None:
    """None if not even its bytes can be read, which has been reported already."""
    assert shard.file
    with suppress(Exception), shard.file.open() as stream:
        return hashlib.file_digest(stream, "sha256").digest()
    return None
