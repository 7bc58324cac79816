"""Records as data sets hold them: nested, in lists, as chats, and in Arrow's formats."""

import json
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import feather, parquet

import lshdb
from tests.sources.test_tables import documents

CASES = Path(__file__).parents[1] / "cases"


@pytest.mark.parametrize(
    ("file", "field"),
    [
        ("chat-messages/in.jsonl", None),
        ("chat-messages/in.jsonl", "messages.content"),
        ("nested-or-list-text/list.jsonl", None),
        ("nested-or-list-text/nested.jsonl", "doc.body"),
        ("nested-or-list-text/nested.jsonl", "*"),
    ],
)
def test_a_copy_is_found_in_nested_and_listed_text(db, file, field):
    (collection := db.create("c")).add(lshdb.read(CASES / file, text_field=field))
    assert (len(collection), len(list(collection.pairs()))) == (3, 1)


def test_a_path_leaves_the_rest_as_metadata(db):
    (collection := db.create("c")).add(
        lshdb.read_table(
            [{"doc": {"key": 7, "Body": "words", "year": 2020}}], id_field="doc.key", text_field="doc.body"
        )
    )
    assert list(collection) == [("7", "words", {"doc": {"year": 2020}})]


def test_a_path_that_leads_nowhere_names_what_is_there(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"doc": {"title": "x"}}))
    with pytest.raises(lshdb.BadRecordError, match=r'line 1: no "doc.body" field \(found: title\)'):
        documents(lshdb.read(tmp_path / "a.jsonl", text_field="doc.body"))


def test_a_star_takes_every_column_but_the_id(tmp_path):
    (tmp_path / "a.csv").write_text("name,id,price\nkettle,k1,40\n")
    assert documents(lshdb.read(tmp_path / "a.csv", text_field="*"))[0][:2] == ("k1", "kettle\n40")


def test_a_csv_header_with_a_line_break(db, tmp_path):
    (tmp_path / "a.csv").write_text('id,text,"Price\n(USD)"\n1,a kettle,40\n')
    (collection := db.create("c")).add(tmp_path / "a.csv")
    assert list(collection) == [("1", "a kettle", {"price (usd)": "40"})]


def test_arrow_files_and_streams_are_read(tmp_path):
    table = pa.table({"id": [1, 2], "text": ["one", "two"]})
    feather.write_feather(table, tmp_path / "a.feather")
    with pa.ipc.new_stream(tmp_path / "b.arrow", table.schema) as stream:
        stream.write(table)
    for name in ("a.feather", "b.arrow"):
        assert documents(tmp_path / name) == [("1", "one", {}), ("2", "two", {})]


def test_times_that_python_cannot_hold_are_read(db, tmp_path, monkeypatch):
    times = {"fine": pa.array([1], pa.timestamp("ns")), "far": pa.array([253402300800000], pa.timestamp("ms"))}
    parquet.write_table(pa.table({"id": ["a"], "text": ["words"], **times}), tmp_path / "a.parquet")
    monkeypatch.setitem(sys.modules, "pandas", None)
    (collection := db.create("c")).add(tmp_path / "a.parquet", skip_duplicates=True, kept=tmp_path / "kept.parquet")
    assert collection["a"].metadata == {"fine": "1970-01-01T00:00:00.000000001", "far": "10000-01-01T00:00:00"}
    assert parquet.read_table(tmp_path / "kept.parquet").equals(parquet.read_table(tmp_path / "a.parquet"))


def test_the_order_of_keys_and_a_message_without_content_do_not_matter():
    first, second = {"a": {"x": "one", "y": "two"}, "b": "three"}, {"b": "three", "a": {"y": "two", "x": "one"}}
    assert {row[1] for row in documents(lshdb.read_table([first, second], text_field="*"))} == {"one\ntwo\nthree"}
    chat = {"Messages": [{"role": "user", "content": "hello"}, {"role": "assistant", "tool_calls": []}]}
    for field in (None, "messages.content"):
        assert documents(lshdb.read_table([chat], text_field=field))[0][1] == "hello"
