"""A cluster of two is listed from its own row, which must follow every change."""

import psycopg
import pytest

import lshdb
from tests import oracle

TEXT = oracle.sentence(1, 60)
# Their ids sort against their ages.
FAMILY = {"z": TEXT, "m": f"{TEXT} more", "a": f"{TEXT} still more"}


def stored(sql):
    return sql("SELECT name, partner, similarity FROM lshdb.components WHERE partner IS NOT NULL")


def assert_listed(texts, documents):
    pairs = oracle.true_pairs({key: oracle.word_shingles(text) for key, text in documents.items()}, 0.8)
    assert sorted(texts.pairs()) == sorted((*ids, score) for ids, score in pairs.items())
    assert set(texts.clusters()) == oracle.components(pairs, list(documents))
    assert texts.check() == []


@pytest.mark.parametrize("second", [TEXT, FAMILY["m"]], ids=["a copy", "an edit"])
@pytest.mark.parametrize("way", ["one by one", "in batches", "from SQL"])
def test_every_write_stores_the_pair(db, sql, monkeypatch, way, second):
    texts, documents = db.create("texts"), {"z": TEXT, "m": second}
    if way == "in batches":
        monkeypatch.setattr("lshdb.index.write.singly.MOST_DOCUMENTS", 0)
    for key, text in documents.items():
        sql("SELECT lshdb.add('texts', %s, %s::text)", key, text) if way == "from SQL" else texts.add({key: text})
    score = oracle.jaccard(*map(oracle.word_shingles, documents.values()))
    assert stored(sql) == [("z", "m", score)]
    assert list(texts.dedup()) == [("m", "z", score)]
    assert list(texts.dedup(keep="newest")) == [("z", "m", score)]
    assert_listed(texts, documents)


@pytest.mark.parametrize("in_batches", [False, True])
def test_a_cluster_of_two_follows_growth_removal_and_edits(db, monkeypatch, in_batches):
    if in_batches:
        monkeypatch.setattr("lshdb.index.write.singly.MOST_DOCUMENTS", 0)
    texts, documents = db.create("texts"), {}
    for key, text in [*FAMILY.items(), ("m", None), ("z", f"other {TEXT}"), ("a", None), ("m", TEXT), ("z", TEXT)]:
        texts.add({key: text}) if text else texts.remove(key)
        documents = {key: text for key, text in (documents | {key: text}).items() if text}
        assert_listed(texts, documents)


def test_a_higher_threshold_and_a_filter_apply_to_it(db):
    texts = db.create("texts")
    texts.add([{"id": key, "text": FAMILY[key], "document_cache": key} for key in "zm"])
    [(*_, score)] = texts.pairs()
    assert [len(list(texts.pairs(threshold=least))) for least in (score, score + 0.001)] == [1, 0]
    assert list(texts.pairs(where="document_cache=z")) == []


def test_one_that_grows_while_the_callers_connection_reads_comes_once(db, url):
    texts = db.create("texts")
    texts.add({key: FAMILY[key] for key in "zm"})
    with psycopg.connect(url) as connection:
        first = next(pairs := lshdb.connect(connection)["texts"].pairs())
        texts.add({"a": FAMILY["a"]})
        assert first not in list(pairs)
