import csv
import json
import os
import shlex
import signal
from pathlib import Path
from subprocess import DEVNULL, PIPE

import numpy as np
import psycopg
import pyarrow.parquet
import pytest

from tests import oracle
from tests.oracle import sentence, write_jsonl
from tests.servers import eventually

NEWS = [
    {"id": "a", "text": sentence(1), "year": 2020},
    {"id": "b", "text": sentence(1, 41), "year": 2021},
    {"id": "c", "text": sentence(2), "year": 2021},
]


@pytest.fixture
def news(run):
    path = write_jsonl(Path("news.jsonl"), NEWS)
    assert run("add", "news", path).lines == ["added,updated,unchanged,rejected", "3,0,0,0"]
    return path


def test_add_is_an_upsert_in_which_the_last_record_may_win(run, news):
    write_jsonl(news, [*NEWS[:2], NEWS[2] | {"year": 1}, {"id": "d", "text": "first"}, {"id": "d", "text": "last"}])
    result = run("add", "news", news, "--ids", "last")
    assert result.lines[1] == "1,1,2,0"
    assert "1 record repeated" in result.err
    assert json.loads(run("get", "news", "d", "--format", "jsonl").out) == {"id": "d", "text": "last", "metadata": {}}
    assert '"nobody"' in run("get", "news", "a", "nobody", status=1).err


def test_a_bad_record_stops_the_run_and_a_rerun_goes_on(run):
    Path("news.jsonl").write_text('{"id": 1, "text": "one"}\n{"id": 2}\nnonsense\n{"id": 4, "text": "four"}\n')
    assert 'news.jsonl, line 2: no "text" field' in run("add", "news", "news.jsonl", status=1).err
    result = run("add", "news", "news.jsonl", "--skip-bad")
    assert result.lines[1] == "1,0,1,2"
    assert ["line 2" in result.err, "line 3" in result.err] == [True, True]


def test_a_failed_first_add_leaves_no_collection(run):
    Path("news.data").write_text("words")
    assert "--input-format" in run("add", "news", "news.data", status=2).err
    assert "no such file" in run("add", "news", "absent.csv", status=1).err
    assert len(run("list").lines) == 1


def test_sync_mirrors_a_file_and_refuses_to_remove_most_of_a_collection(run, news, db):
    write_jsonl(news, [NEWS[0], {"id": "b", "text": "new"}, {"id": "d", "text": "more"}])
    assert (
        run("sync", "news", news, "--dry-run").lines
        == run("sync", "news", news).lines
        == ["added,updated,unchanged,removed", "1,1,1,1"]
    )
    write_jsonl(news, NEWS[:1])
    assert "--force" in run("sync", "news", news, status=1).err
    write_jsonl(news, [NEWS[0], {"id": "b", "body": "rejected"}])
    run("sync", "news", news, status=1)
    assert len(db["news"]) == 3
    assert run("sync", "news", news, "--skip-bad").lines[1] == "0,0,1,1"
    news.write_text("no id to be read here\n")
    assert "2 documents" in run("sync", "news", news, "--skip-bad", "--force").err
    news.write_text("")
    assert run("sync", "news", news, "--force").lines[1] == "0,0,0,2"


@pytest.mark.parametrize("name", ["kept.jsonl", "kept.csv", "kept.parquet", "kept.json.gz"])
def test_kept_holds_the_survivors_with_their_own_fields(run, db, name):
    records = [{"key": record["id"], "body": record["text"], "year": str(record["year"])} for record in NEWS]
    fields = ("--id-field", "key", "--text-field", "body")
    command = ("add", "news", write_jsonl(Path("news.jsonl"), records), *fields, "--skip-duplicates", "--kept", name)
    assert run(*command).lines == ["id,duplicate_of,similarity", f"b,a,{38 / 39}"]
    run("add", "kept", name, *fields)
    assert (
        list(db["kept"])
        == list(db["news"])
        == [("a", sentence(1), {"year": "2020"}), ("c", sentence(2), {"year": "2021"})]
    )
    if not name.endswith("gz"):  # gzip stores the time
        first = Path(name).read_bytes()
        run(*command)
        assert Path(name).read_bytes() == first


def test_kept_lines_and_a_failed_run(run):
    Path("in.txt").write_text("pear\nplum\npear\n")
    run("add", "fruit", "in.txt", "--input-format", "lines", "--skip-duplicates", "--kept", "out.txt")
    Path("in.txt").write_bytes(b"fig\n\xff\n")
    run("add", "fruit", "in.txt", "--input-format", "lines", "--skip-duplicates", "--kept", "out.txt", status=1)
    assert Path("out.txt").read_text() == "pear\nplum\n"
    assert sorted(os.listdir()) == ["in.txt", "out.txt"]


@pytest.mark.parametrize("name", ["out.jsonl", "out.parquet"])
@pytest.mark.parametrize(
    ("unit", "content"), [("word", "=one\r\ntwo\x1b"), ("item", ["a", "b"]), ("byte", b"\0\xff" * 9)]
)
def test_export_loads_back_with_nothing_lost(run, db, name, unit, content):
    metadata = {"id": "inner", "text": None, "metadata": {"n": [2**70, 0.1]}}
    db.create("first", unit=unit).add([("007", content, metadata), ("7", None)])
    run("export", "first", "-o", name)
    run("add", "second", name, "--unit", unit)
    assert list(db["second"]) == list(db["first"])
    assert db["second"]["007"] == ("007", content, metadata)


