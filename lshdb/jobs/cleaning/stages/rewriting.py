"""The last stage of ``clean``. Each file of the data set, or *shard*, is written again without its dropped rows.

All else stays as it was: the format, the compression, the encoding, the columns' types, and in a file of lines every
byte of the kept rows. So the rows are not parsed and printed again, but copied.
"""

import codecs
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import compress, pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from xxhash import xxh3_64_hexdigest

from lshdb import storage
from lshdb.errors import LshdbError
from lshdb.jobs.cleaning.pieces import Part
from lshdb.jobs.cleaning.shards import Shard, Shards, confirm_unchanged
from lshdb.jobs.cleaning.stages.dropping import DROP
from lshdb.jobs.tasks.running import Done, Runner, Task
from lshdb.output.atomic import atomic_file, remove_draft
from lshdb.records.entries import Origin
from lshdb.sketch.arrays.ragged import Array, Int64s, among, is_group_start, ranges
from lshdb.sources import manifests
from lshdb.sources.files import Files, compression_of, is_table
from lshdb.sources.tables import parquet
from lshdb.sources.tables.json_files import json_values
from lshdb.sources.text import Input
from lshdb.threads import Worker, run_at_once

_Written = dict[str, storage.Facts | None]  # how each output stood when it had been written
_Pour = Callable[[Iterator[Any], Callable[[Any], object]], None]  # It gives the parts of an output to a writer.

_BYTES_AT_A_TIME = 1 << 20
_CODE_UNITS = {"utf-16-le": "<u2", "utf-16-be": ">u2", "utf-32-le": "<u4", "utf-32-be": ">u4"}
_LF = 10
_CR = 13
_BYTES_IN_A_GROUP = 32 << 20  # of Parquet's rows; a larger group is cut, so that memory stays flat
_ARROW_CODECS = {b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}  # by the marks of their frames


def write_all(
    runner: Runner,
    stage: str,
    shards: Shards,
    pieces: list[list[Part]],
    drop_files: list[str],
    folder: str,
    report: Callable[[Done], None],
) -> None:
    """This is the coordinator's part. A task writes the shards that end in one piece."""
    assert isinstance(shards.source, Files)
    files = replace(shards.source, paths=[])
    calls: list[tuple[Any, ...]] = []
    sizes = []
    first_piece = 0  # the one in which the next shard to be written begins
    for number, parts in enumerate(pieces):
        ending = [part.shard for part in parts]
        goes_on = number + 1 < len(pieces) and pieces[number + 1][0].shard is ending[-1]
        if goes_on:
            ending.pop()
        if ending:
            calls.append((files, ending, drop_files[first_piece : number + 1], storage.absolute(folder)))
            sizes.append(_size_of(ending))
            first_piece = number if goes_on else number + 1
    calls = [(*call, len(calls) < runner.worker_count) for call in calls]
    results = runner.run(
        stage, write, calls, report, sizes=sizes, still_holds=_are_as_written, here=shards.are_only_here
    )
    outputs = [next(filter(written.get, written), None) for written in results]
    _confirm_visible(next(filter(None, outputs), None))


def write(
    task: Task, files: Files, shards: list[Shard], drop_files: list[str], folder: str, has_spare_core: bool
) -> _Written:
    drops = np.concatenate([task.folder.array(name, DROP) for name in drop_files])
    rows = drops["row"].copy()
    written: _Written = {}
    size = max(_size_of(shards), 1)
    size_done = 0
    for shard in shards:

        def report(bytes_read: int, before: int = size_done) -> None:
            task.report(Done(0, (before + bytes_read) / size))

        target = os.path.join(folder, shard.name)
        first, end = rows.searchsorted([shard.first_row, shard.first_row + shard.rows])
        _rewrite(replace(files), shard, drops[first:end], target, report, has_spare_core)
        written[target] = storage.facts(target)
        size_done += _size_of([shard])
        task.report(Done(0, size_done / size))
    return written


def remove_drafts(shards: Shards, folder: str) -> None:
    """Those of workers that were killed."""
    for shard in shards.all:
        with suppress(OSError):
            remove_draft(os.path.join(folder, shard.name))


def _size_of(shards: list[Shard]) -> int:
    return sum(shard.file.size or 0 for shard in shards if shard.file)


def _confirm_visible(output: str | None) -> None:
    """A worker may have written it to a disk or a store of its own."""
    if output and os.path.basename(output) not in storage.names_in(os.path.dirname(output), afresh=True):
        raise LshdbError(f"A worker has written {output}, but it cannot be seen from here. Choose a shared place.")


def _are_as_written(written: _Written) -> bool:
    """An output of an earlier run may have been deleted or changed since."""
    return all(storage.facts(target) == facts for target, facts in written.items())


