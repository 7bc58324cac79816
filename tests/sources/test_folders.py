import shlex
import sys
import zipfile

import docx
import pytest
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

import lshdb
from lshdb import limits
from tests.sources.test_tables import documents

PAGE = """<html><head><title>no</title><style>p {}</style></head>
<body><h1>One</h1><p>t<b>w</b>o &amp;<br>three</p><script>no()</script><p hidden>no</p><!-- no --></body></html>"""


def write_pdf(path, text):
    writer = PdfWriter()
    page = writer.add_blank_page(200, 200)
    font = DictionaryObject(
        {NameObject("/Subtype"): NameObject("/Type1"), NameObject("/BaseFont"): NameObject("/Helvetica")}
    )
    page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): DictionaryObject({NameObject("/F"): font})})
    content = ContentStream(None, writer)
    content.set_data(f"BT /F 12 Tf 10 100 Td ({text}) Tj ET".encode())
    page.replace_contents(content)
    writer.write(path)


def write_docx(path):
    document = docx.Document()
    document.add_paragraph("On").add_run("e").bold = True
    document.add_table(1, 1).cell(0, 0).text = "two"
    document.save(path)


def test_each_kind_of_document_gives_its_text(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "README").write_text("plain")
    (tmp_path / "a.md").write_bytes(b"\xef\xbb\xbf# One\r\ntwo")
    (tmp_path / "b.HTML").write_text(PAGE)
    (tmp_path / ".hidden").write_text("no")
    write_pdf(tmp_path / "c.pdf", "One two")
    write_docx(tmp_path / "d.docx")
    assert [row[1] for row in documents(tmp_path)] == [
        "# One\r\ntwo",
        "One\ntwo &\nthree",
        "One two",
        "One\ntwo",
        "plain",
    ]
    assert [row[1] for row in documents(lshdb.read(tmp_path, glob="**/*.html"))] == ["One\ntwo &\nthree"]


def test_a_file_has_one_id_from_anywhere(tmp_path, monkeypatch):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "same.txt").write_text("words")
    ids = [row[0] for row in documents(tmp_path)]
    monkeypatch.chdir(tmp_path / "a")
    assert [row[0] for row in documents(lshdb.read(["same.txt", "../b"]))] == ids
    assert len(set(ids)) == 2


def test_what_is_not_text_is_named(tmp_path):
    (tmp_path / "picture.txt").write_bytes(bytes(range(128)) * 4)
    (tmp_path / "latin.txt").write_bytes("caffè".encode("cp1252"))
    (tmp_path / "broken.docx").write_bytes(b"PK")
    (tmp_path / "fine.txt").write_text("one\0two")
    write_pdf(tmp_path / "scan.pdf", "")
    rejected = []
    assert len(documents(tmp_path, skip_bad=rejected.append)) == 1
    causes = [
        "broken.docx: cannot be read",
        "latin.txt: this is not UTF-8",
        "picture.txt: this is a binary",
        "scan.pdf: this PDF has no text",
    ]
    assert all(cause in str(error) and error.id for cause, error in zip(causes, rejected, strict=True))
    assert [row[1] for row in documents(tmp_path, "byte")][:2] == [b"PK", b"one\0two"]


def test_a_docx_that_unpacks_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CONTAINER_BYTES", 1 << 20)
    with zipfile.ZipFile(tmp_path / "bomb.docx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", " " * (2 << 20))
    with pytest.raises(lshdb.BadRecordError, match="unpacks to more than"):
        documents(tmp_path)


def test_a_missing_extra_names_the_file_and_a_command_that_needs_no_checkout(tmp_path, monkeypatch):
    (tmp_path / "budget.xlsx").write_bytes(b"PK")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(lshdb.BadRecordError, match=r"budget\.xlsx: .* xlsx extra") as caught:
        documents(tmp_path)
    command = shlex.split(str(caught.value).partition("with: ")[2])
    assert command[:4] == [sys.executable, "-m", "pip", "install"]
    assert [library.partition(">")[0] for library in command[4:]] == ["openpyxl", "python-calamine"]