def test_remove_takes_ids_from_a_file_or_a_confirmed_filter(run, news, db, spawn):
    assert spawn("remove", "news", "--where", "year=2021", stdin=DEVNULL).wait() == 1  # nobody says yes
    assert run("remove", "news", "--where", "year=2020", "--yes").lines == ["removed", "1"]
    for name, content in [
        ("ids.txt", "a\r\n\r\nb\r\n"),
        ("ids.csv", "Title\nID;note\nb;x\n"),
        ("ids.jsonl", '{"id": "b"}'),
    ]:
        db["news"].add(NEWS[1:])
        Path(name).write_text(content)
        assert run("remove", "news", "--from", name).lines[1] == "1"
    run("remove", "news", status=2)
    assert [document.id for document in db["news"]] == ["c"]


def test_add_and_remove_read_standard_input(spawn, db):
    lines = f"a {sentence(1)}\nb {sentence(1)}\n"
    assert (
        spawn("add", "news", "-", "--input-format", "keyed-lines", stdin=PIPE)
        .communicate(lines)[0]
        .endswith("2,0,0,0\n")
    )
    duplicates = spawn("dedup", "news").communicate()[0]
    spawn("remove", "news", "--from", "-", stdin=PIPE).communicate(duplicates)
    assert [document.id for document in db["news"]] == ["a"]


def test_binary_files_are_searched_and_exported_as_signatures(run):
    data = np.random.default_rng(0).bytes(3000)
    Path("files").mkdir()
    for name, content in [("a.doc", data), ("b.gz", data[:1500] + bytes(1500)), ("c.xls", data[::-1])]:
        Path("files", name).write_bytes(content)
    run("add", "files", "files", "--unit", "byte")
    nearest = list(csv.DictReader(run("search", "files", "--file", "files/a.doc", "--top", "2").lines))
    assert [Path(row["id"]).name for row in nearest] == ["a.doc", "b.gz"]
    for name in ("features.npz", "features.parquet"):
        run("signatures", "files", "--num-perm", "16", "-o", name)
    features = np.load("features.npz")
    assert features["signature"].shape == (3, 16)
    assert pyarrow.parquet.read_table("features.parquet").to_pydict() == {
        name: features[name].tolist() for name in features
    }


def test_a_book_of_twenty_megabytes_is_added_and_found(db):
    book = " ".join(f"word{number}" for number in range(1_900_000))
    assert len(book) > 20_000_000
    books = db.create("books")
    books.add({"book": book})
    assert books.search(f"preface {book}")[0].similarity > 0.999


def test_ctrl_c_ends_a_waiting_write_cleanly(url, db, sql, spawn, tmp_path):
    db.create("news")
    with psycopg.connect(url) as blocker:
        blocker.execute("UPDATE lshdb.generations SET version = version")
        adding = spawn("add", "news", write_jsonl(tmp_path / "news.jsonl", oracle.texts(1000)))
        eventually(lambda: sql("SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'"))
        adding.send_signal(signal.SIGINT)
        assert adding.communicate(timeout=30)[1].strip() == "Interrupted. What was committed stays."
    assert (adding.returncode, len(db["news"])) == (130, 0)


def test_a_closed_pipe_ends_cleanly(db, spawn):
    db.create("news").add((number, "the same") for number in range(5000))
    listing = spawn("pairs", "news")
    listing.stdout.readline()
    listing.stdout.close()
    assert (listing.wait(30), listing.stderr.read()) == (0, "")


def test_an_output_that_cannot_work_fails_before_any_write(run, news, db):
    for file, status in [("removed.xlsx", 2), ("removed.npz", 2), ("absent/removed.csv", 1), (".", 1)]:
        run("dedup", "news", "--delete", "--yes", "-o", file, status=status)
    run("add", "news", news, "-o", news, status=2)
    run("add", "news", news, "--skip-duplicates", "--kept", "same.csv", "-o", "same.csv", status=2)
    assert (len(db["news"]), len(news.read_text().splitlines())) == (3, 3)


@pytest.mark.parametrize("format", ["csv", "json", "jsonl"])
def test_remove_reads_what_lshdb_prints(run, spawn, db, format):
    db.create("news").add(dict.fromkeys(["first", "@b", "-c,d"], "the same"))
    spawn("remove", "news", "--from", "-", stdin=PIPE).communicate(run("dedup", "news", "--format", format).out)
    assert [document.id for document in db["news"]] == ["first"]


def test_kept_parquet_keeps_its_column_types(run):
    kinds = pyarrow.map_(pyarrow.string(), pyarrow.int8())
    columns = {
        "id": pyarrow.array([2**63, 1], "uint64"),
        "text": ["same"] * 2,
        "tags": pyarrow.array([[("a", 1)], []], kinds),
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), "in.parquet")
    run("add", "news", "in.parquet", "--skip-duplicates", "--kept", "out.parquet")
    assert pyarrow.parquet.read_table("out.parquet") == pyarrow.parquet.read_table("in.parquet").slice(0, 1)


@pytest.mark.parametrize(
    "options",
    [
        {"scope": ["tenant", "it's"], "threshold": 0.7, "ignore": ["numbers"], "word_rules": 2},
        {"unit": "code", "language": "python", "names": True, "passages": True},
        {"unit": "item", "weighted": True, "bands": 9, "rows": 3},
        {"unit": "char", "shingle_size": 4, "containment": True, "role": ["user"]},
    ],
)
def test_export_prints_the_command_that_makes_its_collection_again(run, db, options):
    settings = db.create("my texts", **options).settings
    command = run("export", "my texts").err.splitlines()[1]
    db.drop("my texts")
    run(*shlex.split(command)[1:])
    assert db["my texts"].settings == settings
