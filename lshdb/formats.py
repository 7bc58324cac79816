"""The names and conventions of file formats. The command line lists them, so this imports nothing heavy."""

import os
import re

from lshdb.errors import UsageError

TABLE_FORMATS = ("jsonl", "json", "csv", "tsv", "parquet", "arrow", "xlsx", "lines", "keyed-lines")
DOCUMENT_FORMATS = ("text", "html", "pdf", "docx", "odt", "pptx", "eml", "ipynb", "binary")
INPUT_FORMATS = (*TABLE_FORMATS, *DOCUMENT_FORMATS)
ID_RULES = ("last", "by-file", "ignore")
OUTPUT_FORMATS = ("table", "csv", "tsv", "json", "jsonl", "parquet")
_FORMULA = re.compile(r"'*(?![+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?\Z)([\t\r]|\s*[=+\-@])")
_COMPRESSIONS = {"gz": "gz", "gzip": "gz", "bz2": "bz2", "xz": "xz", "zst": "zst", "zstd": "zst"}


def split_extension(path: str | os.PathLike[str]) -> tuple[str, str | None]:
    """``news.CSV.gz`` gives ``("csv", "gz")``."""
    parts = os.fspath(path).rpartition("/")[2].lower().split(".")[1:]
    compression = _COMPRESSIONS[parts.pop()] if parts and parts[-1] in _COMPRESSIONS else None
    return parts[-1] if parts else "", compression


def is_page(file: str | os.PathLike[str]) -> bool:
    return split_extension(file)[0] in ("html", "htm")


def format_of(file: str | os.PathLike[str], usual: str, may_be_xlsx: bool = False) -> str:
    """A workbook's cell cannot hold a long text whole, so only pairs, which people read, may be written as one."""
    extension = split_extension(file)[0]
    if extension == "xlsx" and may_be_xlsx:
        return extension
    if extension in ("xlsx", "xls", "ods", "html", "htm", "pdf", "docx", "odt", "pptx", "npy", "arrow", "feather"):
        raise UsageError(f"These rows cannot be written as .{extension}. Use .csv, .tsv, .json, .jsonl or .parquet.")
    return {"ndjson": "jsonl", "pq": "parquet", "parq": "parquet"}.get(
        extension, extension if extension in (*OUTPUT_FORMATS, "npz") else usual
    )


def needs_guard(cell: str) -> bool:
    """Whether a CSV cell gets a leading ' so that no spreadsheet runs it. A plain number, signed or not, is safe.

    A cell that looks guarded already gets one more, so that ``unguarded`` always gives the text back.
    """
    return _FORMULA.match(cell) is not None


def unguarded(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell
