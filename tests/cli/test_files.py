"""No command destroys a file that it reads, or acts on a file that it has only half read."""

import decimal
import gzip
import os
from pathlib import Path
from subprocess import PIPE

import pyarrow
import pyarrow.parquet
import pytest

import lshdb
from tests.oracle import sentence, write_jsonl
from tests.servers import eventually


@pytest.fixture
def news(db, run):
    collection = db.create("news", passages=True)
    collection.add({"a": sentence(1), "b": sentence(1, 41), "c": sentence(2)})
    return collection


@pytest.mark.parametrize(
    "command",
    [
        "search news --from in/rows.jsonl -o in/rows.jsonl",
        "search news --from in -o in/rows.jsonl",
        "search news --file in/a.txt -o in/a.txt",
        "passages news --from in -o in/page.html",
        "passages news --file in/a.txt -o link.txt",
        "remove news --from in/rows.jsonl -o in/rows.jsonl",
        "tune news --truth in/a.txt -o hard.txt",
        "compare in/a.txt in/page.html -o in/page.html",
        "add news in -o in/rows.jsonl",
        "add news in/rows.jsonl --skip-duplicates --kept in/rows.jsonl",
        "add news in --skip-duplicates --kept in/../in/rows.jsonl",
        "sync news in --force -o in/rows.jsonl",
    ],
)
def test_an_output_may_not_be_an_input(run, news, command):
    Path("in").mkdir()
    write_jsonl(Path("in/rows.jsonl"), {"a": sentence(1)})
    Path("in/a.txt").write_text("a b\n")
    Path("in/page.html").write_text("<p>a page</p>")
    os.symlink("in/a.txt", "link.txt")
    os.link("in/a.txt", "hard.txt")
    before = {file: file.read_text() for file in Path("in").iterdir()}
    assert "would overwrite" in run(*command.split(), status=2).err
    assert ({file: file.read_text() for file in before}, len(news)) == (before, 3)


def test_nor_in_python_or_through_standard_input(run, spawn, news):
    path = write_jsonl(Path("rows.jsonl"), {"a": sentence(1), "d": sentence(1)})
    for write in (lambda: news.add(path, skip_duplicates=True, kept=path), lambda: news.passages_report(path, path)):
        with pytest.raises(lshdb.UsageError, match="would overwrite"):
            write()
    with path.open() as file:
        assert spawn("add", "news", "-", "--skip-duplicates", "--kept", path, stdin=file).wait() == 2
    assert len(path.read_text().splitlines()) == 2
    for _ in range(2):
        run("search", "news", "--from", ".", "--glob", "*.jsonl", "-o", "found.csv")


def test_a_folder_is_no_place_for_kept(run, news):
    assert "a file is needed" in run("add", "news", "-", "--skip-duplicates", "--kept", "newdir/", status=1).err
    with pytest.raises(lshdb.LshdbError, match="a file is needed"):
        news.export("newdir/")
    assert os.listdir() == []


def test_duplicates_are_deleted_only_once_their_list_is_safe(run, spawn, news):
    if os.path.exists("/dev/full"):
        assert "Nothing was removed" in run("dedup", "news", "--delete", "--yes", "-o", "/dev/full", status=1).err
    reader, writer = os.pipe()
    os.close(reader)
    assert spawn("dedup", "news", "--delete", "--yes", stdout=writer).wait() == 1
    os.close(writer)
    assert len(news) == 3


def test_erasing_the_text_asks_first(spawn, news):
    assert (
        "Erase the stored text"
        in spawn("rebuild", "news", "--no-text", "--no-passages", stdin=PIPE).communicate("n\n")[1]
    )
    assert news["a"].text == sentence(1)
    assert spawn("rebuild", "news", "--no-text", "--no-passages", "--yes").wait() == 0
    assert news["a"].text is None


@pytest.mark.parametrize("name", ["all.csv", "all.tsv"])
def test_an_export_for_spreadsheets_loads_back_unchanged(run, db, name):
    texts = ["- the tide", "'- quoted", "''=twice", "'tis plain", "=1+1", " +x", "-5", "'-5", "\tcell"]
    db.create("texts").add([*zip(texts, texts, strict=True), (" spaced ", "an id with spaces")])
    before = list(db["texts"])
    run("export", "texts", "-o", name)
    assert "\n'- the tide" in Path(name).read_text()
    assert run("sync", "texts", name).lines[1] == "0,0,10,0"
    assert list(db["texts"]) == before


