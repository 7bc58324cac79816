"""A shard written again, in its own format, less some of its rows."""

import codecs
import io
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain, compress, islice, repeat
from typing import Any, BinaryIO

import numpy as np

from lshdb.errors import LshdbError
from lshdb.jobs.cleaning.shards import Shard, Shards, confirm_unchanged
from lshdb.output.atomic import atomic_file
from lshdb.records.entries import Origin
from lshdb.sketch.arrays.ragged import Array, ranges
from lshdb.sources.files import Files, is_table
from lshdb.sources.tables.json_files import json_values
from lshdb.sources.tables.parquet import open_arrow
from lshdb.sources.text import Input

_LINES_AT_A_TIME = 256
_BYTES_IN_A_GROUP = 32 << 20  # of Parquet's rows; a larger group is cut, so that memory stays flat
_ARROW_CODECS = {b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}  # by the marks of their frames


def rewrite(shards: Shards, shard: Shard, dropped: Array, folder: str) -> None:
    """``dropped`` has sorted positions. A file that is one document is copied, or left out."""
    file, source, target = shard.file, shards.source, os.path.join(folder, shard.name)
    assert file
    assert isinstance(source, Files)
    if len(dropped) and not is_table(shard.kind):
        with suppress(FileNotFoundError):
            os.unlink(target)  # of an earlier run
        return
    try:
        os.makedirs(os.path.dirname(target), exist_ok=True)
    except OSError as error:
        raise LshdbError(f"Cannot write {target}: {error.strerror}. Choose another folder.") from error
    confirm_unchanged(file)
    with atomic_file(target, as_it_is=not len(dropped), sole_writer=True) as output, ExitStack() as stack:
        if not len(dropped):
            shutil.copyfileobj(stack.enter_context(file.open()), output, 1 << 20)
        elif shard.kind in ("parquet", "arrow"):
            (_parquet if shard.kind == "parquet" else _arrow)(source.open(file, shard.kind, stack), output, dropped)
        else:
            stream = source.open(file, shard.kind, stack)
            codec = _exact_codec(source.encoding, stream.peek(4))  # type: ignore[attr-defined]
            if shard.kind == "json":
                values = json_values(
                    Input(stream, Origin(file.path, "record"), codec, source.fields, "word", None, False)
                )
                output.writelines(piece.encode(codec) for piece in _json(values, set(dropped.tolist())))
            else:
                _lines(stream, output, codec, _kept_lines(shards.line_numbers(shard), dropped, shard.kind))
        confirm_unchanged(file)


def _exact_codec(encoding: str, start: bytes) -> str:
    """One that neither drops nor adds a byte order mark."""
    if encoding in ("utf-16", "utf-32"):
        return f"{encoding}-{'be' if start.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)) else 'le'}"
    return encoding.removesuffix("-sig")


def _kept_lines(starts: Array, dropped: Array, kind: str) -> Iterator[bool]:
    """A row of CSV goes on until the next begins."""
    kept, spans_lines = np.ones(starts[-1], bool), kind in ("csv", "tsv")
    sizes = np.diff(starts, append=starts[-1] + 1)[dropped] if spans_lines else np.ones(len(dropped), np.int64)
    kept[ranges(starts[dropped] - 1, sizes)] = False
    return chain(kept.tobytes(), repeat(bool(kept[-1]) or not spans_lines))  # type: ignore[arg-type]


def _lines(stream: BinaryIO, output: BinaryIO, codec: str, kept: Iterator[bool]) -> None:
    mark = "\ufeff" if codec.startswith(("utf-16", "utf-32")) else codecs.BOM_UTF8.decode("latin-1")
    codec = codec if len(mark) == 1 else "latin-1"  # which leaves every byte as it is
    text = io.TextIOWrapper(stream, codec, "surrogatepass", newline="")
    first = text.readline()
    output.write((mark * first.startswith(mark)).encode(codec))
    lines = compress(chain([first.removeprefix(mark)], text), kept)
    while some := list(islice(lines, _LINES_AT_A_TIME)):
        output.write("".join(some).encode(codec, "surrogatepass"))


def _json(values: Iterator[tuple[str, str, Any]], dropped: set[int]) -> Iterator[str]:
    """The first kept value takes the opening that the first had."""
    opening = None
    for row, (before, written, _) in enumerate(values):
        if row == 0:
            opening = before
        if not written:
            yield (opening or "") + before
        elif row not in dropped:
            yield (before if opening is None else opening) + written
            opening = None


def _without(batch: Any, first: int, dropped: Array) -> Any:
    """As a table. Slices serve every type, which Arrow's filter does not."""
    import pyarrow

    gaps = (dropped[dropped.searchsorted(first) : dropped.searchsorted(first + len(batch))] - first).tolist()
    with suppress(pyarrow.ArrowNotImplementedError):
        kept = np.ones(len(batch), bool)
        kept[gaps] = False
        return pyarrow.Table.from_batches([batch.filter(kept)])
    pieces = [batch[after + 1 : before] for after, before in zip([-1, *gaps], [*gaps, len(batch)], strict=True)]
    return pyarrow.Table.from_batches(pieces).combine_chunks()


def _parquet(stream: BinaryIO, output: BinaryIO, dropped: Array) -> None:
    from pyarrow.parquet import ParquetFile, ParquetWriter

    file, done = ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False), 0
    columns = [file.metadata.row_group(0).column(at) for at in range(file.metadata.num_columns)]
    codecs_used = [{"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}.get(c.compression, c.compression) for c in columns]
    by_column = dict(zip((column.path_in_schema for column in columns), codecs_used, strict=True))
    with ParquetWriter(
        output,
        file.schema_arrow,
        compression=codecs_used[0] if len(set(codecs_used)) == 1 else by_column,
        use_deprecated_int96_timestamps=any(column.physical_type == "INT96" for column in columns),
        use_compliant_nested_type=not any(".list.item" in path for path in by_column),
    ) as writer:
        for at in range(file.num_row_groups):
            group = file.metadata.row_group(at)
            rows = max(1, _BYTES_IN_A_GROUP * group.num_rows // max(group.total_byte_size, 1))
            for batch in file.iter_batches(min(rows, max(group.num_rows, 1)), [at]):
                if len(kept := _without(batch, done, dropped)):
                    writer.write_table(kept)
                done += len(batch)


def _arrow(stream: BinaryIO, output: BinaryIO, dropped: Array) -> None:
    from pyarrow import feather, ipc

    start, done = stream.read(1 << 20), 0
    schema, batches = open_arrow(stream)
    if start.startswith(b"FEA1"):
        stream.seek(0)
        feather.write_feather(
            _without(feather.read_table(stream).combine_chunks().to_batches()[0], 0, dropped), output, version=1
        )
        return
    # Arrow's readers do not tell a file's compression.
    options = ipc.IpcWriteOptions(
        compression=next((name for mark, name in _ARROW_CODECS.items() if mark in start), None)
    )
    with (ipc.new_file if start.startswith(b"ARROW1") else ipc.new_stream)(output, schema, options=options) as writer:
        for batch in batches:
            writer.write_table(_without(batch, done, dropped))
            done += len(batch)
