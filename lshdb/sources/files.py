"""Files, folders and standard input: which files there are, and which reader each one gets."""

from __future__ import annotations

import codecs
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, BinaryIO, NamedTuple, TypeAlias

from xopen import xopen

from lshdb.entries import Entry
from lshdb.errors import BadRecordError, LshdbError, NotFoundError, UsageError
from lshdb.formats import DOCUMENT_FORMATS, INPUT_FORMATS, split_extension
from lshdb.sketch.shingles import Unit
from lshdb.sources import delimited, documents, json_files, lines, parquet, workbooks
from lshdb.sources.base import Fields, Origin, Placed, Reject, Source, stop
from lshdb.sources.text import Input

Paths: TypeAlias = "str | os.PathLike[str] | Iterable[str | os.PathLike[str]]"

_TABLES: dict[str, tuple[Callable[[Input], Iterator[Placed]], str]] = {
    "jsonl": (json_files.read_json_lines, "line"),
    "json": (json_files.read_json, "record"),
    "csv": (delimited.read_csv, "line"),
    "tsv": (delimited.read_tsv, "line"),
    "parquet": (parquet.read_parquet, "row"),
    "xlsx": (workbooks.read_xlsx, "row"),
    "lines": (lines.read_lines, "line"),
    "keyed-lines": (lines.read_keyed_lines, "line"),
}
_DOCUMENTS: dict[str, Callable[[Input], str | bytes]] = {
    "text": documents.read_text,
    "html": documents.read_html,
    "pdf": documents.read_pdf,
    "docx": documents.read_docx,
    "binary": documents.read_binary,
}
_SYNONYMS = {"ndjson": "jsonl", "tab": "tsv", "pq": "parquet", "xlsm": "xlsx", "htm": "html", "xhtml": "html"}
_SYNONYMS |= dict.fromkeys(["txt", "md", "markdown", "rst"], "text")
_STANDARD_INPUT = "-"


class _File(NamedTuple):
    path: str
    in_folder: bool


