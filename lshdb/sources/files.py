"""Files, folders and standard input: which files there are, and which reader each one gets."""

from __future__ import annotations

import codecs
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

from lshdb.errors import BadRecordError, LshdbError, NotFoundError, UsageError
from lshdb.formats import INPUT_FORMATS, split_extension
from lshdb.records.entries import Entry, Origin
from lshdb.records.items import split_items
from lshdb.sketch.shingles import ITEMS, Content, Unit
from lshdb.sketch.text.code import Code, language_of_file
from lshdb.sources.base import Source, stop
from lshdb.sources.documents import pdfs, plain, web_pages, word_processors
from lshdb.sources.fields import Fields, Placed, Reject
from lshdb.sources.folders import STANDARD_INPUT, File, expand
from lshdb.sources.tables import delimited, json_files, lines, parquet, workbooks
from lshdb.sources.text import Input
from lshdb.spelling import option

Paths: TypeAlias = "str | os.PathLike[str] | Iterable[str | os.PathLike[str]]"
Watch: TypeAlias = Callable[[Iterator[Placed]], Iterator[Placed]]

_TABLES: dict[str, tuple[Callable[[Input], Iterator[Placed]], str]] = {
    "jsonl": (json_files.read_json_lines, "line"),
    "json": (json_files.read_json, "record"),
    "csv": (delimited.read_csv, "line"),
    "tsv": (delimited.read_tsv, "line"),
    "parquet": (parquet.read_parquet, "row"),
    "arrow": (parquet.read_arrow, "row"),
    "xlsx": (workbooks.read_xlsx, "row"),
    "lines": (lines.read_lines, "line"),
    "keyed-lines": (lines.read_keyed_lines, "line"),
}
_DOCUMENTS: dict[str, Callable[[Input], str | bytes]] = {
    "text": plain.read_text,
    "html": web_pages.read_html,
    "pdf": pdfs.read_pdf,
    "docx": word_processors.read_docx,
    "odt": word_processors.read_odt,
    "binary": plain.read_binary,
    "unreadable": plain.refuse,
}
_SYNONYMS = {"ndjson": "jsonl", "tab": "tsv", "pq": "parquet", "xlsm": "xlsx", "htm": "html", "xhtml": "html"}
_SYNONYMS |= dict.fromkeys(["txt", "md", "markdown", "rst"], "text") | dict.fromkeys(["feather", "arrows"], "arrow")
_SYNONYMS |= dict.fromkeys(
    ["doc", "hwp", "hwpx", "rtf", "pages", "wpd", "xls", "ods", "numbers", "ppt", "pptx", "odp", "epub"], "unreadable"
)
# Any text may begin with the three letters by which bzip2 is recognised, but not with its first block's mark.
_NOT_BZIP2 = re.compile(rb"BZh(?![1-9](?:1AY&SY|\x17rE8P\x90))")
_NAMES_SHOWN = 10
_OPENINGS = 3


