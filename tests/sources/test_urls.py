"""URLs that are easily taken for something else. tests/jobs/test_elsewhere.py has those of S3."""

from pathlib import Path

import fsspec
import pytest

import lshdb
from lshdb import storage
from tests.datasets import write_data_set

TWO_COPIES = b'{"text": "words"}\n' * 2


@pytest.fixture
def memory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = fsspec.filesystem("memory")
    yield store
    store.store.clear()
    del store.pseudo_dirs[1:]


def test_a_url_without_a_host_is_no_local_path(memory, tmp_path):
    Path("a.jsonl").write_text("another file")
    memory.pipe(f"{tmp_path}/a.jsonl", TWO_COPIES)
    lshdb.clean(f"memory://{tmp_path}", "memory://out")
    assert memory.cat("out/a.jsonl") * 2 == TWO_COPIES
    assert Path("a.jsonl").read_text() == "another file"


@pytest.mark.parametrize("scheme", ["file://", "local://", "FILE://", "/"])
def test_a_local_url_cannot_overwrite_its_source(memory, tmp_path, scheme):
    Path("a.jsonl").write_bytes(TWO_COPIES)
    with pytest.raises(lshdb.UsageError, match="would overwrite"):
        lshdb.clean("a.jsonl", f"{scheme}{tmp_path}")
    assert lshdb.clean(f"{scheme}{tmp_path}/a.jsonl", "out").kept == 1
    assert (Path("out/a.jsonl").read_bytes() * 2, Path("a.jsonl").read_bytes()) == (TWO_COPIES, TWO_COPIES)


def test_only_a_password_is_hidden_in_a_url(db, memory):
    names = ["memory://mail/from:alice@example.org.txt", "memory://mail/from:bob@example.org.txt"]
    memory.pipe(dict.fromkeys(names, b"words"))
    mail = db.create("mail")
    mail.add(lshdb.read("memory://mail"))
    assert [document.id for document in mail] == names
    assert storage.shown("ftp://user:se@cret@host/a:b@c") == "ftp://user:***@host/a:b@c"


def test_an_output_that_only_a_worker_can_see_is_an_error(memory, tiny_tasks):
    write_data_set("in")
    with pytest.raises(lshdb.LshdbError, match="cannot be seen from here"):
        lshdb.clean("in", "memory://out", workers=2)


def test_a_run_does_not_go_on_from_a_store_that_hides_its_changes(memory, monkeypatch):
    monkeypatch.setattr(storage.stores, "_VERSION_KEYS", ())
    memory.pipe("a.jsonl", TWO_COPIES)

    def stop(status):
        if status.stage == "linking":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lshdb.clean("memory://a.jsonl", work_dir="work", status=stop)
    memory.pipe("a.jsonl", TWO_COPIES.replace(b"words", b"other", 1))
    assert lshdb.clean("memory://a.jsonl", work_dir="work").kept == 2
