"""Ids that repeat: within a run, from one day's files to the next, and between queries and documents."""

import csv
import json
import os
from pathlib import Path
from subprocess import PIPE

import pytest

import lshdb
from tests.oracle import sentence, write_jsonl


@pytest.fixture
def shards(run):
    """Both count from 0, and the second holds a copy of the first's first text."""
    Path("shards").mkdir()
    write_jsonl(Path("shards/part-0.jsonl"), {0: sentence(1), 1: sentence(2)})
    write_jsonl(Path("shards/part-1.jsonl"), {0: sentence(3), 1: sentence(1)})
    return "shards"


def day(number, count=30, first=0):
    return write_jsonl(
        Path(f"day-{number}.jsonl"), {at: sentence(f"{number}-{at}") for at in range(first, first + count)}
    )


def test_one_id_with_two_texts_is_a_bad_record(run, shards):
    error = run("add", "news", shards, "--skip-duplicates", "--kept", "kept.jsonl", status=1).err
    assert all(
        part in error for part in ("part-1.jsonl, line 1", "part-0.jsonl, line 1", "--ids by-file", "--ids last")
    )
    assert not Path("kept.jsonl").exists()
    run("add", "news", shards, "--skip-duplicates", "--kept", "kept.jsonl", "--ids", "by-file")  # as advised
    assert len(Path("kept.jsonl").read_text().splitlines()) == 3
    assert run("add", "other", shards, "--skip-bad").lines[1] == "2,0,0,2"


def test_sets_whose_rows_lie_in_several_files_are_named(run):
    for name, item in [("a.csv", "milk"), ("b.csv", "nail")]:
        Path(name).write_text(f"id,item\n0,{item}\n")
    assert "--ids by-file" in run("add", "joined", "a.csv", "b.csv", "--item-field", "item").err
    apart = run("add", "apart", "a.csv", "b.csv", "--item-field", "item", "--ids", "by-file")
    assert (apart.lines[1], apart.err) == ("2,0,0,0", "")


@pytest.mark.parametrize("rule", ["by-file", "ignore"])
def test_shards_that_each_count_from_zero(run, db, shards, rule):
    result = run("add", "news", shards, "--ids", rule, "--skip-duplicates", "--kept", "kept.jsonl")
    kept = [json.loads(line) for line in Path("kept.jsonl").read_text().splitlines()]
    assert kept == [{"id": key, "text": sentence(seed)} for key, seed in [(0, 1), (1, 2), (0, 3)]]
    assert len(result.lines) == 2
    first = next(iter(db["news"]))
    if rule == "by-file":
        assert (first.id, first.metadata) == (f"{os.path.realpath('shards/part-0.jsonl')}:0", {})
    else:
        assert (len(first.id), first.metadata) == (24, {"id": 0})
    assert run("sync", "news", shards, "--ids", rule).lines[1] == "1,0,3,0"


@pytest.mark.parametrize("distance", [1, 20_000])
@pytest.mark.parametrize("method", ["add", "sync"])
def test_the_rule_holds_in_python_and_across_batches(db, method, distance):
    write = getattr(db.create("texts"), method)
    records = [(number, f"text {number}") for number in range(distance)]
    assert write([*records, records[0]]).repeated == 1
    for again, what in [((0, "other"), "another text"), ((0, "text 0", {"n": 1}), "other metadata")]:
        with pytest.raises(lshdb.BadRecordError, match=rf"record {distance + 1}: .*{what} \(record 1\).*ids='last'"):
            write([*records, again])
    assert db["texts"][0] == ("0", "text 0", {})
    write([*records, (0, "other")], ids="last")
    assert db["texts"][0].text == "other"


@pytest.mark.parametrize("command", [["add"], ["sync"], ["add", "--skip-duplicates"]])
def test_tomorrows_shard_does_not_replace_todays(run, db, command):
    run("add", "news", day(1))
    before = list(db["news"])
    assert "--ids last" in run(*command, "news", day(2, 40), status=1).err
    assert list(db["news"]) == before
    run(*command, "news", day(2, 40), "--ids", "last")
    assert db["news"][0].text == sentence("2-0")


@pytest.mark.parametrize(("prompt", "count"), [("", 250), ("Answer the following question in full: ", 100)])
def test_nor_does_a_larger_one_or_one_with_the_same_prompt(run, prompt, count):
    for number, size, status in [(1, 100, 0), (2, count, 1)]:
        texts = {at: prompt + sentence(f"{number}-{at}", 20) for at in range(size)}
        run("add", "news", write_jsonl(Path(f"day-{number}.jsonl"), texts), status=status)


