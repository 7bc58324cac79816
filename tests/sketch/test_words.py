import random
import re
import sys
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lshdb
from lshdb.sketch.shingles import shingle
from lshdb.sketch.text import characters, folding, lookalikes, words
from lshdb.sketch.text.offsets import locate_words
from lshdb.sketch.text.rules import Rules, compose, default_rules
from tests.oracle import sentence


def written_words(text):
    found = locate_words(text)
    return [text[start:end] for start, end in zip(found.starts, found.ends, strict=True)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't stop_me—now!", ["Don", "t", "stop", "me", "now"]),
        ("hy\u00adphen zero\u200bwidth", ["hy\u00adphen", "zero\u200bwidth"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("东京abcタワー", ["东", "京", "abc", "タ", "ワ", "ー"]),
        ("ที่นี่", ["ที่", "นี่"]),
        ("a\0b\ud800c", ["a", "b", "c"]),
        ("don´t ☹️ \u0301", ["don", "t", "☹"]),
        ("ﬁn Straße e\u0301te", ["ﬁn", "Straße", "e\u0301te"]),
    ],
)
def test_a_text_is_cut_into_the_expected_words(text, expected):
    assert written_words(text) == expected


@pytest.mark.parametrize(
    ("a", "b"),
    [
        *[(text, unicodedata.normalize("NFD", text)) for text in ("오늘 날씨가 정말 좋아요", "perché la città è così")],
        ("ＦＵＬＬ　ｗｉｄｔｈ latin", "full width Latin"),
        ("die STRASSE ist lang", "die straße ist lang"),
        ("it’s a dog’s life", "it's a dog's life"),
        ("co\u00adoperate with us", "cooperate with us"),
        ("ΟΔΟΣ μία δύο", "οδος μία δύο"),
        ("?!", " ? ! "),
    ],
)
def test_other_spellings_of_one_text_are_identical(a, b):
    assert lshdb.compare(a, b).similarity == 1


@pytest.mark.parametrize(
    ("a", "b"), [("però", "pero"), ("バス", "パス"), ("?!", "!?"), ("😀", "😔"), ("", ""), ("a b", "a")]
)
def test_different_words_do_not_match(a, b):
    assert lshdb.compare(a, b).similarity == 0


def test_a_long_text_gives_the_same_set_when_cut_into_pieces(monkeypatch):
    texts = [sentence(1, 500), "", sentence(2, 3), "字" * 300 + " é " + sentence(3, 200)]
    whole = [shingle([text], "word", 3).shingles[0].tolist() for text in texts]
    monkeypatch.setattr(words, "PIECE", 64)
    cut = shingle(texts, "word", 3).shingles
    assert [cut[row].tolist() for row in range(4)] == whole


def test_this_pythons_case_folding_is_the_frozen_one():
    folds = characters.tables()["folds"]
    known = [chr(point) for start, end, kind in characters.runs() if kind.islower() for point in range(start, end)]
    assert len(known) > sys.maxunicode // 5
    assert {letter: letter.casefold() for letter in known if letter.casefold() != letter} == folds


def test_characters_newer_than_the_tables_are_left_alone():
    # Unicode 14 gave the first a lower case and the second a compatibility form.
    assert default_rules().normalise("A\u2c2f\ua7f2B") == "a\u2c2f\ua7f2b"


@settings(max_examples=500)
@given(
    st.lists(
        st.text("+-*/#!=<>.$€&²)1a \t\n\ré字", max_size=14)
        | st.text("aÅoоСяΟλ µＡİßȺ,\u0301\u00ad\u00a0가ㅋㅠ\u11a8\0\ud800😀ー\u2c2f", max_size=6),
        max_size=8,
    )
)
def test_the_look_ups_for_long_texts_agree_with_the_patterns(texts):
    rules = default_rules()
    expected = words.tokenise(texts, rules)[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(words, "_MANY", 0)
        patch.setattr(folding, "_FEWEST", 1)
        assert folding.normalise_all(texts, rules) == list(map(rules.normalise, texts))
        assert words.tokenise(texts, rules)[0].as_bytes() == expected.as_bytes()


@pytest.mark.parametrize("version", [2, 3])
def test_markup_depends_on_nothing_but_the_surroundings_that_are_remembered(version):
    text = "\n" + "".join(random.Random(1).choices("+-*/^#!=<>+-*/=<>.$€&(){%19az  \t\n\ré가字,😀", k=400_000))
    markup, points = Rules(compose(version)).markup, characters.code_points(text)
    changed = (characters.code_points(markup.blank_out(text)) != points).nonzero()[0]
    assert markup.among(np.arange(len(text)), text, points).tolist() == changed.tolist()


def test_no_look_alike_comes_from_outside_the_blocks_that_are_searched():
    others = re.sub(f"[{lookalikes.MAY_BE_FOREIGN}]", "", "".join(map(chr, range(0x10000))))
    assert not lookalikes.are_foreign(characters.code_points(unicodedata.normalize("NFKC", others))).any()
