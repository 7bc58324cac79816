"""Parquet and Arrow files."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, BinaryIO

from lshdb import limits
from lshdb.errors import BadRecordError, UsageError, needing_extra
from lshdb.sources.containers import damaged
from lshdb.sources.fields import Placed
from lshdb.sources.tables.arrow_values import arrow_records, batch_records
from lshdb.sources.text import Input, too_long

_BYTES_AT_A_TIME = 4 << 20


def read_parquet(source: Input) -> Iterator[Placed]:
    with needing_extra("parquet"):
        from pyarrow.parquet import ParquetFile
    with damaged(source, "a Parquet file"):
        file = ParquetFile(source.stream, buffer_size=1 << 20, pre_buffer=False)
        _check_columns(source, file.schema_arrow)
        number = 1
        for at in range(file.num_row_groups):
            group = file.metadata.row_group(at)
            row_bytes = group.total_byte_size // max(group.num_rows, 1) + 1
            if row_bytes > limits.RECORD_CHARACTERS:
                raise source.origin.error(number, too_long())
            batches = file.iter_batches(max(1, min(4096, _BYTES_AT_A_TIME // row_bytes)), [at], use_threads=False)
            yield from enumerate(chain.from_iterable(map(arrow_records, batches)), number)
            number += group.num_rows


def read_arrow(source: Input) -> Iterator[Placed]:
    """Arrow's file format, which is also Feather's; or its stream format, as Hugging Face saves a data set."""
    with damaged(source, "an Arrow file"):
        schema, batches = open_arrow(source.stream)
        _check_columns(source, schema)
        yield from enumerate(chain.from_iterable(map(batch_records, batches)), 1)


def open_arrow(stream: BinaryIO) -> tuple[Any, Iterable[Any]]:
    with needing_extra("parquet"):
        from pyarrow import feather, ipc
    stream.seek(0)
    start = stream.read(6)
    stream.seek(0)
    if start.startswith(b"FEA1"):  # the first version of Feather
        table = feather.read_table(stream)
        return table.schema, table.to_batches()
    is_file = start == b"ARROW1"
    reader = ipc.open_file(stream) if is_file else ipc.open_stream(stream)
    return reader.schema, map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader


def _check_columns(source: Input, schema: Any) -> None:
    try:
        source.fields.match(schema.names, "column")
    except BadRecordError as error:
        raise source.origin.error(None, error) from error


def shared_schema(files: list[tuple[str, str]]) -> Any:
    """The columns of all these files, each given with its format. A type is widened only where two disagree."""
    import pyarrow
    from pyarrow.parquet import read_schema

    schemas = []
    for path, kind in files:
        with suppress(pyarrow.ArrowException, OSError), open(path, "rb") as stream:  # reading it will name the damage
            schemas.append((read_schema(stream) if kind == "parquet" else open_arrow(stream)[0]).remove_metadata())
    try:
        shared = pyarrow.unify_schemas(schemas or [pyarrow.schema([])], promote_options="permissive")
    except pyarrow.ArrowException as error:
        raise UsageError(
            f"The sources' columns do not fit one Parquet file ({error}). Write JSON Lines instead."
        ) from error
    everywhere = set(shared.names).intersection(*(schema.names for schema in schemas))
    return pyarrow.schema(field if field.name in everywhere else field.with_nullable(True) for field in shared)