def test_ids_are_treated_the_same_through_a_pipe(run, db, spawn):
    run("add", "news", day(1))
    assert "--ids last" in spawn("add", "news", "-", stdin=PIPE).communicate(day(2).read_text())[1]
    assert db["news"][0].text == sentence("1-0")


def test_clashing_ids_late_in_a_large_run_replace_nothing(run, db):
    run("add", "news", day(1, 6000))
    run("add", "news", day(2, 2500, first=10_000), day(3, 6000), status=1)
    assert [document.text for document in db["news"].get(range(6000))] == [sentence(f"1-{at}") for at in range(6000)]


def test_edits_and_a_minority_of_rewrites_go_through(run, db):
    run("add", "news", day(1, 5000))
    texts = {at: sentence(f"new {at}") if at % 3 == 0 else sentence(f"1-{at}", 25) for at in range(5000)}
    assert run("add", "news", write_jsonl(Path("edited.jsonl"), texts)).lines[1] == "0,5000,0,0"
    assert [document.text for document in db["news"]] == list(texts.values())
    assert run("add", "news", day(2, 19)).lines[1] == "0,19,0,0"


def test_a_query_is_left_out_only_against_its_own_file(run):
    def found(*arguments):
        return sorted((row.get("query", ""), row["id"]) for row in csv.DictReader(run("passages", *arguments).lines))

    run(
        "add",
        "train",
        write_jsonl(Path("train.jsonl"), {0: sentence(1), 1: sentence(2), "The text": sentence(3)}),
        "--passages",
    )
    assert found("train", "--from", write_jsonl(Path("test.jsonl"), {0: sentence(1), 1: sentence(1)})) == [
        ("0", "0"),
        ("1", "0"),
    ]
    assert found("train", sentence(3)) == [("", "The text")]
    assert found("train", "--id", 0) == []
    Path("class").mkdir()
    Path("class/essay.txt").write_text(sentence(4))
    write_jsonl(Path("class/answers.jsonl"), {0: sentence(5)})
    run("add", "class", "class", "--ids", "by-file", "--passages")
    assert found("class", "--from", "class", "--ids", "by-file") == found("class", "--file", "class/essay.txt") == []


def test_a_short_query_is_looked_for_whole(run, db):
    pages = {
        "quiz": f"{sentence(1)} Quiz: Which planet has the SHORTEST day? 海王星很远",
        "other": "Which planet has the",
    }
    db.create("train", passages=True).add(pages | {"next": "shortest day"})
    queries = {
        "short": "Which planet has the shortest day?",
        "absent": "Which planet is red?",
        "han": "海王星",
        "blank": "",
    }
    rows = csv.DictReader(run("passages", "train", "--from", write_jsonl(Path("test.jsonl"), queries)).lines)
    assert [(row["query"], row["id"], row["containment"]) for row in rows] == [
        ("short", "quiz", "1.0"),
        ("han", "quiz", "1.0"),
    ]
    assert [passage.id for passage in db["train"].passages("planet has")] == ["quiz", "other"]


@pytest.mark.parametrize("command", ["add", "sync"])
def test_a_tenants_file_does_not_replace_another_tenants_documents(run, db, command):
    Path("acme.csv").write_text("id,tenant,text\n1,acme,my parcel has not come yet\n2,acme,\n")
    Path("beta.csv").write_text("id,tenant,text\n2,beta,hello\n1,beta,my parcel has not come at all\n")
    run("add", "tickets", "acme.csv", "--scope", "tenant")
    assert 'beta.csv, line 3: the id "1" is that of a document in' in run(command, "tickets", "beta.csv", status=1).err
    assert db["tickets"].get("1")[0].metadata == {"tenant": "acme"}

    Path("moved.csv").write_text("id,tenant,text\n1,gamma,my parcel has not come yet\n2,gamma,hello\n")
    run(command, "tickets", "moved.csv")
    assert db["tickets"].get("1")[0].metadata == {"tenant": "gamma"}
    run(command, "tickets", "beta.csv", "--ids", "last")
    assert db["tickets"].get("1")[0].metadata == {"tenant": "beta"}


def test_an_essay_that_may_be_its_own_source_is_named_once(run, db):
    Path("essays.csv").write_text(f"id,text\ns1,{sentence(1)}\ns2,{sentence(2)}\n")
    run("add", "plain", "essays.csv", "--passages")
    assert run("passages", "plain", "--from", "essays.csv", "--summary").err.count("--ids by-file") == 1
    run("add", "known", "essays.csv", "--passages", "--ids", "by-file")
    checked = run("passages", "known", "--from", "essays.csv", "--summary", "--ids", "by-file")
    assert (checked.err, checked.out.count(",clean,")) == ("", 2)
