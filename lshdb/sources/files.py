"""Files, folders and standard input: which files there are, and which reader each one gets."""

from __future__ import annotations

import io
import logging
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import Any, BinaryIO, TypeAlias, cast

from xopen import xopen

from lshdb import storage
from lshdb.errors import BadRecordError, LshdbError, NotFoundError, UsageError
from lshdb.formats import INPUT_FORMATS, split_extension
from lshdb.records.entries import Entry, Origin
from lshdb.records.items import split_items
from lshdb.sketch.shingles import ITEMS, Content, Unit
from lshdb.sketch.text.code import Code
from lshdb.sources import encodings, kinds
from lshdb.sources.base import Source, stop
from lshdb.sources.documents import docx, mail, notebooks, odt, office, pdfs, plain, pptx, web_pages
from lshdb.sources.fields import Fields, Placed, Reject
from lshdb.sources.folders import submissions
from lshdb.sources.folders.listing import STANDARD_INPUT, File, expand, is_folder, originals_first
from lshdb.sources.spans import Span, lines_of
from lshdb.sources.tables import delimited, json_files, lines, parquet, workbooks
from lshdb.sources.text import Input
from lshdb.spelling import option

Paths: TypeAlias = "str | os.PathLike[str] | Iterable[str | os.PathLike[str]]"
Watch: TypeAlias = Callable[[Iterator[Placed]], Iterator[Placed]]

ANY_WORKBOOK = "workbook"  # a format that only a table of verdicts can have
_TABLES: dict[str, tuple[Callable[[Input], Iterator[Placed]], str]] = {
    "jsonl": (json_files.read_json_lines, "line"),
    "json": (json_files.read_json, "record"),
    "csv": (delimited.read_csv, "line"),
    "tsv": (delimited.read_tsv, "line"),
    "parquet": (parquet.read_parquet, "row"),
    "arrow": (parquet.read_arrow, "row"),
    "xlsx": (workbooks.read_xlsx, "row"),
    ANY_WORKBOOK: (workbooks.read_any_workbook, "row"),
    "lines": (lines.read_lines, "line"),
    "keyed-lines": (lines.read_keyed_lines, "line"),
}
_CONTAINERS: dict[str, Callable[[Input], str]] = {
    "pdf": pdfs.read_pdf,
    "docx": docx.read_docx,
    "odt": odt.read_odt,
    "pptx": pptx.read_pptx,
    "eml": mail.read_mail,
    "ipynb": notebooks.read_notebook,
}
_DOCUMENTS: dict[str, Callable[[Input], str | bytes]] = {
    **_CONTAINERS,
    "text": plain.read_text,
    "html": web_pages.read_html,
    "binary": plain.read_binary,
    kinds.UNKNOWN: plain.read_unknown,
    kinds.UNREADABLE: plain.refuse,
}
_PARTS = {**_CONTAINERS, "text": plain.read_labelled, "html": web_pages.read_html_part, "xlsx": office.read_cells}
_NEVER_PROGRAMS = ("jsonl", "parquet", "arrow", "ipynb")
# Any text may begin with the three letters by which bzip2 is recognised, but not with its first block's mark.
_NOT_BZIP2 = re.compile(rb"BZh(?![1-9](?:1AY&SY|\x17rE8P\x90))")
_NAMES_SHOWN = 10
_OPENINGS = 3
_COMPRESSIONS = {b"\x1f\x8b": "gz", b"BZh": "bz2", b"\xfd7zXZ\0": "xz", b"\x28\xb5\x2f\xfd": "zst"}


