import sys
import unicodedata

import pytest

import lshdb
from lshdb.sketch.shingles import shingle
from lshdb.sketch.text import characters, words
from lshdb.sketch.text.offsets import locate_words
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
        ("don´t ☹️ \u0301", ["don", "t"]),
        ("ﬁn Straße e\u0301te", ["ﬁn", "Straße", "e\u0301te"]),
    ],
)
def test_words(text, expected):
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
def test_different_words(a, b):
    assert lshdb.compare(a, b).similarity == 0


def test_a_long_text_gives_the_same_set_when_cut_into_pieces(monkeypatch):
    texts = [sentence(1, 500), "", sentence(2, 3), "字" * 300 + " é " + sentence(3, 200)]
    whole = [shingle([text], "word", 3).shingles[0].tolist() for text in texts]
    monkeypatch.setattr(words, "PIECE", 64)
    cut = shingle(texts, "word", 3).shingles
    assert [cut[row].tolist() for row in range(4)] == whole


def test_this_pythons_case_folding_is_the_frozen_one():
    folds = characters.tables()["folds"]
    known = [chr(point) for start, end, kind in characters._runs() if kind.islower() for point in range(start, end)]
    assert len(known) > sys.maxunicode // 5
    assert {letter: letter.casefold() for letter in known if letter.casefold() != letter} == folds


def test_characters_newer_than_the_tables_are_left_alone():
    # Unicode 14 gave the first a lower case and the second a compatibility form.
    assert characters.normalise("A\u2c2f\ua7f2B") == "a\u2c2f\ua7f2b"