def _rewrite(
    files: Files, shard: Shard, drops: Array, target: str, report: Callable[[int], None], has_spare_core: bool
) -> None:
    """``drops`` has the shard's ``DROP``s. A file that is one document is copied, or left out.

    With a spare core, a thread writes while this one reads. That saves a tenth of cleaning one large Parquet file.
    """
    file = shard.file
    assert file
    dropped = drops["row"] - shard.first_row
    if len(dropped) and not is_table(shard.kind):
        storage.remove(target)  # of an earlier run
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

        def pour(parts: Iterator[Any], write: Callable[[Any], object]) -> None:
            submit = Worker().submit if has_spare_core else run_at_once
            writing = run_at_once(lambda: None)
            try:
                for part in parts:
                    writing.result()
                    writing = submit(write, part)
                    report(files.bytes_read)
            finally:
                writing.result()

        if not len(dropped):
            shutil.copyfileobj(source.stream if is_columnar else as_stored, output, 1 << 20)
        elif shard.kind == "parquet":
            _parquet(source, output, dropped, pour)
        elif shard.kind == "arrow":
            _arrow(source.stream, output, dropped)
        elif shard.kind == "json":
            codec = _exact_codec(source)
            source.known_encoding = codec
            output.writelines(piece.encode(codec) for piece in _json(json_values(source), set(dropped.tolist())))
        else:
            pour(_lines(source.stream, _exact_codec(source), ranges(drops["line"] - 1, drops["lines"])), output.write)
        confirm_unchanged(file)


def write_manifests(shards: Shards, digest: str, folder: str) -> None:
    """What makes a cleaned folder a Hugging Face data set again. ``digest`` is that of the dropped rows."""
    for name, source in shards.descriptions.items():
        content = storage.read_bytes(source)
        if os.path.basename(name) == manifests.STATE:
            beside = (shard.name for shard in shards.all if os.path.dirname(shard.name) == os.path.dirname(name))
            state = json.loads(content)
            state["_data_files"] = [{"filename": os.path.basename(shard)} for shard in beside]
            # The library reuses what it has cached under a fingerprint, and these are other rows.
            state["_fingerprint"] = xxh3_64_hexdigest(content + digest.encode())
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
        storage.make_folder(os.path.dirname(target))
    except OSError as error:
        raise LshdbError(f"Cannot write {target}: {error.strerror}. Choose another folder.") from error


def _exact_codec(source: Input) -> str:
    """One that neither drops nor adds a byte order mark."""
    if source.encoding in ("utf-16", "utf-32"):
        start = source.stream.peek(4)  # type: ignore[attr-defined]
        return f"{source.encoding}-{'be' if start.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)) else 'le'}"
    return source.encoding.removesuffix("-sig")


def _lines(stream: BinaryIO, codec: str, dropped: Int64s) -> Iterator[bytes]:
    """All but the ``dropped`` lines, which are counted from 0. A byte order mark stays, even if the first goes."""
    unit = np.dtype(_CODE_UNITS.get(codec, "u1"))  # In all other encodings a line break is one byte.
    mark = "\ufeff".encode(codec if codec in _CODE_UNITS else "utf-8")
    block = stream.read(_BYTES_AT_A_TIME)
    if block.startswith(mark):
        yield mark
        block = block[len(mark) :]
    line = 0  # that in which the last block ended
    last_unit = 0
    while block:
        units = np.frombuffer(block, unit, len(block) // unit.itemsize)
        starts = _line_starts(units, last_unit) * unit.itemsize
        # The block is cut into stretches at those starts. Neighbours that share their fate are copied as one.
        is_kept = ~among(line + np.arange(len(starts) + 1), dropped)
        changes = is_group_start(is_kept)
        bounds = np.append(np.append(0, starts)[changes], len(block)).tolist()
        kept = [memoryview(block)[start:end] for start, end in compress(pairwise(bounds), is_kept[changes])]
        yield b"".join(kept)
        line += len(starts)
        last_unit = units[-1] if len(units) else 0
        block = stream.read(_BYTES_AT_A_TIME)


def _line_starts(units: Array, last_unit: int) -> Int64s:
    """A line ends with LF, CR or CR LF. ``last_unit`` came just before these."""
    starts = np.append(0, (units[:-1] <= _CR).nonzero()[0] + 1)[: len(units)]
    before = np.where(starts > 0, units[starts - 1], last_unit)
    found: Int64s = starts[(before == _LF) | ((before == _CR) & (units[starts] != _LF))]
    return found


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


def _parquet(source: Input, output: BinaryIO, dropped: Int64s, pour: _Pour) -> None:
    from pyarrow.parquet import ParquetWriter

    file = parquet.open_parquet(source)
    with ParquetWriter(output, file.schema_arrow, **parquet.options_to_write_again(source, file)) as writer:
        pour(_kept_row_groups(source, file, dropped), writer.write_table)
        # Other programs keep types here, as GeoParquet does, and Arrow its own schema.
        writer.add_key_value_metadata(file.metadata.metadata or {})


def _kept_row_groups(source: Input, file: Any, dropped: Int64s) -> Iterator[Any]:
    from pyarrow import concat_tables

    done = 0
    for number, group in enumerate(parquet.row_groups(file)):
        waiting = []
        waiting_bytes = 0
        for batch in parquet.batches(source, file, number):
            kept = _without(batch, done, dropped)
            if len(kept):
                waiting.append(kept)
                waiting_bytes += kept.nbytes
            done += len(batch)
            if waiting and (done == group.end or waiting_bytes >= _BYTES_IN_A_GROUP):
                yield concat_tables(waiting)
                waiting = []
                waiting_bytes = 0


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
