"""Parquet and Arrow files."""

import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, pairwise, starmap
from typing import Any

from lshdb import limits
from lshdb.errors import BadRecordError, UsageError, needing_extra
from lshdb.sources.containers import damaged
from lshdb.sources.fields import Placed
from lshdb.sources.spans import Span
from lshdb.sources.tables.arrow_values import arrow_records, batch_records, leaves, longest_in_dictionary
from lshdb.sources.text import Input, too_long

_MOST_ROWS = 4096
_USUAL_BYTES = 4 << 20  # of a batch of rows of average size
_MOST_BYTES = 32 << 20  # of a batch in which every row has the longest value of each dictionary
# A column that stores only how each value differs from the last does not tell how long they are.
_ROWS_OF_UNKNOWN_SIZE = 64


def read_parquet(source: Input) -> Iterator[Placed]:
    with damaged(source, "a Parquet file"):
        file = open_parquet(source)
        columns = _needed_columns(source, file.schema_arrow)
        wanted = source.span or Span(0, sys.maxsize)
        for at, group in enumerate(row_groups(file)):
            if group.start >= wanted.end or group.end <= wanted.start:
                continue
            stored_bytes = sum(chunk.total_uncompressed_size for chunk in _chunks(file, at, columns))
            if stored_bytes > (group.end - group.start) * limits.RECORD_CHARACTERS + _MOST_BYTES:
                raise source.origin.error(group.start + 1, too_long())
            some = _within(wanted, batches(source, file, at, columns), group.start)
            yield from enumerate(chain.from_iterable(map(arrow_records, some)), max(group.start, wanted.start) + 1)


def row_groups(file: Any) -> list[Span]:
    sizes = (file.metadata.row_group(at).num_rows for at in range(file.num_row_groups))
    return list(starmap(Span, pairwise(accumulate(sizes, initial=0))))


def _within(wanted: Span, stored: Iterable[Any], row: int) -> Iterator[Any]:
    """The wanted rows of some batches that begin at ``row``. A row group can only be decoded from its start."""
    for batch in stored:
        if row + len(batch) > wanted.start:
            yield batch[max(wanted.start - row, 0) : wanted.end - row]
        row += len(batch)
        if row >= wanted.end:
            return


def read_arrow(source: Input) -> Iterator[Placed]:
    """Arrow's file format, which is also Feather's; or its stream format, as Hugging Face saves a data set."""
    with damaged(source, "an Arrow file"):
        schema, stored = open_arrow(source)
        if columns := _needed_columns(source, schema):
            stored = (batch.select(columns) for batch in stored)
        yield from enumerate(chain.from_iterable(map(batch_records, stored)), 1)


