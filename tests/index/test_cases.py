"""Small inputs that other MinHash tools got wrong."""

import random

import psycopg
import pytest

import lshdb
from lshdb.index.admin.vacuuming import INDEX_TABLES
from lshdb.postgres.session import Session
from lshdb.sketch.minhash import signatures
from lshdb.sketch.shingles import shingle
from tests import oracle
from tests.oracle import sentence

SCRIPTS = {
    "Arabic": (0x627, 0x63A),
    "Chinese": (0x4E00, 0x5E00),
    "Thai": (0xE01, 0xE2E),
    "Hindi": (0x915, 0x939),
    "Japanese": (0x3042, 0x3093),
}


def written_in(script, seed, length):
    generator = random.Random(seed)
    spaced = script in ("Arabic", "Hindi")
    return "".join(" " if spaced and at % 5 == 4 else chr(generator.randint(*SCRIPTS[script])) for at in range(length))


def planted(db, shared, own):
    sets = db.create("sets", unit="item")
    sets.add(
        (f"{n}{side}", [f"{n}-{i}" for i in range(shared + extra)])
        for n in range(2000)
        for side, extra in [("a", 0), ("b", own)]
    )
    return list(sets.pairs())


def test_pairs_exactly_at_the_threshold_are_found(db):
    pairs = planted(db, 80, 20)
    assert len(pairs) >= 1960
    assert {pair.similarity for pair in pairs} == {0.8}


def test_pairs_just_below_the_threshold_are_not(db):
    assert planted(db, 79, 21) == []


def test_threshold_one_means_identical_sets(db):
    texts = db.create("texts", threshold=1)
    texts.add({"a": sentence(1, 500), "b": sentence(1, 500).upper(), "c": sentence(1, 501)})
    assert list(texts.pairs()) == [("a", "b", 1.0)]


def test_a_text_with_a_word_put_in_front_is_found(db):
    texts = db.create("texts")
    texts.add({"a": sentence(1, 500)})
    assert texts.search("first " + sentence(1, 500)) == [("a", 498 / 499, {})]


def test_texts_shorter_than_a_shingle_match_only_their_copies(db):
    texts = db.create("texts")
    texts.add(enumerate(["pear", "plum", "pear"]))
    assert list(texts.pairs()) == [("0", "2", 1.0)]


def test_blank_texts_match_nothing_and_wordless_ones_their_copies(db, sql):
    texts = db.create("texts")
    texts.add(enumerate(["", " \n", "?!", "?!", "some words"]))
    assert [document.text for document in texts] == ["", " \n", "?!", "?!", "some words"]
    assert list(texts.pairs()) == list(texts.pairs(exact=True)) == [("2", "3", 1.0)]
    assert texts.search("") == texts.similar_to(0) == texts.search(" ", top=3) == []
    assert texts.remove(range(5)) == 5
    assert sql("SELECT count(sketch) FROM lshdb.pending_postings") == [(0,)]
    db.vacuum()  # for the rows that were locks
    assert [sql(f"SELECT count(*) FROM lshdb.{table}") for table in INDEX_TABLES] == [[(0,)]] * len(INDEX_TABLES)


def test_texts_whose_only_shingles_collide_do_not_match(db):
    words = [f"two w{number}" for number in range(250_000)]
    seen, colliding = {}, []
    for text, value in zip(words, shingle(words, "word", 3).shingles.values.tolist(), strict=True):
        if seen.setdefault(value, text) != text:
            colliding += [seen[value], text]
    assert colliding
    texts = db.create("texts")
    texts.add(zip(colliding, colliding, strict=True))
    assert list(texts.pairs()) == list(texts.pairs(exact=True)) == []
    assert [match.id for match in texts.search(colliding[0])] == [colliding[0]]


@pytest.mark.parametrize("script", SCRIPTS)
def test_unrelated_sentences_in_other_scripts_do_not_match(db, script):
    texts = db.create("texts", threshold=0.5)
    texts.add((seed, written_in(script, seed, 40)) for seed in range(10))
    assert (texts.stats().distinct_sets, list(texts.pairs())) == (10, [])


@pytest.mark.parametrize("script", ["Chinese", "Japanese", "Thai"])
def test_one_changed_character_in_a_script_without_spaces_still_matches(db, script):
    texts, text = db.create("texts"), written_in(script, 1, 300)
    texts.add({"a": text})
    (match,) = texts.search(text[:150] + chr(SCRIPTS[script][0] + (text[150] == chr(SCRIPTS[script][0]))) + text[151:])
    assert 0.97 < match.similarity < 1