@dataclass
class Files(Source):
    paths: list[str]
    fields: Fields
    input_format: str | None = None
    encoding: str = "utf-8-sig"
    glob: Sequence[str] = ()
    sheet: str | None = None
    txt_as_lines: bool = False
    _listed: list[tuple[File, str]] = field(default_factory=list, init=False)
    _recordless: set[str] = field(default_factory=set, init=False)
    _open_ends: set[tuple[Origin, int]] = field(default_factory=set, init=False)
    _reading: BinaryIO | None = field(default=None, init=False)
    _bytes_done: int = field(default=0, init=False)
    _bytes: int = field(default=0, init=False)  # 0 if some of them come through a pipe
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
        self._recordless, self._open_ends = set(), set()
        self._listed, sizes = files, [file.size for file, _ in files]
        self.is_piped = None in sizes
        self._bytes, self._bytes_done = 0 if self.is_piped else sum(filter(None, sizes)), 0
        return files

    def read_whole(self, file: File, kind: str, unit: Unit, reject: Reject, watch: Watch) -> Iterator[Entry]:
        """One listed file, whose records pass through ``watch``. A table that breaks off is never skipped."""
        return self._read(file._replace(folder=None), kind, unit, reject, watch)

    def files(self) -> list[str]:
        return [file.path for path in self.paths for file in expand(path, self.glob)]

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
        with suppress(OSError, ValueError):
            if self._bytes:
                return min(1, (self._bytes_done + (self._reading.tell() if self._reading else 0)) / self._bytes)
        return None

    def confirm_whole(self, trust_empty: bool) -> None:
        for file, _ in self._listed:
            if file.path in self._recordless and file.modified and not trust_empty:
                raise LshdbError(
                    f"{file.path} is empty, as a failed export leaves it, so nothing was removed. "
                    f"If it is meant to be, delete it or give {option('force', True)}."
                )
            if File.at(file.path, file.folder) != file:
                raise LshdbError(
                    f"{file.path} changed while it was read, so nothing was removed. Run this again when it is whole."
                )

    def arrow_schema(self) -> Any:
        typed = [
            (file.path, kind) for file, kind in self._choose("word")[0] if kind in ("parquet", "arrow") and file.size
        ]
        return parquet.shared_schema(typed) if typed and not self.fields.item else None

    def _choose(self, unit: Unit) -> tuple[list[tuple[File, str]], list[File]]:
        """The files to read, with their formats; and those left out, as they only accompany a folder of tables."""
        chosen, left_out = [], []
        for path in self.paths:
            files = [(file, self._format(file, unit)) for file in expand(path, self.glob)]
            data = [(file, kind) for file, kind in files if self.glob or not file.is_companion(kind in _TABLES)]
            if 2 * sum(kind in _TABLES for _, kind in data) >= max(len(data), 1) and len(data) < len(files):
                left_out += [file for file, kind in files if file.is_companion(kind in _TABLES)]
                files = data
            chosen += files
        return chosen, left_out

    def _format(self, file: File, unit: Unit) -> str:
        extension = split_extension(file.path)[0]
        kind = _SYNONYMS.get(extension, extension)
        if self.input_format:
            return self.input_format
        if file.path == STANDARD_INPUT:
            return "jsonl"
        if self.txt_as_lines and extension == "txt":
            return "lines"
        if unit == "byte":  # but for what export writes
            return kind if kind in ("jsonl", "parquet") and not file.folder else "binary"
        if unit == "code":  # an HTML or JSON file among the sources is source too
            return kind if kind in _TABLES and not file.folder else "text"
        if kind in _TABLES or kind in _DOCUMENTS:
            return kind
        if file.folder:
            return "text"
        raise UsageError(
            f"{file.path}: its name does not tell its format. "
            f"Give {option('input_format')} ({', '.join(INPUT_FORMATS)})."
        )

    def _read_all(self, files: list[tuple[File, str]], unit: Unit, reject: Reject) -> Iterator[Entry]:
        return chain.from_iterable(self._read(file, kind, unit, reject) for file, kind in files)

    def _read(self, file: File, kind: str, unit: Unit, reject: Reject, watch: Watch = iter) -> Generator[Entry]:
        piped = file.path == STANDARD_INPUT
        identity = "" if piped else os.path.realpath(file.path)
        origin = Origin("standard input" if piped else file.path, _TABLES[kind][1] if kind in _TABLES else "", identity)
        of_lines = Fields(ids=self.fields.ids, text_alone=self.fields.text_alone)
        fields = Fields() if kind in _DOCUMENTS else of_lines if "lines" in kind else self.fields
        records = watch(self._records(file, kind, origin, unit))
        try:
            yield from fields.entries(origin, records, unit, reject)
        except _Unreadable as failure:
            # One file of many can be skipped. A table that was named, and breaks off, cannot.
            if kind in _TABLES and not file.folder:
                raise failure.error from failure.__cause__
            reject(BadRecordError(str(failure.error), identity if kind in _DOCUMENTS else None))
        self._reading, self._bytes_done = None, self._bytes_done + (file.size or 0)

    def _records(self, file: File, kind: str, origin: Origin, unit: Unit) -> Iterator[Placed]:
        with ExitStack() as stack:
            try:
                stream = self.open(file, kind, stack)
                piped = file.size is None
                source = Input(stream, origin, self.encoding, self.fields, unit, self.sheet, piped, self._open_ends)
                if kind in _TABLES:
                    records = _TABLES[kind][0](source)
                    if first := next(records, None):
                        yield first
                        yield from records
                    else:
                        self._recordless.add(file.path)
                else:
                    content = _DOCUMENTS[kind](source)
                    if unit in ITEMS and isinstance(content, str):
                        content = split_items(content, unit != "item")
                    yield 1, {"id": origin.identity or None, "text": content}
            except BadRecordError as error:
                raise _Unreadable(error) from error.__cause__
            except UnicodeError as error:
                raise _Unreadable(origin.error(None, source.misencoded())) from error
            except (LshdbError, MemoryError):
                raise
            except Exception as error:  # each decompressor has error types of its own
                reason = error.strerror if isinstance(error, OSError) and error.strerror else error
                raise _Unreadable(
                    origin.error(None, f"cannot be read to its end ({reason}). Check that the file is whole")
                ) from error

    def open(self, file: File, kind: str, stack: ExitStack) -> BinaryIO:
        """Decompressed."""
        stream = sys.stdin.buffer if file.path == STANDARD_INPUT else stack.enter_context(file.open())
        self._reading = stream
        if kind in ("parquet", "arrow", "xlsx"):
            if stream.seekable():
                return stream
            copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(stream, copy)
            return copy
        as_it_is = kind == "binary" or _NOT_BZIP2.match(stream.peek(10))  # type: ignore[union-attr]
        return stream if as_it_is else stack.enter_context(xopen(stream, "rb", threads=0))


