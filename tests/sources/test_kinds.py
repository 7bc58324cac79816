"""A file's kind is known, or the file is refused. A folder with a manifest or a log is read by it, or refused."""

import gzip
import json
from pathlib import Path

import pyarrow
import pytest
from pyarrow import ipc
from xopen import xopen

import lshdb
from tests import oracle
from tests.oracle import sentence

RECORDS = "".join(json.dumps({"id": at, "text": sentence(at // 2)}) + "\n" for at in range(4))


def folder_with(name, content):
    (path := Path("in", name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    ("name", "content", "way_out"),
    [
        ("part-00000", RECORDS, "jsonl"),
        ("shard.gz", gzip.compress(RECORDS.encode()), "jsonl"),
        ("a.jsonl.1", RECORDS, "jsonl"),
        ("rows.txt", RECORDS, "jsonl"),
        ("rows.dat", '[\n {"text": "words"}]', "json"),
        ("export", "ID;Text\n1;words\n", "csv"),
        ("part-r-00001", "a line\nanother line\n", "lines"),
        ("index.php?page=2", "<!DOCTYPE html><p>words", "html"),
        ("12.", "Date: Mon, 2 Mar 2026\nMessage-ID: <1@example.org>\n\nwords", "eml"),
    ],
)
def test_what_is_no_plain_text_under_a_name_that_does_not_say_so_is_refused(run, name, content, way_out):
    folder_with(name, content)
    assert f"--input-format {way_out};" in run("clean", "in", status=1).err
    run("clean", "in", "--input-format", way_out)
    assert "1 rows read" in run("clean", "in", "--input-format", "text").err


@pytest.mark.parametrize("content", ["{braces} begin this", "Text: a heading\nand more", "Subject, object, and verb"])
def test_a_text_without_an_extension_is_a_text(run, content):
    folder_with("NOTES", content)
    assert "1 rows read" in run("clean", "in").err


@pytest.mark.parametrize(
    ("name", "compression", "options"),
    [("a.jsonl.zstd", "zst", []), ("a.JSONL.gzip", "gz", []), ("part-00000", "gz", ["--input-format", "jsonl"])],
)
def test_a_shard_comes_out_in_the_compression_that_it_had(run, name, compression, options):
    folder_with("_SUCCESS", ""), folder_with("README.md", "About the shards")
    with xopen(Path("in", name), "wb", format=compression, threads=0) as file:
        file.write(RECORDS.encode())
    assert "4 rows read, 2 kept" in run("clean", "in", "--output-dir", "out", *options).err
    assert Path("out", name).read_bytes()[:2] == Path("in", name).read_bytes()[:2]


def test_shards_of_programs_are_records_and_not_one_program(run):
    folder_with("a.jsonl", RECORDS)
    assert "4 rows read" in run("clean", "in", "--unit", "code", "--language", "python").err


@pytest.mark.parametrize(
    ("log", "table"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        ("snapshot/snapshot-1", "Paimon"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark stream"),
    ],
)
def test_a_folder_whose_log_says_which_files_are_live_is_refused(run, db, log, table):
    shard = folder_with("table/day=1/a.jsonl", RECORDS)
    folder_with(f"table/{log}", "{}")
    for arguments in (["in"], ["in/table", "--glob", "*.jsonl"], ["in/table/day=1"]):
        for command in (["clean"], ["sync", "c"]):
            assert table in run(*command, *arguments, "--skip-bad", status=2).err
    assert db.list() == []
    run("clean", shard)


def save_to_disk(folder, shards):
    """As Hugging Face's library lays a data set out, and what its ``map`` leaves there."""
    Path(folder).mkdir(parents=True)
    names = [f"data-{at:05}-of-{len(shards):05}.arrow" for at in range(len(shards))]
    everything = [number for numbers in shards for number in numbers]
    for name, numbers in {**dict(zip(names, shards, strict=True)), "cache-0123456789abcdef.arrow": everything}.items():
        table = pyarrow.table({"text": [sentence(number) for number in numbers]})
        with ipc.new_stream(str(Path(folder, name)), table.schema) as writer:
            writer.write_table(table)
    state = {"_data_files": [{"filename": name} for name in names], "_fingerprint": "0123456789abcdef", "_split": None}
    Path(folder, "state.json").write_text(json.dumps(state))
    Path(folder, "dataset_info.json").write_text('{"features": {"text": {"dtype": "string", "_type": "Value"}}}')
    return state


def test_a_saved_data_set_is_read_by_its_manifest_and_written_with_one(run):
    state = save_to_disk("set/train", [(1, 2), (2, 3)])
    save_to_disk("set/test", [(4,)]), save_to_disk("set/no longer listed", [(1,)])
    Path("set/dataset_dict.json").write_text('{"splits": ["train", "test"]}')
    assert "5 rows read, 4 kept" in run("clean", "set", "--output-dir", "out").err
    written = json.loads(Path("out/train/state.json").read_text())
    assert written == state | {"_fingerprint": written["_fingerprint"]} != state
    sizes = [len(ipc.open_stream(f"out/train/{file['filename']}").read_all()) for file in state["_data_files"]]
    assert sizes == [2, 1]
    for name in ("dataset_dict.json", "train/dataset_info.json"):
        assert Path("out", name).read_bytes() == Path("set", name).read_bytes()
    assert "4 rows read" in run("clean", "set/train", "--glob", "*.arrow").err


def test_a_listed_shard_that_is_missing_is_named(run):
    save_to_disk("set", [(1,), (2,)])
    Path("set/data-00001-of-00002.arrow").unlink()
    assert "data-00001-of-00002.arrow" in run("clean", "set", status=1).err


def test_the_cache_files_in_the_librarys_own_cache_are_no_data(run):
    save_to_disk("set", [(1, 2)])
    Path("set/state.json").unlink()
    assert "2 rows read, 2 kept" in run("clean", "set").err


def test_another_programs_state_is_no_manifest(tmp_path):
    (tmp_path / "state.json").write_text('{"step": 3}')
    oracle.write_jsonl(tmp_path / "a.jsonl", {1: "words"})
    assert str(tmp_path / "a.jsonl") in lshdb.read(tmp_path).files()


def test_the_advice_for_a_binary_file_says_that_bytes_compare_its_container(run):
    folder_with("a.bin", bytes(range(32)) * 9)
    assert "compares a file's container, and not its text" in run("clean", "in", status=1).err


def test_a_folder_that_is_only_named_like_a_log_is_read(run):
    folder_with("snapshot/snapshot-2026-01.jsonl", RECORDS)
    assert "4 rows read" in run("clean", "in").err


def test_a_cleaned_dataset_dict_lists_only_the_chosen_splits(run):
    save_to_disk("in/train", [[1]]), save_to_disk("in/test", [[2]])
    folder_with("dataset_dict.json", '{"splits": ["train", "test"]}')
    run("clean", "in", "--glob", "train/*", "--output-dir", "out")
    assert json.loads(Path("out/dataset_dict.json").read_text()) == {"splits": ["train"]}
