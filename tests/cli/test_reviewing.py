"""The round trip of a review: a workbook out, and its verdicts back in."""

import csv
import zipfile
from pathlib import Path

import openpyxl
import pandas
import pytest

import lshdb
from tests import oracle

BILLS = {
    "007": f"=1+1 {oracle.sentence(1)}",
    "=A1": f"=1+1 {oracle.sentence(1)} \x01\r_x0041_",
    "8": f"{oracle.sentence(2)} {'😀' * 20_000}",
    " 9": f"{oracle.sentence(2)} {'😀' * 20_000} more",
}


@pytest.fixture
def bills(db):
    bills = db.create("bills")
    bills.add(BILLS)
    return bills


def verdicts(sql):
    return sorted(sql("SELECT id_a, id_b, verdict FROM lshdb.reviews"))


def test_the_workbook_is_laid_out_for_a_reviewer_and_comes_back(run, bills, sql):
    run("pairs", "bills", "--with-text", "--unreviewed", "-o", "review.xlsx")
    book = openpyxl.load_workbook("review.xlsx")
    sheet = book.active
    header, *rows = sheet.iter_rows()
    assert [cell.value for cell in header] == ["id_a", "id_b", "similarity", "text_a", "text_b", "verdict"]
    assert sheet.freeze_panes == "A2"
    (choice,) = sheet.data_validations.dataValidation
    assert (choice.formula1, str(choice.sqref)) == ('"same,different"', "F2:F3")
    short, long = sorted(rows, key=lambda row: row[0].value)
    assert [short[place].value for place in (0, 1, 3)] == ["007", "=A1", BILLS["007"]]
    assert {short[place].data_type for place in (0, 1, 3, 4)} == {"s"}
    assert short[3].alignment.wrap_text
    assert sheet.row_dimensions[short[3].row].height < sheet.row_dimensions[long[3].row].height <= 409
    assert len(long[3].value.encode("utf-16-le")) <= 2 * 32_767
    assert long[3].value.endswith("😀 […]")

    assert run("review", "bills", "review.xlsx").lines == ["same,different,withdrawn", "0,0,0"]
    short[5].value, long[5].value = "different", "same"
    book.create_sheet("notes", 0).append(["Done on Friday"])
    book.save("review.xlsx")
    assert run("review", "bills", "review.xlsx").lines[1] == "1,1,0"
    assert verdicts(sql) == [("007", "=A1", "different"), ("8", " 9", "same")]
    assert run("pairs", "bills", "--unreviewed").lines[1:] == []
    assert run("pairs", "bills", "--with-text").out.endswith(",same\n")


def test_any_id_survives_a_workbook_and_a_csv_file(run, db, sql):
    ids = ["1e5", "tile_x2048_y", "_x000D_", "two\r\nlines", "\x02", " spaced ", "'quoted", "@me", "#N/A", "TRUE"]
    db.create("odd").add(dict.fromkeys(ids, "one text"))
    pairs = sorted((a, b, "same") for a, b, _ in db["odd"].pairs())
    db["odd"].review(pairs)
    for file in ("odd.xlsx", "odd.csv", "odd.jsonl", "odd.parquet"):
        run("pairs", "odd", "--with-text", "-o", file)
        sql("DELETE FROM lshdb.verdicts")
        run("review", "odd", file)
        assert verdicts(sql) == pairs


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", b"id_a,id_b,verdict\n007,'=A1,different\n8, 9,\n"),
        (
            "german.csv",
            b"\xef\xbb\xbfMarch;;\r\n;;\r\nVerdict;ID B;Id_A\r\n DIFFERENT ;007;=A1\r\n;;\r\n;;Checked by me\r\n",
        ),
        ("unicode.txt", "id_a\tid_b\tverdict\r\n007 \t=A1\tDifferent\r\n".encode("utf-16")),
        ("twice.csv", b"id_a,id_b,verdict\n007,=A1,\n=A1,007,different\ngone,8,\n"),
    ],
)
def test_a_table_is_read_however_it_was_saved(run, bills, sql, name, content):
    Path(name).write_bytes(content)
    run("review", "bills", name)
    assert verdicts(sql) == [("007", "=A1", "different")]


