"""Writes a *shard*, which is one file of a data set, again without the rows that ``clean`` has dropped.

All else stays as it was: the format, the compression, the encoding, the columns' types, and in a file of lines every
byte of the kept rows. So the rows are not parsed and printed again, but copied.
"""

import codecs
import io
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain, compress, islice, repeat
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from xxhash import xxh3_64_hexdigest

from lshdb.errors import LshdbError
from lshdb.jobs.cleaning.shards import Shard, Shards, confirm_unchanged
from lshdb.output.atomic import atomic_file
from lshdb.records.entries import Origin
from lshdb.sketch.arrays.ragged import Int64s, ranges
from lshdb.sources import manifests
from lshdb.sources.files import Files, compression_of, is_table
from lshdb.sources.tables import parquet
from lshdb.sources.tables.json_files import json_values
from lshdb.sources.text import Input

_LINES_AT_A_TIME = 256
_BYTES_IN_A_GROUP = 32 << 20  # of Parquet's rows; a larger group is cut, so that memory stays flat
_ARROW_CODECS = {b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}  # by the marks of their frames


def rewrite(shards: Shards, shard: Shard, dropped: Int64s, folder: str) -> None:
    """``dropped`` has sorted positions. A file that is one document is copied, or left out."""
    file = shard.file
    files = shards.source
    target = os.path.join(folder, shard.name)
    assert file
    assert isinstance(files, Files)
    if len(dropped) and not is_table(shard.kind):
        with suppress(FileNotFoundError):
            os.unlink(target)  # of an earlier run
        return
    _make_folder_of(target)
    confirm_unchanged(file)
    with ExitStack() as stack:
        as_stored = stack.enter_context(file.open())
        # A Parquet or Arrow file that came inside gzip comes out without it, so that any reader opens it.
        is_columnar = shard.kind in ("parquet", "arrow") and shard.rows > 0
        compression = compression_of(as_stored) if len(dropped) and not is_columnar else None
        output = stack.enter_context(atomic_file(target, compression, sole_writer=True))
        if len(dropped) or is_columnar:
            source = files.open(file, shard.kind, Origin(file.path, "record"), "word", stack)
        if not len(dropped):
            shutil.copyfileobj(source.stream if is_columnar else as_stored, output, 1 << 20)
        elif shard.kind == "parquet":
            _parquet(source, output, dropped)
        elif shard.kind == "arrow":
            _arrow(source.stream, output, dropped)
        elif shard.kind == "json":
            codec = _exact_codec(source)
            source.known_encoding = codec
            output.writelines(piece.encode(codec) for piece in _json(json_values(source), set(dropped.tolist())))
        else:
            _lines(source.stream, output, _exact_codec(source), _kept_lines(*shards.lines(shard), dropped))
        confirm_unchanged(file)


def write_manifests(shards: Shards, dropped: Int64s, folder: str) -> None:
    """What makes a cleaned folder a Hugging Face data set again. ``dropped`` has the rows of all the shards."""
    for name, source in shards.descriptions.items():
        content = Path(source).read_bytes()
        if os.path.basename(name) == manifests.STATE:
            beside = (shard.name for shard in shards.all if os.path.dirname(shard.name) == os.path.dirname(name))
            state = json.loads(content)
            state["_data_files"] = [{"filename": os.path.basename(shard)} for shard in beside]
            # The library reuses what it has cached under a fingerprint, and these are other rows.
            state["_fingerprint"] = xxh3_64_hexdigest(content + dropped.astype(np.int64).tobytes())
            content = json.dumps(state, indent=2).encode()
        elif os.path.basename(name) == manifests.SPLITS:  # a pattern may have chosen only some splits
            splits = (Path(name).with_name(split) for split in json.loads(content)["splits"])
            written = [split.name for split in splits if str(split / manifests.STATE) in shards.descriptions]
            content = json.dumps(json.loads(content) | {"splits": written}).encode()
        target = os.path.join(folder, name)
        _make_folder_of(target)
        with atomic_file(target, sole_writer=True) as output:
            output.write(content)


def _make_folder_of(target: str) -> None:
    try:
        os.makedirs(os.path.dirname(target), exist_ok=True)
    except OSError as error:
        raise LshdbError(f"Cannot write {target}: {error.strerror}. Choose another folder.") from error


def _exact_codec(source: Input) -> str:
    """One that neither drops nor adds a byte order mark."""
    if source.encoding in ("utf-16", "utf-32"):
        start = source.stream.peek(4)  # type: ignore[attr-defined]
        return f"{source.encoding}-{'be' if start.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)) else 'le'}"
    return source.encoding.removesuffix("-sig")


