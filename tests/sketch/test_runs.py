import random
import tracemalloc
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lshdb
from lshdb.sketch.passages.winnowing import fingerprints

letters = st.lists(st.sampled_from("abc"), max_size=25)


def maximal_runs(a, b, min_words):
    runs = set()
    for i in range(len(a)):
        for j in range(len(b)):
            size = 0
            while a[i + size : i + size + 1] == b[j + size : j + size + 1] != []:
                size += 1
            if size >= min_words and not (i and j and a[i - 1] == b[j - 1]):
                runs.add((2 * i, 2 * (i + size) - 1, 2 * j, 2 * (j + size) - 1))
    return runs


def covered(runs):
    return {place for run in runs for place in range(run[0], run[1], 2)}


@given(letters, letters, st.integers(2, 6))
def test_runs_are_maximal_and_no_word_of_one_is_lost(a, b, min_words):
    texts, expected = (" ".join(a), " ".join(b)), maximal_runs(a, b, min_words)
    passages = lshdb.shared_passages(*texts, min_words=min_words, max_gap=0)
    found = [passage[2:6] for passage in passages]
    assert set(found) <= expected
    assert covered(found) == covered(expected)
    assert not any(x[0] <= y[0] and y[1] <= x[1] for x, y in permutations(found, 2))
    assert covered(expected) <= covered(passage[2:6] for passage in lshdb.shared_passages(*texts, min_words=min_words))
    if expected:
        assert passages[0].containment == len(covered(expected)) / len(a)
        prints = fingerprints(texts, min_words)
        assert set(prints[0]) & set(prints[1])


@pytest.mark.parametrize(
    ("edited", "max_gap", "matched"),
    [
        ("0 1 2 3 4 5 6 x 8 9 10 11", None, 11),
        ("0 1 2 3 4 5 6 x 8 9 10", None, 0),
        ("0 1 2 3 4 x 6 7 8 9 10 x 12 13 14 15", None, 14),
        ("0 1 2 3 4 x 6 7 8 9 10 x 12 13 14", None, 0),
        ("0 1 2 x x x x 3 4 5 10 11 12 13 14 15 16", None, 13),
        ("0 1 2 x x x x x 3 4 5 6 7 8 9 x 10 11 12", None, 0),
        ("0 1 2 x x x x x 3 4 5 6 7 8 9 x 10 11 12", 5, 13),
        ("0 1 2 3 4 10 11 12 13 14 15 16", None, 0),
        ("5 6 7 8 9 10 11 0 1 2 3 4", None, 0),
        ("0 1 2 3 4 4 5 6 7 8 9 10", None, 12),
        ("0 1 2 3 4 5 6 x 8 9 10 11", 0, 0),
        ("0 1 2 3 4 5 6 7 x 9 10 11", None, 11),
    ],
)
def test_a_passage_bridges_small_edits(edited, max_gap, matched):
    found = lshdb.shared_passages(f"so {edited} then", " ".join(map(str, range(20))), max_gap=max_gap)
    assert [(passage.text, round(passage.containment * (len(edited.split()) + 2))) for passage in found] == [
        (edited, matched)
    ] * bool(matched)


def test_repetitive_text_gives_few_runs():
    line = "the disk was checked and no error was found "
    for a, b in [(line * 3400, line * 3400), (line * 3400, line * 7), (f"{line}x " * 3400, f"{line}y " * 3000)]:
        passages = lshdb.shared_passages(a, b)
        assert passages[0].containment >= 0.9
        assert len(passages) <= 3400


def test_a_repeated_word_is_one_run():
    assert len(lshdb.shared_passages("la " * 50_000, "la " * 50_000)) == 1


def test_scripts_without_spaces_need_longer_runs():
    han = "".join(map(chr, range(0x4E00, 0x4E20)))
    assert not lshdb.shared_passages(han[:15], han)
    assert [passage.text for passage in lshdb.shared_passages(han[:16], han)] == [han[:16]]


@pytest.mark.parametrize("alphabet", ["0123456789", "01"])
def test_the_memory_for_repetitive_text_is_like_that_for_any_other(alphabet):
    def peak(words):
        generator = random.Random(1)
        texts = [" ".join(generator.choices(words, k=40_000)) for _ in range(2)]
        tracemalloc.start()
        lshdb.shared_passages(*texts)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(alphabet) < 25e6 + 2 * peak(list(map(str, range(10_000))))


def test_a_long_text_gives_the_same_passages_a_window_at_a_time(monkeypatch):
    generator, source = random.Random(1), [f"w{number}" for number in range(6000)]
    edited = [word if generator.random() < 0.8 else "x" for word in source]
    whole = lshdb.shared_passages(" ".join(edited), " ".join(source))
    monkeypatch.setattr("lshdb.sketch.passages.runs._TRIES_AT_A_TIME", 64)
    assert lshdb.shared_passages(" ".join(edited), " ".join(source)) == whole != []
