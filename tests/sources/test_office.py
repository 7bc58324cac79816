"""No part of an office document that holds text is passed over: it is read, or the document is refused."""

import io
import random
import zipfile
from pathlib import Path

import docx
import openpyxl
import pptx
import pytest
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

import lshdb
from tests.sources.test_tables import documents

SCHEMAS = "http://schemas.openxmlformats.org"
SPACES = (
    f'xmlns:w="{SCHEMAS}/wordprocessingml/2006/main" xmlns:r="{SCHEMAS}/officeDocument/2006/relationships" '
    f'xmlns:a="{SCHEMAS}/drawingml/2006/main" xmlns:x="urn:other"'
)


def saved(document):
    document.save(stream := io.BytesIO())
    return stream.getvalue()


def docx_of(text):
    document = docx.Document()
    document.add_paragraph(text)
    return document


def xlsx_of(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def with_part(element, link=None, name="", media_type="", content=b""):
    """A docx with a heading, and then an element that may link to a part."""
    document = docx_of("Heading")
    if link:
        part = Part(PackURI(f"/word/{name}"), media_type, content, document.part.package)
        element = element.replace("LINK", document.part.relate_to(part, f"{SCHEMAS}/relationships/{link}"))
    document.element.body.insert(1, parse_xml(f"<w:sdt {SPACES}>{element}</w:sdt>"))
    return saved(document)


def rewritten(archive, change):
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(stream := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)))
    return stream.getvalue()


def strict(archive):
    def change(part):
        for family, name in [("wordprocessingml", "main"), ("spreadsheetml", "main"), ("officeDocument", "relat")]:
            part = part.replace(
                f"{SCHEMAS}/{family}/2006/{name}".encode(), f"http://purl.oclc.org/ooxml/{family}/{name}".encode()
            )
        return part

    return rewritten(archive, change)


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    return lshdb.read_document(tmp_path / name)


CHUNK, OBJECT = '<w:altChunk r:id="LINK"/>', '<w:object><x:OLEObject r:id="LINK"/></w:object>'
WORD_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"
PARTS = {
    "imported text": (CHUNK, "aFChunk", "chunk.dat", "text/plain", "the wörds".encode("utf-16")),
    "an imported docx": (CHUNK, "aFChunk", "chunk.dat", WORD_TYPE, saved(docx_of("the wörds"))),
    "an imported web archive": (
        *(CHUNK, "aFChunk", "chunk.mht", "message/rfc822"),
        b"Content-Type: text/html\nContent-Transfer-Encoding: quoted-printable\n\n<p>the w=C3=B6rds</p>",
    ),
    "an embedded workbook": (OBJECT, "package", "book.xlsx", "application/zip", saved(xlsx_of(["the", "wörds"]))),
    "smart art": (
        *('<x:relIds r:dm="LINK"/>', "diagramData", "data.xml", "text/xml"),
        f"<x:model {SPACES}><x:pt>\n<x:t><a:p><a:r><a:t>the wörds</a:t></a:r></a:p></x:t></x:pt></x:model>".encode(),
    ),
    "a chart": (
        *('<x:chart r:id="LINK"/>', "chart", "chart.xml", "text/xml"),
        f"<x:chart {SPACES}><x:pt>\n<x:v>the</x:v></x:pt><x:pt><x:v>wörds</x:v></x:pt></x:chart>".encode(),
    ),
    "word art": ('<x:textpath string="the wörds"/>',),
    "a drop-down list": (
        '<w:ffData><w:ddList><w:result w:val="1"/><w:listEntry w:val="no"/><w:listEntry w:val="the wörds"/>'
        "</w:ddList></w:ffData>",
    ),
}


