"""``clean``: the files that come out, and the rows that it lists, against brute force."""

import csv
import gzip
import io
import json
import random
import re
import shutil
import signal
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pandas
import polars
import pyarrow
import pytest
from pyarrow import feather, ipc, parquet
from xopen import xopen

import lshdb
from lshdb.jobs.cleaning import ledger
from lshdb.output.atomic import atomic_file
from lshdb.settings import resolve
from tests import oracle
from tests.oracle import sentence
from tests.servers import eventually


def some_records(seed, count=90):
    """Overlapping ranges form chains. Every id is the same, since ids do not matter."""
    generator = random.Random(seed)
    starts = [generator.randrange(5) * 100 + generator.randrange(9) for _ in range(count)]
    words = [range(start, start + generator.choice([0, 2, 20, 21, 22])) for start in starts]
    return [
        {"id": "1", "text": "\n".join(f"w{word}" for word in some), "score": generator.randrange(12), "note": 'é, "x"'}
        for some in words
    ]


def expected_drops(records, keep):
    sets = {at: [int(word[1:]) for word in record["text"].split()] for at, record in enumerate(records)}
    merit = {
        "oldest": lambda at: 0,
        "newest": lambda at: -at,
        "longest": lambda at: -len(records[at]["text"]),
        "max:score": lambda at: -records[at]["score"],
    }[keep]
    pairs = oracle.findable_pairs(sets, resolve({}))
    dropped = oracle.greedy_duplicates(pairs, sorted(sets, key=merit))
    return {at: (other, pairs[min(at, other), max(at, other)]) for at, other in dropped.items()}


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


@pytest.mark.parametrize("name", [*TEXT_FORMATS, *TABLE_FORMATS])
def test_the_output_is_the_input_less_the_rows_that_brute_force_drops(db, tmp_path, monkeypatch, name):
    monkeypatch.setattr("lshdb.spool._BYTES_IN_MEMORY", 2000)
    monkeypatch.setattr("lshdb.jobs.pipeline.intake._FIRST_PAGE", 8)
    monkeypatch.setattr(ledger, "_POSTINGS_AT_A_TIME", 100)
    monkeypatch.setattr(ledger, "_SHINGLES_AT_A_TIME", 500)
    for keep in ("oldest", "newest", "longest", "max:score"):
        records = some_records(name + keep)
        records += [record for record in records if record["text"]][:5]
        bounds, root = {"day=1": (0, 40), "day=2": (40, 40), "day=3/x=a": (40, 90), "day=4": (90, 95)}, tmp_path / keep
        for folder, (start, end) in bounds.items():
            (path := root / "in" / folder / name).parent.mkdir(parents=True)
            if name in TABLE_FORMATS:
                TABLE_FORMATS[name][0](as_table(records[start:end]), str(path))
            else:
                with atomic_file(path) as file:
                    file.write(TEXT_FORMATS[name](records[start:end]))
        before = {path: path.read_bytes() for path in (root / "in").rglob(name)}
        result, expected = db.clean(root / "in", root / "out", keep=keep), expected_drops(records, keep)
        first = {str(root / "in" / folder / name): start for folder, (start, _) in bounds.items()}
        assert {first[r.file] + r.row: (first[r.other_file] + r.other_row, r.similarity) for r in result} == expected
        assert (result.read, result.duplicates, result.kept) == (95, len(expected), 95 - len(expected))
        for folder, (start, end) in bounds.items():
            kept, path = [records[at] for at in range(start, end) if at not in expected], root / "out" / folder / name
            if name in TABLE_FORMATS:
                read = TABLE_FORMATS[name][1]
                if "parquet" in name:
                    read = lambda path: parquet.ParquetFile(path).read()  # noqa: E731
                    groups = parquet.read_metadata(path).to_dict()["row_groups"]
                    assert {column["compression"] for group in groups for column in group["columns"]} <= {"ZSTD"}
                assert read(str(path)).to_pylist() == as_table(kept).to_pylist()
                assert read(str(path)).schema.equals(read(str(root / "in" / folder / name)).schema, check_metadata=True)
            else:
                with xopen(path, "rb", threads=0) as file:
                    written = file.read()
                assert written == TEXT_FORMATS[name](kept) or (not kept and json.loads(written) == [])
                assert (
                    path.read_bytes()[:2] == before[root / "in" / folder / name][:2] or not kept or name.count(".") == 1
                )
        assert before == {path: path.read_bytes() for path in before}
        assert len([path for path in (root / "out").rglob("*") if path.is_file()]) == 4
    assert db.list() == []


