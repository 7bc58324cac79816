"""One table, saved in many ways, gives the same documents or a message that names the cause."""

import csv
import io
import json

import openpyxl
import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest
from xopen import xopen

import lshdb
from lshdb import limits
from lshdb.jobs.pipeline.ids import Ids
from lshdb.jobs.pipeline.read import Reader, as_source
from lshdb.settings import resolve

HEADER = ["id", "text", "source"]
ROWS = [["007", 'Caffè, "latte";\nand\ttea', "wire"], ["7", "한글 text", "desk"], ["x", "=1+1", ""]]
EXPECTED = [(key, text, {"source": source}) for key, text, source in ROWS]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def documents(source, unit="word", **options):
    intake = Reader(as_source(source), resolve({"unit": unit}), **options)
    ids = Ids(intake.source.fields.ids == "last", intake.source.from_files)
    batches = [ids.admit(page).batch for page in intake.pages()]
    return [(entry.id, entry.content, json.loads(entry.metadata)) for batch in batches for entry in batch.entries]


def delimited(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
SAVED = {
    "clean.csv": delimited(),
    "BOM.CSV": "\ufeff" + delimited(),
    "crlf.csv": delimited(lineterminator="\r\n"),
    "cr.csv": delimited(lineterminator="\r"),
    "semicolons.csv": delimited(delimiter=";"),
    "tabs.csv": delimited(delimiter="\t"),
    "tabs.tsv": delimited(delimiter="\t"),
    "declared.csv": "sep=:\n" + delimited(delimiter=":"),
    "quoted.csv": delimited(quoting=csv.QUOTE_ALL),
    "header.csv": delimited([[" ID", "Text ", "SOURCE"], *ROWS]),
    "title.csv": 'Export of "news, 2020\nText\n\n' + delimited(),
    "from a chat.csv": f"```csv\n{delimited()}```\n",
    "empty rows.csv": delimited([[], HEADER, [], ROWS[0], ["", "", ""], [" "], *ROWS[1:], []]),
    "trailing.csv": delimited([[*row, ""] for row in (HEADER, *ROWS)]),
    "leading.csv": delimited([["", *row] for row in (HEADER, *ROWS)]),
    "short rows.csv": delimited([HEADER, [*ROWS[0], ""], ROWS[1], ROWS[2][:2]]),
    "joined.csv": delimited([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "clean.jsonl": JSON_LINES,
    "windows.ndjson": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n").replace('"text"', '"Text"'),
    "array.json": "\ufeff" + json.dumps(RECORDS, indent=2),
    "lines.json": JSON_LINES,
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name].encode())
    assert documents(tmp_path / name) == EXPECTED


@pytest.mark.parametrize("compression", ["gz", "bz2", "xz", "zst"])
def test_a_compressed_table_reads_as_the_plain_one(tmp_path, compression):
    path = tmp_path / f"table.csv.{compression}"
    with xopen(path, "wb", threads=0) as file:
        file.write(delimited().encode())
    assert documents(path) == EXPECTED
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(lshdb.BadRecordError, match="cannot be read to its end"):
        documents(path, skip_bad=True)


@pytest.mark.parametrize("name", ["clean.csv", "clean.jsonl", "lines.json"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "gb18030"])
def test_another_encoding_is_named_not_guessed(tmp_path, name, encoding):
    text = (
        SAVED[name]
        if name.endswith("csv")
        else "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
    )
    (tmp_path / name).write_bytes(text.encode(encoding))
    with pytest.raises(lshdb.BadRecordError, match=r"with encoding|its encoding"):
        documents(tmp_path / name)
    assert documents(lshdb.read(tmp_path / name, encoding=encoding)) == EXPECTED


def test_parquet_files_and_data_frames_read_as_the_same_table(tmp_path):
    table = pyarrow.Table.from_pylist(RECORDS)
    pyarrow.parquet.write_table(table, tmp_path / "table.parquet", row_group_size=2)
    frame = pandas.DataFrame(RECORDS)
    for source in (
        tmp_path / "table.parquet",
        table,
        table.to_reader(),
        frame,
        frame.set_index("id"),
        polars.DataFrame(RECORDS),
    ):
        assert documents(source) == EXPECTED
    gaps = pandas.DataFrame({"id": [1.0, 2.0], "text": ["a", None], "day": pandas.to_datetime(["2020-01-02", None])})
    assert documents(gaps) == [("1", "a", {"day": "2020-01-02T00:00:00"}), ("2", "", {"day": None})]


def test_a_workbook_is_read_from_its_header_on(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("News")
    for row in (["A title"], [], ["ID", "Text", "Source"], ROWS[0], [], [7, *ROWS[1][1:]], ["x", "=1+1"]):
        sheet.append(row)
    sheet["B7"].data_type = "s"
    book.save(tmp_path / "table.xlsx")
    assert documents(tmp_path / "table.xlsx") == EXPECTED
    book.copy_worksheet(sheet)
    book.save(tmp_path / "table.xlsx")
    with pytest.raises(lshdb.BadRecordError, match="Choose one with sheet"):
        documents(tmp_path / "table.xlsx")
    assert documents(lshdb.read(tmp_path / "table.xlsx", sheet="News")) == EXPECTED


def test_a_cell_of_over_a_megabyte_is_read_whole(tmp_path):
    (tmp_path / "table.csv").write_text(delimited([HEADER, ["a", "word\n" * 300_000, ""]]))
    assert len(documents(tmp_path / "table.csv")[0][1]) == 1_500_000


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "news.csv",
            "ID,Body\n1,x\n",
            'news.csv, line 1: no "text" column (found: ID, Body). Name it with text_field.',
        ),
        ("news.csv", "id,text\n1,a\n2,b,c\n", "line 3: the header has 2 columns, and this row 3"),
        ("news.csv", 'id,text\n1,"a\n2,b\n', "line 2: a quote is never closed"),
        ("chat.csv", "id,body,type\n1,a,html\n2,b,text\n3,c,pdf\n", 'no "text" column (found: id, body, type)'),
        ("export.jsonl", '{"id": "a", "text": null, "metadata": {}}', "exported without its text"),
        ("news.csv", "id,text,Text\n", 'two columns are called "text"'),
        ("news.jsonl", '{"text": "a"}\n{"text": \n', "line 2: not a JSON object"),
        ("news.jsonl", '{"id": [1], "text": "a"}\n', "line 1: an id must be text or a number"),
        ("news.jsonl", '{"text": [1, 2]}\n', "unit='item'"),
        ("news.jsonl", json.dumps({"id": "x" * 2001, "text": "a"}), "longer than 2000 bytes"),
        ("news.jsonl", '{"text": "a", "m": ' + "[" * 70 + "]" * 70 + "}", "deeper than 64"),
        ("news.jsonl", "[" * 100_000, "deeper than 64"),
        ("news.json", "[" * 100_000, "deeper than 64"),
        ("news.json", '[{"text": "a"}, {"text"', "record 2: not valid JSON"),
        ("news.parquet", "not parquet", "cannot be read as a Parquet file"),
        ("news.xlsx", "not a workbook", "cannot be read as an xlsx workbook"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_input_says_where_why_and_what_to_do(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(lshdb.BadRecordError) as caught:
        documents(tmp_path / name)
    assert message in str(caught.value)


@pytest.mark.parametrize("name", ["bomb.jsonl.gz", "bomb.json.gz", "bomb.csv.gz", "bomb.txt.gz"])
def test_input_past_a_limit_is_refused_before_it_is_all_unpacked(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "RECORD_CHARACTERS", 1 << 20)
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 1 << 20)
    with xopen(tmp_path / name, "wb", threads=0) as file:
        file.write(b'[{"text": "' + b"a" * (20 << 20))
    # Its end is damaged, so a reader that got that far would say something else.
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-20])
    with pytest.raises(lshdb.BadRecordError, match="over the limit"):
        documents(tmp_path / name)


def test_json_keeps_what_faster_parsers_lose(tmp_path):
    for name in ("news.jsonl", "news.json"):
        (tmp_path / name).write_text('{"id": 123456789012345678901234567890, "text": "a\\ud800b c\\udc00d", "n": 0.1}')
        assert documents(tmp_path / name) == [("123456789012345678901234567890", "a\ufffdb c\ufffdd", {"n": 0.1})]


def test_named_fields_are_joined(tmp_path):
    (tmp_path / "news.csv").write_text("Article No,Title,Body Text\n1,Head,Rest\n")
    source = lshdb.read(tmp_path / "news.csv", id_field="article no", text_field=["title", "body_text"])
    assert documents(source) == [("1", "Head\nRest", {})]


def test_baskets_are_gathered_from_an_unsorted_table(tmp_path):
    (tmp_path / "sales.csv").write_text("User,Product,Price\nb,tea,1\na,Milk,2\nb, 7,3\na,Milk,2\nb,tea,1\n")
    source = lshdb.read(tmp_path / "sales.csv", id_field="user", item_field="product")
    assert documents(source, "item") == [("b", ["7", "tea"], {}), ("a", ["Milk"], {})]


def test_records_without_ids_get_distinct_and_stable_ones(tmp_path):
    def ids(name, text, **options):
        (tmp_path / name).write_text(text)
        return [row[0] for row in documents(lshdb.read(tmp_path / name, input_format="lines"), **options)]

    first = ids("a.txt", "pear\nplum\n\npear\n")
    assert len(set(first)) == 3
    assert ids("a.txt", "fig\npear\nplum\npear", batch_size=1)[1:] == first
    assert not set(ids("b.txt", "pear\n")) & set(first)


def test_the_rows_of_a_query_are_a_source(url):
    query = "SELECT n AS key, 'text 100%' AS body, 1.50::numeric AS price FROM generate_series(1, 2) n;"
    assert documents(lshdb.read_query(url, query, id_field="key", text_field="body"))[1] == (
        "2",
        "text 100%",
        {"price": 1.5},
    )
    with pytest.raises(lshdb.DatabaseError, match="source query failed"):
        documents(lshdb.read_query(url, "SELECT 1 / (3 - n) AS text FROM generate_series(1, 5) n"))


def test_a_json_array_read_in_small_pieces(tmp_path, monkeypatch):
    records = [record | {"flags": [True, None, -1.5e-7, "\U0001f600"]} for record in RECORDS]
    (tmp_path / "news.json").write_text(json.dumps(records))
    whole = documents(tmp_path / "news.json")
    for size in range(1, 60):
        monkeypatch.setattr("lshdb.sources.tables.json_files._PIECE", size)
        assert documents(tmp_path / "news.json") == whole
    (tmp_path / "news.json").write_text(json.dumps(records)[:-1])
    with pytest.raises(lshdb.BadRecordError, match="not valid JSON"):
        documents(tmp_path / "news.json")


def test_stray_quotes_in_an_unquoted_tsv(tmp_path):
    texts = ['"Hello there', "second", 'third 5"', '"Yes", she said', '"never closed', "last"]
    (tmp_path / "news.tsv").write_text("id\ttext\n" + "".join(f"{at}\t{text}\n" for at, text in enumerate(texts)))
    assert [row[1] for row in documents(tmp_path / "news.tsv")] == texts
