"""What someone meets in the first minutes: help, explanations, and a first command that goes wrong."""

import csv
import json
import os
import shlex
from pathlib import Path

import click
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lshdb
from lshdb import cli
from tests import oracle
from tests.oracle import sentence, write_files


def test_the_help_has_every_command_once_and_begins_with_find(run):
    names = [line.split()[0] for line in run("--help").lines if line.startswith("  ") and line[2].isalpha()]
    listed = [name for name in names if name in cli.commands.commands]
    assert (listed[0], sorted(listed)) == ("find", sorted(cli.commands.commands))


@pytest.mark.parametrize("name", cli.commands.commands)
def test_a_commands_help_has_every_option_and_an_example_that_parses(run, name):
    command = cli.commands.commands[name]
    shown = run(name, "--help").out
    assert all(option in shown for one in command.params if isinstance(one, click.Option) for option in one.opts)
    examples = [shlex.split(line) for line in shown.partition("Examples:")[2].split("\n\n")[0].strip().splitlines()]
    assert examples
    for _, called, *arguments in examples:
        assert called == name
        command.make_context(name, arguments)


def test_a_folder_or_a_guessed_command_points_to_find(run):
    Path("my reports").mkdir()
    assert "lshdb find 'my reports'" in run("my reports", status=2).err
    assert "lshdb find FOLDER" in run("duplicates", status=2).err
    assert "No such command 'pair'" in run("pair", status=2).err


@pytest.fixture
def failed(run):
    """A first add has stored one text, and stopped at a picture."""
    write_files({"in/a.txt": sentence(1), "in/b.png": bytes(range(9)) * 9})
    run("add", "files", "in", status=1)


def test_a_failed_first_add_is_not_in_the_way_of_other_settings(db, run, failed):
    run("add", "files", "in", status=1)
    run("add", "files", "in", "--threshold", "0.5", status=1)
    assert run("add", "files", "in", "--unit", "byte").lines[1] == "2,0,0,0"
    assert db["files"].settings.unit == "byte"
    run("add", "files", "in", "--unit", "char", status=2)


def test_nor_does_it_leave_the_ids_that_were_wrong(db, run):
    write_files({"in/a.csv": "id,text\n1,one\n2,two\n", "in/b.csv": "id,text\n3,three\n2,four\n"})
    run("add", "rows", "in", status=1)
    run("add", "rows", "in", "--ids", "by-file")
    assert len(db["rows"]) == 4


@pytest.mark.parametrize("since", ["python", "sql", "other files", "dry run"])
def test_what_it_stored_is_dropped_only_if_nothing_else_is_lost(db, sql, run, failed, since):
    write_files({"other.txt": sentence(2)})
    if since == "python":
        db["files"].add({"mine": "words"})
    elif since == "sql":
        sql("SELECT lshdb.add('files', 'mine', 'words')")
    before = len(db["files"])
    command = ["sync", "--dry-run"] if since == "dry run" else ["add"]
    run(*command, "files", "other.txt" if since == "other files" else "in", "--unit", "byte", status=2)
    assert len(db["files"]) == before > 0


@pytest.mark.parametrize("since", ["moved", "replaced"])
def test_nor_if_a_file_that_it_came_from_has_gone(db, run, failed, since):
    os.remove("in/a.txt")
    if since == "replaced":
        write_files({"in/a.txt": "the next day's text"})
    run("add", "files", "in", "--unit", "byte", status=2)
    assert [document.text for document in db["files"]] == [sentence(1)]


def test_nor_if_another_writer_came_while_it_ran(db, run):
    write_files({"in/a.txt": sentence(1), "in/b.png": bytes(range(9)) * 9})
    source = lshdb.read("in")

    def beside_another(collection):
        db["files"].add({"theirs": "words"})
        collection.add(source)

    with pytest.raises(lshdb.BadRecordError):
        db.load("files", source, beside_another)
    run("add", "files", "in", "--unit", "byte", status=2)
    assert "theirs" in db["files"]