def _kept_lines(first_lines: Int64s, line_counts: Int64s, dropped: Int64s) -> Iterator[bool]:
    """For each line of the file, without end. Only those of the dropped rows go."""
    kept = np.ones(first_lines[-1] + line_counts[-1], bool)
    kept[ranges(first_lines[dropped] - 1, line_counts[dropped])] = False
    return chain(kept.tobytes(), repeat(True))  # type: ignore[arg-type]


def _lines(stream: BinaryIO, output: BinaryIO, codec: str, kept: Iterator[bool]) -> None:
    """A byte order mark stays, even if the first line goes."""
    if codec.startswith(("utf-16", "utf-32")):
        mark = "\ufeff"
    else:  # In all other encodings a line break is one byte. Latin-1 then leaves every byte as it is.
        codec = "latin-1"
        mark = codecs.BOM_UTF8.decode(codec)
    text = io.TextIOWrapper(stream, codec, "surrogatepass", newline="")
    first = text.readline()
    if first.startswith(mark):
        output.write(mark.encode(codec))
    lines = compress(chain([first.removeprefix(mark)], text), kept)
    while some := list(islice(lines, _LINES_AT_A_TIME)):
        output.write("".join(some).encode(codec, "surrogatepass"))


def _json(values: Iterator[tuple[str, str, Any]], dropped: set[int]) -> Iterator[str]:
    """Each value comes as it was written, with the text before it. The file's closing text comes with no value.

    The text before the first value opens the array, so it goes to the first value that is kept.
    """
    opening = None
    for row, (before, written, _) in enumerate(values):
        if row == 0:
            opening = before
        if not written:
            yield (opening or "") + before
        elif row not in dropped:
            yield (before if opening is None else opening) + written
            opening = None


def _without(batch: Any, first: int, dropped: Int64s) -> Any:
    """Arrow's batch, whose first row is ``first``, as a table without the dropped rows."""
    import pyarrow

    gaps = (dropped[dropped.searchsorted(first) : dropped.searchsorted(first + len(batch))] - first).tolist()
    with suppress(pyarrow.ArrowNotImplementedError):
        kept = np.ones(len(batch), bool)
        kept[gaps] = False
        return pyarrow.Table.from_batches([batch.filter(kept)])
    # Slices serve every type, which Arrow's filter does not.
    pieces = [batch[after + 1 : before] for after, before in zip([-1, *gaps], [*gaps, len(batch)], strict=True)]
    return pyarrow.Table.from_batches(pieces).combine_chunks()


def _parquet(source: Input, output: BinaryIO, dropped: Int64s) -> None:
    from pyarrow import concat_tables
    from pyarrow.parquet import ParquetWriter

    file = parquet.open_parquet(source)
    done = 0
    with ParquetWriter(output, file.schema_arrow, **parquet.options_to_write_again(source, file)) as writer:
        for group in range(file.num_row_groups):
            end = done + file.metadata.row_group(group).num_rows
            waiting = []
            waiting_bytes = 0
            for batch in parquet.batches(source, file, group):
                kept = _without(batch, done, dropped)
                if len(kept):
                    waiting.append(kept)
                    waiting_bytes += kept.nbytes
                done += len(batch)
                if waiting and (done == end or waiting_bytes >= _BYTES_IN_A_GROUP):
                    writer.write_table(concat_tables(waiting))
                    waiting = []
                    waiting_bytes = 0
        # Other programs keep types here, as GeoParquet does, and Arrow its own schema.
        writer.add_key_value_metadata(file.metadata.metadata or {})


def _arrow(stream: BinaryIO, output: BinaryIO, dropped: Int64s) -> None:
    from pyarrow import feather, ipc

    start = stream.read(1 << 20)
    done = 0
    schema, batches = parquet.open_arrow(stream)
    if start.startswith(b"FEA1"):  # the first version of Feather
        stream.seek(0)
        feather.write_feather(
            _without(feather.read_table(stream).combine_chunks().to_batches()[0], 0, dropped), output, version=1
        )
        return
    # Arrow's readers do not tell a file's compression, so its marks are looked for.
    options = ipc.IpcWriteOptions(
        compression=next((name for mark, name in _ARROW_CODECS.items() if mark in start), None)
    )
    with (ipc.new_file if start.startswith(b"ARROW1") else ipc.new_stream)(output, schema, options=options) as writer:
        for batch in batches:
            writer.write_table(_without(batch, done, dropped))
            done += len(batch)
