import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import lshdb
from tests.examples import on_terminal
from tests.oracle import sentence

HOSTILE = "=cmd|'\x1b[31m\x9b\r[bold]"


@pytest.fixture
def news(db):
    collection = db.create("news", passages=True)
    collection.add([("a", sentence(1), {"year": 2020}), ("b", sentence(1, 41)), ("c", sentence(2))])
    return collection


def rows(result):
    return list(csv.DictReader(io.StringIO(result.out, newline="")))


def test_the_search_command_takes_each_form_of_query(run, news, db):
    Path("query.txt").write_text(f"\n{sentence(1)}\n")
    for form in ([sentence(1)], ["--file", "query.txt"]):
        assert rows(run("search", "news", *form, "--limit", 1)) == [
            {"id": "a", "similarity": "1.0", "metadata": '{"year":2020}'}
        ]
    assert [row["id"] for row in rows(run("search", "news", "--id", "b", "--where", "year=2020"))] == ["a"]
    assert [
        (row["query"], row["id"])
        for row in rows(run("search", "news", "--from", "query.txt", "--input-format", "lines"))
    ] == [("2", "a"), ("2", "b")]
    assert run("search", "news", "nothing like it", "--format", "json").out == "[]\n"
    db.create("sets", unit="item").add({"s": [1, 2]})
    assert rows(run("search", "sets", "--item", "2", "--item", "1"))[0]["id"] == "s"


@pytest.mark.parametrize(
    ("command", "header"),
    [
        ("pairs news", "id_a,id_b,similarity"),
        ("clusters news", "cluster,id,size"),
        ("dedup news", "id,duplicate_of,similarity"),
        ("get news a", "id,text,metadata"),
        ("signatures news", "id,signature"),
        ("passages news --id a", "id,containment,query_start,query_end,source_start,source_end,text"),
        ("compare a b --collection news", "similarity,estimate,containment_a,containment_b"),
        ("migrate --status", "current,latest"),
        ("tune news", "threshold,bands,rows,pairs,recall,candidates_per_pair,estimate_error"),
        ("tune --threshold 0.5", "similarity,probability,bands,rows"),
    ],
)
def test_every_format_has_the_same_rows(run, news, command, header):
    as_csv = run(*command.split())
    assert as_csv.lines[0] == header
    records = json.loads(run(*command.split(), "--format", "json").out)
    assert [list(record) for record in records] == [header.split(",")] * len(rows(as_csv)) != []
    run(*command.split(), "-o", "rows.jsonl")
    assert list(map(json.loads, Path("rows.jsonl").read_text().splitlines())) == records
    assert header.split(",")[0] in run(*command.split(), "--format", "table").out


@pytest.mark.parametrize(
    "command",
    [
        "search news",
        "search news x --id a",
        "pairs news --treshold 1",
        "pairs news --threshold 0.5",
        "pairs news --where year",
        "create x --threshold 0.1",
        "create x --bands 3",
        "tune",
        "server start",
    ],
)
def test_misuse_exits_with_2(run, news, command):
    assert "Error" in run(*command.split(), status=2).err


def test_destructive_commands_ask_first(spawn, news, db):
    for command in (("dedup", "news", "--delete"), ("drop", "news")):
        before = len(news)
        assert "?" in spawn(*command, stdin=subprocess.PIPE).communicate("n\n")[1]
        assert len(news) == before
        spawn(*command, stdin=subprocess.PIPE).communicate("y\n")
        assert [info.documents for info in db.list()] == ([2] if "dedup" in command else [])


def test_each_command_for_upkeep_gives_its_result(run, news, sql):
    assert json.loads(run("stats", "news", "--format", "jsonl").out)["clusters"] == 1
    assert "recall at the threshold" in run("stats", "news", "--format", "table").out
    Path("truth.txt").write_text("id_a;id_b\na b\n")
    assert rows(run("tune", "news", "--truth", "truth.txt"))[0]["f1"] == "1.0"
    run("rebuild", "news", "--threshold", "0.5")
    assert run("sql", "SELECT name, threshold, '100%' AS n FROM lshdb.collections").lines == [
        "name,threshold,n",
        "news,0.5,100%",
    ]
    assert run("sql", "SELECT 1 AS id, 2 AS id", "--format", "jsonl").out == '{"id":1,"id_2":2}\n'
    assert "syntax error" in run("sql", "SELEC", status=1).err
    sql("DELETE FROM lshdb.pending_postings")
    assert "missing bands" in run("check", status=1).out
    run("check", "news", "--repair")
    run("vacuum")
    assert run("check").err == "No damage found.\n"


def test_sql_with_no_query_opens_psql(spawn, news):
    assert "news" in spawn("sql", stdin=subprocess.PIPE).communicate("SELECT name FROM lshdb.collections;")[0]


def test_compare_needs_no_database(run, monkeypatch):
    monkeypatch.setenv("LSHDB_DB", "mysql://unused")
    Path("a.txt").write_text(f"Before, {sentence(1, 8)}. After")
    Path("b.txt").write_text(sentence(1, 8))
    assert f"Before, ⟦{sentence(1, 8)}⟧. After" in run("compare", "a.txt", "b.txt", "--format", "table").out
    (row,) = rows(run("compare", "--text", "1 2 3 4", "1 2 7", "--unit", "item"))
    assert (row["similarity"], row["containment_a"]) == ("0.4", "0.5")


def test_text_stays_text_in_spreadsheets_and_terminals(run, db):
    db.create("news").add([(HOSTILE, "@SUM(A1)\x07", {"k": HOSTILE}), ("-5", " +1+1")])
    assert [(row["id"], row["text"]) for row in rows(run("export", "news"))] == [
        (f"'{HOSTILE}", "'@SUM(A1)\x07"),
        ("-5", "' +1+1"),
    ]
    for arguments in (
        *(("export", "news", "--format", format) for format in ("table", "csv", "jsonl")),
        ("search", "news", "--id", f"{HOSTILE}!"),
    ):
        shown = on_terminal(["lshdb", *arguments])[1]
        assert "[bold]" in shown
        assert not any(control in shown for control in ("\x1b[31m", "\x9b", "\x07", "\r"))


def test_help_imports_nothing_heavy():
    program = "import sys, lshdb.cli; lshdb.cli.run(['--help']); assert not {'numpy', 'psycopg'} & set(sys.modules)"
    assert (
        "Examples:"
        in subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout
    )


def test_the_shell_completes_a_commands_name(spawn):
    environment = os.environ | {"_LSHDB_COMPLETE": "bash_complete", "COMP_WORDS": "lshdb pa", "COMP_CWORD": "1"}
    assert spawn(env=environment).communicate()[0].split() == ["plain,pairs", "plain,passages"]


def test_dates_that_python_lacks_are_read_as_text(run, url, db):
    query = """SELECT 1 AS id, 'a text' AS text, 'infinity'::timestamptz AS until, '0044-03-15 BC'::date AS since,
        '2020-02-29'::date AS seen"""
    dates = {"until": "infinity", "since": "0044-03-15 BC", "seen": "2020-02-29"}
    assert rows(run("sql", query)) == [{"id": "1", "text": "a text", **dates}]
    run("add", "dated", "--source-db", url, "--query", query)
    assert [document.metadata for document in db["dated"].documents()] == [dates]


def test_slips_are_named_and_change_nothing(run, db, tmp_path):
    library = db.create("library", passages=True)
    assert "--from" in run("passages", "library", tmp_path, "--summary", status=2).err
    with pytest.raises(lshdb.UsageError, match="one record"):
        library.add({"ticket_id": "44", "body": "some text"})
