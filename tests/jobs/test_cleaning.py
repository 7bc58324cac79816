"""``clean``: the files that come out, and the rows that it lists, against brute force."""

import gzip
import json
import tracemalloc
from pathlib import Path

import pandas
import polars
import pyarrow
import pytest
from pyarrow import parquet
from xopen import xopen

import lshdb
from lshdb.output.atomic import atomic_file
from lshdb.settings import resolve
from tests import oracle
from tests.datasets import TABLE_FORMATS, TEXT_FORMATS, as_table, json_lines, some_records
from tests.oracle import sentence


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


@pytest.mark.parametrize("name", [*TEXT_FORMATS, *TABLE_FORMATS])
def test_the_output_is_the_input_less_the_rows_that_brute_force_drops(tmp_path, tiny_tasks, name):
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
        result, expected = lshdb.clean(root / "in", root / "out", keep=keep), expected_drops(records, keep)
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
    assert done.lines == [
        "file,row,reason,other_file,other_row,similarity,id,other_id",
        "in.jsonl,0,duplicate,in.jsonl,2,1.0,,",
    ]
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


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in --output-dir in", "lies in the source"),
        ("in --output-dir in/clean", "lies in the source"),
        ("in/a.jsonl --output-dir in", "would overwrite"),
        ("in/a.jsonl --output-dir new/../in", "would overwrite"),
        ("in --output-dir other --against other/a.jsonl", "would overwrite"),
        ("in --output-dir out -o in/a.jsonl", "would overwrite"),
        ("in --output-dir other -o other/a.jsonl", "would overwrite the cleaned file"),
        ("in --output-dir out -o out/../out/a.jsonl", "would overwrite the cleaned file"),
        ("in --output-dir nosuch://bucket/out", "Protocol not known"),
        ("in -o nosuch://bucket/list.csv", "Protocol not known"),
        ("in --output-dir out --work-dir in/work", "lies in the source"),
        ("in --output-dir out --overwrite", "goes with --collection"),
        ("in --output-dir out --text-field text --text-field bdy", 'No row has the field "bdy"'),
        ("in book.xlsx --output-dir out", "cannot be written back"),
        ("- --output-dir out", "is a pipe"),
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


@pytest.mark.parametrize("between", [",,\n", "\n\n", "id,text,note\n", '"","",""\r\n'])
@pytest.mark.parametrize("dropped", ["2,same words,b\n", '2,"same\nwords","b\r\n\nc"\n'])
def test_only_the_lines_of_a_dropped_row_leave_a_csv(run, dropped, between):
    before, after = "id,text,note\n1,same words,a\n", f"{between}3,other words,c\n"
    Path("a.csv").write_bytes(f"{before}{dropped}{after}{dropped}{between}".encode())
    assert "4 rows read, 2 kept" in run("clean", "a.csv", "--output-dir", "out").err
    assert Path("out/a.csv").read_bytes().decode() == before + after + between


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.json"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_is_known_by_its_mark_and_written_back(run, name, encoding):
    def written(records):
        return ("\ufeff" + TEXT_FORMATS[name](records).decode()).encode(encoding)

    records = [{"id": "1", "text": text, "score": 1, "note": "é"} for text in ("one 字", "one 字", "two")]
    Path(name).write_bytes(written(records))
    run("clean", name, "--output-dir", "out")
    assert Path("out", name).read_bytes() == written(records[1:])


def test_shards_use_the_text_fields_that_they_have(run):
    Path("in").mkdir()
    oracle.write_jsonl(Path("in/a.jsonl"), [{"text": sentence(1)}])
    Path("in/b.csv").write_text(f"content\n{sentence(1)}\n{sentence(2)}\n")
    parquet.write_table(pyarrow.table({"content": [sentence(2)]}), "in/c.parquet")
    assert "4 rows read, 2 kept" in run("clean", "in", "--text-field", "text", "--text-field", "content").err


def test_skip_bad_names_a_stray_file_copies_it_and_goes_on(run):
    Path("in").mkdir()
    strays = {"grades.csv": b"name,grade\nann,1\n", "old.ppt": b"?", "book.xlsx": b"?", "broken.pptx": b"?"}
    for name, content in {**strays, "a.txt": b"same words", "z.txt": b"same words"}.items():
        Path("in", name).write_bytes(content)
    done = run("clean", "in", "--output-dir", "out", "--skip-bad")
    assert all(name in done.err for name in strays)
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == {**strays, "a.txt": b"same words"}


def test_a_shard_that_breaks_off_is_never_skipped(run):
    Path("in").mkdir()
    whole = gzip.compress(json_lines([{"text": sentence(number), "score": 0} for number in range(3000)]))
    Path("in/a.jsonl.gz").write_bytes(whole[: len(whole) // 2])
    assert "to its end" in run("clean", "in", "--output-dir", "out", "--skip-bad", status=1).err


@pytest.mark.parametrize(("key", "best"), [("score", 1), ("about.rate", 0), ("Inner", 1)])
def test_only_the_key_to_keep_by_is_read(db, key, best):
    audio = bytes(7 << 20)
    rows = [
        {"text": "same", "score": at, "about": {"rate": -at, "bytes": audio}, "metadata": {"inner": at}}
        for at in (0, 1)
    ]
    assert [row.other_row for row in db.clean(rows, keep=f"max:{key}", collection="seen")] == [best]
    assert len(db["seen"]) == 1


def test_the_set_of_many_exact_copies_is_held_once(db):
    rows = [{"text": sentence(1, 4000)}] * 1500 + [{"text": sentence(1, 4001)}]
    tracemalloc.start()
    result = db.clean(rows, keep="longest")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ({row.other_row for row in result}, result.kept) == ({1500}, 1)
    assert peak < 3 * 1500 * 4000 * 4


def test_too_many_rows_are_refused(db, monkeypatch):
    monkeypatch.setattr("lshdb.limits.ROWS_CLEANED", 2)
    with pytest.raises(lshdb.UsageError, match="limit of 2 rows"):
        db.clean([{"text": "words"}] * 3)


def test_the_list_may_lie_in_the_output_folder_that_the_run_makes(run):
    run("clean", oracle.write_jsonl(Path("a.jsonl"), {1: "words", 2: "words"}), "--output-dir", "o", "-o", "o/list.csv")
    assert Path("o/list.csv").read_text().splitlines()[1] == "a.jsonl,1,duplicate,a.jsonl,0,1.0,2,1"
