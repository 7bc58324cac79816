"""``clean --annotate``: every row stays, and gains its cluster, that cluster's size and the verdict."""

import csv
import io
import json
from collections import Counter, defaultdict
from pathlib import Path

import pandas
import pyarrow
import pytest
from pyarrow import ipc, parquet
from xopen import xopen

import lshdb
from lshdb.output.atomic import atomic_file
from tests import oracle
from tests.datasets import TABLE_FORMATS, TEXT_FORMATS, as_table, contents, some_records, write_data_set

ADDED = ["lshdb_cluster", "lshdb_cluster_size", "lshdb_drop"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_back(path):
    """With the added fields as Python's values."""
    if path.name in TABLE_FORMATS:
        return TABLE_FORMATS[path.name][1](str(path)).to_pylist()
    with xopen(path, "rb", threads=0) as file:
        text = file.read().decode("utf-8-sig").removeprefix("My table\n\n")
    if "json" in path.name:
        return json.loads(text) if path.suffix == ".json" else list(map(json.loads, text.splitlines()))
    mark = next(mark for mark in ",;\t" if text.startswith(f"ID{mark}"))
    rows = list(csv.DictReader(io.StringIO(text, newline=""), delimiter=mark))
    return [
        row | {ADDED[1]: int(row[ADDED[1]]), ADDED[2]: row[ADDED[2]] or None} if ADDED[0] in row else row
        for row in rows
    ]


def groups(clusters):
    members = defaultdict(set)
    for row, cluster in enumerate(clusters):
        members[cluster].add(row)
    return {frozenset(rows) for rows in members.values() if len(rows) > 1}


@pytest.mark.parametrize("name", [*TEXT_FORMATS, *TABLE_FORMATS])
def test_every_row_gains_the_cluster_that_a_collection_gives_it(db, tiny_tasks, name):
    records = some_records(name)
    folders = {"1": records[:40], "2": [], "3": records[40:]}
    for folder, some in folders.items():
        Path("in", folder).mkdir(parents=True)
        if name in TABLE_FORMATS:
            TABLE_FORMATS[name][0](as_table(some), f"in/{folder}/{name}")
        else:
            with atomic_file(Path("in", folder, name)) as file:
                file.write(TEXT_FORMATS[name](some))
    leaked = [" ".join(f"w{word}" for word in range(start, start + 7)) for start in (120, 220, 320)]
    how = {"keep": "longest", "against": leaked}
    result = lshdb.clean("in", "out", annotate=True, **how)
    assert list(result) == list(lshdb.clean("in", **how))

    before, after = (
        [row for folder in folders for row in read_back(Path(side, folder, name))] for side in ("in", "out")
    )
    assert [{key: value for key, value in row.items() if key not in ADDED} for row in after] == before
    assert all(list(row)[-3:] == ADDED for row in after)
    verdicts = {row.row + 40 * row.file.startswith("in/3"): row.reason for row in result}
    assert set(verdicts.values()) == {"duplicate", "contaminated"}
    assert [row["lshdb_drop"] for row in after] == [verdicts.get(row) for row in range(90)]

    stored = db.create("texts")
    stored.add([(row, record["text"]) for row, record in enumerate(records)])
    cluster_of = {int(member.id): member.cluster for member in stored.clusters()}
    clusters = [row["lshdb_cluster"] for row in after]
    assert groups(clusters) == groups(cluster_of.get(row, row) for row in range(90))
    assert [row["lshdb_cluster_size"] for row in after] == list(map(Counter(clusters).get, clusters))
    assert clusters[0] == f"1/{name}:0"

    if name in TABLE_FORMATS:  # The file without rows has the new columns too, and the old ones keep their types.
        old, new = (TABLE_FORMATS[name][1](f"{side}/2/{name}").schema for side in ("in", "out"))
        assert (list(new)[:-3], new.names[-3:], new.metadata) == (list(old), ADDED, old.metadata)


@pytest.mark.parametrize(
    "how", [{"annotate": True}, {"paragraphs": True}, {"annotate": True, "paragraphs": True}], ids=str
)
def test_the_output_is_the_same_however_the_work_is_cut_up(request, how):
    write_data_set("in")
    how |= {"against": "test.txt", "keep": ["max:when", "longest"]}
    whole = lshdb.clean("in", "whole", **how)
    request.getfixturevalue("tiny_tasks")
    result = lshdb.clean("in", "two", workers=2, **how)
    assert (list(result), result.largest_cluster) == (list(whole), whole.largest_cluster)
    assert contents("two") == contents("whole")


def test_json_keeps_every_other_byte_and_a_bad_record_stays(run):
    Path("a.jsonl").write_bytes(
        b'\xef\xbb\xbf{ "text":"\\u00e9 a" , "n":1.50 }\r\n\r\nnot json}\n{"text": "\xc3\x89 a"}'
    )
    done = run("clean", "a.jsonl", "--output-dir", "out", "--annotate", "--skip-bad")
    assert "3 rows read, 3 kept; 1 marked as duplicates" in done.err
    added = ', "lshdb_cluster": "a.jsonl:0", "lshdb_cluster_size": 2, "lshdb_drop": '
    assert Path("out/a.jsonl").read_bytes().decode() == (
        f'\ufeff{{ "text":"\\u00e9 a" , "n":1.50{added}null }}\r\n\r\nnot json}}\n{{"text": "É a"{added}"duplicate"}}'
    )


def test_a_ragged_csv_gets_its_new_cells_under_their_headings(run):
    Path("=a, b.csv").write_text('Title\n\ntext, note, more\nsame\nsame, "x, y", z,,\n,,\nother, x\n')
    run("clean", "=a, b.csv", "--output-dir", "out", "--annotate")
    assert Path("out/=a, b.csv").read_text().splitlines() == [
        "Title",
        "",
        "text, note, more, lshdb_cluster, lshdb_cluster_size, lshdb_drop",
        """same,,, "'=a, b.csv:0", 2, """,
        """same, "x, y", z, "'=a, b.csv:0", 2, duplicate""",
        ",,",
        """other, x,, "'=a, b.csv:2", 1, """,
    ]


def test_other_programs_lists_of_the_columns_are_kept_true():
    described = {"info": {"features": {"text": {"dtype": "string", "_type": "Value"}}}}
    metadata = {"huggingface": json.dumps(described), "org.apache.spark.sql.parquet.row.metadata": "{}"}
    table = pyarrow.table({"text": ["words"]}, metadata=metadata)
    Path("in").mkdir()
    parquet.write_table(table, "a.parquet")
    with ipc.new_stream("in/a.arrow", table.schema) as writer:
        writer.write_table(table)
    Path("in/state.json").write_text(json.dumps({"_data_files": [{"filename": "a.arrow"}]}))
    Path("in/dataset_info.json").write_text(json.dumps(described["info"]))
    lshdb.clean("a.parquet", "out", annotate=True)
    lshdb.clean("in", "out", annotate=True)
    for schema in (parquet.read_schema("out/a.parquet"), ipc.open_stream("out/a.arrow").schema):
        assert list(schema.metadata) == [b"huggingface"]
        assert list(json.loads(schema.metadata[b"huggingface"])["info"]["features"]) == schema.names
    assert list(json.loads(Path("out/dataset_info.json").read_text())["features"]) == ["text", *ADDED]


def test_a_table_in_memory_gets_its_annotations_beside_it():
    table = pandas.DataFrame({"text": ["some words", "", "Some words!", "", "other"]})
    annotated = table.join(pandas.DataFrame(lshdb.clean(table, annotate=True, keep="all").annotations))
    assert annotated.lshdb_cluster.tolist() == ["table:0", "table:1", "table:0", "table:3", "table:4"]
    assert annotated.lshdb_cluster_size.tolist() == [2, 1, 2, 1, 1]
    assert annotated.lshdb_drop.isna().all()


def test_a_collection_remembers_an_annotated_row_at_its_place_in_the_output(db):
    first = oracle.write_jsonl(Path("a.jsonl"), {"x": "one", "y": "one", "z": "two"})
    for annotate, position in [(False, 1), (True, 2)]:
        db.clean(first, "out", collection="seen", annotate=annotate)
        (dropped,) = db.clean([{"text": "two"}], collection="seen")
        assert (dropped.other_row, dropped.other_id, len(db["seen"])) == (position, "z", 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.jsonl", "Give --output-dir"),
        ("a.txt --output-dir out", "is not a table"),
        ("done.jsonl --output-dir out", 'done.jsonl, line 1: it has the field "lshdb_cluster" already'),
    ],
)
def test_what_cannot_be_annotated_is_refused(run, arguments, message):
    oracle.write_jsonl(Path("a.jsonl"), {1: "words"})
    oracle.write_jsonl(Path("done.jsonl"), [{"text": "words", "lshdb_cluster": "a"}])
    Path("a.txt").write_text("words")
    assert message in run("clean", *arguments.split(), "--annotate", status=2).err
    assert contents("out") == {}


def test_a_field_of_lshdbs_that_is_all_null_is_refused_too():
    parquet.write_table(pyarrow.table({"text": ["some text"], "lshdb_drop": [None]}), "a.parquet")
    with pytest.raises(lshdb.UsageError, match='has the field "lshdb_drop" already'):
        lshdb.clean("a.parquet", "out", annotate=True)


def test_a_clusters_name_fits_the_files_encoding():
    Path("Łódź.csv").write_bytes("text\ncafé\n".encode("cp1252"))
    lshdb.clean(lshdb.read("Łódź.csv", encoding="cp1252"), "out", annotate=True)
    assert Path("out/Łódź.csv").read_text("cp1252").splitlines()[1] == r"café,\u0141ód\u017a.csv:0,1,"
