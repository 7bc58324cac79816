"""Plain text, and bytes as they are."""

import os
import re

from lshdb import limits
from lshdb.errors import BadRecordError
from lshdb.records.contents import too_large
from lshdb.records.paths import plain_name
from lshdb.sources import encodings
from lshdb.sources.text import Input, is_decoded
from lshdb.spelling import option

_CONTROLS = re.compile("[\0-\x08\x0e-\x1a\x1c-\x1f]")
_SAMPLE = 1 << 16
_OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"  # how .doc, .xls, .ppt and .hwp files begin
_TWO_JSON_LINES = re.compile(r'\s*\{\s*"[^\n]*(\}\s*\n\s*\{\s*"|(?<=[^\n]{4000})\Z)')
# How a file begins that is not one plain text: what it is instead, and the format that reads it.
_OTHER_KINDS = [
    (re.compile(r'\s*\{\s*"'), "JSON records", "jsonl"),
    (re.compile(r'\s*\[\s*\{\s*"'), "JSON records", "json"),
    (re.compile("PAR1"), "a Parquet file", "parquet"),
    (re.compile(r"\s*(<\?xml[^>]*>\s*)?<(!doctype\s+html|html[\s>])", re.IGNORECASE), "a web page", "html"),
    (re.compile(r"(([\w-]+:|[ \t]|From ).*\n)*?(Message-ID|Received): ", re.IGNORECASE), "a mail", "eml"),
]
_NAME_OF_A_SHARD = re.compile(r"part-(\w-)?\d{5}")  # as Hadoop and Spark give it


def read_binary(source: Input, limit: int | None = None) -> bytes:
    limit = limit or limits.DOCUMENT_BYTES
    data = source.stream.read(limit + 1)
    if len(data) > limit:
        raise source.origin.error(None, too_large())
    return data


def read_text(source: Input) -> str:
    """Line ends stay as they are, so that offsets point into the file's own text."""
    if not source.is_kind_given and _TWO_JSON_LINES.match(_beginning(source)):
        raise _not_plain_text(source, "JSON records", "jsonl")
    if (data := read_binary(source)).startswith((_OLE, b"{\\rtf")):
        refuse(source)
    text = data.decode(source.encoding, "surrogateescape")
    del data
    if len(_CONTROLS.findall(text, 0, _SAMPLE)) > max(2, min(len(text), _SAMPLE) // 100) or text.startswith("%PDF-"):
        raise source.origin.error(None, _binary_problem(source))
    if not is_decoded(text):
        raise source.origin.error(None, source.misencoded())
    return text


def _binary_problem(source: Input) -> str:
    problem = f"this is a binary file, or text in another encoding. If it is text, name its {option('encoding')}."
    if source.is_skipped_if_bad:
        return problem
    return (
        f"{problem} Otherwise leave it out with {option('glob')} or {option('skip_bad', True)}. "
        f"{option('unit', 'byte')} compares a file's container, and not its text: for that, convert it first"
    )


def read_unknown(source: Input) -> str:
    """A file whose name tells nothing is a text, unless it shows itself to be something else.

    It is then refused, and never read as that something. Many records that were taken for one text would be dropped
    together, and pages or mails that were taken for texts would be compared by their markup.
    """
    beginning = _beginning(source)
    for pattern, what, kind in _OTHER_KINDS:
        if pattern.match(beginning):
            raise _not_plain_text(source, what, kind)
    cells = set(map(plain_name, re.split(r'[,;\t|"]', beginning.partition("\n")[0])))
    if len(cells) > 1 and source.fields.are_named_by(cells):
        raise _not_plain_text(source, "a table", "csv")
    if _NAME_OF_A_SHARD.match(os.path.basename(source.origin.name)):
        raise _not_plain_text(source, "a shard of many records", "lines")
    return read_text(source)


def read_labelled(source: Input) -> str:
    """A plain part of a mail or of another document."""
    return decoded(source, read_binary(source), source.label)


def decoded(source: Input, data: bytes, label: str | None) -> str:
    try:
        return encodings.decode_labelled(data, label, source.known_encoding)
    except BadRecordError as error:
        raise source.origin.error(None, error) from None


def refuse(source: Input) -> str:
    """For documents that have text which lshdb cannot read."""
    problem = (
        "lshdb does not read this kind of file. Convert it to docx, odt, pptx, PDF, eml or text, "
        "or a table to xlsx, Parquet or CSV"
    )
    raise source.origin.error(None, problem)


def _beginning(source: Input) -> str:
    return str(source.stream.peek(_SAMPLE), source.encoding, "ignore")  # type: ignore[attr-defined]


def _not_plain_text(source: Input, what: str, kind: str) -> BadRecordError:
    return source.origin.error(
        None,
        f"this looks like {what}, which its name does not say. Give {option('input_format', kind)}; "
        f"or to take the whole file as one text, {option('input_format', 'text')}",
    )
