"""``clean --collection``: a batch is known by where its output went, and no remembered row is ever lost."""

import gzip
import json
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from xopen import xopen

import lshdb
from tests import oracle
from tests.jobs.test_cleaning import expected_drops, json_lines, some_records
from tests.oracle import sentence
from tests.servers import eventually, postgres
from tests.sources.test_kinds import save_to_disk


def shard(path, *numbers):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return oracle.write_jsonl(Path(path), [{"text": sentence(number)} for number in numbers])


def numbers_in(path):
    known = {sentence(number): number for number in range(20)}
    return [known[json.loads(line)["text"]] for line in Path(path).read_text().splitlines()]


def remembered(db):
    known = {sentence(number): number for number in range(20)}
    return sorted(known[document.text] for document in db["seen"])


@pytest.fixture
def clean(run):
    def invoke(source, folder, *options, status=0):
        return run("clean", source, "--output-dir", folder, "--collection", "seen", *options, status=status)

    return invoke


def test_a_collection_remembers_and_a_repeat_gives_the_same_files(db, tmp_path):
    batches, path = [some_records(seed) for seed in (1, 2)], tmp_path / "batch.jsonl.gz"
    expected, outputs = expected_drops(batches[0] + batches[1], "oldest"), []
    first_output = [at for at in range(90) if at not in expected]
    for day in (0, 0, 1, 1, 0):
        path.write_bytes(gzip.compress(json_lines(batches[day]), mtime=0))
        shutil.rmtree(folder := tmp_path / f"out{day}", ignore_errors=True)
        result = db.clean(path, folder, collection="seen")
        assert {row.row + 90 * day for row in result} == {at for at in expected if at // 90 == day}
        outputs.append((folder / path.name).read_bytes())
        if day:
            earlier = {row.row + 90: first_output[row.other_row] for row in result if "out0" in row.other_file}
            assert earlier == {at: other for at, (other, _) in expected.items() if other < 90 <= at} != {}
    assert outputs[0] == outputs[1] == outputs[4] != outputs[2] == outputs[3]
    assert (len(db["seen"]), list(db["seen"].pairs())) == (180 - len(expected), [])
    db.clean(path, folder, collection="seen", keep="newest")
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


def test_cleaning_the_folder_above_leaves_an_earlier_output_as_it_was(clean, db):
    shard("crawl/jan/0.jsonl", 1, 2, 1)
    clean("crawl/jan", "out/jan")
    shard("crawl/feb/0.jsonl", 2, 3)  # which is read first
    Path("link").symlink_to("out")
    for folder in ("out", "link"):
        clean("crawl", folder)
        assert (numbers_in("out/jan/0.jsonl"), numbers_in("out/feb/0.jsonl")) == ([1, 2], [3])
    assert remembered(db) == [1, 2, 3]


def test_an_unchanged_shard_that_goes_to_another_output_is_a_new_batch(clean, tmp_path):
    for month in ("jan", "feb"):
        shard(f"{month}/part-0.jsonl", 1, 1, 2)
        done = clean(month, f"out/{month}")
    assert numbers_in("out/feb/part-0.jsonl") == []
    assert done.lines[-1] == f"feb/part-0.jsonl,2,duplicate,{tmp_path}/out/jan/part-0.jsonl,1,1.0,,"


@pytest.mark.parametrize("output_is_gone", [False, True])
def test_a_corrected_shard_replaces_its_output_only_with_overwrite(clean, db, output_is_gone):
    clean(shard("a.jsonl", 1, 2, 3), "out")
    if output_is_gone:
        shutil.rmtree("out")
    assert "--overwrite" in clean(shard("a.jsonl", 2, 4), "out", status=2).err
    assert remembered(db) == [1, 2, 3]
    assert output_is_gone or numbers_in("out/a.jsonl") == [1, 2, 3]
    clean("a.jsonl", "out", "--overwrite")
    assert numbers_in("out/a.jsonl") == remembered(db) == [2, 4]


def test_an_output_that_has_been_moved_is_still_known(clean, db):
    clean(shard("a.jsonl", 1, 2, 1), "out")
    Path("out").rename("moved")
    assert "--overwrite" in clean(shard("other/a.jsonl", 2, 3), "moved", status=2).err
    clean("a.jsonl", "moved")
    assert numbers_in("moved/a.jsonl") == remembered(db) == [1, 2]


def test_a_file_that_holds_nothing_remembered_is_replaced(clean):
    clean(shard("a.jsonl", 1), "out")
    shard("out/b.jsonl", 5)
    clean(shard("b.jsonl", 1, 2), "out")
    assert numbers_in("out/b.jsonl") == [2]


def test_a_repeat_with_a_benchmark_forgets_the_rows_that_it_drops(clean, db):
    clean(shard("a.jsonl", 1, 2, 3), "out")
    clean("a.jsonl", "out", "--against", shard("test.jsonl", 1))
    assert numbers_in("out/a.jsonl") == remembered(db) == [2, 3]


def test_a_failure_while_overwriting_leaves_nothing_remembered_that_no_file_holds(clean, db, monkeypatch):
    clean(shard("a.jsonl", 1, 2), "out")

    def fail(*_):
        raise lshdb.LshdbError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr("lshdb.jobs.cleaning.stages.rewriting.writing.write_manifests", fail)
        clean(shard("a.jsonl", 2, 3), "out", "--overwrite", status=1)
    assert set(remembered(db)) <= set(numbers_in("out/a.jsonl"))
    clean("a.jsonl", "out")
    assert numbers_in("out/a.jsonl") == remembered(db) == [2, 3]


def test_the_list_never_replaces_an_earlier_output(clean):
    clean(shard("a.jsonl", 1), "out")
    assert "an earlier run wrote" in clean(shard("b.jsonl", 2), "out", "-o", "out/a.jsonl", status=2).err
    assert numbers_in("out/a.jsonl") == [1]


def test_a_dropped_collection_forgets_its_outputs(clean, db):
    clean(shard("a.jsonl", 1), "out")
    db.drop("seen")
    clean(shard("a.jsonl", 2), "out")
    assert numbers_in("out/a.jsonl") == [2]


def test_a_table_in_memory_may_be_cleaned_again(db):
    days = [[{"text": sentence(number)} for number in numbers] for numbers in [(1, 1, 2), (2, 3)]]
    assert [db.clean(days[day], collection="seen").positions for day in (0, 0, 1, 1)] == [[1], [1], [0], [0]]


def test_the_second_of_two_runs_at_once_waits(url, tmp_path, caplog):
    first_has_begun, first_may_go_on = threading.Event(), threading.Event()

    def pause(*_):
        first_has_begun.set()
        first_may_go_on.wait(30)

    def clean(name, numbers, progress):
        with lshdb.connect(url, max_connections=4) as db:
            return db.clean(shard(tmp_path / name, *numbers), tmp_path / "out", collection="seen", progress=progress)

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(clean, "a.jsonl", (1, 2), pause)
        first_has_begun.wait(30)
        second = pool.submit(clean, "b.jsonl", (2, 3), None)
        eventually(lambda: "Waiting for another run" in caplog.text or second.done())
        first_may_go_on.set()
        assert (first.result().positions, second.result().positions) == ([], [0])


@pytest.mark.parametrize("now_read_too", ["", " more"])
def test_what_release_0_2_remembered_is_neither_lost_nor_kept_twice(empty_url, run, now_read_too):
    """In that release, ``clean jan --output-dir out --collection seen`` had read the sentences 1, 2 and 1."""
    fixtures = Path(__file__).parents[1] / "fixtures"
    postgres("pg_restore", "--no-owner", "--exit-on-error", "-d", empty_url, fixtures / "0.2.0.remembered")
    shard("jan/0.jsonl", 1, 2, 1), shard("out/0.jsonl"), shard("feb/0.jsonl", 2, 3)
    oracle.write_jsonl(Path("out/0.jsonl"), [{"text": sentence(number) + now_read_too} for number in (1, 2)])
    run("--db", empty_url, "migrate")
    command = ["--db", empty_url, "clean", "--collection", "seen", "--output-dir"]
    assert "--overwrite" in run(*command, "out", "feb", status=2).err
    assert run(*command, "out/feb", "feb").lines[1] == "feb/0.jsonl,0,duplicate,0.jsonl,1,1.0,,"
    run(*command, "out", "jan")
    with lshdb.connect(empty_url) as db:
        assert (numbers_in("out/0.jsonl"), remembered(db)) == ([1, 2], [1, 2, 3])


def test_overwrite_leaves_the_output_of_an_unchanged_shard_as_it_was(clean):
    shard("crawl/jan/0.jsonl", 1, 2), shard("crawl/feb/0.jsonl", 1, 2, 3)
    clean("crawl/jan", "out/jan"), clean("crawl", "out")
    shard("crawl/feb/0.jsonl", 1, 2, 3, 4)
    clean("crawl", "out", "--overwrite")
    assert (numbers_in("out/jan/0.jsonl"), numbers_in("out/feb/0.jsonl")) == ([1, 2], [3, 4])


def test_a_saved_data_set_is_one_output_whatever_its_shards_are_named(clean, db):
    save_to_disk("first", [[1, 2]]), save_to_disk("second", [[1, 2], [3]])
    clean("first", "out")
    assert "--overwrite" in clean("second", "out", status=2).err
    assert "3 rows read, 3 kept" in clean("second", "out", "--overwrite").err
    assert remembered(db) == [1, 2, 3]
