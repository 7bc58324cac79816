"""Parquet files."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from lshdb import limits
from lshdb.errors import BadRecordError, UsageError, needing_extra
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
    """The columns of all the files, each with its own type; widened only where two files disagree."""
    import pyarrow
    from pyarrow.parquet import read_schema

    schemas = []
    for path in paths:
        with suppress(pyarrow.ArrowException, OSError):  # reading it will name the damage
            schemas.append(read_schema(path).remove_metadata())
    try:
        shared = pyarrow.unify_schemas(schemas or [pyarrow.schema([])], promote_options="permissive")
    except pyarrow.ArrowException as error:
        raise UsageError(
            f"The sources' columns do not fit one Parquet file ({error}). Write JSON Lines instead."
        ) from error
    everywhere = set(shared.names).intersection(*(schema.names for schema in schemas))
    return pyarrow.schema(field if field.name in everywhere else field.with_nullable(True) for field in shared)
