"""What a Python caller feeds to ``add`` and ``sync``, and what it gets back."""

import copy
import dataclasses
import pathlib
import pickle
import threading
import uuid

import numpy
import pytest

import lshdb
from tests.oracle import sentence
from tests.servers import eventually


@pytest.mark.parametrize(
    ("unit", "record"),
    [
        ("word", ("a", object())),
        ("word", ("a", len)),
        ("word", ("a", pathlib.Path("essay.txt"))),
        ("word", (object(), "text")),
        ("word", ("a", "text", {"key": object()})),
        ("byte", ("a", object())),
        ("item", ("a", [("milk", 3)])),
        ("item", ("a", [b"milk"])),
        ("item", ("a", [frozenset()])),
    ],
)
def test_no_description_of_an_object_is_indexed(db, unit, record):
    with pytest.raises(lshdb.BadRecordError, match=r"text or a number|is a path"):
        db.create("things", unit=unit).add([record])


def test_values_that_have_a_text_of_their_own(db):
    @dataclasses.dataclass
    class Place:
        y: int
        x: int

    key = uuid.UUID(int=7)
    db.create("texts").add([(key, numpy.int32(5), {"at": Place(1, 2), "by": key}), (pathlib.Path("a/b"), 1.5)])
    assert list(db["texts"]) == [(str(key), "5", {"at": {"x": 2, "y": 1}, "by": str(key)}), ("a/b", "1.5", {})]
    assert db.check() == []


@pytest.mark.parametrize("method", ["add", "sync"])
def test_progress_counts_what_is_committed(db, method):
    texts, count, done = db.create("texts"), 20_000, []
    texts.add((number, f"text {number}") for number in range(count))

    def records():
        yield from ((number, f"text {number}" + " changed" * (number % 500 == 0)) for number in range(count))
        raise OSError("the feed broke")

    def progress(records_done, _):
        done.append(records_done)
        assert all("changed" in document.text for document in texts.get(range(0, records_done, 500)))

    with pytest.raises(OSError, match="the feed broke"):
        getattr(texts, method)(records(), progress=progress)
    assert done[-1] == count


def test_a_generator_that_stalls_has_its_records_stored_and_keeps_its_thread(db):
    texts, threads = db.create("texts"), set()

    def records():
        for number in range(3):
            threads.add(threading.get_ident())
            yield from [(number, sentence(number)), (0, "another text for this id")]
            eventually(lambda number=number: len(texts) == number + 1, seconds=10)

    def note(*_):
        threads.add(threading.get_ident())

    assert texts.add(records(), progress=note, skip_bad=note)[:4] == (3, 0, 0, 3)
    assert threads == {threading.get_ident()}


def test_the_duplicates_may_be_taken_as_a_sequence_on_disk(db):
    count, key, given = 6000, "{:01000}".format, []
    documents = ((key(number), "the same") for number in range(count + 1))
    assert db.create("texts").add(documents, skip_duplicates=True, on_duplicates=given.append).duplicates == []
    (duplicates,), expected = given, [(key(number + 1), key(0), 1.0) for number in range(count)]
    assert pickle.loads(pickle.dumps(duplicates)) == copy.deepcopy(duplicates) == expected
    assert list(reversed(duplicates)) == expected[::-1]
    assert [duplicates[at] for at in (-1, 256, slice(5, 900, 7))] == [
        expected[-1],
        expected[256],
        expected[5:900:7],
    ]
    with pytest.raises(IndexError):
        duplicates[count]


@pytest.mark.parametrize("unit", ["word", "byte"])
def test_long_cells_are_sent_and_read_in_pieces(db, monkeypatch, unit):
    monkeypatch.setattr("lshdb.postgres.wire._PIECE_BYTES", 320)
    monkeypatch.setattr("lshdb.index.reading._LONG_SET_BYTES", 160)
    documents = {"a": sentence(1, 300), "b": sentence(2, 5), "c": sentence(1, 301), "d": sentence(3, 200)}
    texts = db.create("texts", unit=unit, passages=unit == "word")
    texts.add({"x": documents["a"]})
    texts.add(documents)
    assert [document.text for document in texts][1:] == [
        text.encode() if unit == "byte" else text for text in documents.values()
    ]
    assert sorted(pair[:2] for pair in texts.pairs()) == [("a", "c"), ("x", "a"), ("x", "c")]
    assert texts.check() == []
