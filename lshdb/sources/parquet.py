"""Parquet files."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from lshdb import limits
from lshdb.errors import BadRecordError, needing_extra
from lshdb.sources.base import Placed
from lshdb.sources.containers import damaged
from lshdb.sources.text import Input, too_long

_BYTES_AT_A_TIME = 4 << 20


def read_parquet(source: Input) -> Iterator[Placed]:
    with needing_extra("parquet"):
        from pyarrow.parquet import ParquetFile
    with damaged(source, "a Parquet file"):
        file = ParquetFile(source.stream, buffer_size=1 << 20, pre_buffer=False)
        try:
            source.fields.match(file.schema_arrow.names, "column")
        except BadRecordError as error:
            raise source.origin.error(None, error) from error
        number = 1
        for at in range(file.num_row_groups):
            group = file.metadata.row_group(at)
            row_bytes = group.total_byte_size // max(group.num_rows, 1) + 1
            if row_bytes > limits.RECORD_CHARACTERS:
                raise source.origin.error(number, too_long())
            batches = file.iter_batches(max(1, min(4096, _BYTES_AT_A_TIME // row_bytes)), [at], use_threads=False)
            yield from enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), number)
            number += group.num_rows


def shared_schema(paths: list[str]) -> Any:
    """None if the files differ."""
    from pyarrow.parquet import read_schema

    first, *others = (read_schema(path).remove_metadata() for path in paths)
    return first if all(other == first for other in others) else None
