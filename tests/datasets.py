"""A small data set of many shapes, for the tests that run ``clean`` in different ways."""

import csv
import gzip
import json
import random
from pathlib import Path

import pyarrow
from pyarrow import parquet

_WHEN = ["2019", "2021", "2020-06-01", "2021-03-04", "7", "3000.5", "unknown", ""]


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