def open_parquet(source: Input) -> Any:
    """A ``ParquetFile`` that gives each time as it is stored."""
    file = _open(source)
    int96 = [column.path for column in file.schema if column.physical_type == "INT96"]
    if not int96:
        return file
    # Spark's and Hive's INT96 holds nanoseconds of any year. Arrow holds nanoseconds only from 1677 to 2262, and
    # wraps the others round, so a file with such a year is read in microseconds.
    in_microseconds = _open(source, coerce_int96_timestamp_unit="us")
    has_far_years = has_nanoseconds = False
    for fine, coarse in zip(_ticks(file, int96), _ticks(in_microseconds, int96), strict=True):
        has_far_years |= bool((fine // 1000 != coarse).any())
        has_nanoseconds |= bool((fine != coarse * 1000).any())  # the product wraps round as Arrow's does
    if has_far_years and has_nanoseconds:
        raise source.origin.error(
            None,
            f'the times in "{", ".join(int96)}" have both nanoseconds and years outside 1677 to 2262, '
            "and cannot be read without changing some. Round them to microseconds",
        )
    return in_microseconds if has_far_years else file


def open_arrow(source: Input) -> tuple[Any, Iterable[Any]]:
    with needing_extra("parquet", source.origin.name):
        from pyarrow import feather, ipc
    stream = source.stream
    stream.seek(0)
    start = stream.read(6)
    stream.seek(0)
    if start.startswith(b"FEA1"):  # the first version of Feather
        table = feather.read_table(stream)
        return table.schema, table.to_batches()
    is_file = start == b"ARROW1"
    reader = ipc.open_file(stream) if is_file else ipc.open_stream(stream)
    return reader.schema, map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader


def batches(source: Input, file: Any, group: int, columns: list[str] | None = None) -> Iterator[Any]:
    """The rows of one row group, in batches whose size in memory is bounded, however well the file has packed them."""
    rows, chunks = max(file.metadata.row_group(group).num_rows, 1), _chunks(file, group, columns)
    usual_row = sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks) // rows + 1
    size = min(_MOST_ROWS, _USUAL_BYTES // usual_row)
    if any("DELTA_BYTE_ARRAY" in chunk.encodings for chunk in chunks):
        size = min(size, _ROWS_OF_UNKNOWN_SIZE)
    repeated = [
        chunk.path_in_schema
        for chunk in chunks
        if chunk.physical_type == "BYTE_ARRAY"
        and any("DICTIONARY" in encoding for encoding in chunk.encodings)
        and chunk.total_uncompressed_size * min(size, rows) > _MOST_BYTES
    ]
    if repeated:
        # Asked for as dictionaries, the first row brings each column's whole dictionary along.
        probe = _open(source, metadata=file.metadata, read_dictionary=repeated)
        first = next(probe.iter_batches(1, [group], repeated, use_threads=False))
        size = min(size, _MOST_BYTES // (1 + sum(map(longest_in_dictionary, first.columns))))
    yield from file.iter_batches(max(size, 1), [group], columns, use_threads=False)


def options_to_write_again(source: Input, file: Any) -> dict[str, Any]:
    """For a ``ParquetWriter`` whose file is to have this one's types and compression."""
    chunks = _chunks(file, 0, None) if file.num_row_groups else []
    spelled = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4", "LZ4_HADOOP": "LZ4", "UNKNOWN": "LZ4"}
    codecs = {chunk.path_in_schema: spelled.get(chunk.compression, chunk.compression) for chunk in chunks}
    types = [_logical_type(column) for column in file.schema]
    options = {
        "compression": codecs if len(set(codecs.values())) > 1 else next(iter(codecs.values()), "NONE"),
        "use_deprecated_int96_timestamps": any(column.physical_type == "INT96" for column in file.schema),
        "use_compliant_nested_type": not any(".list.item" in column.path for column in file.schema),
        "write_time_adjusted_to_utc": any(kind["Type"] == "Time" and kind["isAdjustedToUTC"] for kind in types),
        "store_schema": False,  # the source's own description is copied instead
    }
    _refuse_other_types(source, file, options)
    return options


def check_writable(source: Input) -> None:
    with damaged(source, "a Parquet file"):
        options_to_write_again(source, _open(source))


def schema_to_write(source: Input, kind: str) -> Any:
    """The columns of a file whose records are to be written, with those of others, to one Parquet file."""
    with damaged(source, "a Parquet or Arrow file"):
        if kind == "arrow":
            return open_arrow(source)[0].remove_metadata()
        file = open_parquet(source)
        _refuse_other_types(source, file, {})
        return file.schema_arrow.remove_metadata()


def shared_schema(schemas: list[Any]) -> Any:
    """The columns of all these schemas. A type is widened only where two disagree."""
    import pyarrow

    try:
        shared = pyarrow.unify_schemas(schemas, promote_options="permissive")
    except pyarrow.ArrowException as error:
        raise UsageError(
            f"The sources' columns do not fit one Parquet file ({error}). Write JSON Lines instead."
        ) from error
    everywhere = set(shared.names).intersection(*(schema.names for schema in schemas))
    return pyarrow.schema(field if field.name in everywhere else field.with_nullable(True) for field in shared)


def _open(source: Input, **options: Any) -> Any:
    with needing_extra("parquet", source.origin.name):
        from pyarrow.parquet import ParquetFile
    return ParquetFile(source.stream, buffer_size=1 << 20, pre_buffer=False, **options)


def _ticks(file: Any, paths: list[str]) -> Iterator[Any]:
    """The numbers that Arrow holds for these columns of times, as arrays of int64."""
    for batch in file.iter_batches(columns=paths, use_threads=False):
        for leaf in chain.from_iterable(map(leaves, batch.columns)):
            if str(leaf.type).startswith("timestamp"):
                yield leaf.view("int64").drop_null().to_numpy()


def _needed_columns(source: Input, schema: Any) -> list[str] | None:
    """None for all."""
    try:
        keys = source.fields.match(schema.names, "column")
    except BadRecordError as error:
        raise source.origin.error(None, error) from error
    if source.fields.metadata_keys is None:
        return None
    needed = {getattr(name, "field", name) for name in (keys.id, keys.label, *keys.texts, *keys.others)}
    return [name for name in schema.names if name in needed]


def _chunks(file: Any, group: int, columns: list[str] | None) -> list[Any]:
    """A row group has a chunk for each column of plain values, and so several for a struct."""
    stored = map(file.metadata.row_group(group).column, range(file.metadata.num_columns))
    prefixes = ("",) if columns is None else tuple(f"{name}." for name in columns)
    return [chunk for chunk in stored if f"{chunk.path_in_schema}.".startswith(prefixes)]


def _refuse_other_types(source: Input, file: Any, options: dict[str, Any]) -> None:
    """Parquet has types that Arrow reads as plain bytes or structs. A trial shows what would be written for them."""
    from pyarrow.parquet import ParquetFile, ParquetWriter

    ParquetWriter(trial := io.BytesIO(), file.schema_arrow, **options).close()
    written = ParquetFile(trial).schema
    may_become_int64 = not options.get("use_deprecated_int96_timestamps")
    lost = [
        (old.path, str(old.logical_type).partition("(")[0])
        for old, new in zip(file.schema, written, strict=True)
        if _logical_type(old) != _logical_type(new) and not (old.physical_type == "INT96" and may_become_int64)
    ]
    if "(Variant" not in str(written):
        lost += [(name, "Variant") for name in re.findall(r"field_id=\S+ (.*) \(Variant", str(file.schema))]
    if lost:
        raise UsageError(
            f'{source.origin.name}: the column "{lost[0][0]}" would lose its type, {lost[0][1]}, if it were written '
            "again. Convert that column first; or only list the duplicates, and drop them with the file's own program."
        )


def _logical_type(column: Any) -> dict[str, Any]:
    """Without what only says how it was declared."""
    kind = json.loads(column.logical_type.to_json())
    if kind["Type"] == "Int" and kind["isSigned"] and kind["bitWidth"] >= 32:  # as an integer is anyway
        kind = {"Type": "None"}
    if kind["Type"] == "None":
        kind["physical"] = column.physical_type
    return {key: value for key, value in kind.items() if "converted_type" not in key}
