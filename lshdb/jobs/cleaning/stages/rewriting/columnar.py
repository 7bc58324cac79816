"""Parquet and Arrow. Each column keeps its type and its compression, and the file its metadata."""

import base64
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np

from lshdb.jobs.cleaning import paragraphs
from lshdb.jobs.cleaning.stages.rewriting.edits import Edit
from lshdb.results import Annotation
from lshdb.sources.fields import Fields
from lshdb.sources.tables import parquet
from lshdb.sources.text import Input

Pour = Callable[[Iterator[Any], Callable[[Any], object]], None]  # It gives the parts of an output to a writer.

_BYTES_IN_A_GROUP = 32 << 20  # of Parquet's rows; a larger group is cut, so that memory stays flat
_ARROW_CODECS = {b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}  # by the marks of their frames
_ANNOTATION_TYPES = dict(zip(Annotation._fields, ("string", "int64", "string"), strict=True))
# These are keys of a file's metadata, under which programs list its columns once more.
_ARROW_SCHEMA = b"ARROW:schema"
_HUGGING_FACE = b"huggingface"
_SPARK = b"org.apache.spark.sql.parquet.row.metadata"


class BatchEditor:
    """It is given a file's batches of rows, in order."""

    def __init__(self, edits: Iterator[Edit], fields: Fields, annotates: bool) -> None:
        self.annotates = annotates
        self._edits = edits
        self._next_edit = next(edits, None)
        self._fields = fields
        self._rows_done = 0

    def schema(self, old: Any) -> Any:
        if not self.annotates:
            return old
        import pyarrow

        return pyarrow.schema([*old, *_ANNOTATION_TYPES.items()], _for_more_columns(old.metadata or {}))

    def edited(self, batch: Any) -> Any:
        """As a table."""
        import pyarrow

        first_row = self._rows_done
        self._rows_done += len(batch)
        edits = []
        while self._next_edit and self._next_edit.row < self._rows_done:
            edits.append(self._next_edit)
            self._next_edit = next(self._edits, None)

        cuts = {edit.row - first_row: edit.cuts for edit in edits if edit.cuts}
        if cuts:
            batch = self._with_cuts(batch, cuts)
        if not self.annotates:
            return _without(batch, [edit.row - first_row for edit in edits if edit.is_dropped])
        notes = list(zip(*(edit.note for edit in edits), strict=True)) or [[]] * len(_ANNOTATION_TYPES)
        added = map(pyarrow.array, notes, _ANNOTATION_TYPES.values())
        return pyarrow.Table.from_arrays([*batch.columns, *added], schema=self.schema(batch.schema))

    def _with_cuts(self, batch: Any, cuts: dict[int, Any]) -> Any:
        import pyarrow

        names = self._fields.text_names(tuple(batch.schema.names))
        columns = [batch.column(name).to_pylist() for name in names]
        for row, own_cuts in cuts.items():
            texts = paragraphs.cut_fields([column[row] for column in columns], own_cuts)
            for column, text in zip(columns, texts, strict=True):
                column[row] = text
        for name, column in zip(names, columns, strict=True):
            field = batch.schema.field(name)
            batch = batch.set_column(batch.schema.get_field_index(name), field, pyarrow.array(column, field.type))
        return batch


def with_annotation_features(info: dict[str, Any]) -> dict[str, Any]:
    """Hugging Face's description of a data set, which must list every column."""
    if not info.get("features"):
        return info
    added = {name: {"dtype": kind, "_type": "Value"} for name, kind in _ANNOTATION_TYPES.items()}
    return info | {"features": info["features"] | added}


def _for_more_columns(metadata: dict[bytes, bytes]) -> dict[bytes, bytes]:
    """Spark would not show a column that its own list lacks, and does as well without that list."""
    kept = {key: value for key, value in metadata.items() if key != _SPARK}
    with suppress(KeyError, ValueError, TypeError, AttributeError):
        described = json.loads(kept[_HUGGING_FACE])
        kept[_HUGGING_FACE] = json.dumps(described | {"info": with_annotation_features(described["info"])}).encode()
    return kept


def _without(batch: Any, gaps: list[int]) -> Any:
    import pyarrow

    with suppress(pyarrow.ArrowNotImplementedError):
        kept = np.ones(len(batch), bool)
        kept[gaps] = False
        return pyarrow.Table.from_batches([batch.filter(kept)])
    # Slices serve every type, which Arrow's filter does not.
    pieces = [batch[after + 1 : before] for after, before in zip([-1, *gaps], [*gaps, len(batch)], strict=True)]
    return pyarrow.Table.from_batches(pieces).combine_chunks()


def write_parquet(source: Input, output: BinaryIO, editor: BatchEditor, pour: Pour) -> None:
    from pyarrow.parquet import ParquetWriter

    file = parquet.open_parquet(source)
    schema = editor.schema(file.schema_arrow)
    # Other programs keep types here, as GeoParquet does, and Arrow its own schema.
    metadata = file.metadata.metadata or {}
    if editor.annotates:
        metadata = _for_more_columns(metadata)
        if _ARROW_SCHEMA in metadata:
            metadata[_ARROW_SCHEMA] = base64.b64encode(schema.serialize())
    with ParquetWriter(output, schema, **parquet.options_to_write_again(source, file)) as writer:
        pour(_row_groups(source, file, editor), writer.write_table)
        writer.add_key_value_metadata(metadata)


def _row_groups(source: Input, file: Any, editor: BatchEditor) -> Iterator[Any]:
    from pyarrow import concat_tables

    done = 0
    for number, group in enumerate(parquet.row_groups(file)):
        waiting = []
        waiting_bytes = 0
        for batch in parquet.batches(source, file, number):
            kept = editor.edited(batch)
            if len(kept):
                waiting.append(kept)
                waiting_bytes += kept.nbytes
            done += len(batch)
            if waiting and (done == group.end or waiting_bytes >= _BYTES_IN_A_GROUP):
                yield concat_tables(waiting)
                waiting = []
                waiting_bytes = 0


def write_arrow(source: Input, output: BinaryIO, editor: BatchEditor) -> None:
    from pyarrow import ArrowInvalid, feather, ipc

    start = source.stream.read(1 << 20)
    schema, batches = parquet.open_arrow(source)
    schema = editor.schema(schema)
    if start.startswith(b"FEA1"):  # the first version of Feather
        from pyarrow import concat_tables

        table = concat_tables([schema.empty_table(), *map(editor.edited, batches)])
        feather.write_feather(table.combine_chunks(), output, version=1)
        return
    # Arrow's readers do not tell a file's compression, so its marks are looked for.
    options = ipc.IpcWriteOptions(
        compression=next((name for mark, name in _ARROW_CODECS.items() if mark in start), None)
    )
    with (ipc.new_file if start.startswith(b"ARROW1") else ipc.new_stream)(output, schema, options=options) as writer:
        for batch in batches:
            try:
                writer.write_table(editor.edited(batch))
            except ArrowInvalid as error:
                if "Dictionary replacement" not in str(error):
                    raise
                raise paragraphs.CannotCut(
                    "its texts are a dictionary that all rows share, so no paragraph can be cut. Save it as Parquet."
                ) from error