def test_an_open_document_spreadsheet_with_a_number_for_an_id(run, bills, sql):
    def row(*cells):
        number = '<table:table-cell office:value-type="float" office:value="{}"/>'
        text = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
        filled = "".join((number if cell == 8 else text).format(cell) for cell in cells)
        return f"<table:table-row>{filled}</table:table-row>"

    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    table = f'<table:table table:name="pairs">{row("id_a", "id_b", "verdict")}{row(8, "007", "same")}</table:table>'
    with zipfile.ZipFile("review.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f"<office:document-content {spaces}>{table}</office:document-content>")
    run("review", "bills", "review.ods")
    assert verdicts(sql) == [("007", "8", "same")]


@pytest.mark.parametrize(
    ("last_row", "message"),
    [
        (["8", " 9", "dupe"], 'line 3: there is no verdict "dupe"'),
        (["8", "7", "same"], 'line 3: the collection "bills" has no document "7"'),
        (["8", "", "same"], "line 3: a verdict needs the ids of two documents"),
        (["8", "8", "same"], "line 3: a verdict needs the ids of two documents"),
        (["=A1", "007", "same"], 'line 3: this pair is "same" here, and "different" at bad.csv, line 2'),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(run, bills, sql, last_row, message):
    with open("bad.csv", "w") as file:
        csv.writer(file).writerows([["id_a", "id_b", "verdict"], ["007", "=A1", "different"], last_row])
    assert f"bad.csv, {message}" in run("review", "bills", "bad.csv", status=1).err
    assert verdicts(sql) == []


def test_a_table_without_the_column_says_what_it_needs(run, bills):
    run("pairs", "bills", "-o", "bare.xlsx")
    assert "needs the columns id_a, id_b and verdict" in run("review", "bills", "bare.xlsx", status=1).err


def test_an_empty_verdict_withdraws_an_earlier_one_and_says_so(run, bills, sql):
    bills.review(pandas.DataFrame({"id_a": ["007", 8], "id_b": ["=A1", " 9"], "verdict": ["different", None]}))
    Path("undo.csv").write_text("id_a,id_b,verdict\n007,=A1,\n")
    undone = run("review", "bills", "undo.csv")
    assert (undone.lines[1], verdicts(sql)) == ("0,0,1", [])
    assert '"007" and "=A1"' in undone.err
    with pytest.raises(lshdb.BadRecordError, match=r"row 1: a verdict is \(id_a, id_b, verdict\)"):
        bills.review([("007", "=A1")])


@pytest.mark.parametrize("dropped_columns", [[], ["text_a", "text_b"], ["similarity"]])
def test_two_reviewers_each_fill_in_a_part_of_their_own_copy(run, bills, sql, dropped_columns):
    listing = pandas.DataFrame(sorted(bills.pairs(with_text=True))).drop(columns=dropped_columns)
    listing.assign(verdict=["different", None]).to_csv("first.csv", index=False, quoting=csv.QUOTE_ALL)
    listing.assign(verdict=[None, "same"]).to_csv("second.csv", index=False, quoting=csv.QUOTE_ALL)
    assert run("review", "bills", "first.csv").err == ""
    second = run("review", "bills", "second.csv")
    assert second.lines[1] == "1,0,0"
    assert 'The earlier verdict stays on "007" and "=A1"' in second.err
    assert bills.review(listing) == (0, 0, 0)
    assert verdicts(sql) == [("007", "=A1", "different"), ("8", " 9", "same")]


def test_more_pairs_than_a_workbook_holds_are_refused_and_leave_no_file(run, bills, monkeypatch):
    monkeypatch.setattr("lshdb.output.workbooks.MOST_ROWS", 2)
    assert "Write .csv" in run("pairs", "bills", "-o", "review.xlsx", status=1).err
    assert not list(Path().iterdir())
