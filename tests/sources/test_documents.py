"""Documents give the text that a person sees: once, and in order."""

import zipfile
from pathlib import Path

import docx
import pytest
from docx.oxml import parse_xml
from pypdf import PdfWriter

import lshdb
from lshdb.sources.documents import page_flow
from tests.sources.test_folders import write_pdf
from tests.sources.test_tables import documents

CASES = Path(__file__).parents[1] / "cases"
WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def similarity(case, a, b):
    return lshdb.compare(*(lshdb.read_document(CASES / case / name) for name in (a, b))).similarity


def test_the_values_of_a_pdf_form_are_read(db):
    assert db.create("c").add(CASES / "pdf-forms", skip_duplicates=True).added == 3


def test_scans_with_only_a_stamp_are_bad_records():
    rejected = []
    assert documents(CASES / "pdf-scan-stamp", skip_bad=rejected.append) == []
    assert ["run OCR" in str(error) for error in rejected] == [True] * 3


def test_words_broken_at_line_ends_are_mended():
    assert similarity("pdf-hyphens", "column.pdf", "original.txt") >= 0.95


def test_a_hyphen_stays_where_the_document_writes_one():
    page = "a well-known read-\nonly view is well-\nknown, and its con-\ntent is read only"
    assert page_flow.join([page], [""]) == "a well-known read-only view is well-known, and its content is read only"


def test_running_heads_and_page_numbers_do_not_cut_a_sentence():
    pages = [f"Annual report\n{line}\n{number}" for number, line in enumerate(["we dred-", "ged the", "channel"], 1)]
    assert page_flow.join(pages, [""] * 3) == "Annual report\nwe dredged the\nchannel"


def test_a_pdf_needs_its_password_only_if_a_viewer_would_ask(tmp_path):
    for name, password in [("owner.pdf", ""), ("user.pdf", "secret")]:
        writer = PdfWriter(clone_from=CASES / "pdf-hyphens" / "column.pdf")
        writer.encrypt(password, "owner")
        writer.write(tmp_path / name)
    assert lshdb.read_document(tmp_path / "owner.pdf") == lshdb.read_document(CASES / "pdf-hyphens" / "column.pdf")
    with pytest.raises(lshdb.BadRecordError, match="needs a password"):
        lshdb.read_document(tmp_path / "user.pdf")


def test_equations_footnotes_and_nested_runs_of_a_docx():
    assert similarity("docx-equations", "a.docx", "b.docx") < 1
    essay, source = (lshdb.read_document(CASES / "docx-footnote" / name) for name in ("essay.docx", "source.txt"))
    assert lshdb.compare(essay, source).containment_b == 1
    markup = zipfile.ZipFile(CASES / "docx-nested-runs" / "smarttag.docx").read("word/document.xml")
    assert lshdb.read_document(CASES / "docx-nested-runs" / "smarttag.docx") == "".join(
        node.text for node in parse_xml(markup).iter("{*}t")
    )


@pytest.mark.parametrize(
    "middle",
    [
        '<w:r><w:br w:type="page"/><w:t>two</w:t></w:r>',
        "<w:del><w:r><w:delText>no</w:delText></w:r></w:del><w:ins><w:r><w:t> two</w:t></w:r></w:ins>",
        "<w:moveFrom><w:r><w:t> two</w:t></w:r></w:moveFrom><w:moveTo><w:r><w:t> two</w:t></w:r></w:moveTo>",
        "<w:r><w:ruby><w:rt><w:r><w:t>no</w:t></w:r></w:rt>"
        "<w:rubyBase><w:r><w:t> two</w:t></w:r></w:rubyBase></w:ruby></w:r>",
        "<w:r><w:rPr><w:vanish/></w:rPr><w:t>no</w:t></w:r>"
        '<w:r><w:rPr><w:vanish w:val="0"/></w:rPr><w:t> two</w:t></w:r>',
        "<w:r><w:instrText>REF no</w:instrText></w:r>"
        "<w:sdt><w:sdtContent><w:r><w:t> two</w:t></w:r></w:sdtContent></w:sdt>",
    ],
)
def test_a_docx_reads_as_word_shows_it(tmp_path, middle):
    document = docx.Document()
    runs = f"<w:r><w:t>one</w:t></w:r>{middle}<w:r><w:t> three</w:t></w:r>".replace(
        "<w:t>", '<w:t xml:space="preserve">'
    )
    document.element.body.insert(0, parse_xml(f"<w:p {WORD}>{runs}</w:p>"))
    document.save(tmp_path / "a.docx")
    assert lshdb.read_document(tmp_path / "a.docx").split() == ["one", "two", "three"]


