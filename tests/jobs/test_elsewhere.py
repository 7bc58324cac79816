"""``clean`` on a Dask cluster of separate processes, and on a mock of S3. Both listen only on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import fsspec
import pytest
from distributed import Client, LocalCluster

import lshdb
from tests import oracle
from tests.datasets import contents, write_data_set
from tests.servers import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def s3_environment():
    """Set for this process and the workers that it starts. Nothing can lead to a real store or to real credentials."""
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_")) or "proxy" in name.lower()]:
            patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(name, value)
        fsspec.get_filesystem_class("s3").clear_instance_cache()  # One may remember the port of an earlier server.
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                eventually(lambda: is_listening(port))
                yield
            finally:
                server.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def s3(s3_environment):
    """With an empty bucket, s3://data."""
    store = fsspec.filesystem("s3", skip_instance_cache=True, use_listings_cache=False)
    store.mkdir("data")
    yield store
    store.rm("data", recursive=True)


@pytest.fixture(scope="module")
def cluster(s3_environment):
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as started:
        yield started


def stored(s3, folder):
    return {name.removeprefix(f"{folder}/"): s3.cat_file(name) for name in s3.find(folder)}


@pytest.mark.parametrize("options", [["--keep", "max:when", "--scope", "tenant"], ["--against", "test.txt"]], ids=str)
def test_dask_writes_the_same_files_from_another_current_folder(run, cluster, request, options):
    write_data_set("in")
    expected = run("clean", "in", "--output-dir", "whole", *options)
    request.getfixturevalue("tiny_tasks")
    on_dask = ["--scheduler", cluster.scheduler_address, "--work-dir", "work"]
    assert run("clean", "in", "--output-dir", "out", *on_dask, *options) == expected
    assert contents("out") == contents("whole")
    assert list(Path("work").iterdir()) == []


def test_dask_remembers_as_one_process_does(db, cluster, tiny_tasks):
    write_data_set("in", seed=1)
    write_data_set("later", seed=2)
    for batch in ("in", "later"):
        db.clean(batch, f"here/{batch}", collection="here")
        db.clean(batch, f"there/{batch}", collection="there", scheduler=cluster.scheduler_address)
    assert contents("there") == contents("here")


@pytest.mark.parametrize("stage", ["reading", "linking"])
def test_losing_a_dask_worker_midway_changes_nothing(cluster, tiny_tasks, stage):
    write_data_set("in")
    expected = list(lshdb.clean("in", "whole"))
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        victims = list(client.run(os.getpid).values())[:1]

        def kill_one(status):
            if status.stage == stage and victims:
                os.kill(victims.pop(), signal.SIGKILL)

        assert list(lshdb.clean("in", "out", executor=client.get_executor(), workers=4, status=kill_one)) == expected
        assert not victims
        with pytest.raises(lshdb.UsageError, match="get_executor"):
            lshdb.clean("in", executor=client)
    assert contents("out") == contents("whole")


def test_a_bad_record_on_dask_reads_as_it_does_here(run, cluster):
    Path("a.jsonl").write_text('{"text": "fine"}\n{"body": "no text"}\n')
    here = run("clean", "a.jsonl", status=1)
    assert run("clean", "a.jsonl", "--scheduler", cluster.scheduler_address, status=1) == here


def test_a_scheduler_that_does_not_answer_is_named(run, monkeypatch):
    monkeypatch.setattr("lshdb.jobs.tasks.workers._SECONDS_TO_REACH_A_SCHEDULER", 0.2)
    source = oracle.write_jsonl(Path("a.jsonl"), {1: "words"})
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        assert (
            f"Cannot reach a Dask scheduler at {address}" in run("clean", source, "--scheduler", address, status=1).err
        )


