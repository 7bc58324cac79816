"""Which turns of a chat count, in each of the layouts that data sets use."""

import csv
import json
from pathlib import Path

import pytest

import lshdb
from tests import oracle
from tests.oracle import sentence

PROMPT = sentence("prompt", 250)


def turns(number):
    return [("system", PROMPT), ("user", sentence(f"q{number}", 12)), ("assistant", sentence(f"a{number}", 12))]


def openai(chat):
    return [{"role": role, "content": text} for role, text in chat]


LAYOUTS = {
    "openai": (openai, None),
    "a path to the contents": (openai, "messages.content"),
    "every field": (openai, "*"),
    "sharegpt": (
        lambda chat: [{"from": {"user": "human", "assistant": "gpt"}.get(r, r), "value": text} for r, text in chat],
        None,
    ),
    "a developer's parts": (
        lambda chat: [
            {"Role": "Developer" if role == "system" else role, "content": [{"type": "text", "text": text}]}
            for role, text in chat
        ],
        "messages.content.text",
    ),
    "langchain": (lambda chat: [{"type": role, "content": text} for role, text in chat], None),
    "json in a cell": (lambda chat: json.dumps(openai(chat)), None),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_different_chats_under_one_system_prompt_are_all_kept(db, layout):
    write, field = LAYOUTS[layout]
    rows = [{"messages": write(turns(number))} for number in [*range(20), 3]]
    assert db.clean(rows, text_field=field).positions == [20]
    assert db.clean(rows, text_field=field, role="system").kept == 1


def test_the_command_line_takes_roles_and_names_one_that_no_turn_has(run):
    answers = [turns(1), [*turns(1)[:2], ("assistant", sentence("other", 12))]]
    with Path("chats.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["messages"], *([json.dumps(openai(chat))] for chat in answers)])
    assert "2 kept" in run("clean", "chats.csv").err
    assert "1 kept" in run("clean", "chats.csv", "--role", "Human").err
    assert 'line 2: no turn of this chat has the role "usr"' in run("clean", "chats.csv", "--role", "usr", status=1).err


def test_a_chat_that_python_printed_into_a_cell_is_refused(db):
    with pytest.raises(lshdb.BadRecordError, match="not JSON"):
        db.clean([{"messages": str(openai(turns(1)))}])


def test_a_benchmark_is_still_looked_for_in_the_system_prompt(db):
    question = "Which planet is closest to the sun?"
    rows = [{"messages": openai([("system", text), *turns(text)[1:]])} for text in (PROMPT, f"{PROMPT} {question}")]
    assert db.clean(rows, against=[{"messages": openai([("user", question)])}]).positions == [1]


@pytest.mark.parametrize("count", [1, 2, 30])
def test_writes_and_searches_of_every_size_count_the_same_turns(db, count):
    chats = db.create("chats", role="user")
    chats.add([(number, openai(turns(number))) for number in range(count)])
    assert chats["0"].text == sentence("q0", 12)
    assert chats.search(openai([turns(0)[1], turns(1)[2]])) == [("0", 1.0, {})]
    assert lshdb.compare(openai(turns(0)), openai(turns(1))).similarity == 0


def test_a_followed_table_counts_the_same_turns(db, sql):
    sql("CREATE TABLE chats (id integer PRIMARY KEY, text jsonb)")
    try:
        for number in range(2):
            sql("INSERT INTO chats VALUES (%s, %s)", number, json.dumps(openai(turns(number))))
        db.create("chats").follow("chats", once=True)
        assert (len(db["chats"]), list(db["chats"].pairs())) == (2, [])
    finally:
        sql("DROP TABLE chats")


def test_the_word_rules_of_release_0_2_count_every_turn(run, db):
    oracle.write_jsonl(Path("chats.jsonl"), [{"id": number, "messages": openai(turns(number))} for number in range(2)])
    run("add", "old", "chats.jsonl", "--word-rules", 2)
    assert len(list(db["old"].pairs())) == 1


@pytest.mark.parametrize(("key", "name"), [("author", "Developer"), ("from", "developer"), ("speaker", "System")])
def test_a_person_who_is_named_like_the_system_counts(db, key, name):
    threads = [[{key: name, "body": sentence(at, 100)}, {key: "ann", "body": "that fixed it"}] for at in range(3)]
    assert db.clean([{"text": thread} for thread in threads]).kept == 3
