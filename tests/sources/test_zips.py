"""A zip is read as a folder."""

import io
import json
import os
import zipfile
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

import lshdb
from lshdb import limits
from tests.oracle import sentence


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(data := io.BytesIO(), "w", method) as archive:
        for name, content in files.items() if isinstance(files, dict) else files:
            archive.writestr(name, content)
    return data.getvalue()


def texts(*paths, **options):
    def fail(error):
        raise error

    entries = lshdb.read(paths, **options).entries("word", fail)
    return {entry.id.removeprefix(f"{Path.cwd()}/"): entry.content for entry in entries}


def test_its_files_are_read_like_a_folders_even_inside_another_zip():
    pyarrow.parquet.write_table(pyarrow.table({"id": ["row"], "text": ["from a table"]}), table := io.BytesIO())
    inner = zipped({"deep.txt": "deep"})
    files = {
        "b/two.md": "two",
        "a\\one.html": "<p>one",
        "../up.txt": "up",
        "in.ZIP": inner,
        "t.parquet": table.getvalue(),
    }
    Path("all.zip").write_bytes(zipped({**files, "__MACOSX/x.txt": "no", ".hidden": "no", "empty/": ""}))
    assert {key: text.strip() for key, text in texts("all.zip").items()} == {
        "all.zip/in.ZIP/deep.txt": "deep",
        "row": "from a table",
        "all.zip/up.txt": "up",
        "all.zip/a/one.html": "one",
        "all.zip/b/two.md": "two",
    }
    assert list(texts(".", glob="*.md")) == ["all.zip/b/two.md"]
    assert list(texts("all.zip", glob="in.zip")) == ["all.zip/in.ZIP/deep.txt"]
    assert lshdb.read_document("all.zip/in.ZIP/deep.txt") == "deep"
    assert os.listdir() == ["all.zip"]


def test_a_name_that_macos_wrote_is_read_as_utf_8():
    Path("a.zip").write_bytes(zipped({"JosXX.txt": "words"}).replace(b"XX", "é".encode()))
    assert list(texts("a.zip")) == ["a.zip/José.txt"]


def encrypted():
    data = bytearray(zipped({"a.txt": "words"}))
    data[data.index(b"PK\1\2") + 8] |= 1
    return bytes(data)