def test_an_export_without_text_blanks_nothing(run, db):
    db.create("hashes", store_text=False).add({"a": sentence(1)})
    run("export", "hashes", "-o", "all.csv")
    assert 'no "text" column' in run("sync", "hashes", "all.csv", status=1).err
    assert len(db["hashes"].search(sentence(1))) == 1


@pytest.mark.parametrize("options", [[], ["--skip-bad"], ["--force"]])
def test_a_file_that_is_cut_off_changes_nothing(run, db, options):
    rows = "".join(f"{number},eta theta iota {number},wire\n" for number in range(1, 6))
    Path("rows.csv").write_text(f"id,text,source\n{rows}")
    run("add", "rows", "rows.csv")
    before = list(db["rows"])
    Path("rows.csv").write_text(f"id,text,source\n{rows[: rows.index('ta iota 3')]}")
    assert "line 4: the file ends in the middle of a row" in run("sync", "rows", "rows.csv", *options, status=1).err
    assert list(db["rows"]) == before


@pytest.mark.parametrize("cut", [0, 9], ids=["between rows", "inside a row"])
def test_a_file_that_shrinks_while_it_is_read_removes_nothing(db, tmp_path, cut):
    path, texts = tmp_path / "rows.csv", db.create("texts")
    path.write_text("id,text\n" + "".join(f"{number},{sentence(number, 8)}\n" for number in range(30_000)))
    texts.add(path)
    end = path.read_text().index("\n25000,") + 1 + cut
    with pytest.raises(lshdb.LshdbError, match="while it was read"):
        texts.sync(path, progress=lambda *_: os.truncate(path, end))
    assert (len(texts), texts[25_000].text) == (30_000, sentence(25_000, 8))


def test_a_link_that_leads_nowhere_keeps_its_document(run, db):
    Path("in").mkdir()
    for name in "abc":
        Path(f"{name}.txt").write_text(name)
        os.symlink(f"../{name}.txt", f"in/{name}.txt")
    run("add", "files", "in")
    os.remove("c.txt")
    assert "in/c.txt" in run("sync", "files", "in", status=1).err
    assert len(db["files"]) == 3


def test_what_accompanies_the_shards_is_left_out_and_named(run, db):
    Path("set/_temporary").mkdir(parents=True)
    for name in ("_SUCCESS", "README.md", "LICENSE", "dataset_info.json", "_temporary/0.json"):
        Path("set", name).write_text('{"about": "the data"}')
    write_jsonl(Path("set/part-0.jsonl"), {"a": sentence(1)})
    result = run("add", "set", "set")
    assert [document.id for document in db["set"]] == ["a"]
    assert all(name in result.err for name in ("_SUCCESS", "README.md"))
    Path("notes").mkdir()
    for name in ("README.md", "design.md"):
        Path("notes", name).write_text(name)
    assert run("add", "notes", "notes").lines[1] == "2,0,0,0"


def test_kept_parquet_keeps_the_types_of_shards_that_differ(run):
    columns = {
        "score": pyarrow.array([0.1], "float32"),
        "year": pyarrow.array([2020], "int32"),
        "price": pyarrow.array([decimal.Decimal("1.50")], pyarrow.decimal128(8, 2)),
        "hash": pyarrow.array([2**63 + 1], "uint64"),
    }
    tables = [
        pyarrow.table({"id": ["a"], "text": [sentence(1)], **columns}),
        pyarrow.table({"extra": pyarrow.array([1], "int8"), "id": ["b"], "text": [sentence(2)], **columns}),
    ]
    for number, table in enumerate(tables):
        pyarrow.parquet.write_table(table, f"{number}.parquet")
    run("add", "news", "0.parquet", "1.parquet", "--skip-duplicates", "--kept", "out.parquet")
    assert pyarrow.parquet.read_table("out.parquet") == pyarrow.concat_tables(tables, promote_options="default")


@pytest.mark.parametrize(("a", "b"), [("[1,2,3,4]", "[1,2,7]"), ("1,2,3,4", "1, 2, 7"), ("1 2 3 4", '["1", "2", "7"]')])
def test_items_are_the_same_however_they_are_listed(run, a, b):
    assert run("compare", "--text", a, b, "--unit", "item").lines[1].startswith("0.4,")
    Path("a.txt").write_text(a)
    Path("b.txt").write_text(b)
    assert run("compare", "a.txt", "b.txt", "--unit", "item").lines[1].startswith("0.4,")