class _Unreadable(Exception):
    """The rest of a file cannot be read, as opposed to one record in it."""

    def __init__(self, error: BadRecordError) -> None:
        self.error = error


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
    """Files, folders, or ``"-"`` for standard input, as a source for ``add``, ``sync`` or ``search_from``."""
    names = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    for name in names:
        if name != STANDARD_INPUT and not os.path.exists(name):
            raise NotFoundError(f"{name}: no such file or folder.")
    if input_format not in (None, *INPUT_FORMATS):
        raise UsageError(f'There is no input format "{input_format}". Choose from {", ".join(INPUT_FORMATS)}.')
    fields = Fields.named(id_field, text_field, item_field, ids, weight_field)
    return Files(names, fields, input_format, _codec(encoding), [glob] if isinstance(glob, str) else glob, sheet)


def is_table(kind: str) -> bool:
    return kind in _TABLES


def read_document(path: str | os.PathLike[str], *, unit: Unit = "word", encoding: str | None = None) -> Content:
    """The content of one file as one document, even if its name suggests a table: a query for ``search``."""
    if os.path.isdir(path):
        raise UsageError(f"{path} is a folder, and one file is needed here.")
    extension = split_extension(path)[0]
    kind = _SYNONYMS.get(extension, extension)
    kind = "binary" if unit == "byte" else kind if kind in _DOCUMENTS and unit != "code" else "text"
    source = cast("Files", read(path, encoding=encoding))
    source.input_format = kind
    content = next(source.entries(unit, stop)).content
    language = language_of_file(os.fspath(path)) if unit == "code" else None
    return Code.of(str(content), language) if language else content


def _codec(encoding: str | None) -> str:
    try:
        "".encode(encoding or "utf-8")
        name = codecs.lookup(encoding or "utf-8").name
    except LookupError:
        raise UsageError(f'There is no encoding "{encoding}". Try utf-8, utf-16, cp1252, cp949 or shift_jis.') from None
    return "utf-8-sig" if name == "utf-8" else name
