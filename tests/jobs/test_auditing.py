"""What ``clean`` tells of its work, and what a notebook may give it."""

import csv
from pathlib import Path

import pandas
import polars
import pyarrow
import pytest
from pyarrow import parquet

import lshdb
from lshdb.results import Dropped
from tests import oracle
from tests.oracle import sentence


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_list_gives_the_ids_of_both_sides(run):
    oracle.write_jsonl(Path("test.jsonl"), [{"ID": "q7", "text": sentence(9)}])
    rows = [("é1", 1), (7.0, 1), (["no id"], 1), (None, 1), ("leak", 9), ("kept", 2)]
    oracle.write_jsonl(Path("a.jsonl"), [{"id": key, "text": sentence(number)} for key, number in rows])
    parquet.write_table(pyarrow.table({"id": [8], "text": [sentence(2)]}), "b.parquet")
    remembering = ["--against", "test.jsonl", "--collection", "seen"]
    first = run("clean", "a.jsonl", "--output-dir", "out", *remembering).lines
    assert first[0].endswith("similarity,id,other_id")
    assert [row[-2:] for row in csv.reader(first[1:])] == [["7", "é1"], ["", "é1"], ["", "é1"], ["leak", "q7"]]
    later = run("clean", "b.parquet", "--output-dir", "later", *remembering).lines
    assert later[1] == f"b.parquet,0,duplicate,{Path('out/a.jsonl').resolve()},1,1.0,8,kept"


def test_the_summary_names_the_largest_cluster_and_the_leaks(run, tiny_tasks):
    texts = [sentence(1), f"Sorry,\nthis page\x1b moved. {sentence(2)}", sentence(1), sentence(8), sentence(7)]
    texts += [f"{texts[1]} {ending}" for ending in ("a", "a", "b")] + [f"{sentence(8)} {sentence(n)}" for n in (3, 4)]
    oracle.write_jsonl(Path("a.jsonl"), dict(enumerate(texts)))
    oracle.write_jsonl(Path("math.jsonl"), {"m1": sentence(7), "m2": sentence(8)})
    Path("law.txt").write_text(sentence(6))
    lines = run("clean", "a.jsonl", "--against", "math.jsonl", "--against", "law.txt").err.splitlines()
    assert lines[1].startswith('The largest cluster has 4 rows, from a.jsonl, row 1: "Sorry, this page\\u001b moved.')
    assert lines[2:4] == ["Rows contaminated by math.jsonl: 4", "Rows contaminated by law.txt: 0"]
    assert [line.partition(":")[0] for line in lines[5:]] == [
        "  3 for math.jsonl, row 1 (id m2)",
        "  1 for math.jsonl, row 0 (id m1)",
    ]


def test_decontamination_stands_alone_and_can_be_tuned():
    words = sentence("question", 60).split()
    rows = [f"{sentence(1)} {' '.join(words[:count])}" for count in (7, 8, 13, 13, 40, 60)]

    def dropped(**how):
        return lshdb.clean(rows, against=[" ".join(words)], keep="all", **how).positions

    assert dropped() == [2, 3, 4, 5]
    assert dropped(against_words=8) == [1, 2, 3, 4, 5]
    assert dropped(against_words=50) == [5]
    assert dropped(against_share=0.5) == [4, 5]
    assert dropped(against_share=1) == [5]


def test_a_later_rule_breaks_the_ties_of_an_earlier_one(run, db):
    ranks = [(1, "2020-01-01", ""), (2, "2021-01-01", ""), (2, "2020-06-01", ""), (2, "2020-06-01", "!")]
    rows = [
        {"id": row, "text": f"same words{end}", "score": score, "day": day}
        for row, (score, day, end) in enumerate(ranks)
    ]
    texts = db.create("texts")
    texts.add(rows)
    for rules, best in [(["max:score"], 1), (["max:score", "min:day"], 2), (["max:score", "min:day", "longest"], 3)]:
        assert {row.other_row for row in lshdb.clean(rows, keep=rules)} == {best}
        assert {row.duplicate_of for row in texts.dedup(keep=rules)} == {str(best)}
    assert run("dedup", "texts", "--keep", "max:score", "--keep", "min:day").lines[1].split(",")[1] == "2"
    assert "Keep the oldest" in run("dedup", "texts", "--keep", "all", status=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--keep all --keep longest", "one or the other"),
        ("--keep max:id --keep min:scor", 'No row has the key "scor"'),
        ("--against-words 8", "goes with --against"),
        ("--against a.jsonl --against-words 2", "from 4 to 200"),
        ("--against a.jsonl --against-share 50", "from 0 to 1"),
        *((name, "No such option") for name in ("--item-field x", "--ids last", "--passages", "--no-text")),
    ],
)
def test_an_option_that_cannot_work_is_refused(run, arguments, message):
    oracle.write_jsonl(Path("a.jsonl"), {1: "words"})
    assert message in run("clean", "a.jsonl", *arguments.split(), status=2).err