def test_an_odt_file_gives_its_text(tmp_path):
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "text"))
    with zipfile.ZipFile(tmp_path / "a.odt", "w") as archive:
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:text>"
            "<text:tracked-changes><text:p>no</text:p></text:tracked-changes><text:h>One</text:h>"
            "<text:p>t<text:span>w</text:span>o<text:note><text:note-citation>1</text:note-citation>"
            "<text:note-body><text:p>four</text:p></text:note-body></text:note><text:s/>three"
            "<office:annotation><text:p>no</text:p></office:annotation></text:p>"
            "</office:text></office:body></office:document-content>",
        )
    assert lshdb.read_document(tmp_path / "a.odt") == "One\ntwo three\nfour"


@pytest.mark.parametrize("name", ["a.doc", "a.hwp", "renamed.txt"])
def test_formats_that_are_not_read_get_advice_to_convert(tmp_path, name):
    (tmp_path / name).write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500))
    with pytest.raises(lshdb.BadRecordError, match="Convert it to docx"):
        documents(tmp_path)


def test_articles_pair_across_sites_and_products_under_one_menu_do_not(db):
    (pages := db.create("c")).add(CASES / "html-boilerplate")
    pairs = [(Path(a).name, Path(b).name) for a, b, _ in pages.pairs()]
    assert pairs == [("site1-harbour.html", "site2-harbour.html")]
    assert similarity("html-boilerplate", "site1-kettle.html", "site1-tent.html") < 0.2


def test_a_page_is_read_in_the_charset_that_it_declares():
    assert similarity("html-charset", "old.html", "new.html") == 1


@pytest.mark.parametrize("name", ["a.xhtml", "a.html"])
def test_xhtml_with_an_empty_script_element(tmp_path, name):
    page = '<html xmlns="http://www.w3.org/1999/xhtml"><head><script src="a.js"/></head><body>{}</body></html>'
    (tmp_path / name).write_text(page.format("<p>one<br/>two</p>"))
    assert lshdb.read_document(tmp_path / name) == "one\ntwo"
    (tmp_path / name).write_text(page.format("<div/>"))
    with pytest.raises(lshdb.BadRecordError, match="this page has no text"):
        lshdb.read_document(tmp_path / name)


def test_a_text_may_begin_as_bzip2_does(tmp_path):
    (tmp_path / "a.txt").write_text("BZh9 is a code name")
    assert lshdb.read_document(tmp_path / "a.txt") == "BZh9 is a code name"


@pytest.mark.parametrize("pages", [["Total $250 on page 1", "Total $999 on page 2", "Total $7 on page 3"], ["12/20"]])
def test_a_last_line_that_says_something_is_no_running_head(pages):
    text = page_flow.join([f"Text {'abc'[at]}\n{line}" for at, line in enumerate(pages)], [""] * len(pages))
    assert all(line in text for line in pages)


@pytest.mark.parametrize(
    "part",
    [
        "<ul>" + "<li><a href=x>kettle</a>" * 9 + "</ul>",
        '<div class="page-header"><h1>Red kettle</h1></div>',
        '<input value="kettle">',
        '<html style="display:none">kettle',
    ],
)
def test_what_tells_a_page_apart_is_read(tmp_path, part):
    (tmp_path / "a.html").write_text(f"{part}<p>The same terms apply to every one of the products in this shop.")
    assert "kettle" in lshdb.read_document(tmp_path / "a.html")


def test_a_page_that_a_script_draws_has_no_text(tmp_path):
    (tmp_path / "a.html").write_text("<nav>Home</nav><div id=app></div><script>draw()</script><footer>Acme</footer>")
    with pytest.raises(lshdb.BadRecordError, match="this page has no text"):
        lshdb.read_document(tmp_path / "a.html")


@pytest.mark.parametrize(("switched_on", "text"), [(False, "later\nbody"), (True, "first\nlater\nbody")])
def test_a_first_page_header_counts_while_it_is_shown(tmp_path, switched_on, text):
    document = docx.Document()
    section = document.sections[0]
    section.header.paragraphs[0].text, section.first_page_header.paragraphs[0].text = "later", "first"
    section.different_first_page_header_footer = switched_on
    document.add_paragraph("body")
    document.save(tmp_path / "a.docx")
    assert lshdb.read_document(tmp_path / "a.docx") == text


@pytest.mark.parametrize("case", ["html-streamed", "docx-embedded"])
def test_documents_that_differ_only_in_a_hidden_or_embedded_part_are_all_kept(run, case):
    assert "3 rows read, 3 kept" in run("clean", CASES / case).err
    assert "The lock keeper opened" in lshdb.read_document(min((CASES / case).iterdir()))


ARTICLE = "the lock keeper opened the lower gates shortly after dawn"