@pytest.mark.parametrize("encoding", ["utf-16-be", "cp1252"])
def test_lines_keep_their_encoding_blank_lines_and_bad_records(run, tmp_path, encoding):
    lines = [
        "\ufeff" * (encoding != "cp1252") + '{"text": "é a"}\r',
        "\r\n",
        "not json\n",
        '{"text": "É a"}\n',
        '{"text": "b"}',
    ]
    Path("in.jsonl").write_bytes("".join(lines).encode(encoding))
    options = ["in.jsonl", "--output-dir", "out", "--encoding", encoding.removesuffix("-be"), "--keep", "newest"]
    assert "line 3" in run("clean", *options, status=1).err
    assert list(Path("out").iterdir()) == []
    done = run("clean", *options, "--skip-bad")
    assert done.lines == ["file,row,reason,other_file,other_row,similarity", "in.jsonl,0,duplicate,in.jsonl,2,1.0"]
    assert "4 rows read, 3 kept; 1 dropped as duplicates and 0 as contaminated. 1 bad" in done.err
    assert Path("out/in.jsonl").read_bytes().decode(encoding) == lines[0].partition("{")[0] + "".join(lines[1:])


def test_a_folder_of_documents_and_a_scope(db, tmp_path):
    (tmp_path / "in").mkdir()
    for name, words in {"a.txt": 40, "b.txt": 41, "c.md": 3}.items():
        (tmp_path / "in" / name).write_text(sentence(1, words))
    for keep, names in [("oldest", ["a.txt", "c.md"]), ("longest", ["b.txt", "c.md"])]:
        db.clean(tmp_path / "in", tmp_path / "out", keep=keep)
        assert sorted(path.name for path in (tmp_path / "out").iterdir()) == names
    assert db.clean([{"text": "words", "tenant": tenant} for tenant in (1, 2, "1")], scope="tenant").positions == [2]


@pytest.mark.parametrize("make", [pandas.DataFrame, polars.DataFrame, pyarrow.Table.from_pylist, iter])
def test_a_table_in_memory_gives_positions(db, make):
    records = some_records(1)
    table = make([{"body": record["text"], "score": record["score"]} for record in records])
    assert db.clean(table, text_field="body", keep="max:score").positions == sorted(
        expected_drops(records, "max:score")
    )


QUESTIONS = [
    "Who's the author of Moby-Dick, then?",
    "What is 12 + 30 ?",
    "태양계에서 가장 큰 행성은 무엇인지 고르시오.",
    "太阳系中最大的行星是哪一颗行星？",
    "ดาวเคราะห์ดวงใดใหญ่ที่สุดในระบบสุริยะ",
    sentence("long", 60),
    "Yes no",
    "?!",
]


def test_a_row_that_contains_a_record_of_a_benchmark_is_dropped(run, db, monkeypatch):
    monkeypatch.setattr("lshdb.sketch.passages.contamination.PIECE", 5000)
    long = QUESTIONS[5].split()
    planted = [
        *((text, at) for at, text in enumerate(QUESTIONS[:6])),
        *((re.sub(r"[^\w\s]", by, QUESTIONS[0].upper()), 0) for by in ("", " ")),
        (" ".join(long[20:33]), 5),
        (f"{sentence('pad', 3000)} {QUESTIONS[1]}", 1),
        *((text, None) for text in (" ".join(long[20:32]), "What is 12 + 300?", "Who's the author of", "Yes no ?!")),
    ]
    rows = {at: f"{sentence(at)} {text} {sentence(-at - 1)}" for at, (text, _) in enumerate(planted)}
    oracle.write_jsonl(Path("in.jsonl"), rows | {"copy": rows[0].replace("author", "x")})
    oracle.write_jsonl(Path("test.jsonl"), [{"question": text} for text in QUESTIONS])
    Path("test.txt").write_text("\n".join(QUESTIONS))
    assert "--against-field" in run("clean", "in.jsonl", "--against", "test.jsonl", status=1).err
    for options in (["test.jsonl", "--against-field", "question"], ["test.txt"]):
        done = run("clean", "in.jsonl", "--output-dir", "out", "--against", *options, "--format", "jsonl")
        found = list(map(json.loads, done.lines))
        assert {row["row"]: row["other_row"] for row in found} == {
            at: n for at, (_, n) in enumerate(planted) if n is not None
        }
        assert {(row["reason"], row["other_file"]) for row in found} == {("contaminated", options[0])}
        assert [round(row["similarity"], 1) for row in found] == [1] * 8 + [0.2, 1]
        assert 'row 6: "Yes no"' in done.err
    result = db.clean("in.jsonl", against=[{"text": text} for text in QUESTIONS])
    assert (result.contaminated, result.too_short) == (10, [(None, 6, "Yes no"), (None, 7, "?!")])


def test_a_template_in_every_record_contaminates_nothing(db):
    prompt = sentence("prompt", 20)
    rows = [{"text": f"{prompt} {sentence(number)}"} for number in range(3)]
    questions = [{"text": f"{prompt} {sentence(1, 8)}"}]
    assert db.clean(rows, against=questions).positions == [0, 1, 2]
    assert db.clean(rows, against=questions, template=prompt).positions == [1]