def test_a_set_with_a_bad_row_is_not_stored_without_it(run, db):
    rows = [{"id": "a", "item": "tea"}, {"id": "a", "item": "milk"}, {"id": "b", "item": "rice"}]
    run("add", "sets", write_jsonl(Path("rows.jsonl"), rows), "--item-field", "item")
    rows[1]["item"] = ["milk"]
    run("sync", "sets", write_jsonl(Path("rows.jsonl"), rows), "--item-field", "item", "--skip-bad")
    assert db["sets"]["a"].text == ["milk", "tea"]


@pytest.mark.parametrize(
    ("format", "opening", "line"),
    [
        ("jsonl", "", '{{"id": {0}, "text": "text {0}"}}\n'),
        ("json", "[", '{{"id": {0}, "text": "text {0}"}},\n'),
        ("csv", "id,text\n", "{0},text {0}\n"),
        ("lines", "", "the text {0}\n"),
    ],
    ids=lambda value: value if value.isalpha() else "",
)
def test_records_that_are_piped_slowly_are_stored_as_they_come(spawn, db, format, opening, line):
    texts, adding = db.create("texts"), spawn("add", "texts", "-", "--input-format", format, stdin=PIPE)
    for number in range(3):
        adding.stdin.write(opening * (number == 0) + line.format(number))
        adding.stdin.flush()
        eventually(lambda number=number: len(texts) == number + 1, seconds=10)
    assert adding.communicate("]" * (format == "json"))[0].endswith("3,0,0,0\n")


def test_a_shard_that_came_out_empty_removes_nothing(run, db):
    shards = [write_jsonl(Path(f"{number}.jsonl"), {number: sentence(number)}) for number in range(3)]
    run("add", "news", *shards)
    shards[1].write_text("")
    assert "1.jsonl is empty" in run("sync", "news", *shards, status=1).err
    assert run("sync", "news", *shards, "--force").lines[1] == "0,0,2,1"


@pytest.mark.parametrize(
    ("whole", "cut"),
    [("id,text\n1,one\n2,two words\n3,three\n", 18), ("id,text,year\n1,one,2020\n2,two,2021\n3,three,2022\n", 32)],
)
def test_a_table_that_is_cut_off_in_its_last_column_changes_nothing(run, db, whole, cut):
    Path("a.csv").write_text(whole)
    run("sync", "c", "a.csv")
    before = list(db["c"])
    Path("a.csv").write_text(whole[:cut])
    assert "may be cut off" in run("sync", "c", "a.csv", status=1).err
    assert list(db["c"]) == before
    Path("a.csv").write_text(whole.replace("three", "other").replace("one", "on").rstrip())
    assert run("sync", "c", "a.csv").lines[1] == "0,2,1,0"


def test_a_table_is_data_whatever_its_name_and_a_note_is_not(run, db):
    Path("set/_2024").mkdir(parents=True)
    for number, name in enumerate(["notice-board.jsonl", "_2024/a.jsonl"]):
        write_jsonl(Path("set", name), {number: sentence(number)})
    for name in ("_SUCCESS", "README.md", "README_zh.md", "LICENSE-2.0.txt"):
        Path("set", name).write_text("words")
    run("sync", "c", "set")
    assert sorted(document.id for document in db["c"]) == ["0", "1"]


def test_a_compressed_shard_with_no_record_removes_nothing(run, db):
    Path("set").mkdir()
    write_jsonl(Path("set/a.jsonl"), {0: sentence(0), 1: sentence(1)})
    Path("set/b.jsonl.gz").write_bytes(gzip.compress(b'{"id": 2, "text": "words"}'))
    run("sync", "c", "set")
    Path("set/b.jsonl.gz").write_bytes(gzip.compress(b""))
    assert "is empty" in run("sync", "c", "set", status=1).err
    assert len(db["c"]) == 3


def test_a_password_with_a_space_is_hidden_and_an_address_is_not(run):
    assert "RET" not in run("add", "c", "postgresql://u:SEK RET@localhost/db", status=2).err
    run("create", "c")
    assert "urn:msg:bob@example.com" in run("get", "c", "urn:msg:bob@example.com", status=1).err


def test_a_query_without_a_word_is_named(run):
    run("add", "c", write_jsonl(Path("a.jsonl"), {0: sentence(0)}), "--passages")
    assert '"e" was not checked' in run("passages", "c", "--from", write_jsonl(Path("q.jsonl"), {"e": "?!"})).err
