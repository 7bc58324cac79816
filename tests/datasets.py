"""Small data sets in every format, for the tests of ``clean``."""

import csv
import gzip
import io
import json
import random
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow
from pyarrow import feather, ipc, parquet

_WHEN = ["2019", "2021", "2020-06-01", "2021-03-04", "7", "3000.5", "unknown", ""]


def some_records(seed, count=90):
    """Overlapping ranges form chains. Every id is the same, since ids do not matter."""
    generator = random.Random(seed)
    starts = [generator.randrange(5) * 100 + generator.randrange(9) for _ in range(count)]
    words = [range(start, start + generator.choice([0, 2, 20, 21, 22])) for start in starts]
    return [
        {"id": "1", "text": "\n".join(f"w{word}" for word in some), "score": generator.randrange(12), "note": 'é, "x"'}
        for some in words
    ]


def csv_bytes(records, mark=",", encoding="utf-8", title=""):
    csv.writer(text := io.StringIO(), delimiter=mark).writerows(
        [["ID", "Text", "score", "note"], *map(dict.values, records)]
    )
    return (title + text.getvalue()).encode(encoding)


def json_lines(records, end="\n"):
    return "".join(json.dumps(record, ensure_ascii=record["score"] > 5) + end for record in records).encode()


TEXT_FORMATS = {
    "a.jsonl": json_lines,
    "a.ndjson": lambda records: b"\xef\xbb\xbf" + json_lines(records, " \r\n"),
    "a.jsonl.gz": json_lines,
    "a.jsonl.zst": json_lines,
    "a.csv": csv_bytes,
    "b.csv.bz2": lambda records: csv_bytes(records, ";", "utf-8-sig", "My table\n\n"),
    "a.tsv.xz": lambda records: csv_bytes(records, "\t"),
    "a.json": lambda records: ("[" + ",".join("\n " + json.dumps(record) for record in records) + "\n]\n").encode(),
}
SCHEMA = pyarrow.schema(
    [("id", pyarrow.dictionary(pyarrow.int8(), pyarrow.string())), ("text", pyarrow.large_string()),
     pyarrow.field("score", pyarrow.uint8(), nullable=False, metadata={"unit": "points"}), ("note", pyarrow.string()),
     ("at", pyarrow.timestamp("ns", "UTC")), ("prices", pyarrow.list_(pyarrow.decimal128(5, 2)))],
    metadata={"made by": "a test"},
)  # fmt: skip


def as_table(records):
    more = {"at": datetime(2026, 1, 1, tzinfo=UTC), "prices": [Decimal("1.50")]}
    return pyarrow.Table.from_pylist([record | more for record in records], SCHEMA)


def write_stream(table, path):
    with ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 7)


TABLE_FORMATS = {
    "a.parquet": (lambda table, path: parquet.write_table(table, path, 7, compression="zstd"), parquet.read_table),
    "a.feather": (lambda table, path: feather.write_feather(table, path, chunksize=7), feather.read_table),
    "a.arrow": (write_stream, lambda path: ipc.open_stream(path).read_all()),
}


def some_rows(seed, count):
    """Overlapping ranges of words form chains of near-copies, with many exact copies among them."""
    generator = random.Random(seed)
    rows = []
    for _ in range(count):
        start = generator.randrange(seed % 3, seed % 3 + 12) * 100 + generator.randrange(5)
        words = range(start, start + generator.choice([0, 20, 20, 20, 22]))
        text = " ".join(f"w{word}" for word in words) + generator.choice(["", "", "!", "\n"])
        rows.append({"text": text, "tenant": generator.choice("ab"), "when": generator.choice(_WHEN)})
    return rows


def write_data_set(folder, seed=0):
    """Beside the folder goes ``test.txt``, a benchmark that some rows contain."""
    folder = Path(folder)
    (folder / "small").mkdir(parents=True)
    rows = some_rows(seed, 400)

    def lines(rows):
        return "".join(json.dumps(row) + "\n" for row in rows)

    (folder / "a.jsonl").write_text(lines(rows[:160]))
    (folder / "b.jsonl.gz").write_bytes(gzip.compress(lines(rows[160:200]).encode()))
    (folder / "c.jsonl").touch()
    parquet.write_table(pyarrow.Table.from_pylist(rows[200:330]), folder / "d.parquet", row_group_size=90)
    with open(folder / "e.csv", "w", newline="") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows[330:370])])
    for number in range(370, 400, 2):
        (folder / "small" / f"{number}.jsonl").write_text(lines(rows[number : number + 2]))
    (folder.parent / "test.txt").write_text(" ".join(f"w{word}" for word in range(310, 322)))


def contents(folder):
    """Each file's bytes, by its name within the folder."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