def test_nul_and_lone_surrogates_become_replacement_characters(db):
    texts = db.create("texts")
    texts.add([{"id": "a", "text": "one\0two\ud800three", "k\0": ["\udfff", float("nan"), 2**70, "\\u0000"]}])
    assert texts["a"] == ("a", "one\ufffdtwo\ufffdthree", {"k\ufffd": ["\ufffd", None, 2**70, "\\u0000"]})
    assert texts.search("one\0two\ud800three")[0].similarity == 1


def test_a_chain_is_one_cluster_with_one_duplicate(db):
    sets = db.create("sets", unit="item")
    sets.add({"a": range(1, 101), "b": range(11, 111), "c": range(21, 121)})
    assert list(sets.clusters()) == [("a", "a", 3), ("a", "b", 3), ("a", "c", 3)]
    assert list(sets.dedup(delete=True)) == [("b", "a", 90 / 110)]
    assert (len(sets), list(sets.clusters())) == (2, [])


def test_one_bucket_can_hold_two_clusters(db, sql):
    sets = db.create("sets", unit="item", bands=1, rows=1)
    smallest = min(range(3000), key=lambda item: signatures(shingle([[str(item)]], "item", 1).shingles, 1)[0, 0])
    sets.add((key, [smallest, *range(first, first + 20)]) for key, first in [(1, 0), (2, 100), (3, 1), (4, 101)])
    assert sql("SELECT count(DISTINCT hash), count(*) FROM lshdb.bands") == [(1, 4)]
    assert {member[:2] for member in sets.clusters()} == {("1", "1"), ("1", "3"), ("2", "2"), ("2", "4")}
    assert len(list(sets.pairs(candidates=True))) == 6


def test_identical_texts_share_one_set_of_bands(db, sql):
    texts = db.create("texts")
    texts.add((number, "the very same words each time") for number in range(100_000))
    assert sql("SELECT count(*) FROM lshdb.bands") == [(texts.settings.bands,)]
    assert [match.id for match in texts.search("the very same words each time", limit=10)] == list(map(str, range(10)))
    assert next(texts.clusters()) == ("0", "0", 100_000)
    assert next(texts.pairs()) == ("0", "1", 1.0)


def test_order_and_batch_size_change_nothing(db):
    documents, states = list(oracle.texts(200).items()), []
    for size in (None, 7, 64):
        texts = db.create(f"by {size}")
        texts.add(documents, batch_size=size)
        states.append(oracle.state(texts))
        random.Random(size).shuffle(documents)
    assert states[0][1]
    assert states[0] == states[1] == states[2]


def test_a_replaced_text_no_longer_finds_its_document(db):
    texts = db.create("texts")
    texts.add({"a": sentence(1)})
    assert texts.add({"a": sentence(2)})[:3] == (0, 1, 0)
    assert (texts.search(sentence(1)), len(texts.search(sentence(2)))) == ([], 1)


def test_disagreeing_or_misspelt_settings_fail_before_any_write(db):
    db.create("texts")
    with pytest.raises(lshdb.UsageError, match="shingle size 3, not 4"):
        db.create("texts", exist_ok=True, shingle_size=4)
    with pytest.raises(lshdb.UsageError, match='no setting "treshold"'):
        db.create("other", treshold=0.5)
    with pytest.raises(lshdb.NotFoundError, match='Did you mean "texts"'):
        db["textz"]
    assert [info.name for info in db.list()] == ["texts"]


def test_removing_many_ids_takes_few_statements_and_no_scan(empty_url, monkeypatch):
    with psycopg.connect(empty_url) as connection:
        texts = lshdb.connect(connection).create("texts")
        texts.add((number, sentence(number, 10)) for number in range(12_000))
        scans = "SELECT pg_stat_get_xact_numscans('lshdb.pending_postings'::regclass)"
        before, statements, run = connection.execute(scans).fetchone(), [], Session.run
        monkeypatch.setattr(
            Session,
            "run",
            lambda self, statement, **values: statements.append(statement) or run(self, statement, **values),
        )
        assert texts.remove(range(10_000)) == 10_000
        assert len(statements) < 40  # the merge that it makes due included
        assert connection.execute(scans).fetchone() == before
