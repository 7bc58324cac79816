"""Plain text, and bytes as they are."""

import re

from lshdb import limits
from lshdb.records.contents import too_large
from lshdb.sources.text import Input, is_decoded
from lshdb.spelling import option

_CONTROLS = re.compile("[\0-\x08\x0e-\x1a\x1c-\x1f]")
_SAMPLE = 1 << 16
_OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"  # how .doc, .xls, .ppt and .hwp files begin


def read_binary(source: Input, limit: int | None = None) -> bytes:
    limit = limit or limits.DOCUMENT_BYTES
    data = source.stream.read(limit + 1)
    if len(data) > limit:
        raise source.origin.error(None, too_large())
    return data


def read_text(source: Input) -> str:
    """Line ends stay as they are, so that offsets point into the file's own text."""
    if (data := read_binary(source)).startswith((_OLE, b"{\\rtf")):
        refuse(source)
    text = data.decode(source.encoding, "surrogateescape")
    del data
    if len(_CONTROLS.findall(text, 0, _SAMPLE)) > max(2, min(len(text), _SAMPLE) // 100) or text.startswith("%PDF-"):
        problem = (
            "this is a binary file, or text in another encoding. "
            f"Leave it out with {option('glob')} or {option('skip_bad', True)}, name its {option('encoding')}, "
            f"or use {option('unit', 'byte')}"
        )
        raise source.origin.error(None, problem)
    if not is_decoded(text):
        raise source.origin.error(None, source.misencoded())
    return text


def refuse(source: Input) -> str:
    """For documents that have text which lshdb cannot read."""
    problem = (
        "lshdb does not read this kind of document. Convert it to docx, odt, PDF or text, or a table to xlsx or CSV"
    )
    raise source.origin.error(None, problem)
