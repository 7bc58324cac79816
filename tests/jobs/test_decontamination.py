"""``clean --against``: the rows that hold a record of a benchmark, and those that only seem to."""

import json
import re
from pathlib import Path

import pytest

from tests import oracle
from tests.oracle import sentence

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


def test_a_question_is_found_from_a_folder_and_beside_its_answer(db, tmp_path):
    question = "Which planet is closest to the sun?"
    rows = [sentence(1), f"{sentence(2)} {question} {sentence(3)}"]
    (tmp_path / "questions.txt").write_text(f"How many legs does a spider have?\n{question}\n")
    assert db.clean(list(enumerate(rows)), against=tmp_path).positions == [1]
    answered = [{"question": question, "answer": "It is Mercury"}]
    assert db.clean(list(enumerate(rows)), against=answered, against_field=["question", "answer"]).positions == [1]


def rows_holding(*texts):
    return [{"text": f"{sentence(f'before{at}')} {text} {sentence(f'after{at}')}"} for at, text in enumerate(texts)]


@pytest.mark.parametrize("make", [list, iter])
def test_with_every_field_each_is_also_looked_for_alone(db, make):
    records = [{"question": sentence(f"q{at}", 8), "answer": sentence(f"a{at}", 8), "label": at} for at in range(3)]
    result = db.clean(rows_holding(records[2]["question"], "nothing"), against=make(records), against_field="*")
    assert [(row.row, row.other_row, row.similarity) for row in result] == [(0, 2, 1)]
    assert result.too_short == []


def test_each_benchmark_uses_the_named_fields_that_it_has(run):
    oracle.write_jsonl(Path("in.jsonl"), rows_holding(sentence(1, 8), sentence(2, 8), "nothing"))
    oracle.write_jsonl(Path("a.jsonl"), [{"question": sentence(1, 8)}])
    Path("b.csv").write_text(f"prompt\n{sentence(2, 8)}\n")
    command = ["clean", "in.jsonl", "--against", "a.jsonl", "--against", "b.csv"]
    command += ["--against-field", "question", "--against-field", "prompt"]
    assert "2 as contaminated" in run(*command).err
    assert 'No benchmark has the field "anser"' in run(*command, "--against-field", "anser", status=2).err


@pytest.mark.parametrize(
    "filler",
    [
        str(list(range(1, 16))),
        str([[0] * 5] * 5),
        str([[int(row == column) for column in range(5)] for row in range(5)]),
        str([float(number) for number in range(100, 2000, 100)]),
        " ".join("abcdefghijklmnopqrstuvwxyz"),
        str([True, False] * 10),
    ],
)
def test_a_run_that_says_nothing_about_its_record_does_not_count(db, filler):
    record = f"{sentence('task', 14)} with the list {filler}"
    rows = rows_holding(f"the list {filler}", record, sentence("task", 13))
    assert db.clean(rows, against=[{"text": record}, {"text": filler}]).positions == [1, 2]


def test_a_run_of_measurements_counts(db):
    readings = "17 4 93 28 61 5 77 340 12 58 9 203 46 81"
    assert db.clean(rows_holding(readings), against=[{"text": f"{sentence(1)} {readings}"}]).positions == [0]


@pytest.mark.parametrize(("count", "others"), [(2, 0), (5, 0), (25, 100)])
@pytest.mark.parametrize("own_words", [5, 30])
def test_a_prompt_that_many_records_share_does_not_count(db, count, others, own_words):
    prompt = sentence("prompt", 20)
    questions = [f"{'What' if at else 'Why'} {sentence(f'q{at}', own_words)}" for at in range(count)]
    records = [{"prompt": prompt, "question": question} for question in questions]
    records += [{"question": sentence(f"other{at}")} for at in range(others)]
    rows = rows_holding(prompt, f"{prompt} Why", f"{prompt} {questions[1]}")
    result = db.clean(rows, against=records, against_field=["prompt", "question"])
    assert [(row.row, row.other_row, row.similarity) for row in result] == [(2, 1, 1)]


def test_copies_of_a_record_and_a_passage_with_a_few_questions_are_no_prompt(db):
    passage = sentence("passage", 40)
    records = [{"text": f"{passage} {sentence(at, 8)}"} for at in range(5)] + [{"text": sentence("copied")}] * 30
    records += [{"text": sentence(f"other{at}")} for at in range(10)]
    assert db.clean(rows_holding(passage, sentence("copied", 13)), against=records).positions == [0, 1]