def test_a_collection_remembers_and_a_repeat_gives_the_same_files(db, tmp_path):
    batches, path = [some_records(seed) for seed in (1, 2)], tmp_path / "batch.jsonl.gz"
    expected, outputs = expected_drops(batches[0] + batches[1], "oldest"), []
    for day in (0, 0, 1, 1, 0):
        path.write_bytes(gzip.compress(json_lines(batches[day]), mtime=0))
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        result = db.clean(path, tmp_path / "out", collection="seen")
        assert {row.row + 90 * day for row in result} == {at for at in expected if at // 90 == day}
        outputs.append((tmp_path / "out" / path.name).read_bytes())
        if day:
            earlier = {row.row + 90: row.other_row for row in result if row.other_file == path.name}
            assert earlier == {at: other for at, (other, _) in expected.items() if other < 90 <= at} != {}
    assert outputs[0] == outputs[1] == outputs[4] != outputs[2] == outputs[3]
    assert (len(db["seen"]), list(db["seen"].pairs())) == (180 - len(expected), [])
    db.clean(path, collection="seen", keep="newest")
    assert list(db["seen"].pairs()) == db.check() == []


def test_a_killed_run_leaves_whole_shards_and_the_same_command_finishes_it(db, spawn, tmp_path):
    (source := tmp_path / "in").mkdir()
    for number in range(12):
        with xopen(source / f"{number}.jsonl.xz", "wb", threads=0, compresslevel=1) as file:
            file.write(json_lines([{"text": sentence(f"{number}-{at // 2}"), "score": 0} for at in range(600)]))
    arguments = ("clean", source, "--output-dir", tmp_path / "out", "--collection", "seen", "-o", tmp_path / "list.csv")
    process = spawn(*arguments)
    eventually(lambda: process.poll() is not None or any((tmp_path / "out").glob("*.xz")))
    process.send_signal(signal.SIGKILL)
    process.wait()
    so_far = {path: path.read_bytes() for path in (tmp_path / "out").glob("*.xz")}
    assert spawn(*arguments).wait() == 0
    assert so_far == {path: path.read_bytes() for path in so_far} != {}
    assert (len(list((tmp_path / "out").iterdir())), len(db["seen"])) == (12, 3600)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in --output-dir in", "lies in the source"),
        ("in --output-dir in/clean", "lies in the source"),
        ("in/a.jsonl --output-dir in", "would overwrite"),
        ("in --output-dir other --against other/a.jsonl", "would overwrite"),
        ("in --output-dir out -o in/a.jsonl", "would overwrite"),
        ("in book.xlsx --output-dir out", "cannot be written back"),
        ("- --output-dir out", "is a pipe"),
        ("in --output-dir out --item-field text", "cannot be written back"),
        ("in --output-dir out --keep min:scor", "keys are id, score"),
        ("in --output-dir out --against empty.jsonl", "has no record"),
        ("in --output-dir out --unit byte --against other", "unit of text"),
    ],
)
def test_what_is_refused_writes_nothing(run, arguments, message):
    for folder in ("in", "other"):
        Path(folder).mkdir()
        oracle.write_jsonl(Path(folder, "a.jsonl"), [{"id": 1, "text": "words", "score": 1}] * 2)
    for name in ("book.xlsx", "empty.jsonl"):
        Path(name).touch()
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert message in run("clean", *arguments.split(), status=2).err
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_a_source_that_changes_meanwhile_is_not_written(db, tmp_path):
    path = oracle.write_jsonl(tmp_path / "a.jsonl", {1: "words", 2: "words"})
    with pytest.raises(lshdb.LshdbError, match="changed while"):
        db.clean(path, tmp_path / "out", progress=lambda *_: oracle.write_jsonl(path, {3: "other", 1: "words", 2: "x"}))
    assert list((tmp_path / "out").iterdir()) == []


def test_a_batch_never_overwrites_an_earlier_one_of_the_same_name(run, tmp_path):
    for day in (1, 2):
        (tmp_path / f"day{day}").mkdir()
        oracle.write_jsonl(tmp_path / f"day{day}" / "part.jsonl", {"a": sentence(0), "b": sentence(day)})
    assert "--output-dir" in run("clean", "day1", "--collection", "seen", status=2).err
    for _ in range(2):
        run("clean", "day1", "--collection", "seen", "--output-dir", "out")
    assert "earlier run" in run("clean", "day2", "--collection", "seen", "--output-dir", "out", status=2).err
    assert (tmp_path / "out" / "part.jsonl").read_bytes() == (tmp_path / "day1" / "part.jsonl").read_bytes()
    assert len(run("clean", "day2", "--collection", "seen", "--output-dir", "out2").lines) == 2


def test_a_question_is_found_from_a_folder_and_beside_its_answer(db, tmp_path):
    question = "Which planet is closest to the sun?"
    rows = [sentence(1), f"{sentence(2)} {question} {sentence(3)}"]
    (tmp_path / "questions.txt").write_text(f"How many legs does a spider have?\n{question}\n")
    assert db.clean(list(enumerate(rows)), against=tmp_path).positions == [1]
    answered = [{"question": question, "answer": "It is Mercury"}]
    assert db.clean(list(enumerate(rows)), against=answered, against_field=["question", "answer"]).positions == [1]