def test_sources_benchmarks_and_outputs_may_lie_in_s3(run, s3, cluster, tiny_tasks):
    write_data_set("in")
    expected = run("clean", "in", "--output-dir", "whole", "--against", "test.txt").out
    s3.put("in", "data/in", recursive=True)
    s3.put("test.txt", "data/test.txt")
    arguments = ["s3://data/in/", "--against", "s3://data/test.txt", "-o", "s3://data/list.csv"]
    for name, where in {"here": [], "there": ["--scheduler", cluster.scheduler_address]}.items():
        run("clean", *arguments, "--output-dir", f"s3://data/{name}", *where)
        assert stored(s3, f"data/{name}") == contents("whole")
        assert s3.cat_file("data/list.csv").decode().replace("s3://data/", "") == expected
    assert not Path("s3:").exists()


def test_an_output_in_s3_is_remembered_by_its_url(db, s3):
    source = oracle.write_jsonl(Path("a.jsonl"), {1: "some words"})
    for _ in range(2):
        assert db.clean(source, Path("s3://data/first"), collection="seen").kept == 1
    (dropped,) = db.clean(source, "s3://data/second", collection="seen")
    assert (dropped.other_file, dropped.other_row) == ("s3://data/first/a.jsonl", 0)
    with pytest.raises(lshdb.UsageError, match="remembers s3a://data/first/"):
        db.clean(oracle.write_jsonl(source, {1: "other words"}), "s3a://data/first", collection="seen")


def test_a_folder_in_s3_is_synced_and_a_changed_object_is_noticed(db, s3):
    s3.pipe({"data/in/a.txt": b"some words", "data/in/deeper/b.txt": b"other words", "data/in/.hidden": b"?"})
    texts = db.create("texts")
    texts.sync(lshdb.read("s3://data/in"))
    s3.pipe("data/in/a.txt", b"more words")
    assert texts.sync(lshdb.read("s3://data/in")).updated == 1
    assert {document.id: document.text for document in texts} == {
        "s3://data/in/a.txt": "more words",
        "s3://data/in/deeper/b.txt": "other words",
    }
    with pytest.raises(lshdb.LshdbError, match="changed while"):
        lshdb.clean("s3://data/in", "out", progress=lambda *_: s3.pipe("data/in/a.txt", b"same  size"))


def test_a_hugging_face_data_set_in_s3_is_read_by_its_manifest(s3):
    state = {"_data_files": [{"filename": "a.jsonl"}], "_fingerprint": "0"}
    row = b'{"text": "words"}\n'
    s3.pipe({"data/in/state.json": json.dumps(state).encode(), "data/in/a.jsonl": row * 2, "data/in/cache.jsonl": row})
    assert lshdb.clean("s3://data/in", "s3://data/out").read == 2
    assert stored(s3, "data/out").keys() == {"state.json", "a.jsonl"}


@pytest.mark.parametrize(
    ("arguments", "message", "status"),
    [
        ("s3://data/in --output-dir s3://data/in/out", "lies in the source", 2),
        ("s3://data/in/a.jsonl --output-dir s3a://data/in", "would overwrite", 2),
        ("s3://data/in -o s3://data/in/a.jsonl", "would overwrite", 2),
        ("s3://data/table/day=1 --output-dir out", "a Delta Lake table", 2),
        ("s3://data/in --work-dir s3://data/work", "not a URL", 2),
        ("s3://data/absent", "no such file or folder", 1),
        ("s3://data/in/*.jsonl", "--glob", 1),
        ("s3://data/in --output-dir s3://misspelt/out", "there is no s3://misspelt", 1),
    ],
)
def test_what_is_refused_in_s3_writes_nothing(run, s3, arguments, message, status):
    names = ["data/in/a.jsonl", "data/table/_delta_log/0.json", "data/table/day=1/a.jsonl"]
    s3.pipe(dict.fromkeys(names, b'{"text": "words"}\n' * 2))
    before = stored(s3, "data")
    assert message in run("clean", *arguments.split(), status=status).err
    assert stored(s3, "data") == before
    assert s3.ls("") == ["data"]
