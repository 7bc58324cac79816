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


@given(letters, letters, st.integers(2, 6))
def test_runs_are_maximal_and_none_is_lost(a, b, min_words):
    passages = lshdb.shared_passages(" ".join(a), " ".join(b), min_words=min_words)
    found, expected = {passage[2:6] for passage in passages}, maximal_runs(a, b, min_words)
    assert found <= expected
    for run in expected - found:
        assert any(o[0] <= run[0] and run[1] <= o[1] and o[2] <= run[2] and run[3] <= o[3] for o in found)
    if expected:
        covered = {place for run in expected for place in range(run[0], run[1], 2)}
        assert passages[0].containment == len(covered) / len(a)
        prints = fingerprints([" ".join(a), " ".join(b)], min_words)
        assert set(prints[0]) & set(prints[1])


def test_a_repeated_word_is_one_run():
    assert len(lshdb.shared_passages("la " * 50_000, "la " * 50_000)) == 1


def test_scripts_without_spaces_need_longer_runs():
    han = "".join(map(chr, range(0x4E00, 0x4E20)))
    assert not lshdb.shared_passages(han[:15], han)
    assert [passage.text for passage in lshdb.shared_passages(han[:16], han)] == [han[:16]]