def nested(depth):
    return zipped({"a.zip": nested(depth - 1)}) if depth else zipped({"a.txt": "words"})


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"no zip at all", "cannot be read as a zip"),
        (encrypted(), "needs a password"),
        (zipped({"a.txt": "words"}, zipfile.ZIP_BZIP2), "another method"),
        (zipped([("a/x.txt", "one"), ("a\\x.txt", "two")]), "twice"),
        (zipped({"a.txt": " " * 20_000}), "unpacks to more"),
        (zipped({f"{name}.zip": zipped({"a.txt": " " * 6000}) for name in "ab"}), "unpacks to more"),
        (zipped({f"{number}.txt": "" for number in range(51)}), "more than the limit of 50 files"),
        (nested(8), "over 8 deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_that_cannot_be_read_whole_is_refused_with_its_cause(monkeypatch, data, cause):
    monkeypatch.setattr(limits, "ZIP_BYTES", 10_000)
    monkeypatch.setattr(limits, "ZIP_FILES", 50)
    Path("bad.zip").write_bytes(data)
    with pytest.raises(lshdb.BadRecordError, match=f"^bad.zip: .*{cause}"):
        texts("bad.zip")


def test_sync_keeps_the_documents_of_a_zip_that_has_become_unreadable(db):
    Path("in").mkdir()
    Path("in/other.txt").write_text("other")
    Path("in/a.zip").write_bytes(data := zipped({"one.txt": "one"}))
    collection = db.create("texts")
    assert collection.sync(Path("in")).added == 2
    Path("in/a.zip").write_bytes(data[:-9])
    assert (collection.sync(Path("in"), skip_bad=True).spared, len(collection)) == (1, 2)
    Path("in/a.zip").unlink()
    Path("in/a.zip").symlink_to("unmounted.zip")
    assert (collection.sync(Path("in"), skip_bad=True).spared, len(collection)) == (1, 2)
    Path("in/a.zip").unlink()
    Path("in/a.zip").write_bytes(zipped({"one.txt": "changed"}))
    assert collection.sync(Path("in")).updated == 1


def test_by_bytes_a_zip_is_one_file(db):
    Path("a.zip").write_bytes(data := zipped({"one.txt": "one", "two.txt": "two"}))
    collection = db.create("files", unit="byte")
    collection.add(Path("a.zip"))
    assert [document.text for document in collection] == [data]


def test_clean_writes_what_a_zip_keeps_as_a_folder_and_no_output_replaces_it(tiny_tasks):
    lines = [json.dumps({"text": sentence(number % 40)}) + "\n" for number in range(80)]
    Path("data.zip").write_bytes(zipped({"train/a.jsonl": "".join(lines)}))
    assert lshdb.clean("data.zip", "out", workers=2).duplicates == 40
    assert Path("out/train/a.jsonl").read_text() == "".join(lines[:40])
    with pytest.raises(lshdb.UsageError):
        lshdb.clean("data.zip", output="data.zip")


def test_a_zipped_lake_table_is_refused_like_a_folder_of_one():
    Path("lake.zip").write_bytes(zipped({"t/a.jsonl": '{"text": "deleted"}', "t/_delta_log/0.json": "{}"}))
    with pytest.raises(lshdb.UsageError, match="Delta Lake"):
        texts("lake.zip")


def test_a_zip_is_not_compared_by_its_first_file(run):
    Path("a.zip").write_bytes(zipped({"0-task.txt": "the task", "essay.txt": "one"}))
    Path("b.zip").write_bytes(zipped({"0-task.txt": "the task", "essay.txt": "two"}))
    assert "a.zip is a zip" in run("compare", "a.zip", "b.zip", status=2).err
    assert run("compare", "a.zip/essay.txt", "b.zip/essay.txt").lines[1].startswith("0.0,")


def test_a_file_is_kept_before_its_backup_in_a_zip_and_before_a_link_to_it():
    Path("in/reports").mkdir(parents=True)
    Path("in/reports/plan.txt").write_text(sentence(1))
    Path("in/backup.zip").write_bytes(zipped({"plan.txt": sentence(1)}))
    Path("in/link.txt").symlink_to("reports/plan.txt")
    found = lshdb.find("in")
    assert (found.duplicates, [row.file for row in found if row.kept]) == (2, ["in/reports/plan.txt"])


def test_clean_deletes_from_its_output_folder_only_a_copy_of_what_it_drops(caplog):
    Path("notes.zip").write_bytes(zipped(dict.fromkeys(["a.txt", "copy.txt", "notes.txt"], sentence(1))))
    Path("out").mkdir()
    Path("out/copy.txt").write_text(sentence(1))
    Path("out/notes.txt").write_text("my own notes")
    lshdb.clean("notes.zip", "out")
    assert sorted(os.listdir("out")) == ["a.txt", "notes.txt"]
    assert Path("out/notes.txt").read_text() == "my own notes"
    assert "out/notes.txt is no copy of it" in caplog.text


def test_clean_goes_past_what_it_can_neither_read_nor_copy(caplog):
    damaged = bytearray(zipped({"a.txt": sentence(1, 200), "b.txt": sentence(2)}))
    damaged[60] ^= 0xFF
    Path("in").mkdir()
    Path("in/a.zip").write_bytes(damaged)
    Path("in/link.txt").symlink_to("gone.txt")
    lshdb.clean("in", "out", skip_bad=True)
    assert [str(path) for path in Path("out").rglob("*.txt")] == ["out/a.zip/b.txt"]
    assert caplog.text.count("could not be copied") == 2