@pytest.mark.parametrize("part", PARTS)
def test_the_parts_of_a_docx_are_read(tmp_path, part):
    assert read(tmp_path, "a.docx", with_part(*PARTS[part])).split() == ["Heading", "the", "wörds"]


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        ((CHUNK, "aFChunk", "chunk.rtf", "application/rtf", b"{\\rtf1 words}"), '"chunk.rtf"'),
        ((OBJECT, "oleObject", "object1.bin", "application/zip", b"?"), "an object of another program"),
    ],
)
def test_a_docx_with_a_part_that_cannot_be_read_is_refused(tmp_path, part, cause):
    with pytest.raises(lshdb.BadRecordError, match=f"this holds {cause}"):
        read(tmp_path, "a.docx", with_part(*part))


def test_documents_inside_each_other_end_at_a_limit(tmp_path):
    inner = saved(docx_of("words"))
    for _ in range(9):
        inner = with_part(CHUNK, "aFChunk", "chunk.docx", WORD_TYPE, inner)
    with pytest.raises(lshdb.BadRecordError, match="over 8 deep"):
        read(tmp_path, "a.docx", inner)


def test_a_heading_over_scans_is_refused(tmp_path):
    scan = with_part("<w:p/>", "image", "media/page.png", "image/png", random.Random(1).randbytes(200_000))
    with pytest.raises(lshdb.BadRecordError, match="run OCR"):
        read(tmp_path, "a.docx", scan)


def test_a_strict_docx_is_read_and_a_strict_xlsx_refused_with_its_cause(tmp_path):
    assert read(tmp_path, "a.docx", strict(saved(docx_of("the words")))) == "the words"
    (tmp_path / "a.xlsx").write_bytes(strict(saved(xlsx_of(["text"], ["the words"]))))
    with pytest.raises(lshdb.BadRecordError, match="Strict Open XML"):
        documents(tmp_path / "a.xlsx")


@pytest.mark.parametrize("stored", [b"tile_x2048_y0512", b"tile_x005F_x2048_y0512"])
def test_the_text_of_a_cell_is_unescaped_once(tmp_path, stored):
    book = saved(xlsx_of(["text"], ["CELL"]))
    (tmp_path / "a.xlsx").write_bytes(rewritten(book, lambda part: part.replace(b"CELL", stored + b"_x000D_")))
    assert documents(tmp_path / "a.xlsx")[0][1] == "tile_x2048_y0512\r"


def test_a_pptx_gives_its_slides_in_order_with_all_that_they_show(run):
    deck, place = pptx.Presentation(), (0, 0, 900, 900)
    last, first = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(2))
    (listing := deck.slides._sldIdLst).append(listing[0])
    first.shapes.title.text = "one\vtwo"
    first.shapes.add_table(1, 1, *place).table.cell(0, 0).text = "three"
    first.shapes.add_group_shape().shapes.add_textbox(*place).text = "four"
    first.notes_slide.notes_text_frame.text = "five"
    (hidden := first.shapes.add_textbox(*place)).text = "no"
    hidden.element[0][0].set("hidden", "1")
    (data := CategoryChartData()).categories = ["seven"]
    data.add_series("six", [8])
    last.shapes.add_chart(XL_CHART_TYPE.PIE, *place, data)
    deck.save("a.pptx")
    assert lshdb.read_document("a.pptx").split() == ["one", "two", "three", "four", "five", "six", "seven", "8"]
    Path("a.txt").write_text("One two three four five six seven 8")
    assert "1 dropped" in run("clean", "a.pptx", "a.txt").err


def odt_with(element, **others):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("content.xml", f"<document><body><p>Heading</p><p>{element}</p></body></document>")
        for folder, content in others.items():
            archive.writestr(f"{folder}/content.xml", content)
    return stream.getvalue()


def test_the_objects_and_fields_of_an_odt_are_read_or_refused(tmp_path):
    chart = "<document><body><title><p>the</p></title><table><cell><p>words</p></cell></table></body></document>"
    for odt in (
        odt_with('<object href="./One"/>', One=chart),
        odt_with('<forms><text current-value="the words"/></forms>'),
    ):
        assert read(tmp_path, "a.odt", odt).split() == ["Heading", "the", "words"]
    with pytest.raises(lshdb.BadRecordError, match="an object of another program"):
        read(tmp_path, "a.odt", odt_with('<object-ole href="./One"/>'))
