"""What a file's name, or an attachment's media type, says about its kind. A kind is a format that has a reader."""

from lshdb.formats import DOCUMENT_FORMATS, TABLE_FORMATS, split_extension

UNKNOWN = "unknown"  # read as plain text, unless its content shows it to be something else
UNREADABLE = "unreadable"  # known to hold text in a form that lshdb has no reader for

_EXTENSIONS = {
    "jsonl": "ndjson jsonlines ldjson",
    "tsv": "tab",
    "parquet": "pq parq",
    "arrow": "feather arrows",
    "xlsx": "xlsm",
    "text": "txt md markdown rst",
    "html": "htm xhtml shtml",
    "docx": "docm dotx",
    "pptx": "pptm ppsx",
    "eml": "mht mhtml",
    UNREADABLE: "doc hwp hwpx rtf pages wpd xls ods numbers ppt odp epub msg mbox warc wet avro orc",
}
_BY_EXTENSION = {kind: kind for kind in (*TABLE_FORMATS, *DOCUMENT_FORMATS)} | {
    extension: kind for kind, extensions in _EXTENSIONS.items() for extension in extensions.split()
}
_OFFICE = "application/vnd.openxmlformats-officedocument"
_BY_MEDIA_TYPE = {
    "text/html": "html",
    "application/xhtml+xml": "html",
    "text/rtf": UNREADABLE,
    "message/rfc822": "eml",
    "multipart/related": "eml",
    "application/pdf": "pdf",
    "application/vnd.oasis.opendocument.text": "odt",
    f"{_OFFICE}.wordprocessingml.document": "docx",
    f"{_OFFICE}.wordprocessingml.document.main+xml": "docx",
    f"{_OFFICE}.presentationml.presentation": "pptx",
    f"{_OFFICE}.spreadsheetml.sheet": "xlsx",
}


def of_name(path: str) -> str:
    return _BY_EXTENSION.get(split_extension(path)[0], UNKNOWN)


def of_part(name: str, media_type: str) -> str:
    """For an attachment or an embedded file, which is read whole even if it is a table."""
    kind = _BY_MEDIA_TYPE.get(media_type) or of_name(name)
    if kind in ("jsonl", "json", "csv", "tsv") or (kind == UNKNOWN and media_type.startswith("text/")):
        return "text"
    return kind
