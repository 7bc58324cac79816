"""Mail and notebooks are compared by what they show, and not by how they are stored."""

import json
import random
from email.message import EmailMessage
from pathlib import Path

import pytest

import lshdb
from tests.oracle import sentence
from tests.sources.test_office import docx_of, saved

CASES = Path(__file__).parents[1] / "cases"


def mail(body, subject="Canal news", **options):
    message = EmailMessage()
    message["Subject"] = subject
    message.set_content(body, **options)
    return message


def read(tmp_path, message):
    (tmp_path / "a.eml").write_bytes(bytes(message))
    return lshdb.read_document(tmp_path / "a.eml")


def test_copies_of_a_mail_are_duplicates_in_any_transfer_encoding(run):
    found = [line.split(",") for line in run("clean", CASES / "mail").lines[1:]]
    assert [(Path(row[0]).name, row[5]) for row in found] == [("2.eml", "1.0"), ("4.eml", "1.0")]


@pytest.mark.parametrize("line_end", [b"\r\n", b"\r", b" \t\n"])
def test_a_broken_word_is_joined_however_the_lines_end(tmp_path, line_end):
    head = b"Content-Transfer-Encoding: quoted-printable\n\n"
    assert read(tmp_path, head + b"narro=" + line_end + b"w boats") == "narrow boats"


def test_a_logo_counts_for_nothing(tmp_path):
    message = mail(sentence(1, 30))
    message.add_attachment(random.Random(1).randbytes(200_000), "image", "png", filename="logo.png")
    assert read(tmp_path, message) == f"Canal news\n{sentence(1, 30)}"


def test_of_alternatives_the_one_that_is_shown_is_read_once(tmp_path):
    message = mail("Read this mail in your browser", subject="Déjà vu")
    message.add_alternative("<style>p {}</style><footer>It’s <b>here</b></footer>", subtype="html", charset="cp1252")
    message.add_alternative("BEGIN:VCALENDAR", subtype="calendar")
    assert read(tmp_path, message) == "Déjà vu\nIt’s here"


def test_attached_documents_and_forwarded_mail_are_read(tmp_path):
    message = mail("See attached")
    message.add_attachment(saved(docx_of("the invoice")), "application", "octet-stream", filename="invoice.docx")
    message.add_attachment(mail("the original", subject="Earlier"))
    assert read(tmp_path, message) == "Canal news\nSee attached\nthe invoice\nEarlier\nthe original"


@pytest.mark.parametrize(("name", "cause"), [("figures.zip", 'holds "figures.zip"'), ("scan.jpg", "run OCR")])
def test_a_mail_whose_content_lies_in_what_cannot_be_read_is_refused(tmp_path, name, cause):
    message = mail("See attached")
    message.add_attachment(bytes(200_000), "application", "octet-stream", filename=name)
    with pytest.raises(lshdb.BadRecordError, match=cause):
        read(tmp_path, message)


def test_a_mails_charset_means_what_it_does_on_the_web(tmp_path):
    assert read(tmp_path, b"Content-Type: text/plain; charset=iso-8859-1\n\nIt\x92s") == "It’s"
    assert read(tmp_path, "Content-Type: text/plain; charset=us-ascii\n\nIt’s".encode()) == "It’s"


def test_notebooks_are_compared_by_their_cells(run, db):
    run("add", "c", CASES / "notebooks", "--unit", "code", "--passages")
    assert [(Path(a).stem, Path(b).stem, score) for a, b, score in db["c"].pairs()] == [("original", "renamed", 1)]
    assert db.check() == []
    assert lshdb.read_document(CASES / "notebooks" / "original.ipynb").startswith("def mean(xs):\n    total = 0")


def test_a_notebook_gives_the_text_of_its_outputs_and_its_own_language(tmp_path):
    outputs = [
        {"output_type": "stream", "text": ["\x1b[31mthree\x1b[0m\n"]},
        {"output_type": "display_data", "data": {"image/png": "AAAA", "text/plain": "<Figure>"}},
        {"output_type": "execute_result", "data": {"text/html": ["<b>four</b>"], "text/plain": "<HTML>"}},
        {"output_type": "error", "ename": "Error", "evalue": "five", "traceback": ["no"]},
    ]
    cells = [{"cell_type": "markdown", "source": "one"}, {"cell_type": "code", "source": ["two"], "outputs": outputs}]
    (path := tmp_path / "a.ipynb").write_text(
        json.dumps({"cells": cells, "metadata": {"kernelspec": {"language": "R"}}})
    )
    assert lshdb.read_document(path).split() == ["one", "two", "three", "four", "five"]
    program = lshdb.read_document(path, unit="code")
    assert (program.language, lshdb.compare(program, "two", language="r", names=True).similarity) == ("splus", 1)


def test_a_notebook_of_version_3_and_json_that_is_none(tmp_path):
    cells = [{"cell_type": "code", "input": ["one"], "outputs": [{"output_type": "pyout", "text": ["two"]}]}]
    (path := tmp_path / "a.ipynb").write_text(json.dumps({"worksheets": [{"cells": cells}]}))
    assert lshdb.read_document(path) == "one\ntwo"
    path.write_text("[]")
    with pytest.raises(lshdb.BadRecordError, match="it has no cells"):
        lshdb.read_document(path)


def test_a_label_admits_the_bytes_that_a_browser_does(tmp_path):
    assert read(tmp_path, b"Content-Type: text/plain; charset=iso-8859-1\n\na\x9db") == "a\x9db"