def test_explain_shows_every_step(run):
    shown = run(
        "compare", "--text", "The cat sat on the mat", "the cat sat on a mat", "--explain", "--bands", 4, "--rows", 2
    )
    text = " ".join(shown.out.split())
    assert "Both have 2: the cat sat | cat sat on" in text
    assert "2 / 6 = 0.3333" in text
    assert f"1 - (1 - 0.3333^2)^4 = {1 - (1 - 1 / 9) ** 4:.2%}" in text
    assert "They do not match: 0.3333 is below the threshold of 0.8" in text
    assert "--explain" in run("compare", "--text", "a", "b", "--bands", 4, "--rows", 2, status=2).err


@given(
    st.lists(st.text("ab C.é漢+\n", max_size=14), min_size=2, max_size=2),
    st.sampled_from([{}, {"unit": "char"}, {"unit": "byte"}, {"unit": "code", "language": "c"}, {"template": "a b"}]),
)
def test_the_shingles_that_are_shown_are_those_that_are_hashed(two, options):
    steps = lshdb.compare(*two, explain=True, **options)
    either = len(steps.shared) + len(steps.only_a) + len(steps.only_b)
    assert steps.comparison.similarity == (len(steps.shared) / either if either else 0)


def test_the_verdict_is_that_of_a_collection_even_when_the_bands_miss(db):
    texts = oracle.texts(40)
    collection = db.create("texts", threshold=0.6, bands=2, rows=8)
    collection.add(texts)
    listed = {pair[:2] for pair in collection.pairs()}
    true = oracle.true_pairs({key: oracle.word_shingles(text) for key, text in texts.items()}, 0.6)
    assert set(true) > listed > set()
    assert {pair for pair in true if collection.compare(*pair, explain=True).is_match} == listed


def test_a_scope_or_a_review_is_named_as_the_reason(db, run):
    collection = db.create("code", unit="code", scope="tenant")
    collection.add([(name, "x = 1", {"tenant": tenant}) for name, tenant in {"a.py": 1, "b.py": 1, "c.py": 2}.items()])
    collection.review([("b.py", "a.py", "different")])
    explain = ["compare", "--collection", "code", "--explain", "a.py"]
    assert "judged them different" in run(*explain, "b.py").out
    steps = json.loads(run(*explain, "c.py", "--format", "jsonl").out)
    assert (steps["tokens_a"], steps["is_match"], "scope" in steps["obstacle"]) == (["NAME", "=", "1"], False, True)


def test_tune_takes_bands_and_rows(db, run):
    assert run("tune", "--bands", 20, "--rows", 5).lines[11].startswith("0.5,0.4700")
    db.create("texts").add(oracle.texts(40))
    tuned = run("tune", "texts", "--bands", 20, "--rows", 5)
    assert any(line.startswith("0.8,20,5,") for line in tuned.lines)
    assert "lshdb rebuild texts --bands 20 --rows 5" in tuned.err


def test_features_survive_a_cast_to_float32(db, run):
    files = {name: np.random.default_rng(seed).bytes(1 << 20) for seed, name in enumerate("ab")}
    db.create("files", unit="byte").add(files)
    header, *rows = csv.reader(run("signatures", "files", "--features").lines)
    assert header == ["id", *(f"h{position}" for position in range(70))]
    features = np.array([row[1:] for row in rows], np.int64)
    plain = np.array([row.signature for row in db["files"].signatures()])
    assert (features.astype(np.float32) == features).all()
    assert (plain.astype(np.float32) != plain).any()
    assert ((features[0] == features[1]) == (plain[0] == plain[1])).all()
    assert lshdb.signature(files["a"], features=True) == features[0].tolist()
    run("signatures", "files", "--features", "-o", "features.npz")
    assert (np.load("features.npz")["signature"] == features).all()


def test_a_file_is_not_taken_for_the_collections_name(db, run):
    write_files({"a.txt": sentence(1), "b.txt": sentence(2)})
    assert "name comes first" in run("add", "a.txt", "b.txt", status=2).err
    assert not db.list()


def test_a_list_of_dropped_rows_is_not_taken_for_the_cleaned_data(run):
    write_files({"a.txt": sentence(1)})
    assert "give --output-dir" in run("clean", "a.txt", "-o", "cleaned.csv").err