@dataclass
class Files(Source):
    paths: list[str]
    fields: Fields
    input_format: str | None = None
    encoding: str | None = None
    glob: Sequence[str] = ()
    sheet: str | None = None
    has_submissions: bool = False
    txt_as_lines: bool = False
    may_skip_any: bool = False  # even a named file whose format is not known, and a table that breaks off
    _listed: list[tuple[File, str]] = field(default_factory=list, init=False)
    _submissions: list[str] = field(default_factory=list, init=False)
    _left_out: list[File] = field(default_factory=list, init=False)
    _recordless: set[str] = field(default_factory=set, init=False)
    _open_ends: set[tuple[Origin, int]] = field(default_factory=set, init=False)
    _reading: BinaryIO | None = field(default=None, init=False)
    _bytes_done: int = field(default=0, init=False)
    _bytes: int = field(default=0, init=False)  # 0 if some of them come through a pipe
    _input: Input | None = field(default=None, init=False)  # the latest that was opened
    from_files = True

    def entries(self, unit: Unit, reject: Reject) -> Iterator[Entry]:
        files = self.listed(unit)
        entries = partial(self._read_all, files, unit)
        if not self.fields.item:
            return entries(reject)
        from lshdb.sources import baskets

        return baskets.group(entries, self.fields, unit, reject)

    def listed(self, unit: Unit) -> list[tuple[File, str]]:
        """Every file is found, and its format settled, before the first is read."""
        files, left_out = self._choose(unit)
        if left_out:
            more = f" and {len(left_out) - _NAMES_SHOWN:,} more" * (len(left_out) > _NAMES_SHOWN)
            names = ", ".join(file.path for file in left_out[:_NAMES_SHOWN])
            logging.getLogger("lshdb").warning("Left out, since they are not among the tables: %s%s.", names, more)
        self._left_out = left_out
        self._recordless, self._open_ends = set(), set()
        self._listed, sizes = files, [file.size for file, _ in files]
        self.is_piped = None in sizes
        self._bytes, self._bytes_done = 0 if self.is_piped else sum(filter(None, sizes)), 0
        return files

    def read_one(
        self, file: File, kind: str, unit: Unit, reject: Reject, watch: Watch, span: Span | None = None
    ) -> Iterator[Entry]:
        """One listed file, whose records pass through ``watch``. A table that breaks off midway is never skipped.

        The lines of a ``span`` are numbered from 1, since those before it have not been counted.
        """
        return self._read(file, kind, unit, reject, watch, span, may_break_off=False)

    @property
    def lines_read(self) -> int:
        """Of the latest file or span, once it has been read to its end."""
        return self._input.lines_read if self._input else 0

    @property
    def bytes_read(self) -> int:
        """How far the present file or span has been read, as it is stored."""
        with suppress(OSError, ValueError):
            return self._reading.tell() if self._reading else 0
        return 0

    def as_submissions(self) -> Source:
        if STANDARD_INPUT in self.paths or self.input_format in _TABLES:
            return super().as_submissions()
        return replace(self, has_submissions=True)

    def submissions(self) -> dict[str, list[str]]:
        files_of: dict[str, list[str]] = {name: [] for name in self._submissions}
        for file, _ in self._listed:
            if file.submission:
                files_of[file.submission].append(file.path)
        return files_of

    def files(self) -> list[str]:
        return _real_files(file for path in self.paths for file in expand(path, self.glob))

    def files_when_listed(self) -> list[str]:
        """As ``files``, but without walking the folders again."""
        return _real_files([*(file for file, _ in self._listed), *self._left_out])

    def openings(self, unit: Unit) -> list[Entry]:
        tables = [(file, kind) for file, kind in self._choose(unit)[0] if kind in _TABLES and file.size]
        if len(tables) < 2 or self.fields.item:
            return []
        ahead, found = replace(self), list[Entry]()
        for file, kind in tables[:_OPENINGS]:
            with suppress(BadRecordError), closing(ahead._read(file, kind, unit, stop)) as entries:
                found += islice(entries, 1)
        return found

    def is_open_ended(self, entry: Entry) -> bool:
        return (entry.origin, entry.number) in self._open_ends

    def fraction_read(self) -> float | None:
        return min(1, (self._bytes_done + self.bytes_read) / self._bytes) if self._bytes else None

    def confirm_whole(self, trust_empty: bool) -> None:
        for file, _ in self._listed:
            if file.path in self._recordless and file.version and not trust_empty:
                raise LshdbError(
                    f"{file.path} is empty, as a failed export leaves it, so nothing was removed. "
                    f"If it is meant to be, delete it or give {option('force', True)}."
                )
            if file.has_changed():
                raise LshdbError(
                    f"{file.path} changed while it was read, so nothing was removed. Run this again when it is whole."
                )

    def arrow_schema(self) -> Any:
        schemas = []
        for file, kind in self._choose("word")[0] if not self.fields.item else ():
            if kind in ("parquet", "arrow") and file.size:
                with suppress(BadRecordError, OSError), ExitStack() as stack:  # reading it will name the damage
                    source = self.open(file, kind, Origin(file.path, "row"), "word", stack)
                    schemas.append(parquet.schema_to_write(source, kind))
        return parquet.shared_schema(schemas) if schemas else None

    def enters_zips(self, unit: Unit) -> bool:
        """Where files are compared by their bytes, a zip is one such file."""
        return self.input_format != "binary" and (unit != "byte" or self.input_format is not None)

    def _choose(self, unit: Unit) -> tuple[list[tuple[File, str]], list[File]]:
        """The files to read, with their formats; and those left out, as they only accompany a folder of tables."""
        chosen, left_out = [], []
        self._submissions = []
        for path in self.paths:
            found = expand(path, self.glob, self.enters_zips(unit))
            if self.has_submissions:
                names, found = submissions.among(path, found)
                self._submissions += names
            else:
                found = originals_first(found)
            files = [(file, self._format(file, unit)) for file in found]
            data = [(file, kind) for file, kind in files if self.glob or not file.is_companion()]
            if 2 * sum(kind in _TABLES for _, kind in data) >= max(len(data), 1) and len(data) < len(files):
                left_out += [file for file, _ in files if file.is_companion()]
                files = data
            chosen += files
        return chosen, left_out

    def _format(self, file: File, unit: Unit) -> str:
        kind = kinds.of_name(file.path)
        if file.problem:
            return kinds.UNREADABLE
        if self.input_format:
            return self.input_format
        if file.path == STANDARD_INPUT:
            return "jsonl"
        if self.has_submissions and kind in _TABLES and unit != "byte":  # Each file that is handed in is one document.
            return kinds.UNREADABLE if kind in ("parquet", "arrow", "xlsx") else "text"
        if self.txt_as_lines and split_extension(file.path)[0] == "txt":
            return "lines"
        if unit == "byte":  # but for what export writes
            return kind if kind in ("jsonl", "parquet") and not file.folder else "binary"
        if unit == "code":  # an HTML or JSON file among the sources is source too
            return kind if kind in _NEVER_PROGRAMS or (kind in _TABLES and not file.folder) else "text"
        if kind != kinds.UNKNOWN or file.folder or self.may_skip_any:
            return kind
        raise UsageError(
            f"{file.path}: its name does not tell its format. "
            f"Give {option('input_format')} ({', '.join(INPUT_FORMATS)})."
        )

    def _read_all(self, files: list[tuple[File, str]], unit: Unit, reject: Reject) -> Iterator[Entry]:
        return chain.from_iterable(self._read(file, kind, unit, reject) for file, kind in files)

    def _read(
        self,
        file: File,
        kind: str,
        unit: Unit,
        reject: Reject,
        watch: Watch = iter,
        span: Span | None = None,
        may_break_off: bool = True,
    ) -> Generator[Entry]:
        piped = file.path == STANDARD_INPUT
        identity = "" if piped else storage.real(file.location)
        origin = Origin("standard input" if piped else file.path, _TABLES[kind][1] if kind in _TABLES else "", identity)
        of_lines = Fields(ids=self.fields.ids, metadata_keys=self.fields.metadata_keys)
        fields = Fields() if kind in _DOCUMENTS else of_lines if "lines" in kind else self.fields
        records = watch(self._records(file, kind, origin, unit, span))
        try:
            yield from fields.entries(origin, records, unit, reject)
        except _Unreadable as failure:
            # One file of many can be skipped. A table that was named, and breaks off, cannot.
            must_stop = not file.folder or (failure.is_midway and not may_break_off)
            if kind in _TABLES and must_stop and not self.may_skip_any:
                raise failure.error from failure.__cause__
            # It is not known which documents a table or a zip would have given.
            error = BadRecordError(str(failure.error), identity if kind in _DOCUMENTS and not file.problem else None)
            error._file = origin.name
            reject(error)
        self._reading, self._bytes_done = None, self._bytes_done + (file.size or 0)

    def _records(self, file: File, kind: str, origin: Origin, unit: Unit, span: Span | None) -> Iterator[Placed]:
        has_begun = span is not None
        encoding = self.encoding
        with ExitStack() as stack:
            try:
                if file.problem:
                    raise origin.error(None, file.problem)
                source = self.open(file, kind, origin, unit, stack, span)
                encoding = source.encoding
                if kind not in _TABLES:
                    content = _DOCUMENTS[kind](source)
                    if unit in ITEMS and isinstance(content, str):
                        content = split_items(content, unit != "item")
                    metadata = {submissions.KEY: file.submission} if file.submission else {}
                    yield 1, {"id": origin.identity or None, "text": content, **metadata}
                elif first := next(records := _TABLES[kind][0](source), None):
                    has_begun = True
                    yield first
                    yield from records
                else:
                    self._recordless.add(file.path)
            except BadRecordError as error:
                raise _Unreadable(error, has_begun) from error.__cause__
            except UnicodeError as error:
                problem = encodings.misencoded(encoding or encodings.UTF_8)
                raise _Unreadable(origin.error(None, problem), has_begun) from error
            except (LshdbError, MemoryError):
                raise
            except Exception as error:  # each decompressor has error types of its own
                reason = error.strerror if isinstance(error, OSError) and error.strerror else error
                problem = BadRecordError(f"cannot be read to its end ({reason}). Check that the file is whole")
                raise _Unreadable(origin.error(None, problem), has_begun) from error

    def open(
        self, file: File, kind: str, origin: Origin, unit: Unit, stack: ExitStack, span: Span | None = None
    ) -> Input:
        """Decompressed, by what its first bytes say and not by its name. A compressed file has no spans."""
        stream: Any = sys.stdin.buffer if file.path == STANDARD_INPUT else stack.enter_context(file.open())
        self._reading = stream
        is_compressed = kind != "binary" and compression_of(stream) is not None
        if is_compressed:
            stream = stack.enter_context(xopen(stream, "rb", threads=0))
        encoding = encodings.of_file(stream.peek(3), self.encoding)
        if span and kind == "jsonl":
            stream = self._reading = lines_of(stream, span)
        if kind in ("parquet", "arrow", "xlsx", ANY_WORKBOOK) and (is_compressed or not stream.seekable()):
            copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            stream = copy
        self._input = Input(
            stream,
            origin,
            self.fields,
            unit,
            known_encoding=encoding,
            is_kind_given=self.input_format is not None or unit not in ("word", "char"),
            sheet=self.sheet,
            piped=file.size is None,
            is_skipped_if_bad=self.may_skip_any,
            open_ends=self._open_ends,
            span=span,
            part_readers=_PARTS,
        )
        return self._input


