"""``clean`` gives the same files and the same errors however its work is shared out, and goes on after a kill."""

import gzip
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow
import pytest
from pyarrow import parquet

import lshdb
from lshdb.jobs.tasks import running
from tests import oracle
from tests.datasets import contents, write_data_set
from tests.oracle import sentence
from tests.servers import eventually

HOW = [
    {},
    {"keep": "newest", "scope": "tenant"},
    {"keep": "longest", "against": "test.txt"},
    {"keep": "max:when"},
    {"keep": "min:when", "threshold": 0.5},
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tasks_run(monkeypatch):
    """The stage and the number of each task that this process runs."""
    names = []
    run = running._run

    def noting(task, *arguments):
        run(task, *arguments)
        names.append(task.name)

    monkeypatch.setattr(running, "_run", noting)
    return names


def workers_of(process):
    def is_worker(child):
        with suppress(psutil.NoSuchProcess):
            return "popen_loky" in " ".join(child.cmdline())

    return list(filter(is_worker, process.children()))


def stop_at(stage, fraction=0.7):
    def status(status):
        if status.stage == stage and status.bytes_done >= fraction * status.bytes:
            raise KeyboardInterrupt

    return status


@pytest.mark.parametrize("how", HOW, ids=str)
def test_the_output_is_the_same_however_the_work_is_cut_up(request, how):
    write_data_set("in")
    whole = lshdb.clean("in", "whole", **how)
    assert 20 < whole.duplicates < whole.read - 20
    assert bool(whole.contaminated) == ("against" in how)
    request.getfixturevalue("tiny_tasks")
    with ThreadPoolExecutor(3) as threads:
        for name, where in {"one": {}, "threads": {"executor": threads, "workers": 7}, "two": {"workers": 2}}.items():
            assert list(lshdb.clean("in", name, **how, **where)) == list(whole)
            assert contents(name) == contents("whole")
    assert workers_of(psutil.Process()) == []


def test_a_collection_gives_the_same_output_however_the_work_is_cut_up(db, request):
    write_data_set("in", seed=1)
    write_data_set("later", seed=2)

    def two_batches(name, **where):
        results = [db.clean(batch, f"{name}/{batch}", collection=name, **where) for batch in ("in", "later", "later")]
        assert results[1].positions == results[2].positions
        return [[row._replace(other_file=Path(row.other_file).parts[-2:]) for row in result] for result in results]

    expected = two_batches("whole")
    assert {row.other_file[0] for row in expected[1]} >= {"in", "later"}
    request.getfixturevalue("tiny_tasks")
    assert two_batches("two", workers=2) == expected
    assert contents("two") == contents("whole")


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_one_large_file_is_shared_among_the_workers(tiny_tasks, tasks_run, name):
    rows = [{"text": sentence(number % 150)} for number in range(200)]
    oracle.write_jsonl(Path("a.jsonl"), rows)
    parquet.write_table(pyarrow.Table.from_pylist(rows), "a.parquet")
    with ThreadPoolExecutor(2) as threads:
        assert lshdb.clean(name, "out", executor=threads, workers=4).positions == list(range(150, 200))
    assert sum(task.startswith("sketch") for task in tasks_run) >= 4


def test_an_error_in_a_worker_names_its_file_and_line_and_the_first_one_is_raised(run, tiny_tasks):
    Path("in").mkdir()
    lines = [json.dumps({"text": sentence(number)}) + "\r\n" * (1 + number % 2) for number in range(100)]
    lines[60] = "not json\n"
    lines[90] = '{"body": "no text"}\r\n'
    Path("in/a.jsonl").write_text("".join(lines), newline="")
    Path("in/b.jsonl").write_text('{"text": "fine"}\n[]\n')
    first, second = (1 + "".join(lines[:row]).count("\n") for row in (60, 90))
    error = run("clean", "in", "--workers", 2, status=1).err
    assert error.startswith(f"Error: in/a.jsonl, line {first}: not a JSON object")
    assert "--input-format" in error
    skipped = run("clean", "in", "--workers", 2, "--skip-bad").err.splitlines()[:3]
    places = [f"in/a.jsonl, line {first}", f"in/a.jsonl, line {second}", "in/b.jsonl, line 2"]
    assert [line.partition(":")[0] for line in skipped] == [f"Rejected {place}" for place in places]


@pytest.mark.parametrize("stage", ["reading", "linking", "judging", "writing"])
def test_a_stopped_run_goes_on_with_only_the_unfinished_tasks(tiny_tasks, tasks_run, stage):
    write_data_set("in")
    expected = list(lshdb.clean("in", "whole", against="test.txt"))
    all_tasks = tasks_run.copy()
    tasks_run.clear()
    with pytest.raises(KeyboardInterrupt):
        lshdb.clean("in", "out", against="test.txt", work_dir="work", status=stop_at(stage))
    assert 0 < len(tasks_run) < len(all_tasks)
    with ThreadPoolExecutor(1) as thread:
        assert (
            list(lshdb.clean("in", "out", against="test.txt", work_dir="work", executor=thread, workers=5)) == expected
        )
    assert tasks_run == all_tasks
    assert contents("out") == contents("whole")
    assert list(Path("work").iterdir()) == []


@pytest.mark.parametrize("stage", ["linking", "writing", "remembering"])
def test_a_stopped_run_with_a_collection_reads_nothing_twice(db, tiny_tasks, tasks_run, stage):
    write_data_set("in")
    lshdb.clean("in", "whole")
    tasks_run.clear()
    with pytest.raises(KeyboardInterrupt):
        db.clean("in", "out", collection="seen", work_dir="work", status=stop_at(stage))
    result = db.clean("in", "out", collection="seen", work_dir="work")
    assert len(tasks_run) == len(set(tasks_run))
    assert contents("out") == contents("whole")
    assert len(db["seen"]) == result.kept


@pytest.mark.parametrize("change", ["content", "new file", "setting", "keep", "benchmark", "deleted output"])
def test_what_has_changed_since_a_stopped_run_is_noticed(tiny_tasks, change):
    write_data_set("in")
    how = {"against": "test.txt"}
    with pytest.raises(KeyboardInterrupt):
        lshdb.clean("in", "out", work_dir="work", status=stop_at("writing", 0.9), **how)
    if change == "content":  # with the same size, and the same time of modification
        path = Path("in/a.jsonl")
        before = path.stat()
        path.write_text("".join(reversed(path.read_text().splitlines(keepends=True))))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    elif change == "new file":
        Path("in/0.jsonl").write_bytes(Path("in/a.jsonl").read_bytes())
    elif change == "benchmark":
        Path("test.txt").write_text(sentence(1, 20))
    elif change == "deleted output":
        Path("out/a.jsonl").unlink()
    else:
        how |= {"threshold": 0.9} if change == "setting" else {"keep": "newest"}
    assert list(lshdb.clean("in", "out", work_dir="work", **how)) == list(lshdb.clean("in", "whole", **how))
    assert contents("out") == contents("whole")


def test_a_work_folder_that_others_can_write_to_is_not_trusted(tiny_tasks, tasks_run):
    write_data_set("in")
    with pytest.raises(KeyboardInterrupt):
        lshdb.clean("in", work_dir="work", status=stop_at("judging"))
    (folder,) = Path("work").iterdir()
    folder.chmod(0o777)
    lshdb.clean("in", work_dir="work")
    assert tasks_run.count("sketch-0") == 2


def test_two_runs_of_one_command_do_not_share_their_files(tiny_tasks):
    write_data_set("in")
    inner = []

    def run_again(status):
        if status.stage == "judging" and not inner:
            inner.extend(lshdb.clean("in", work_dir="work", keep="newest"))

    assert list(lshdb.clean("in", work_dir="work", status=run_again)) == list(lshdb.clean("in"))
    assert inner == list(lshdb.clean("in", keep="newest"))


def test_the_status_goes_through_each_stage_and_all_the_bytes(tiny_tasks):
    write_data_set("in")
    reports = []
    lshdb.clean("in", "out", status=reports.append)
    size = sum(map(len, contents("in").values()))
    assert {report.stage: report.bytes_done for report in reports} == dict.fromkeys(
        ["reading", "linking", "judging", "writing"], size
    )
    fractions = [report.fraction for report in reports]
    assert (sorted(fractions), fractions[-1]) == (fractions, 1)


def test_cleaning_files_neither_starts_a_database_nor_loads_its_driver():
    write_data_set("in")
    program = "import sys, lshdb.cli; lshdb.cli.run(sys.argv[1:]); assert not {'psycopg', 'loky'} & set(sys.modules)"
    command = [sys.executable, "-c", program, "clean", "in", "--output-dir", "out", "--db", "nowhere"]
    subprocess.run(command, check=True, capture_output=True)
    assert contents("out").keys() == contents("in").keys()
    assert not Path("nowhere").exists()


def test_a_script_needs_no_main_guard_to_use_workers():
    oracle.write_jsonl(Path("a.jsonl"), [{"text": sentence(number % 1000, 400)} for number in range(2000)])
    Path("script.py").write_text("import lshdb\nprint(lshdb.clean('a.jsonl', workers=2).kept)")
    done = subprocess.run([sys.executable, "script.py"], check=True, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1000\n", "")


@pytest.fixture(scope="module")
def large_input():
    """It takes two workers a few seconds."""
    with tempfile.TemporaryDirectory() as folder:
        for shard in range(12):
            rows = [{"text": sentence(shard * 900 + row, 400)} for row in range(1000)]
            oracle.write_jsonl(Path(folder, f"{shard:02}.jsonl"), rows)
        yield folder


def start_cleaning(source, **options):
    Path("temporary").mkdir(exist_ok=True)
    return subprocess.Popen(
        [sys.executable, "-m", "lshdb", "clean", source, "--output-dir", "out", "--workers", "2", "-o", "list.csv"],
        env=os.environ | {"TMPDIR": os.path.abspath("temporary")},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    )


def have_ended(processes):
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))


