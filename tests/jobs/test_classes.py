"""A class as it is handed in: submissions, who is credited with what, and starter code."""

import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import lshdb
from lshdb.sketch.passages.credit import Matches
from lshdb.sketch.passages.runs import Query
from tests.oracle import sentence, write_files

SOURCE = sentence("source", 90)


def rows(run, *arguments):
    """Without the header, and with the working folder cut off."""
    return [line.replace(f"{Path.cwd()}/", "").split(",") for line in run("passages", "all", *arguments).lines[1:]]


@pytest.fixture
def handed_in(run):
    essay = sentence("essay", 60)
    write_files(
        {
            "class/ann/draft.txt": sentence("ann", 50),
            "class/ann/final.md": sentence("ann", 60),
            "class/bob/essay.txt": essay,
            "class/bob/notes.csv": sentence("notes", 20),
            "class/cat.txt": f"{sentence('essay', 30)} {sentence('cat', 30)}",
            "class/dan/photo.png": bytes(range(9)) * 9,
        }
    )
    Path("class/eve").mkdir()


@pytest.mark.parametrize("root", ["class", "flat.zip", "wrapped.zip"])
def test_a_submissions_files_are_never_each_others_source(run, handed_in, root):
    shutil.make_archive("flat", "zip", "class")
    shutil.make_archive("wrapped", "zip", ".", "class")
    run("add", "all", root, "--submissions", "--passages", "--skip-bad")
    top = "wrapped.zip/class" if root == "wrapped.zip" else root
    assert sorted(rows(run, "--from", root, "--submissions", "--summary")) == [
        [f"{top}/ann", "clean", "110", "0.0", "0", ""],
        [f"{top}/bob", "copied", "80", "0.375", "1", f"{top}/cat.txt"],
        [f"{top}/cat.txt", "copied", "60", "0.5", "1", f"{top}/bob"],
        [f"{top}/dan", "unreadable", "", "", "", ""],
        [f"{top}/eve", "empty", "0", "0.0", "0", ""],
    ]
    assert rows(run, "--from", root, "--submissions", "--by-source") == [
        [f"{top}/cat.txt", f"{top}/bob", "0.5"],
        [f"{top}/bob", f"{top}/cat.txt", "0.375"],
    ]


@pytest.mark.parametrize(("adding", "checking"), [(["--submissions"], []), ([], ["--submissions"])])
def test_it_is_enough_that_one_of_the_two_commands_knows_of_them(run, handed_in, adding, checking):
    run("add", "all", "class", "--passages", "--skip-bad", *adding)
    assert not [row for row in rows(run, "--from", "class", "--skip-bad", *checking) if "ann" in row[0]]


def test_a_submission_of_an_earlier_class_is_named_as_one(db, run, handed_in):
    db.create("all", passages=True).sync(Path("class"), submissions=True, skip_bad=True)
    write_files({"later/fay/a.txt": sentence("ann", 60)})
    assert rows(run, "--from", "later", "--submissions", "--by-source") == [["later/fay", "class/ann", "1.0"]]
    with pytest.raises(lshdb.UsageError, match="folder or a zip"):
        db["all"].add({"a": "text"}, submissions=True)


@pytest.mark.parametrize("order", [["sources", "class"], ["class", "sources"]])
def test_the_outside_source_is_credited_before_a_classmate_who_has_more(run, order):
    write_files({"sources/book.txt": SOURCE})
    write_files({f"class/{number}.txt": f"The {SOURCE} {sentence(number, 9)}" for number in range(8)})
    for folder in order:
        run("add", "all", folder, "--passages")
    assert {tuple(row[3:]) for row in rows(run, "--from", "class", "--summary")} == {("0.91", "1", "sources/book.txt")}


def test_a_source_is_credited_only_with_stretches_as_long_as_a_passage():
    chance = random.Random(0)
    words = sentence(1, 200).split()
    query = Query(" ".join(words), 8)
    for _ in range(50):
        spans = [(start := chance.randrange(192), min(start + chance.randrange(8, 60), 200)) for _ in range(8)]
        sources = [query.evidence_in(" ".join(words[start:end]))[0] for start, end in spans]
        is_first_tier = [chance.random() < 0.5 for _ in spans]
        tiers = [np.array(is_first_tier), ~np.array(is_first_tier)]
        turns = list(Matches(query, sources).credit(tiers))

        marked = [word for turn in turns for first, end in turn.marks for word in range(first, end)]
        assert len(marked) == len(set(marked))
        assert all(end - first >= 8 for turn in turns for first, end in turn.marks)
        assert [is_first_tier[turn.source] for turn in turns] == sorted(
            (is_first_tier[turn.source] for turn in turns), reverse=True
        )
        for start, end in spans:  # No source is left with a passage that nobody was credited with.
            assert "-" * 8 not in "".join("x" if word in marked else "-" for word in range(start, end))


def test_every_program_in_a_folder_of_starter_code_is_a_template(run):
    starter = "".join(f"x = call({number}, '{number}')\n" for number in range(9))
    write_files({"starter/lib/a.py": starter, "starter/logo.png": bytes(range(9)) * 9, "starter/NOTES": "Read me"})
    write_files({f"class/{name}/a.py": f"{starter}print('{name}')" for name in ("ann", "bob")})
    run("add", "all", "class", "--submissions", "--passages", "--unit", "code")
    assert len(rows(run, "--from", "class", "--submissions", "--by-source")) == 2
    assert rows(run, "--from", "class", "--submissions", "--by-source", "--template", "starter") == []


def test_a_zips_only_folder_is_the_class_whatever_its_name(run):
    write_files({"Essays/al.txt": SOURCE, "Essays/bo.txt": SOURCE})
    shutil.make_archive("download", "zip", ".", "Essays")
    run("add", "all", "download.zip", "--submissions", "--passages")
    assert [row[1] for row in rows(run, "--from", "download.zip", "--submissions", "--summary")] == ["copied"] * 2


def test_a_class_that_was_added_as_one_submission_is_told_so_and_can_still_be_checked(run):
    write_files({"in/Essays/al.txt": SOURCE, "in/Essays/bo.txt": SOURCE})
    assert "in/Essays is the only submission" in run("add", "all", "in", "--submissions", "--passages").err
    assert [row[1] for row in rows(run, "--from", "in/Essays", "--submissions", "--summary")] == ["copied"] * 2


def test_a_class_that_is_not_stored_does_not_pass_for_clean_in_silence(run):
    write_files({"book.txt": sentence("book", 50), "in/al.txt": SOURCE, "in/bo.txt": SOURCE})
    run("add", "all", "book.txt", "--passages")
    check = ("passages", "all", "--from", "in", "--submissions", "--summary")
    assert "does not hold under these paths: 2" in run(*check).err
    run("add", "all", "in", "--submissions")
    assert "does not hold" not in run(*check).err


def test_a_submission_that_the_pattern_leaves_nothing_of_is_still_listed(run):
    write_files({"in/al/essay.txt": SOURCE, "in/bo.md": SOURCE})
    run("add", "all", "in", "--submissions", "--passages", "--glob", "*.txt")
    listed = rows(run, "--from", "in", "--submissions", "--summary", "--glob", "*.txt")
    assert [row[:2] for row in listed] == [["in/al", "clean"], ["in/bo.md", "empty"]]
