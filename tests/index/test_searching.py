import datetime
import decimal

import numpy
import pandas
import pytest

import lshdb
from lshdb.index import reading
from lshdb.index.search import candidates
from tests import oracle
from tests.oracle import jaccard, word_shingles

TEXTS = oracle.texts(120, seed=3)
SETS = {key: word_shingles(text) for key, text in TEXTS.items()}
EVEN = {key for key in TEXTS if int(key[1:]) % 2 == 0}


@pytest.fixture
def texts(db):
    collection = db.create("texts")
    collection.add({"id": key, "text": text, "even": key in EVEN, "year": 2020} for key, text in TEXTS.items())
    return collection


def ranked(query, threshold):
    scores = [(key, jaccard(word_shingles(query), shingles)) for key, shingles in SETS.items()]
    return sorted((row for row in scores if row[1] >= threshold), key=lambda row: -row[1])


def brief(matches):
    return [match[:2] for match in matches]


@pytest.mark.parametrize("how", [{}, {"threshold": 0.9}, {"threshold": 0.3}, {"exact": True}, {"limit": 2}])
def test_every_form_of_search_agrees_with_brute_force(texts, how):
    queries = list(TEXTS.items())[:25]
    expected = [ranked(text, how.get("threshold", 0.8)) for _, text in queries]
    limited = [rows[: how.get("limit")] for rows in expected]
    assert [brief(texts.search(text, **how)) for _, text in queries] == limited
    assert list(map(brief, texts.search_many((text for _, text in queries), **how))) == limited
    assert [row[:3] for row in texts.search_from(queries, **how)] == [
        (key, *row) for (key, _), rows in zip(queries, limited, strict=True) for row in rows
    ]
    for (key, _), rows in zip(queries, expected, strict=True):
        assert brief(texts.similar_to(key, **how)) == [row for row in rows if row[0] != key][: how.get("limit")]


def test_top_gives_the_nearest_whatever_the_threshold(texts):
    query = " ".join(TEXTS["d0"].split()[:15])
    assert texts.search(query) == []
    assert brief(texts.search(query, top=30)) == brief(texts.search_many([query], top=30)[0]) == ranked(query, 0)[:30]


def test_where_filters_before_the_limit(texts):
    expected = [row for row in ranked(TEXTS["d0"], 0.3) if row[0] not in EVEN][:1]
    how = {"threshold": 0.3, "limit": 1, "where": {"even": False, "Year": "2020"}}
    assert len(expected) == 1
    assert brief(texts.search(TEXTS["d0"], **how)) == brief(texts.search_many([TEXTS["d0"]], **how)[0]) == expected


def test_pairs_are_those_that_brute_force_finds(texts, monkeypatch):
    monkeypatch.setattr(candidates, "EXACT_BLOCK_BYTES", 5000)
    monkeypatch.setattr(reading, "PAGE_BYTES", 700)
    truth = oracle.true_pairs(SETS, 0.8)
    assert oracle.scores(texts.pairs()) == truth
    assert oracle.scores(texts.pairs(threshold=0.9)) == oracle.true_pairs(SETS, 0.9)
    assert oracle.scores(texts.pairs(threshold=0.2, exact=True)) == oracle.true_pairs(SETS, 0.2)
    assert oracle.scores(texts.pairs(where={"even": True})) == {
        pair: truth[pair] for pair in truth if set(pair) <= EVEN
    }
    proposed = oracle.scores(texts.pairs(candidates=True))
    assert truth.items() < proposed.items() <= oracle.true_pairs(SETS, 0).items()
    assert list(pandas.DataFrame(texts.pairs())) == ["id_a", "id_b", "similarity"]


def test_pairs_below_the_threshold_are_refused_at_once(texts):
    with pytest.raises(lshdb.UsageError, match=r"exact=True.*rebuild\(threshold=0.5\)"):
        texts.pairs(threshold=0.5)


@pytest.mark.parametrize("how", [{}, {"exact": True}, {"threshold": 0.6}])
def test_pairs_against_another_collection_are_complete(db, texts, how):
    other, keys = db.create("other", threshold=0.5), list(TEXTS)[:30]
    other.add({key: TEXTS[key] for key in keys})
    expected = {(a, b, score) for b in keys for a, score in ranked(TEXTS[b], how.get("threshold", 0.8))}
    assert sorted(texts.pairs(against=other, **how)) == sorted(expected)
    assert {(b, a, score) for a, b, score in other.pairs(against="texts", **{"threshold": 0.8} | how)} == expected
    with pytest.raises(lshdb.UsageError, match="differ in unit"):
        texts.pairs(against=db.create("letters", unit="char"))


@pytest.mark.parametrize(("keep", "survivor"), [("oldest", "a"), ("newest", "c"), ("longest", "b")])
def test_dedup_keeps_by_rule(db, keep, survivor):
    texts = db.create("texts")
    texts.add({"a": oracle.sentence(1, 50), "b": oracle.sentence(1, 52), "c": oracle.sentence(1, 50)})
    assert {row.duplicate_of for row in texts.dedup(keep=keep, delete=True)} == {survivor}
    assert [document.id for document in texts] == [survivor]


def test_signatures_mean_the_same_everywhere(db, texts):
    other = db.create("other", threshold=0.5, store_text=False)
    other.add({"copy": TEXTS["d0"]})
    (theirs,) = other.signatures(num_perm=300)
    assert len(theirs.signature) == 300
    assert next(texts.signatures()) == ("d0", theirs.signature[:70])
    assert other["copy"].text is None


def test_unknown_ids_and_unfitting_queries_are_refused(texts):
    with pytest.raises(lshdb.NotFoundError, match='no document "nobody"'):
        texts.similar_to("nobody")
    with pytest.raises(lshdb.UsageError, match="collection of text"):
        texts.search({1, 2})
    assert [document.id for document in texts.get(["d2", "nobody", "d1"])] == ["d2", "d1"]


def test_a_handle_follows_a_rebuild_and_notices_a_drop(db, texts):
    db["texts"].rebuild(threshold=0.5)
    assert brief(texts.search(TEXTS["d0"])) == ranked(TEXTS["d0"], 0.5)
    db.drop("texts")
    with pytest.raises(lshdb.NotFoundError):
        texts.search(TEXTS["d0"])


def test_ties_go_to_the_oldest_even_after_an_update(db):
    sets, core = db.create("sets", unit="item"), list(range(20))
    sets.add({key: [*core, key] for key in "abcd"})
    sets.add({"a": [*core, "z"]})
    for how in ({"limit": 1}, {"top": 1}, {"limit": 1, "exact": True}):
        assert sets.search(core, **how) == sets.search_many([core], **how)[0] == [("a", 20 / 21, {})]


def test_where_finds_whatever_value_was_stored(db):
    values = [
        numpy.int64(2020),
        numpy.True_,
        datetime.date(2020, 1, 2),
        decimal.Decimal("1.5"),
        1e-7,
        1e22,
        None,
        [1, "é"],
    ]
    texts = db.create("texts")
    texts.add((number, "text", {"value": value}) for number, value in enumerate(values))
    assert [texts.count(where={"value": value}) for value in values] == [1] * len(values)
    with pytest.raises(lshdb.BadRecordError):
        texts.remove(b"12")


def test_a_long_list_of_queries_keeps_its_order(texts, monkeypatch):
    queries = list(TEXTS.values())
    answers = texts.search_many(queries)
    monkeypatch.setattr("lshdb.index.search.matches._SHINGLES_AT_A_TIME", 2000)
    assert texts.search_many(queries * 5) == answers * 5
