"""Parquet's values and types come out as they went in, and its rows are read in flat memory."""

import gzip
from datetime import datetime
from pathlib import Path

import pyarrow
import pytest
from pyarrow import ipc, parquet

import lshdb
from lshdb.sources.base import stop
from lshdb.sources.tables import arrow_values
from lshdb.sources.tables import parquet as reader

CASES = Path(__file__).parents[1] / "cases" / "parquet-types"
TEXTS = ["same words", "same words", "other words"]


def write_int96(times):
    table = pyarrow.table({"id": ["a", "b", "c"], "text": TEXTS, **times})
    parquet.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    return table


@pytest.mark.parametrize("nest", [lambda time: time, lambda time: [{"at": time}]], ids=["plain", "nested"])
def test_sparks_times_keep_a_far_year(run, db, nest):
    table = write_int96({"until": [nest(datetime(year, 12, 31)) for year in (9999, 2026, 1)]})
    run("clean", "a.parquet", "--output-dir", "out")
    written = parquet.ParquetFile("out/a.parquet", coerce_int96_timestamp_unit="us")
    assert written.read().to_pylist() == table.take([0, 2]).to_pylist()
    assert written.schema.column(2).physical_type == "INT96"
    run("add", "c", "a.parquet", "--skip-duplicates", "--kept", "kept.parquet")
    assert db["c"]["a"].metadata == {"until": nest("9999-12-31T00:00:00")}
    assert parquet.read_table("kept.parquet").to_pylist() == table.take([0, 2]).to_pylist()


def test_hives_times_keep_their_nanoseconds_or_are_refused(run):
    times = {"at": pyarrow.array([-1, 2, 1_700_000_000_123_456_789], pyarrow.timestamp("ns"))}
    table = write_int96(times)
    run("clean", "a.parquet", "--output-dir", "out")
    assert parquet.read_table("out/a.parquet").equals(table.take([0, 2]))
    write_int96(times | {"until": [datetime(9999, 12, 31)] * 3})
    assert "Round them to microseconds" in run("clean", "a.parquet", "--output-dir", "out", status=1).err


def test_a_time_with_its_zone_and_another_programs_metadata_stay(run):
    table = pyarrow.table({"text": TEXTS, "at": pyarrow.array([1, 2, 3], pyarrow.time64("us"))})
    with parquet.ParquetWriter("a.parquet", table.schema, write_time_adjusted_to_utc=True) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"geo": '{"primary_column": "shape"}'})
    run("clean", "a.parquet", "--output-dir", "out")
    before, after = map(parquet.read_metadata, ["a.parquet", "out/a.parquet"])
    assert (after.num_rows, after.metadata) == (2, before.metadata)
    assert after.schema.equals(before.schema)


@pytest.mark.parametrize("kind", ["Interval", "Geometry"])
def test_a_type_that_cannot_be_written_is_refused_by_its_column(run, kind):
    path = CASES / f"{kind.lower()}.parquet"
    for command in (["clean", path, "--output-dir", "out"], ["add", "c", path, "--skip-duplicates", "--kept", "k.pq"]):
        assert f'the column "value" would lose its type, {kind}' in run(*command, status=2).err
    assert list(Path().iterdir()) == []
    assert "1 dropped" in run("clean", path).err


@pytest.mark.parametrize("wrap", [bytes, gzip.compress])
@pytest.mark.parametrize("rows", [[0, 1, 2], [0, 2]])
def test_parquet_named_as_compressed_comes_out_as_parquet(run, wrap, rows):
    parquet.write_table(pyarrow.table({"text": TEXTS}).take(rows), "a.parquet", compression="gzip")
    Path("a.parquet.gz").write_bytes(wrap(Path("a.parquet").read_bytes()))
    run("clean", "a.parquet.gz", "--output-dir", "out")
    run("add", "c", "out/a.parquet.gz", "--skip-duplicates", "--kept", "kept.parquet.zst")
    run("export", "c", "-o", "export.parquet.gz")
    for name in ("out/a.parquet.gz", "kept.parquet.zst", "export.parquet.gz"):
        assert parquet.read_table(name)["text"].to_pylist() == TEXTS[1:]
        assert "2 rows read" in run("clean", name).err


def write_stream(table, path):
    with ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table)


COPIES = pyarrow.DictionaryArray.from_arrays(pyarrow.array([0] + [1] * 999, "int32"), ["short", "long " * 40_000])
PACKED = {
    "dictionary.parquet": lambda path: parquet.write_table(pyarrow.table({"text": COPIES}), path, store_schema=False),
    "categories.parquet": lambda path: parquet.write_table(pyarrow.table({"text": COPIES}), path),
    "deltas.parquet": lambda path: parquet.write_table(
        pyarrow.table({"text": COPIES.cast("string")}), path, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"
    ),
    "categories.arrow": lambda path: write_stream(pyarrow.table({"text": COPIES}), path),
}


@pytest.mark.parametrize("name", PACKED)
def test_copies_that_a_file_stores_once_are_unpacked_a_few_at_a_time(tmp_path, monkeypatch, name):
    PACKED[name](str(tmp_path / name))
    sizes, unpack = [], arrow_values.arrow_records
    for module in (reader, arrow_values):
        monkeypatch.setattr(module, "arrow_records", lambda batch: sizes.append(len(batch)) or unpack(batch))
    assert sum(1 for _ in lshdb.read(tmp_path / name).entries("word", stop)) == 1000
    assert max(sizes) * 200_000 < 40e6