@dataclass
class Files(Source):
    paths: list[str]
    fields: Fields
    input_format: str | None = None
    encoding: str = "utf-8-sig"
    glob: Sequence[str] = ()
    sheet: str | None = None
    _reading: BinaryIO | None = field(default=None, init=False)
    _bytes_done: int = field(default=0, init=False)
    _bytes: int = field(default=0, init=False)

    def entries(self, unit: Unit, reject: Reject) -> Iterator[Entry]:
        """Every file is found, and its format settled, before the first is read."""
        files = [(file, self._format(file, unit)) for path in self.paths for file in self._expand(path)]
        self._bytes, self._bytes_done = sum(_size(file.path) for file, _ in files), 0
        entries = (entry for file, kind in files for entry in self._read(file, kind, unit, reject))
        if not self.fields.item:
            return entries
        from lshdb.sources import baskets

        return baskets.group(entries, unit, reject)

    def fraction_read(self) -> float | None:
        with suppress(OSError, ValueError):
            if self._bytes and _STANDARD_INPUT not in self.paths:
                return min(1, (self._bytes_done + (self._reading.tell() if self._reading else 0)) / self._bytes)
        return None

    def arrow_schema(self) -> Any:
        files = [file for path in self.paths for file in self._expand(path)]
        typed = files and all(
            split_extension(file.path)[0] == "parquet" and os.path.isfile(file.path) for file in files
        )
        return parquet.shared_schema([file.path for file in files]) if typed and not self.fields.item else None

    def _expand(self, path: str) -> list[_File]:
        if path == _STANDARD_INPUT or not os.path.isdir(path):
            return [_File(path, False)]

        def fail(error: OSError) -> None:
            raise LshdbError(f"{error.filename}: {error.strerror}. The whole folder must be readable.") from error

        found = []
        for folder, folders, names in os.walk(path, onerror=fail):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            # Hidden files, and the lock files that office programs leave beside an open document.
            for name in sorted(name for name in names if not name.startswith((".", "~$"))):
                file = os.path.join(folder, name)
                if os.path.isfile(file) and self._selected(os.path.relpath(file, path)):
                    found.append(_File(file, True))
        if self.glob and not found:
            raise NotFoundError(f"No file in {path} matches {' or '.join(self.glob)}. Check --glob.")
        return found

    def _selected(self, relative: str) -> bool:
        patterns = [pattern.lower().removeprefix("**/") for pattern in self.glob]
        return not patterns or any(PurePath(relative.lower()).match(pattern) for pattern in patterns)

    def _format(self, file: _File, unit: Unit) -> str:
        extension = split_extension(file.path)[0]
        kind = _SYNONYMS.get(extension, extension)
        if self.input_format:
            return self.input_format
        if file.path == _STANDARD_INPUT:
            return "jsonl"
        if unit == "byte":  # but for what export writes
            return kind if kind in ("jsonl", "parquet") and not file.in_folder else "binary"
        if kind in INPUT_FORMATS or file.in_folder:
            return kind if kind in INPUT_FORMATS else "text"
        raise UsageError(
            f"{file.path}: its name does not tell its format. Give --input-format ({', '.join(INPUT_FORMATS)})."
        )

    def _read(self, file: _File, kind: str, unit: Unit, reject: Reject) -> Iterator[Entry]:
        piped = file.path == _STANDARD_INPUT
        identity = "" if piped else os.path.realpath(file.path)
        origin = Origin("standard input" if piped else file.path, _TABLES[kind][1] if kind in _TABLES else "", identity)
        fields = Fields() if kind in (*DOCUMENT_FORMATS, "lines", "keyed-lines") else self.fields
        records = self._records(file, kind, origin, unit)
        try:
            yield from fields.entries(origin, records, unit, reject)
        except _Unreadable as failure:
            # One file of many can be skipped. A table that was named, and breaks off, cannot.
            if kind in _TABLES and not file.in_folder:
                raise failure.error from failure.__cause__
            reject(BadRecordError(str(failure.error), identity if kind in _DOCUMENTS else None))
        self._reading, self._bytes_done = None, self._bytes_done + _size(file.path)

    def _records(self, file: _File, kind: str, origin: Origin, unit: Unit) -> Iterator[Placed]:
        with ExitStack() as stack:
            try:
                source = Input(self._open(file.path, kind, stack), origin, self.encoding, self.fields, unit, self.sheet)
                if kind in _TABLES:
                    yield from _TABLES[kind][0](source)
                else:
                    content = _DOCUMENTS[kind](source)
                    yield (
                        1,
                        {
                            "id": origin.identity or None,
                            "text": content.split() if unit == "item" else content,
                        },
                    )
            except BadRecordError as error:
                raise _Unreadable(error) from error.__cause__
            except UnicodeError as error:
                raise _Unreadable(origin.error(None, source.misencoded())) from error
            except LshdbError:
                raise
            except Exception as error:  # each decompressor has error types of its own
                reason = error.strerror if isinstance(error, OSError) and error.strerror else error
                raise _Unreadable(
                    origin.error(None, f"cannot be read to its end ({reason}). Check that the file is whole")
                ) from error

    def _open(self, path: str, kind: str, stack: ExitStack) -> BinaryIO:
        stream = sys.stdin.buffer if path == _STANDARD_INPUT else stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
        self._reading = stream
        if kind in ("parquet", "xlsx"):
            if stream.seekable():
                return stream
            copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(stream, copy)
            return copy
        return stream if kind == "binary" else stack.enter_context(xopen(stream, "rb", threads=0))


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
    input_format: str | None = None,
    encoding: str | None = None,
    glob: str | Sequence[str] = (),
    sheet: str | None = None,
) -> Source:
    """Files, folders, or ``"-"`` for standard input, as a source for ``add``, ``sync`` or ``search_from``."""
    names = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    for name in names:
        if name != _STANDARD_INPUT and not os.path.exists(name):
            raise NotFoundError(f"{name}: no such file or folder.")
    if input_format not in (None, *INPUT_FORMATS):
        raise UsageError(f'There is no input format "{input_format}". Choose from {", ".join(INPUT_FORMATS)}.')
    fields = Fields.named(id_field, text_field, item_field)
    return Files(names, fields, input_format, _codec(encoding), [glob] if isinstance(glob, str) else glob, sheet)


def read_document(path: str, unit: Unit, encoding: str | None = None) -> Entry:
    """One file as one document, whatever its extension suggests."""
    if os.path.isdir(path):
        raise UsageError(f"{path} is a folder, and one file is needed here.")
    extension = split_extension(path)[0]
    kind = _SYNONYMS.get(extension, extension)
    kind = "binary" if unit == "byte" else kind if kind in DOCUMENT_FORMATS else "text"

    return next(read(path, input_format=kind, encoding=encoding).entries(unit, stop))


def _codec(encoding: str | None) -> str:
    try:
        "".encode(encoding or "utf-8")
        name = codecs.lookup(encoding or "utf-8").name
    except LookupError:
        raise UsageError(f'There is no encoding "{encoding}". Try utf-8, utf-16, cp1252, cp949 or shift_jis.') from None
    return "utf-8-sig" if name == "utf-8" else name


def _size(path: str) -> int:
    return Path(path).stat().st_size if os.path.isfile(path) else 0