@pytest.mark.slow
@pytest.mark.parametrize("blow", ["Ctrl-C", "kill a worker", "kill the command"])
def test_a_run_that_is_struck_leaves_no_process_and_the_same_command_finishes_it(large_input, blow):
    with start_cleaning(large_input, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as command:
        while not list(Path("temporary").glob("*/*.done")):
            assert command.poll() is None
            time.sleep(0.005)
        children = psutil.Process(command.pid).children()
        if blow == "Ctrl-C":
            os.killpg(command.pid, signal.SIGINT)
        elif blow == "kill a worker":
            workers_of(psutil.Process(command.pid))[0].kill()
        else:
            command.kill()
        message = command.stderr.read()
    eventually(lambda: have_ended(children))
    assert "Traceback" not in message
    if blow != "kill the command":
        assert "Warning" not in message
        assert "The same command goes on" in message
        assert ("Interrupted" if blow == "Ctrl-C" else "A worker was lost") in message

    with start_cleaning(large_input) as command:
        message = command.stderr.read()
    assert "Going on from an earlier run" in message
    assert "12,000 rows read, 10,900 kept" in message
    assert sum(content.count(b"\n") for content in contents("out").values()) == 10_900
    assert list(Path("temporary").iterdir()) == []


@pytest.mark.slow
def test_a_full_work_folder_ends_the_run_and_is_emptied(large_input):
    with start_cleaning(
        large_input, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20,) * 2)
    ) as run:
        message = run.stderr.read()
    assert (run.returncode, message.count("\n")) == (1, 1)
    assert "is full" in message
    assert "--work-dir" in message
    assert list(Path("temporary").iterdir()) == list(Path("out").iterdir()) == []


