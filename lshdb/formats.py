"""The names of file formats. The command line lists them, so this imports nothing heavy."""

import os

DOCUMENT_FORMATS = ("text", "html", "pdf", "docx", "binary")
INPUT_FORMATS = ("jsonl", "json", "csv", "tsv", "parquet", "xlsx", "lines", "keyed-lines", *DOCUMENT_FORMATS)
OUTPUT_FORMATS = ("table", "csv", "tsv", "json", "jsonl", "parquet")
_COMPRESSIONS = ("gz", "bz2", "xz", "zst")


def split_extension(path: str | os.PathLike[str]) -> tuple[str, str | None]:
    """``news.CSV.gz`` gives ``("csv", "gz")``."""
    parts = os.path.basename(path).lower().split(".")[1:]
    compression = parts.pop() if parts and parts[-1] in _COMPRESSIONS else None
    return parts[-1] if parts else "", compression
