"""PDF, through PDFium: the text of each page, and then what was typed into its form."""

import threading
from collections.abc import Iterator
from contextlib import closing
from ctypes import POINTER, c_ushort, cast, create_string_buffer
from typing import Any

from lshdb import limits
from lshdb.records.contents import too_large
from lshdb.sources import kinds
from lshdb.sources.containers import WORDS_IN_A_STAMP, damaged, read_part, word_count
from lshdb.sources.documents import page_flow, pdf_accents
from lshdb.sources.documents.plain import read_binary
from lshdb.sources.text import Input

_pdfium = threading.Lock()  # it is not thread-safe
# Scans between a few typed pages, such as a cover sheet, still cannot be told apart by their text.
_WORDS_IN_A_COVER = 300


def read_pdf(source: Input) -> str:
    import pypdfium2

    pages, typed, scans, size = [], [], 0, 0
    with _pdfium, damaged(source, "a PDF"):
        try:
            document = pypdfium2.PdfDocument(read_binary(source, limits.CONTAINER_BYTES))
        except pypdfium2.PdfiumError as error:
            if "password" not in str(error):
                raise
            raise source.origin.error(None, "this PDF needs a password to open. Save a copy without one") from error
        with closing(document):
            if document.get_formtype() == pypdfium2.raw.FORMTYPE_XFA_FULL:
                raise source.origin.error(
                    None, "this is an XFA form, which only Acrobat shows. Print it to a PDF there"
                )
            document.init_forms()
            for page in document:
                with closing(page), closing(page.get_textpage()) as text:
                    pages.append(pdf_accents.text_of(text))
                    typed.append("\n".join(_typed(document, page)))
                    scans += word_count(f"{pages[-1]} {typed[-1]}") < WORDS_IN_A_STAMP and _is_a_picture(page)
                if (size := size + len(pages[-1]) + len(typed[-1])) > limits.DOCUMENT_BYTES:
                    raise source.origin.error(None, too_large())
            attached = list(_attached_documents(document))
    text = page_flow.join(pages, typed)
    text = "\n".join(filter(None, [text, *(read_part(source, name, "", data) for name, data in attached)]))
    if not text or (2 * scans > len(pages) and word_count(text) < _WORDS_IN_A_COVER):
        beyond = " beyond a stamp or a cover" if text else ""
        raise source.origin.error(None, f"this PDF has no text{beyond}. If it is a scan, run OCR on it first")
    return text


def _attached_documents(document: Any) -> Iterator[tuple[str, bytes]]:
    """A portfolio has only a cover page of its own. Other files, such as an invoice's XML, are for programs."""
    for number in range(document.count_attachments()):
        attachment = document.get_attachment(number)
        if kinds.of_name(name := attachment.get_name()) in ("pdf", "docx", "odt", "pptx", "xlsx", "eml"):
            yield name, bytes(attachment.get_data())


def _is_a_picture(page: Any) -> bool:
    from pypdfium2 import raw

    covered = 0.0
    # A form object is measured whole, since the pictures in it have their own scale.
    for part in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_FORM], max_depth=1):
        inside = [] if part.type == raw.FPDF_PAGEOBJ_IMAGE else page.get_objects([raw.FPDF_PAGEOBJ_IMAGE], form=part)
        if part.type == raw.FPDF_PAGEOBJ_IMAGE or any(True for _ in inside):
            left, bottom, right, top = part.get_bounds()
            covered += (right - left) * (top - bottom)
    return bool(2 * covered > page.get_width() * page.get_height())


def _typed(document: Any, page: Any) -> Iterator[str]:
    """The values of the page's fields, the names of its ticked boxes, and text that was typed onto it."""
    from pypdfium2 import raw

    form = document.formenv
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        note = raw.FPDFPage_GetAnnot(page, number)
        try:
            kind = raw.FPDFAnnot_GetSubtype(note)
            if raw.FPDFAnnot_GetFlags(note) & (raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW):
                continue
            if kind == raw.FPDF_ANNOT_FREETEXT:
                yield _string(raw.FPDFAnnot_GetStringValue, note, b"Contents")
            elif kind != raw.FPDF_ANNOT_WIDGET:
                continue
            elif not form:  # some programs drop the form's catalogue and keep its fields
                yield _string(raw.FPDFAnnot_GetStringValue, note, b"V")
            elif raw.FPDFAnnot_GetFormFieldType(form, note) in (
                raw.FPDF_FORMFIELD_CHECKBOX,
                raw.FPDF_FORMFIELD_RADIOBUTTON,
            ):
                if raw.FPDFAnnot_IsChecked(form, note):
                    name, value = (
                        _string(get, form, note)
                        for get in (raw.FPDFAnnot_GetFormFieldName, raw.FPDFAnnot_GetFormFieldValue)
                    )
                    yield f"{name}: {value}"
            else:
                yield _string(raw.FPDFAnnot_GetFormFieldValue, form, note)
        finally:
            raw.FPDFPage_CloseAnnot(note)


def _string(get: Any, *arguments: Any) -> str:
    """PDFium first gives a string's length, and then fills a buffer with it in UTF-16."""
    buffer = create_string_buffer(size := get(*arguments, None, 0))
    get(*arguments, cast(buffer, POINTER(c_ushort)), size)
    return buffer.raw.decode("utf-16-le", "replace").removesuffix("\0")