@pytest.mark.parametrize("settings", [{}, {"passages": True, "scope": "kind"}, {"unit": "char"}], ids=str)
def test_workers_load_long_texts_as_one_process_does(db, monkeypatch, settings):
    monkeypatch.setattr("lshdb.jobs.pipeline.read._FIRST_PAGE", 100)
    monkeypatch.setattr("lshdb.jobs.tasks.sizes.WORK_OF_A_SMALL_TASK", 20_000)
    rows = [{"id": number, "text": sentence(number // 2, 300 + number % 2), "kind": "a"} for number in range(120)]
    texts = db.create("texts", **settings)
    assert count_workers(texts.add, rows, workers=2) == 2
    assert [document.id for document in texts] == [str(number) for number in range(120)]
    assert {(pair.id_a, pair.id_b) for pair in texts.pairs()} >= {(str(row), str(row + 1)) for row in range(0, 120, 2)}
    assert db.check() == []  # It sketches each text again.


def count_workers(load, *arguments, **options):
    counts = []
    load(*arguments, **options, progress=lambda *_: counts.append(len(workers_of(psutil.Process()))))
    assert workers_of(psutil.Process()) == []
    return max(counts)


def test_a_huge_document_is_not_copied_to_a_worker(db, monkeypatch):
    monkeypatch.setattr("lshdb.jobs.pipeline.read._FIRST_PAGE", 20)
    monkeypatch.setattr("lshdb.jobs.pipeline.sketch_queue._MOST_BYTES_TO_SEND", 1000)
    rows = [(number, sentence(number, 300)) for number in range(40)]
    assert count_workers(db.create("texts").add, rows, workers=2) == 0


def test_short_texts_start_no_worker(db):
    rows = [(number, sentence(number, 20)) for number in range(3000)]
    assert count_workers(db.create("texts").add, rows, workers=2) == 0


@pytest.mark.parametrize("unit", ["word", "code"])
def test_workers_read_a_folder_as_one_process_does(db, monkeypatch, unit):
    monkeypatch.setattr("lshdb.jobs.pipeline.read._FIRST_PAGE", 64)
    monkeypatch.setattr("lshdb.jobs.tasks.sizes.WORK_OF_A_SMALL_TASK", 100_000)
    Path("in").mkdir()
    for number in range(80):
        Path(f"in/{number:02}.html").write_text(f"<html><body><p>{sentence(number // 2, 200)}</p></body></html>")
    Path("in/40.html").write_bytes(b"<p>\xff\xfe\xfa</p>")
    loaded = {}
    for workers in (1, 2):
        errors = []
        texts = db.create(f"by {workers}", unit=unit)
        started = count_workers(texts.sync, lshdb.read("in"), workers=workers, skip_bad=errors.append, batch_size=20)
        assert started == (0 if workers == 1 else 2)
        loaded[workers] = list(texts), sorted(texts.pairs()), list(map(str, errors))
    assert loaded[1] == loaded[2]
    assert "in/40.html" in loaded[2][2][0]
    assert db.check() == []


def test_a_damaged_large_file_is_skipped_whole_however_many_workers_there_are(tiny_tasks):
    Path("in").mkdir()
    parquet.write_table(pyarrow.table({"text": [sentence(row) for row in range(200)]}), "in/a.parquet", 20)
    with open("in/a.parquet", "r+b") as file:
        file.seek(4)
        file.write(bytes(36))
    with ThreadPoolExecutor(2) as threads:
        result = lshdb.clean("in", "out", executor=threads, workers=4, skip_bad=True)
    assert (result.read, result.rejected) == (0, 1)
    assert contents("out") == contents("in")


def test_skipped_records_are_named_although_a_later_error_ends_the_run():
    Path("in").mkdir()
    Path("in/a.jsonl").write_text("not json\n")
    whole = gzip.compress("".join(json.dumps({"text": sentence(row)}) + "\n" for row in range(3000)).encode())
    Path("in/b.jsonl.gz").write_bytes(whole[: len(whole) // 2])
    skipped = []
    with pytest.raises(lshdb.BadRecordError, match="to its end"):
        lshdb.clean("in", skip_bad=skipped.append)
    assert [str(error).partition(":")[0] for error in skipped] == ["in/a.jsonl, line 1"]


def test_a_file_that_only_this_process_has_open_is_read_here(tiny_tasks):
    with open(oracle.write_jsonl(Path("a.jsonl"), [{"text": sentence(row % 50)} for row in range(60)])) as file:
        source = lshdb.read(f"/dev/fd/{file.fileno()}", input_format="jsonl")
        assert lshdb.clean(source, "out", workers=2).positions == list(range(50, 60))


def test_no_task_goes_on_writing_after_an_error(tiny_tasks):
    write_data_set("in")
    Path("out/a.jsonl").mkdir(parents=True)
    with ThreadPoolExecutor(3) as threads:
        with pytest.raises(lshdb.LshdbError, match="it is a folder"):
            lshdb.clean("in", "out", executor=threads, workers=3)
        at_the_error = contents("out")
    assert contents("out") == at_the_error


def test_the_temporary_folder_of_a_killed_run_is_removed_by_the_next(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    program = """import lshdb, os
lshdb.clean([{"text": "words"}] * 2, status=lambda status: status.stage == "linking" and os.kill(os.getpid(), 9))"""
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"TMPDIR": str(tmp_path)})
    assert len(list(tmp_path.iterdir())) == 1
    lshdb.clean([{"text": "words"}], status=lambda _: lshdb.clean([{"text": "A running job's folder stays."}]))
    assert list(tmp_path.iterdir()) == []
