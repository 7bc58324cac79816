"""Files that are one document each: their text, or their bytes."""

import io
import re
from typing import Any

from lshdb import limits
from lshdb.errors import needing_extra
from lshdb.records.contents import too_large
from lshdb.sources.containers import check_unpacked_size, damaged
from lshdb.sources.text import Input, is_decoded
from lshdb.spelling import option

_CONTROLS = re.compile("[\0-\x08\x0e-\x1a\x1c-\x1f]")
_SAMPLE = 1 << 16
_UNSEEN = "head, script, style, template, noscript, iframe, [hidden], [style*='display:none'], [style*='display: none']"
_BLOCKS = (
    "address, article, aside, blockquote, br, button, caption, dd, details, div, dl, dt, fieldset, figcaption, figure, "
    "footer, form, h1, h2, h3, h4, h5, h6, header, hr, legend, li, main, nav, option, p, pre, section, summary, "
    "td, th, tr"
)


def read_binary(source: Input, limit: int | None = None) -> bytes:
    limit = limit or limits.DOCUMENT_BYTES
    data = source.stream.read(limit + 1)
    if len(data) > limit:
        raise source.origin.error(None, too_large())
    return data


def read_text(source: Input) -> str:
    """Line ends stay as they are, so that offsets point into the file's own text."""
    text = read_binary(source).decode(source.encoding, "surrogateescape")
    if len(_CONTROLS.findall(text, 0, _SAMPLE)) > max(2, min(len(text), _SAMPLE) // 100) or text.startswith("%PDF-"):
        problem = (
            "this is a binary file, or text in another encoding. "
            f"Leave it out with {option('glob')} or {option('skip_bad', True)}, name its {option('encoding')}, "
            f"or use {option('unit', 'byte')}"
        )
        raise source.origin.error(None, problem)
    if text.startswith("{\\rtf"):
        raise source.origin.error(None, "this is RTF, which lshdb does not read. Save it as docx or plain text")
    if not is_decoded(text):
        raise source.origin.error(None, source.misencoded())
    return text


def read_html(source: Input) -> str:
    """The text that a reader sees. Inline tags do not split words; block tags do."""
    with needing_extra("html"):
        from selectolax.lexbor import LexborHTMLParser
    page = LexborHTMLParser(read_text(source))
    for node in reversed(page.css(_UNSEEN)):
        node.remove()
    for node in page.css(_BLOCKS):
        node.insert_before("\n")
        node.insert_after("\n")
    lines = (page.body.text() if page.body else "").split("\n")
    return "\n".join(filter(None, (" ".join(line.split()) for line in lines)))


def read_pdf(source: Input) -> str:
    with needing_extra("pdf"):
        from pypdf import PdfReader
    pages, size = [], 0
    with damaged(source, "a PDF"):
        for page in PdfReader(io.BytesIO(read_binary(source, limits.CONTAINER_BYTES))).pages:
            pages.append(page.extract_text())
            if (size := size + len(pages[-1])) > limits.DOCUMENT_BYTES:
                raise source.origin.error(None, too_large())
    if not any(page.strip() for page in pages):
        raise source.origin.error(None, "this PDF has no text. If it is a scan, run OCR on it first")
    return "\n".join(pages)


def read_docx(source: Input) -> str:
    with needing_extra("docx"):
        import docx
    with damaged(source, "a docx document"):
        source.stream = io.BytesIO(read_binary(source, limits.CONTAINER_BYTES))
        check_unpacked_size(source, lambda name: True)
        body: Any = docx.Document(source.stream).element.body
        # Every paragraph, in tables and text boxes too; and every run, in tracked insertions too.
        paragraphs = body.xpath(".//w:p[not(ancestor::*[local-name() = 'Fallback'])]")
        text = "\n".join("".join(run.text for run in p.xpath("./w:r | ./*/w:r | ./w:sdt/*/w:r")) for p in paragraphs)
    if not text.strip():
        raise source.origin.error(None, "this document has no text. If it holds scans, run OCR on it first")
    return text