@pytest.mark.parametrize(
    "part",
    [
        f"<div hidden>{ARTICLE}</div>",
        f'<main>{"a long shell " * 9}</main><div hidden id="S:1">{ARTICLE}</div>',
        f'<main>One moment</main><section><p style="display: none">{ARTICLE}</p></section>',
        f'<p>{"an open tab " * 9}</p><div role="tabpanel" hidden="until-found">{ARTICLE}</div>',
        f'<my-page><template shadowrootmode="open"><p>{ARTICLE}</p></template></my-page>',
        f'<iframe srcdoc="<p>{ARTICLE}</p>"></iframe>',
    ],
)
def test_what_a_script_would_show_is_read(tmp_path, part):
    (tmp_path / "a.html").write_text(f"<p>Loading</p>{part}<script src=show.js></script>")
    assert lshdb.read_document(tmp_path / "a.html").count(ARTICLE) == 1


def test_without_a_script_a_hidden_part_stays_hidden(tmp_path):
    (tmp_path / "a.html").write_text(f"<p>Shown</p><div hidden id=a>{ARTICLE}</div>")
    assert lshdb.read_document(tmp_path / "a.html") == "Shown"


@pytest.mark.parametrize(
    "loader",
    [
        f'<script type="application/json">{{"body": "{ARTICLE}"}}</script>',
        f"<template id=page>{ARTICLE}</template><script src=show.js></script>",
        f"<noscript>{ARTICLE}</noscript>",
        '<iframe src="article.html"></iframe>',
    ],
)
def test_a_notice_in_front_of_content_that_is_not_read_is_refused(tmp_path, loader):
    (tmp_path / "a.html").write_text(f"<p>Loading, please wait</p>{loader}")
    with pytest.raises(lshdb.BadRecordError, match="no text beyond a notice"):
        lshdb.read_document(tmp_path / "a.html")


@pytest.mark.parametrize(
    ("head", "codec", "text"),
    [
        ('<meta charset="iso-8859-1">', "cp1252", "It’s “the” œuvre"),
        ('<meta http-equiv="Content-Type" content="text/html; charset=gb2312">', "gb18030", "朱镕基 𠀀"),
        ("<meta charset=euc-kr>", "cp949", "똠방각하"),
        ("<meta charset=Shift_JIS>", "cp932", "髙橋 ①"),
        (f"<!-- {'long ' * 400} --><meta charset=koi8-r>", "koi8-r", "привет"),
        ('<?xml version="1.0" encoding="latin1"?>', "cp1252", "déjà"),
        ("<meta charset=utf-16>", "utf-8", "déjà"),
        ("<meta charset=gb2312>", "utf-8-sig", "déjà"),
        ("<meta charset=gb2312>", "utf-16", "déjà"),
    ],
)
def test_a_page_is_decoded_as_a_browser_does(tmp_path, head, codec, text):
    (tmp_path / "a.html").write_bytes(f"{head}<p>{text}</p>".encode(codec))
    assert lshdb.read_document(tmp_path / "a.html") == text


def test_a_stale_declaration_is_a_bad_record_until_the_encoding_is_named(run):
    files = [CASES / "html-charsets" / name for name in ("stale.html", "stale.txt")]
    assert "stale.html: this declares the encoding gb2312" in run("compare", *files, status=1).err
    assert run("compare", *files, "--encoding", "utf-8").lines[1].startswith("1.0,")
    assert similarity("html-charsets", "latin1.html", "utf8.html") == 1


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_text_in_utf_16_is_known_by_its_mark(tmp_path, encoding):
    (tmp_path / "a.txt").write_bytes("\ufeffcafé 字".encode(encoding))
    assert [lshdb.read_document(tmp_path / "a.txt", encoding=named) for named in (None, "cp1252")] == ["café 字"] * 2


def test_accents_that_tex_draws_apart_join_their_letters():
    assert similarity("pdf-tex-accents", "paper.pdf", "paper.txt") == 1


def test_raised_accents_and_cedillas_join_and_those_of_a_program_do_not(tmp_path):
    raised = r"(la ) Tj 3 Ts [-170 (\302)] TJ 0 Ts [503 (Ecole)] TJ"
    write_pdf(tmp_path / "a.pdf", rf") Tj {raised} [( fran\313) 400 (cais, a^b and ~home)] TJ (")
    assert lshdb.read_document(tmp_path / "a.pdf").split() == ["la", "École", "français,", "a^b", "and", "~home"]


def test_the_documents_of_a_pdf_portfolio_are_read(tmp_path):
    write_pdf(tmp_path / "cover.pdf", "Open this portfolio in Acrobat")
    write_pdf(tmp_path / "inner.pdf", ARTICLE)
    writer = PdfWriter(clone_from=tmp_path / "cover.pdf")
    writer.add_attachment("inner.pdf", (tmp_path / "inner.pdf").read_bytes())
    writer.write(tmp_path / "a.pdf")
    assert lshdb.read_document(tmp_path / "a.pdf").endswith(ARTICLE)
