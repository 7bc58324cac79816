import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lshdb
from lshdb.sketch import banding, minhash
from lshdb.sketch.arrays.ragged import Ragged
from lshdb.sketch.joins.jaccard import overlap
from lshdb.sketch.minhash import signatures
from lshdb.sketch.passages.winnowing import fingerprints
from lshdb.sketch.shingles import shingle, shingle_one
from lshdb.sketch.text.rules import default_rules
from tests.oracle import jaccard, sentence, word_shingles


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ({1, 2, 3, 4}, {1, 2, 7}, 0.4),
        ({32, 3, 22, 6, 15, 11}, {15, 30, 7, 11, 28, 3, 17}, 0.3),
        ([1, 2.0, 2], ["1", "2"], 1),
        (["Tea"], ["tea"], 0),
        (b"\0" * 8 + b"\1", b"\0" * 8, 0.5),
        (b"\0", b"\0\0", 0),
    ],
)
def test_two_texts_have_their_known_similarity(a, b, expected):
    assert lshdb.compare(a, b).similarity == expected


def test_a_short_or_wordless_text_has_one_shingle_and_a_blank_one_none():
    assert shingle(["A small detail here is", "two words", "", "!!!"], "word", 3).shingles.sizes.tolist() == [
        3,
        1,
        0,
        1,
    ]
    assert shingle(["ab cd, ef", "abc"], "char", 5).shingles.sizes.tolist() == [2, 1]


@given(st.lists(st.sampled_from("abc"), max_size=30), st.lists(st.sampled_from("abc"), max_size=30), st.integers(1, 5))
def test_similarity_is_that_of_plain_sets(a, b, size):
    a, b = " ".join(a), " ".join(b)
    assert lshdb.compare(a, b, shingle_size=size).similarity == jaccard(word_shingles(a, size), word_shingles(b, size))


@given(st.lists(st.text(max_size=20), min_size=1, max_size=8), st.sampled_from(["word", "char"]))
def test_a_text_is_sketched_alike_alone_and_in_a_batch(texts, unit):
    together = shingle(texts, unit, 3)
    for row, text in enumerate(texts):
        alone = shingle([text], unit, 3)
        assert (alone.shingles[0].tolist(), alone.confirm[0].tolist()) == (
            together.shingles[row].tolist(),
            together.confirm[row].tolist(),
        )
        assert (minhash.signatures(alone.shingles, 9)[0] == minhash.signatures(together.shingles, 20)[row, :9]).all()


@pytest.mark.parametrize(("size", "shared"), [(1, 0), (1, 1), (5, 3), (50, 40)])
def test_the_estimate_is_unbiased_with_binomial_variance(size, shared):
    trials, num_perm, truth = 2000, 128, shared / (2 * size - shared)
    a, b = (
        minhash.signatures(
            shingle([[f"{trial}-{first + i}" for i in range(size)] for trial in range(trials)], "item", 1).shingles,
            num_perm,
        )
        for first in (0, size - shared)
    )
    estimates, variance = minhash.estimate(a, b), truth * (1 - truth) / num_perm
    assert estimates.mean() == pytest.approx(truth, abs=4 * (variance / trials) ** 0.5)
    assert estimates.var() == pytest.approx(variance, rel=0.15)


def test_the_estimate_holds_for_large_sets():
    sets = shingle([list(map(str, range(200_000))), list(map(str, range(190_000, 400_000)))], "item", 1)
    a, b = minhash.signatures(sets.shingles, 4096).reshape(2, 128, 32)
    estimates, variance = minhash.estimate(a, b), 0.025 * 0.975 / 32
    assert estimates.mean() == pytest.approx(0.025, abs=4 * (variance / 128) ** 0.5)
    assert estimates.var() == pytest.approx(variance, rel=0.5)


def test_empty_sets_agree_on_nothing():
    a, b = minhash.signatures(Ragged.empty(2), 4)
    assert minhash.estimate(a, b) == 0


@pytest.mark.parametrize("threshold", np.arange(21, 101) / 100)
def test_the_chosen_bands_keep_the_promise(threshold):
    assert banding.choose(threshold).probability(threshold) >= 0.99


def test_a_threshold_too_low_is_refused_with_the_lowest_that_works():
    with pytest.raises(lshdb.UsageError, match=r"lowest that works is 0\.21"):
        lshdb.s_curve(0.2)


@pytest.mark.parametrize("unit", ["word", "char", "byte", "item"])
def test_one_document_is_sketched_as_in_a_batch(unit):
    texts = ["", " \n", "?!", "one", "a a a a a", "però 東京 ที่นี่", *(sentence(n, n) for n in (9, 11, 60, 5000))]
    contents = {"byte": [text.encode() for text in texts], "item": [text.split() for text in texts]}.get(unit, texts)
    batch = shingle(contents, unit, 3)
    for row, (content, expected) in enumerate(zip(contents, minhash.signatures(batch.shingles, 70), strict=True)):
        shingles, confirm = shingle_one(content, unit, 3, default_rules())
        assert shingles.tolist() == batch.shingles[row].tolist()
        assert confirm.tolist() == batch.confirm[row].tolist()
        assert minhash.signature(shingles, 70).tolist() == expected.tolist()


@given(
    st.text("ab é\u0301\n字ที่?\u200b😀+->1.оя", max_size=300),
    st.sampled_from(["word", "char", "byte", "item"]),
    st.integers(1, 9),
)
def test_a_long_document_is_sketched_in_pieces_as_it_would_be_whole(text, unit, size):
    content, size = {"byte": (text.encode(), size), "item": (sorted(set(text.split())), 1)}.get(unit, (text, size))

    def sketch():
        sets = shingle([content], unit, size)
        pair = Ragged.stack([sets.shingles, Ragged.single(sets.shingles.values[::2])])
        columns = (
            sets.shingles.values,
            sets.confirm.values,
            signatures(sets.shingles, 4),
            fingerprints([text], 4).values,
        )
        return [column.tolist() for column in (*columns, overlap(pair, np.array([0]), np.array([1])))]

    whole = sketch()
    with pytest.MonkeyPatch.context() as patch:
        for name in (
            "shingles.LONG",
            "shingles.PIECE",
            "text.words.PIECE",
            "passages.winnowing.LONG",
            "joins.jaccard._MERGED",
            "arrays.hashing._MOST_POINTS",
        ):
            patch.setattr(f"lshdb.sketch.{name}", 4)
        patch.setattr("lshdb.sketch.minhash._CELLS", 16)
        assert sketch() == whole