class _Unreadable(Exception):
    """The rest of a file cannot be read, as opposed to one record in it."""

    def __init__(self, error: BadRecordError, is_midway: bool) -> None:
        self.error, self.is_midway = error, is_midway


def _real_files(files: Iterable[File]) -> list[str]:
    """A zip stands for the files in it."""
    return list(dict.fromkeys(storage.outermost(file.location) for file in files))


def compression_of(stream: io.BufferedReader) -> str | None:
    start = stream.peek(10)
    found = (name for mark, name in _COMPRESSIONS.items() if start.startswith(mark))
    return None if _NOT_BZIP2.match(start) else next(found, None)


def read(
    paths: Paths,
    *,
    id_field: str | None = None,
    text_field: str | Sequence[str] | None = None,
    item_field: str | None = None,
    weight_field: str | None = None,
    ids: str | None = None,
    input_format: str | None = None,
    encoding: str | None = None,
    glob: str | Sequence[str] = (),
    sheet: str | None = None,
) -> Source:
    """Files, folders, their URLs, or ``"-"`` for standard input, as a source for ``add``, ``sync`` or ``clean``."""
    names = list(map(storage.as_path, [paths] if isinstance(paths, str | os.PathLike) else paths))
    for name in names:
        if name != STANDARD_INPUT and storage.facts(name) is None:
            advice = f" To choose among a folder's files, give {option('glob')}." if "*" in name else ""
            raise NotFoundError(f"{name}: no such file or folder.{advice}")
    if input_format not in (None, *INPUT_FORMATS):
        raise UsageError(f'There is no input format "{input_format}". Choose from {", ".join(INPUT_FORMATS)}.')
    fields = Fields.named(id_field, text_field, item_field, ids, weight_field)
    return Files(
        names, fields, input_format, encodings.checked(encoding), [glob] if isinstance(glob, str) else glob, sheet
    )


def is_table(kind: str) -> bool:
    return kind in _TABLES


def read_document(path: str | os.PathLike[str], *, unit: Unit = "word", encoding: str | None = None) -> Content:
    """The content of one file as one document, even if its name suggests a table: a query for ``search``."""
    if storage.is_folder(storage.as_path(path)):
        raise UsageError(f"{path} is a folder, and one file is needed here.")
    if is_folder(storage.as_path(path), enters_zips=unit != "byte"):
        raise UsageError(f"{path} is a zip, and one file is needed here. Name one in it, as {path}/FILE.")
    kind = kinds.of_name(os.fspath(path))
    if unit == "byte":
        kind = "binary"
    elif kind not in _DOCUMENTS or kind == kinds.UNKNOWN or (unit == "code" and kind != "ipynb"):
        kind = "text"
    source = cast("Files", read(path, encoding=encoding))
    source.input_format = kind
    content = next(source.entries(unit, stop)).content
    code = Code.of_file(str(content), os.fspath(path)) if unit == "code" else None
    return content if code is None else code