class DatasetDict(dict):
    """As that of Hugging Face, whose tables have ``column_names`` and give their rows as dictionaries."""


TABLES = [pandas.DataFrame, polars.DataFrame, polars.LazyFrame, pyarrow.table]


@pytest.mark.parametrize("make", TABLES, ids=lambda make: make.__name__)
def test_several_tables_are_sources_and_benchmarks(make):
    train, test, quiz = (make({"body": list(map(sentence, numbers))}) for numbers in ([1, 2, 1, 3], [2, 4], [3]))
    result = lshdb.clean(DatasetDict(test=test, train=train), text_field="body", against=quiz)
    assert [row[:5] for row in result] == [
        ("train", 1, "duplicate", "test", 0),
        ("train", 2, "duplicate", "train", 0),
        ("train", 3, "contaminated", None, 0),
    ]
    assert (result.positions_in("train"), result.positions_in("test")) == ([1, 2, 3], [])
    assert lshdb.clean([test, train], text_field="body").positions_in("1") == [1, 2]
    assert lshdb.clean(train, text_field="body", against=DatasetDict(test=test, quiz=quiz)).leaks == {
        "test": 1,
        "quiz": 1,
    }
    assert lshdb.clean(train, text_field="body", against=[test, quiz], paragraphs=True).positions == [1, 2, 3]


def test_a_list_of_texts_is_a_source_and_a_benchmark_but_a_misspelt_path_is_not():
    assert lshdb.clean(["Some text", "and/or more", "some text!", sentence(1)], against=[sentence(1)]).positions == [
        2,
        3,
    ]
    assert lshdb.clean([sentence(1)], against={"quiz": [sentence(1)], "other": [sentence(2)]}).leaks == {
        "quiz": 1,
        "other": 0,
    }
    oracle.write_jsonl(Path("a.jsonl"), {1: "words"})
    for paths in (["a.jsonl", "b.jsonl"], ["my b.csv"], ["data/train"]):
        with pytest.raises(lshdb.NotFoundError):
            lshdb.clean(["words"], against=paths)
    with pytest.raises(lshdb.UsageError, match="has the path a"):
        lshdb.clean(["a.jsonl", "trian"])


def test_an_empty_list_still_has_its_columns():
    result = lshdb.clean(["one", "two"], output="list.parquet")
    assert pandas.DataFrame(result.to_dict()).columns.tolist() == list(Dropped._fields)
    empty = parquet.read_schema("list.parquet")
    full = lshdb.clean(["one", "one"], output="list.parquet")
    assert parquet.read_schema("list.parquet") == empty
    assert parquet.read_table("list.parquet").to_pydict() == full.to_dict()
    assert lshdb.clean([]).read == 0


def test_a_dictionary_may_hold_lists_of_texts_and_for_benchmarks_paths_too():
    a, b, c = map(sentence, range(3))
    assert [row[:2] for row in lshdb.clean({"train": [a, b, a], "test": [a]})] == [("train", 2), ("test", 0)]
    assert lshdb.clean({"x": ["tea", "milk"], "y": ["milk", "tea"]}, unit="item").positions == [1]

    Path("q.txt").write_text(a)
    splits = {"test": pyarrow.table({"text": [c]})}
    result = lshdb.clean([a, b, c], against={"file": "q.txt", "mine": [b], "hub": splits})
    assert result.leaks == {"file": 1, "mine": 1, "hub/test": 1}
    with pytest.raises(lshdb.NotFoundError, match="misspelt"):
        lshdb.clean([a], against={"file": "q.txt", "other": "misspelt"})
    with pytest.raises(lshdb.UsageError, match="paths in a list"):
        lshdb.clean({"train": "q.txt"})
